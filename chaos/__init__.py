"""Runs under faults, and a checker of what came of them. See docs/guarantees.md."""
