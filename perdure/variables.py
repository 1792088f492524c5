"""Reading settings from the environment."""

import os


def variable(name: str) -> str:
    """A variable's value, or "". It is trimmed, since files of settings often leave a line end."""
    return os.environ.get(name, "").strip()
