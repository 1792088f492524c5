"""The installed `perdure` command, as a user runs it."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

PERDURE = Path(sys.executable).with_name("perdure")


async def execute(*command, code=0, **where):
    """Run a program to its end, and return what it printed."""
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, **where
    )
    out, err = (output.decode() for output in await process.communicate())
    assert process.returncode == code and "Traceback" not in err, err
    return err if code else out


async def perdure(rig, *arguments, code=0):
    return await execute(PERDURE, *arguments, code=code, env=rig.env, cwd=rig.folder)
