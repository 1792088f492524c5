"""An agent that changes its workspace, and a folder to start it with."""

import os
import random
import stat

from perdure import ToolContext, tool
from perdure.testing import Reply, ToolCall
from perdure.workspace import Workspace
from support import agent

LARGE = random.Random(0).randbytes(700_000)


@tool(workspace=True)
def put(path: str, text: str, ctx: ToolContext) -> str:
    (ctx.workspace / path).write_bytes(text.encode())
    return "Written"


@tool(approval=True)
def pay() -> str:
    return "Paid"


def script(request):
    """Write each `path=text` of the latest user's message, in a step of its own."""
    messages = request.body["input"]
    last = max(n for n, message in enumerate(messages) if message.get("role") == "user")
    done = sum(message.get("type") == "function_call_output" for message in messages[last:])
    content = messages[last]["content"]
    said = content if isinstance(content, str) else content[0]["text"]
    writes = [word.split("=") for word in said.split(" ") if "=" in word]
    if done >= len(writes):
        return "Done"
    path, text = writes[done]
    calls = [ToolCall("put", {"path": path, "text": text})]
    return Reply(calls=calls + [ToolCall("pay")] * said.endswith("pay"))


async def serve_coder(rig):
    return await rig.serve(script, agent(put, pay, workspace=Workspace()))


def make_repo(folder):
    (folder / "src/empty").mkdir(parents=True)
    (folder / "src/app.py").write_text("old\n")
    (folder / "data.bin").write_bytes(LARGE)
    (folder / "run.sh").touch(0o755)
    (folder / "app").symlink_to("src/../src/app.py")
    (folder / "out").symlink_to("../secret")
    return folder


def tree(folder):
    """Each path's mode, with its content or its target."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        content = (
            path.read_bytes() if stat.S_ISREG(mode) else stat.S_ISLNK(mode) and os.readlink(path)
        )
        found[str(path.relative_to(folder))] = (mode, content)
    return found
