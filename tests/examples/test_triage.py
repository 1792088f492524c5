"""examples/triage.py, on a worker process and a Temporal server that are killed in each wait."""

import asyncio
import os
import re
import runpy
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import httpx
import pytest

from perdure import ToolContext
from perdure.testing import Reply, ToolCall
from servers import RestartableTemporal, free_port
from support import Rig, assert_folds_to, collect, events, eventually, kill, read_until, status_when

EXAMPLE = Path(__file__).parents[2] / "examples" / "triage.py"
ITEMS = 200 if os.environ.get("CI", "").lower() in ("1", "true") else 25
LINES = 40_000
SUITE = f"""
import os, time, pytest

def test_slowly():
    print("\\nwarming up")
    while not os.path.exists("go"):
        time.sleep(0.05)

@pytest.mark.parametrize("item", range({ITEMS}))
def test_item(item):
    print("\\na line of noise" * {LINES // ITEMS})
    pytest.fail("broken", pytrace=False)
"""
BUILD = {"passed": True, "url": "https://ci.example/1"}


@pytest.fixture(autouse=True)
def python_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def calling(name, **arguments):
    return Reply(calls=[ToolCall(name, arguments)])


def lead(request):
    """It knows only what the request holds, so the report shows what has survived the kills."""
    match request.tool_results:
        case []:
            return Reply(calls=[ToolCall("run_tests", {"keyword": "test"}, id="log")])
        case [_]:
            return calling("ask_user", question="Which branch?", choices=["main", "stable"])
        case [_, branch]:
            return calling("check_ci", branch=branch)
        case [_, _, _]:
            return calling("read_result", call_id="log", pattern="^FAILED .*::")
        case [_, _, _, *_, last] if more := re.search(r"Search on with offset=(\d+)", last):
            offset = int(more[1])
            return calling("read_result", call_id="log", pattern="^FAILED .*::", offset=offset)
        case [_, _, _, *pages] if pages[-1].endswith("[No more matches.]"):
            failures = re.findall(r"test_item\[\d+\]", "".join(pages))
            return Reply(calls=[ToolCall("analyst", {"input": name}) for name in failures])
        case [*_, "The user has the report."]:
            return "The report is attached."
        case [_, branch, build, *rest]:
            causes = [text for text in rest if text.startswith("Cause")]
            return calling("hand_in", report="\n".join([branch, build, *causes]))


@pytest.mark.timeout(600)
@pytest.mark.slow
async def test_the_job_finishes_though_the_worker_and_temporal_die_in_each_wait(tmp_path):
    async def perdure(*arguments):
        command = (sys.executable, "-m", "perdure", *arguments)
        process = await asyncio.create_subprocess_exec(*command, env=rig.env, cwd=tmp_path)
        stack.push_async_callback(kill, process)
        return process

    async def crash(worker):
        await kill(worker)
        await server.kill()
        await server.start()
        return await perdure("worker", EXAMPLE)

    async def pending(name):
        status = await status_when(run, lambda s: [c.name for c in s.pending_calls] == [name])
        return status.pending_calls[0]

    async def is_serving():
        assert gateway.returncode is None
        with suppress(httpx.ConnectError):
            return await http.get(f"http://127.0.0.1:{port}/health")

    def script(request):
        if request.tools:
            return lead(request)
        [failure] = request.user_texts
        if failure == f"test_item[{ITEMS - 1}]" and not stalled.is_set():
            stalled.set()
            return Reply("Lost words", fault="stall")
        return f"Cause of {failure}"

    (tmp_path / "test_suite.py").write_text(SUITE)
    stalled = asyncio.Event()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        server = await enter(RestartableTemporal(tmp_path))
        rig = await enter(Rig(server, "queue", f"sqlite:///{tmp_path}/store.db", tmp_path))
        stack.callback((tmp_path / "go").touch)  # A killed worker leaves its command running.
        rig.provider.script = script
        worker = await perdure("worker", EXAMPLE)
        run = await rig.client.agent("triage").start("Triage the tests")

        async with run.stream() as stream:
            await read_until(stream, lambda u: u.event and u.event.data == "warming up")
        worker = await crash(worker)
        (tmp_path / "go").touch()

        question = await pending("ask_user")
        worker = await crash(worker)
        assert await pending("ask_user") == question
        await run.respond(question.call_id, "stable")

        build = await pending("check_ci")
        worker = await crash(worker)
        port = free_port()
        gateway = await perdure("serve", "--open", f"--port={port}")
        assert await pending("check_ci") == build
        http = await enter(httpx.AsyncClient(timeout=None, trust_env=False))
        await eventually(is_serving)
        url = f"http://127.0.0.1:{port}/runs/{run.id}/respond"
        wrong = await http.post(url, json={"call_id": build.call_id, "result": {"passed": True}})
        assert (wrong.status_code, wrong.json()["kind"]) == (400, "invalid_input")
        right = await http.post(url, json={"call_id": build.call_id, "result": BUILD})
        assert right.is_success

        await eventually(stalled.is_set, seconds=400)
        await crash(worker)
        response, updates = await run.result(), await collect(run.stream())

    [report] = response.files
    branch, verdict, *causes = report.data.decode().splitlines()
    assert (report.name, branch) == ("triage.md", "stable")
    assert BUILD["url"] in verdict
    assert causes == [f"Cause of test_item[{item}]" for item in range(ITEMS)]
    assert len(rig.provider.requests[-1].tool_results[0]) < 21_000
    progress = [event.data for event in events(updates, "tool_progress")]
    assert progress.count("a line of noise") == LINES
    assert [data for data in progress if isinstance(data, dict)] == [
        {
            "branch": "stable",
            "url": f"http://localhost:8000/runs/{run.id}/respond",
            "call_id": build.call_id,
        }
    ]
    assert_folds_to(updates, response)


@pytest.mark.parametrize("keyword", ['"; touch made; "', "$(touch made)", "--junitxml=made"])
async def test_the_models_text_is_neither_shell_syntax_nor_an_option(
    keyword, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    log = await runpy.run_path(EXAMPLE)["run_tests"](keyword, ToolContext())
    assert f"Wrong expression passed to '-k': {keyword}" in log
    assert not (tmp_path / "made").exists()
