"""What all front-end protocols share: a session as turns, and a turn as events."""
