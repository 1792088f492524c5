"""The commands that fill and read a workspace, in a pipe and at a terminal."""

import asyncio
import json
import os
import pty
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

import pytest

from workspacing import make_repo, serve_coder, tree

pytestmark = pytest.mark.slow

ESCAPE = "\x1b]0;title\x07"


async def start(rig, arguments, output):
    command, env = (sys.executable, "-m", "perdure", *arguments), rig.env | {"TERM": "xterm"}
    pipes = {"stdin": DEVNULL, "stdout": output, "stderr": output}
    return await asyncio.create_subprocess_exec(*command, env=env, cwd=rig.folder, **pipes)


async def piped(rig, *arguments):
    process = await start(rig, arguments, PIPE)
    output, errors = await process.communicate()
    assert process.returncode == 0, errors
    return output


async def at_a_terminal(rig, *arguments):
    def read_all():
        shown = b""
        with suppress(OSError):  # That is how a terminal says that its program has ended.
            while data := os.read(screen, 65536):
                shown += data
        return shown.decode()

    screen, terminal = pty.openpty()
    process = await start(rig, arguments, terminal)
    os.close(terminal)
    shown = await asyncio.to_thread(read_all)
    os.close(screen)
    assert await process.wait() == 0, shown
    return shown


async def test_a_pipe_gets_exact_bytes_and_a_terminal_gets_text(rig):
    await serve_coder(rig)
    repo, id = make_repo(rig.folder / "repo"), rig.task_queue
    (repo / ESCAPE).touch()
    task = f"src/app.py={ESCAPE}\r\n"
    shown = await at_a_terminal(rig, "run", "agent", task, "--files=repo", f"--id={id}")
    assert "Uploading" in shown

    patch = await rig.client.get_run(id).workspace.diff()
    assert ESCAPE + "\r\n" in patch
    assert await piped(rig, "diff", id) == patch.encode()
    listed = json.loads(await piped(rig, "files", id, "src", "--json"))
    assert [entry["path"] for entry in listed] == ["src/app.py", "src/empty"]
    for command in (["diff", id], ["files", id], ["files", id, "app", "--content"]):
        shown = await at_a_terminal(rig, *command)
        assert ESCAPE not in shown
        assert "\\x1b]0;title\\x07" in shown

    shown = await at_a_terminal(rig, "download", id, "--workspace", "--step=0", "--to=out")
    assert "Downloading" in shown
    assert tree(rig.folder / "out") == tree(repo)
