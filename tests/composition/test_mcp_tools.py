import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from calling import calling, results_in, results_of

from perdure import RunError, tool
from perdure.agents.mcp.server import valid_names
from perdure.agents.tool import Toolset
from perdure.providers.errors import ModelError
from perdure.tools import MCPServer
from support import MODEL, agent, collect, events, eventually, kill, status_when, waiting

KEY = "key-0123456789"
COMMAND = [sys.executable, Path(__file__).with_name("shop_server.py")]
ONE_RETRY = {"max_retries": 1}


class Shop:
    def __init__(self, folder):
        self.env, self.process = {"SHOP_KEY": KEY, "SHOP_MARK": str(folder / "crashed")}, None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def stdio(self, **settings):
        return MCPServer(COMMAND, env=self.env, **settings)

    def http(self, key=KEY, **settings):
        headers = {"Authorization": f"Bearer {key}\n"}
        return MCPServer(f"http://127.0.0.1:{self.port}/mcp", headers=headers, **settings)

    async def start(self):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        self.process = await asyncio.create_subprocess_exec(
            *COMMAND, str(self.port), env=self.env, stderr=subprocess.DEVNULL
        )
        await eventually(listens)


@pytest.fixture
async def shop(tmp_path):
    yield (shop := Shop(tmp_path))
    if shop.process:
        await kill(shop.process)


def is_gone(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    return False


async def ask(rig, *calls):
    rig.provider.script = calling(*calls)
    return results_in(await rig.client.agent("agent").run("Go"))


@pytest.mark.slow
async def test_a_servers_large_result_is_shortened(rig, shop):
    await (await rig.serve(calling("large"), agent(shop.stdio(max_result=1000)))).run("Go")
    last = rig.provider.requests[-1]
    assert len(last.tool_results[0]) <= 1000 and last.tools[-1] == "read_result"


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_results_reach_the_model_and_the_key_goes_nowhere(
    rig, shop, transport, capfd, caplog
):
    caplog.set_level(logging.INFO)
    if transport == "http":
        await shop.start()
    finds = [("orders_find", {"order": order}) for order in (7, "seven")]
    script = calling(*finds, "refuse", "files", "large", "pid", "pid", "broken")
    run = await (await rig.serve(script, agent(getattr(shop, transport)()))).start("Go")
    updates, response = await collect(run.stream()), await run.result()

    found, invalid, refused, files, large, pid, same_pid, broken = results_in(response)
    assert found == 'Found.\n{"order":7}'
    assert "$.order: 'seven' is not of type 'integer'" in invalid
    assert refused == "Error: ToolError: [redacted] may not"
    assert files.startswith("1,2\nc.zip (application/zip, 3 bytes) is left out")
    assert len(large) == 2_500_000
    assert int(pid) == int(same_pid)
    assert "There is no tool 'broken'" in broken
    sent = str(rig.provider.requests[-1].body)
    assert "data:image/png;base64,aW1hZ2U=" in sent
    assert "data:application/pdf;base64,MSwy" in sent

    logs = "".join(capfd.readouterr()) + caplog.text
    assert transport == "http" or "refusing [redacted]" in logs
    [history] = await rig.histories(run.id)
    kept = [event.SerializeToString() for event in history.events]
    kept += [file.read_bytes() for file in rig.folder.glob("store.db*")]
    assert KEY.encode() not in b"".join(kept)
    assert KEY not in logs + sent + str(updates)


@pytest.mark.slow
async def test_settings_choose_rename_and_guard_tools(rig, shop):
    approval = {"orders.find": lambda order: order > 5}
    server = shop.stdio(
        tools=["orders.find", "hang", "pid"], prefix="shop_", approval=approval, timeout=1
    )
    finds = [("shop_orders_find", {"order": order}) for order in (1, 7)]
    rig.provider.script = calling(*finds, "shop_hang", "shop_pid")
    async with rig.worker(agent(server)):
        run = await rig.client.agent("agent").start("Go")
        [pending] = (await waiting(run)).pending_approvals
        await run.approve(pending.call_id, arguments={"order": 8})
        free, edited, hung, pid = results_in(await run.result())

    assert rig.provider.requests[0].tools == ["shop_hang", "shop_orders_find", "shop_pid"]
    assert free.endswith('{"order":1}') and edited.endswith('Found.\n{"order":8}')
    assert "timed out after 1 s" in hung
    assert is_gone(pid)


@pytest.mark.slow
async def test_a_stdio_server_that_dies_is_started_again(rig, shop):
    [lost] = await results_of(rig, [shop.stdio()], "crash")
    assert "may have had its effect" in lost
    [pid] = await ask(rig, "pid")
    os.kill(int(pid), signal.SIGKILL)
    await eventually(lambda: is_gone(pid))
    [new_pid] = await ask(rig, "pid")
    assert int(new_pid) != int(pid)


@pytest.mark.slow
async def test_a_retry_safe_call_is_sent_again(rig, shop):
    [pid] = await results_of(rig, [shop.stdio(retry_safe="crash")], "crash")
    assert pid.isdigit()
    assert Path(shop.env["SHOP_MARK"]).exists()


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [{}, {"SHOP_SESSIONS": "1"}], ids=["stateless", "sessions"])
async def test_a_run_waits_for_an_http_server_that_died(rig, shop, protocol):
    shop.env |= protocol
    await shop.start()
    patient = {"max_retries": 1000, "backoff": {"initial": 0.2, "max": 0.2}}
    handle = await rig.serve(calling("crash"), agent(shop.http(), retry=patient))
    run = await handle.start("Go")
    await status_when(run, lambda status: status.state == "retrying")
    await shop.start()
    [lost] = results_in(await run.result())
    assert "may have had its effect" in lost
    assert await ask(rig, "pid") == [str(shop.process.pid)]

    await kill(shop.process)
    await shop.start()
    assert await ask(rig, "pid") == [str(shop.process.pid)]


@pytest.mark.slow
async def test_a_bad_request_is_not_taken_for_a_lost_session(rig, shop):
    shop.env["SHOP_SESSIONS"] = "1"
    await shop.start()
    [refused] = await results_of(rig, [shop.http()], ("orders_find", {"order": 400}))
    assert "HTTP 400" in refused
    assert Path(shop.env["SHOP_MARK"]).read_text() == "refused"


@pytest.mark.slow
async def test_a_server_that_is_no_use_fails_the_run_by_name(rig, shop):
    await shop.start()
    silent = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    complaint = "import sys; sys.exit('bad login ' + sys.argv[1].split(':')[2])"
    echoing = [sys.executable, "-c", complaint, f"db://me:{KEY}@db"]
    endless = MCPServer(COMMAND, env={**shop.env, "SHOP_ENDLESS": "1"})
    with socket.create_server(("127.0.0.1", 0)) as mute, socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))
        urls = [f"http://127.0.0.1:{s.getsockname()[1]}/?key={KEY}" for s in (mute, shut)]
        cases = [
            ([MCPServer(silent, connect_timeout=0.3)], "tool_unavailable", "did not answer", 1),
            ([MCPServer(urls[0], connect_timeout=0.3)], "tool_unavailable", "did not answer", 1),
            ([MCPServer(urls[1])], "tool_unavailable", "127.0.0.1", 1),
            ([MCPServer([rig.folder / "absent"])], "tool_unavailable", "No such file", 1),
            ([MCPServer([sys.executable, "-c", ""])], "tool_unavailable", "exited at start", 1),
            ([MCPServer(echoing)], "tool_unavailable", "wrote: bad login", 1),
            ([shop.http(key="wrong")], "auth", "HTTP 401", 0),
            ([shop.http(approval=["pdi"])], "invalid_input", "has no tool 'pdi'", 0),
            ([shop.http(tools=["broken"])], "invalid_input", "not a JSON schema", 0),
            ([shop.http(), shop.http()], "invalid_input", "a prefix", 0),
            ([endless], "invalid_input", "more than 2,000", 0),
        ]
        settings = {"model": [MODEL, f"{MODEL}-mini"], "retry": ONE_RETRY}
        agents = [agent(*case[0], name=str(n), **settings) for n, case in enumerate(cases)]
        await rig.serve([], *agents)
        for number, (_, kind, words, retries) in enumerate(cases):
            run = await rig.client.agent(str(number)).start("Go")
            with pytest.raises(RunError, match=f"^{kind}: .*{words}") as caught:
                await run.result()
            assert KEY not in str(caught.value)
            updates = await collect(run.stream())
            assert len(events(updates, "retry")) == retries
            assert not events(updates, "fallback")


async def test_a_step_that_times_out_waiting_for_a_server_does_not_blame_the_model(rig):
    silent = MCPServer([sys.executable, "-c", "import sys; sys.stdin.read()"])
    handle = await rig.serve([], agent(silent, model=[MODEL, f"{MODEL}-mini"]))
    run = await handle.start("Go", options={"timeout": 1, "retry": {"max_retries": 0}})
    with pytest.raises(RunError, match=r"^tool_unavailable: .*MCP server"):
        await run.result()
    assert not events(await collect(run.stream()), "fallback")


async def test_an_answer_is_kept_when_a_toolset_fails_behind_it(rig):
    @tool(approval=True)
    def publish() -> str:
        return "published"

    class Fading(Toolset):
        async def tools(self, ctx):
            if rig.provider.requests:
                raise ModelError("network", "gone")
            return [publish]

        async def close(self):
            pass

    run = await (await rig.serve(calling("publish"), agent(Fading()))).start("Go")
    assert [pending.name for pending in (await waiting(run)).pending_approvals] == ["publish"]
    assert len(rig.provider.requests) == 1


def test_names_become_valid_and_stay_apart():
    names = ["a.b", "a_b", "a/b", "é", "", "x" * 70, "x" * 71]
    valid = valid_names(names, "")
    assert len({tool(lambda: 0, name=name).name for name in valid.values()}) == len(names)
    assert valid["a_b"] == "a_b"
    assert valid == valid_names(reversed(names), "")


@pytest.mark.parametrize(
    ("server", "settings", "words"),
    [
        ("uvx server", {}, "as a list"),
        ([], {}, "empty"),
        (["server"], {"headers": {"a": "b"}}, "go with a URL"),
        (["server"], {"env": {"KEY": None}}, "KEY must be a string"),
        (["server"], {"approval": lambda: True}, "mapping by tool name"),
        (["server"], {"timeout": 0}, "above 0"),
        ("http://127.0.0.1", {"headers": {"Key": f"{KEY}\nmore"}}, "one line"),
    ],
)
def test_mistakes_are_reported_at_once(server, settings, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        MCPServer(server, **settings)
    assert KEY not in str(caught.value)


@pytest.mark.slow
def test_only_mcp_servers_need_the_extra():
    code = "import sys; sys.modules['mcp'] = None; import perdure.tools as t; t.MCPServer(['x'])"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'perdure[mcp]'" in process.stderr
