"""The activity that calls a tool, and what becomes of the result."""
