"""Deterministic control. Nothing here does I/O or runs a user's code."""
