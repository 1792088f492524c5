"""The `shell` tool in runs, and a worker's check of its sandboxes."""

import os
import shutil

import pytest

from perdure import PerdureError
from perdure.agents.agent import handoff
from perdure.store.locations import sqlite_path
from perdure.testing import Reply, ToolCall, environment
from perdure.workspace import Unsandboxed, Workspace
from support import agent, collect, events

needs_bubblewrap = pytest.mark.skipif(
    not (shutil.which("bwrap") or os.environ.get("CI")), reason="needs bubblewrap"
)
KEY = "sk-made-up-for-this-test"


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """An empty folder that is all of the PATH."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.mark.parametrize("place", ["own", "sub-agent", "handoff"])
async def test_a_worker_does_not_start_without_a_sandbox(rig, programs, place):
    coder = agent(name="coder", workspace=Workspace())
    served = {"own": coder, "sub-agent": agent(coder), "handoff": agent(handoff(coder))}[place]
    words = r"'coder'.*bubblewrap.*apt install bubblewrap.*Unsandboxed\(\)"
    with pytest.raises(PerdureError, match=words):
        await rig.worker(served).run()


@needs_bubblewrap
async def test_a_test_environment_says_why_bubblewrap_failed(rig, programs):
    (programs / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (programs / "bwrap").chmod(0o755)
    with pytest.raises(PerdureError, match=r"bwrap: No permissions.*user namespaces"):
        async with environment([agent(workspace=Workspace())], [], temporal=rig.temporal):
            pytest.fail("the worker started")


async def test_a_worker_needs_no_sandbox_if_it_asks_for_none(rig, programs):
    handle = await rig.serve(["Hello"], agent(workspace=Workspace(sandbox=Unsandboxed())))
    assert (await handle.run("Hi")).text == "Hello"


@needs_bubblewrap
async def test_a_command_streams_and_reads_neither_the_store_nor_another_run(rig, caplog):
    store = sqlite_path(rig.store)

    def script(request):
        if request.tool_results:
            return "Done"
        return Reply(calls=[ToolCall("shell", {"command": request.user_texts[0]})])

    handle = await rig.serve(script, agent(workspace=Workspace(env={"TOKEN": KEY})))
    await handle.run("echo private >theirs.txt")
    search = (
        r"find / \( -path /usr -o -path /proc -o -name lib \) -prune -o -name theirs.txt -print"
    )
    run = await handle.start(f"{search}; echo $TOKEN; seq 10000; test -e {store}")
    updates, response = await collect(run.stream()), await run.result()

    printed = "${TOKEN}\n" + "".join(f"{number}\n" for number in range(1, 10_001))
    assert "".join(event.data["output"] for event in events(updates, "tool_progress")) == printed
    assert response.messages[1].contents[0].result == printed + "[Exit code 1]"
    shown = str(rig.provider.requests[-1].body)
    assert "[Exit code 1]" in shown
    assert "read_result" in shown
    assert len(shown) < len(printed)
    kept = b"".join(path.read_bytes() for path in store.parent.glob(f"{store.name}*"))
    assert KEY.encode() not in kept + caplog.text.encode() + shown.encode()
