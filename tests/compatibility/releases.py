"""Earlier releases, taken from git, as processes beside today's."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import kill

RELEASES = {"0.1.0": "478884f", "0.2.0": "a27a33b"}
PROGRAMS = Path(__file__).parent / "upgrade"
TODAY = Path(__file__).parents[2]


def unpack_release(version, parent):
    """Return a new folder with the release's package."""
    commit = RELEASES[version]
    archive = subprocess.run(["git", "archive", commit, "perdure"], cwd=TODAY, capture_output=True)
    if archive.returncode:
        reason = f"needs the commit {commit}, as in a full clone: {archive.stderr.decode()}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    (folder := parent / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


async def start_python(rig, stack, source, *arguments):
    """Start a process that imports `perdure` from the folder `source`. The stack ends it."""
    env = {**rig.env, "PYTHONPATH": str(source)}
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, env=env, cwd=rig.folder
    )
    stack.push_async_callback(kill, process)
    return process
