"""Programs other than Python that tests need."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def require_program(name):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(name):
        return path
    if os.environ.get("CI", "").lower() in ("1", "true"):
        pytest.fail(f"`{name}` is not on PATH, and CI skips nothing")
    pytest.skip(f"`{name}` is not on PATH")


def npm_install(folder):
    """Install a folder's packages, unless its package.json is as it was the last time."""
    npm, manifest = require_program("npm"), Path(folder, "package.json")
    installed = Path(folder, "node_modules", ".installed.json")
    with manifest.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Another pytest process may want the same folder.
        wanted = file.read()
        if not installed.exists() or installed.read_text() != wanted:
            flags = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
            subprocess.run([npm, "install", *flags], cwd=folder, check=True)
            installed.write_text(wanted)
