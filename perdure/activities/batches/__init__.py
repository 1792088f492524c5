"""Model calls through the vendors' batch APIs: a run's turn, and the pool that serves it."""
