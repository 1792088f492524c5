"""The real `ai` client, and a server for it to talk to."""

import asyncio
import json
from pathlib import Path

from starlette.applications import Starlette
from starlette.routing import Route

from perdure.gateway import server
from programs import npm_install, require_program

FOLDER = Path(__file__).parent
CLIENTS = [(6, "hold"), (7, "hold"), (7, "reset")]


def serving(endpoint):
    """Serve one endpoint at every path, and give its address."""
    route = Route("/{path:path}", endpoint, methods=["GET", "POST"])
    return server.serving(Starlette(routes=[route]))


async def chats(*jobs):
    """What `chat.mjs` makes of each job."""
    await asyncio.to_thread(npm_install, FOLDER)
    pipe = asyncio.subprocess.PIPE
    node = await asyncio.create_subprocess_exec(
        require_program("node"), FOLDER / "chat.mjs", stdin=pipe, stdout=pipe
    )
    try:
        output, _ = await node.communicate(json.dumps(jobs).encode())
    finally:
        if node.returncode is None:
            node.kill()
    assert node.returncode == 0
    return json.loads(output)


def parts(chat):
    [answer] = chat["answers"]
    return answer["parts"]


def comparable(parts):
    """Without what only some clients keep: a reasoning's id, and a decision made elsewhere."""
    kept = [{name: value for name, value in part.items() if name != "id"} for part in parts]
    return [{**p, "approval": p["approval"]["id"]} if "approval" in p else p for p in kept]


async def replay(updates):
    for update in updates:
        yield update
