"""The protocol's own servers, from npm."""

import asyncio
import base64
import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from calling import calling, results_in, results_of
from test_mcp_tools import ask, is_gone

from perdure import RunError
from perdure.agents.mcp.session import Session
from perdure.agents.mcp.target import Target
from perdure.providers.errors import ModelError
from perdure.tools import MCPServer
from programs import npm_install, require_program
from support import agent, collect, events, eventually, kill, status_when

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).with_name("official_servers")
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg"
    "=="
)
ECHO = ("echo", {"message": "hi"})
PATIENT = {"max_retries": 1000, "backoff": {"initial": 0.2, "max": 0.2}}


class Servers:
    """Starts the official servers, and knows their processes."""

    def __init__(self, folder):
        self.env, self.process = {"PID_FILE": str(folder / "pids")}, None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    @property
    def pids(self):
        return [int(pid) for pid in Path(self.env["PID_FILE"]).read_text().split()]

    def command(self, name, *arguments):
        script = FOLDER / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
        return [require_program("node"), "--require", FOLDER / "preload.cjs", script, *arguments]

    def stdio(self, *arguments, **settings):
        return MCPServer(self.command(*arguments), env=self.env, **settings)

    async def everything(self, transport, **settings):
        if transport == "stdio":
            return self.stdio("everything", **settings)
        await self.restart_http()
        return MCPServer(f"http://127.0.0.1:{self.port}/mcp", **settings)

    async def restart_http(self):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        if self.process:
            await kill(self.process)
        self.process = await asyncio.create_subprocess_exec(
            *self.command("everything", "streamableHttp"),
            env={**self.env, "PORT": str(self.port)},
            stdout=subprocess.DEVNULL,
        )
        await eventually(listens)


@pytest.fixture(scope="module")
def installed():
    npm_install(FOLDER)


@pytest.fixture
async def servers(installed, tmp_path):
    yield (servers := Servers(tmp_path))
    if servers.process:
        await kill(servers.process)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_everything_is_told_once(rig, servers, transport):
    weather = ("get-structured-content", {"location": "Chicago"})
    server = await servers.everything(transport)
    echo, forecast, _ = await results_of(rig, [server], ECHO, weather, "get-tiny-image")

    assert echo == "Echo: hi"
    assert forecast.count("temperature") == 1
    assert str(rig.provider.requests[-1].body).count("iVBORw0KGgo") == 1
    offered = rig.provider.requests[0].tools
    assert "simulate-research-query" not in offered
    assert not [name for name in offered if "sampling" in name or "elicitation" in name]


async def test_files_are_told_once(rig, servers, tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "note.txt").write_text("Grüße")
    (folder / "pixel.png").write_bytes(base64.b64decode(PIXEL))
    (folder / "data.bin").write_bytes(bytes(1_000_000))
    calls = [
        ("read_text_file", {"path": str(folder / "note.txt")}),
        ("read_media_file", {"path": str(folder / "pixel.png")}),
        ("read_media_file", {"path": str(folder / "data.bin")}),
        ("read_text_file", {"path": str(folder / "absent.txt")}),
        ("write_file", {"path": str(folder / "new.txt"), "content": "new"}),
    ]
    server = servers.stdio("filesystem", folder)
    note, _, data, absent, written = await results_of(rig, [server], *calls)

    assert note == "Grüße"
    assert str(rig.provider.requests[-1].body).count(PIXEL) == 1
    assert data.startswith("data.bin (application/octet-stream, 1,000,000 bytes) is left out")
    assert len(data) < 200
    assert absent.startswith("Error: ToolError: ENOENT")
    assert written.count("new.txt") == 1
    assert (folder / "new.txt").read_text() == "new"


async def test_calls_go_through_after_an_http_restart(rig, servers):
    server = await servers.everything("http")
    assert await results_of(rig, [server], ECHO) == ["Echo: hi"]
    await servers.restart_http()
    assert await ask(rig, *[ECHO] * 5) == ["Echo: hi"] * 5


async def test_a_run_waits_for_an_http_server_that_is_down(rig, servers):
    handle = await rig.serve(calling(ECHO), agent(await servers.everything("http"), retry=PATIENT))
    await handle.run("Go")
    await kill(servers.process)
    run = await handle.start("Go")
    await status_when(run, lambda status: status.state == "retrying")
    await servers.restart_http()

    assert (await run.result()).text == "Done."
    assert {event.kind for event in events(await collect(run.stream()), "retry")} == {
        "tool_unavailable"
    }
    assert await ask(rig, ECHO) == ["Echo: hi"]


async def test_a_frozen_stdio_server_is_replaced(rig, servers):
    server = await servers.everything("stdio", timeout=2, connect_timeout=3)
    handle = await rig.serve(calling(ECHO), agent(server, retry=PATIENT))
    await handle.run("Go")
    frozen = servers.pids[-1]
    os.kill(frozen, signal.SIGSTOP)
    try:
        # The call is larger than a pipe's buffer, so even sending it blocks.
        [late] = await ask(rig, ("echo", {"message": "x" * 300_000}))
        assert "timed out after 2 s" in late
        assert await ask(rig, ECHO) == ["Echo: hi"]
        await eventually(lambda: is_gone(frozen))
    except BaseException:
        with suppress(ProcessLookupError):
            os.kill(frozen, signal.SIGKILL)
        raise


async def test_a_server_that_was_only_busy_finishes_its_call_after_it_is_replaced(servers):
    session = Session(Target(servers.command("everything"), {}, servers.env), connect_timeout=3)
    emit = asyncio.Queue().put

    async def has_listed():
        with suppress(ModelError):
            return await session.tools()

    try:
        await eventually(has_listed)
        busy = servers.pids[-1]
        os.kill(busy, signal.SIGSTOP)
        patient = asyncio.create_task(session.call(*ECHO, emit, again=False))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.call(*ECHO, emit, again=False), 0.1)
        await eventually(has_listed)
        assert servers.pids[-1] != busy

        os.kill(busy, signal.SIGCONT)
        assert [content.text for content in await patient] == ["Echo: hi"]
        await eventually(lambda: is_gone(busy))
    finally:
        await session.close()


async def test_a_run_waits_for_a_frozen_http_server(rig, servers):
    server = await servers.everything("http", timeout=2, connect_timeout=1)
    handle = await rig.serve(calling(ECHO), agent(server, retry=PATIENT))
    await handle.run("Go")
    servers.process.send_signal(signal.SIGSTOP)
    run = await handle.start("Go")
    await status_when(run, lambda status: status.state == "retrying")
    servers.process.send_signal(signal.SIGCONT)

    [late] = results_in(await run.result())
    assert "timed out after 2 s" in late
    assert await ask(rig, ECHO) == ["Echo: hi"]


async def test_a_server_that_is_set_up_wrongly_says_why(rig, servers, tmp_path):
    no_folder = servers.stdio("filesystem", tmp_path / "absent")
    task_only = servers.stdio("everything", tools=["simulate-research-query"])
    await rig.serve([], agent(no_folder, name="a"), agent(task_only, name="b"))
    options = {"retry": {"max_retries": 0}}
    with pytest.raises(RunError, match=r"^tool_unavailable: .*exited at start.*absent"):
        await rig.client.agent("a").run("Go", options=options)
    with pytest.raises(RunError, match=r"^invalid_input: .*only as an MCP task"):
        await rig.client.agent("b").run("Go", options=options)
