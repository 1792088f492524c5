"""The agent that repairs a project leaves the same files, however many workers die."""

import asyncio
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from programs import require_program
from support import assert_folds_to, collect

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "repair"
WORKER = """
    import os, signal, sys
    from pathlib import Path

    os.environ.update(PERDURE_HEARTBEAT_SECONDS="3", PERDURE_WORKSPACE_CACHE={disk!r})
    sys.path.insert(0, {example!r})
    from agents import coder

    def die_once(ctx):
        mark = Path(f"killed-in-step-{{ctx.step}}")
        if ctx.context.get("doomed") and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    class Killer(Middleware):
        async def tool(self, ctx, call, call_next):
            result = await call_next(call)
            # Of two edits the first is left alone, so that the second has its files to go on from.
            if call.name != "todos" and "Decimal(" not in call.arguments_json:
                die_once(ctx)
            return result

        async def model(self, ctx, request, call_next):
            async for update in call_next(request):
                yield update
                if update.text:
                    die_once(ctx)

    coder.middleware = (Killer(),)
"""


def contents(folder):
    found = ((path, path.lstat().st_mode) for path in folder.rglob("*"))
    return {
        str(path.relative_to(folder)): (mode, path.is_file() and path.read_bytes())
        for path, mode in found
    }


@pytest.fixture
def demo(monkeypatch):
    require_program("bwrap")
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.delitem(sys.modules, "agents", raising=False)
    yield runpy.run_path(str(EXAMPLE / "demo.py"))
    del sys.modules["agents"]


async def test_a_worker_killed_in_each_step_changes_no_byte(rig, demo, tmp_path):
    rig.provider.script = demo["script"]
    deaths = []

    async def supervise(disk):
        source = WORKER.format(disk=str(tmp_path / disk), example=str(EXAMPLE))
        while True:
            status = await (await rig.spawn(source)).wait()
            assert status == -signal.SIGKILL
            deaths.append(disk)

    async def repair(name, **context):
        handle = rig.client.agent("coder")
        run = await handle.start("Fix the tests", files=demo["PROJECT"], context=context)
        response = await run.result()
        assert response.answer == "The tests pass now."
        assert_folds_to(await collect(run.stream()), response)
        await run.workspace.download(tmp_path / name)
        return contents(tmp_path / name)

    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(supervise(disk)) for disk in ("disk-1", "disk-2")]
        undisturbed = await repair("undisturbed")
        disturbed = await repair("disturbed", doomed=True)
        for worker in workers:
            worker.cancel()

    assert len(deaths) == len(demo["STEPS"]) + 1
    assert all((tmp_path / disk).is_dir() for disk in ("disk-1", "disk-2"))
    assert disturbed == undisturbed
    assert disturbed["CHANGES.md"][1].count(b"Lose no cents") == 1
    results = rig.provider.requests[-1].tool_results
    assert "FAILED (failures=1, errors=1)" in results[1]
    assert not any(result.startswith("Error") for result in results)


def test_the_demo_prints_a_patch(demo):
    command = [sys.executable, "-B", EXAMPLE / "demo.py"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "The tests pass now." in output
    assert "\n+    share, rest = divmod(cents, parts)\n" in output
