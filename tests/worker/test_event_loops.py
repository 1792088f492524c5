"""The event loop of `perdure worker`, and a worker inside an application that has its own."""

import asyncio
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from perdure.cli.event_loop import ServingLoop
from perdure.testing import Reply, ToolCall
from perdure.worker.stalls import reporting_stalls

SHOP = Path(__file__).parents[1] / "composition" / "shop_server.py"
AGENT = f"""
import asyncio, socket, sys
from perdure.tools import MCPServer

@tool
async def closes_early() -> str:
    loop = asyncio.get_running_loop()
    with socket.socket() as one:
        loop.add_writer(number := one.fileno(), int)
    await asyncio.sleep(0.001)
    loop.remove_writer(number)
    return type(loop).__name__

shop = MCPServer([sys.executable, {str(SHOP)!r}], env={{"SHOP_KEY": "key-0123456789"}})
agent = Agent("agent", model="openai:scripted", tools=[closes_early, shop])
"""

APPLICATION = """
import asyncio, uvloop, perdure
from perdure.worker import create_worker

async def main():
    agent = perdure.Agent("agent", model="openai:scripted")
    async with await perdure.connect() as client, create_worker(client.temporal, [agent]):
        print((await client.agent("agent").run("Hi")).text)

{loop}.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
async def test_a_worker_calls_its_model(rig, loop):
    rig.provider.script = ["Hello"]
    command = (sys.executable, "-c", APPLICATION.format(loop=loop))
    process = await asyncio.create_subprocess_exec(
        *command, env=rig.env, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    printed, _ = await process.communicate()
    assert (process.returncode, b"Hello" in printed.splitlines()) == (0, True), printed
    assert b"Unclosed" not in printed


@pytest.mark.slow
async def test_the_worker_command_serves_on_uvloop_and_stops_its_subprocesses(rig):
    rig.provider.script = [Reply(calls=[ToolCall("closes_early"), ToolCall("pid")]), "Done."]
    worker = await rig.spawn(AGENT)
    await rig.client.agent("agent").run("Go")
    loop, pid = rig.provider.requests[-1].tool_results
    assert loop == "ServingLoop"
    worker.send_signal(signal.SIGTERM)
    assert await worker.wait() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


async def on_serving_loop(function):
    def run():
        with asyncio.Runner(loop_factory=ServingLoop) as runner:
            return runner.run(function())

    return await asyncio.to_thread(run)


@pytest.mark.parametrize("name", [socket.socket.fileno, lambda one: one], ids=["number", "socket"])
async def test_a_watched_socket_wakes_the_loop_and_closes_once_it_is_removed(name):
    async def watch():
        loop, (ours, theirs), heard = (
            asyncio.get_running_loop(),
            socket.socketpair(),
            asyncio.Event(),
        )
        with ours, theirs:
            loop.add_reader(name(ours), pytest.fail)
            loop.add_reader(name(ours), heard.set)
            theirs.send(b"x")
            await heard.wait()
            ours.recv(1)
            loop.remove_reader(name(ours))
            ours.close()
            return theirs.recv(1, socket.MSG_DONTWAIT)

    assert await on_serving_loop(watch) == b""


async def test_a_stall_on_uvloop_is_not_blamed_on_the_code_that_started_the_loop(timings):
    timings.stall_tick, timings.stall = 0.01, 0.1

    async def stall():
        with capture_logs() as logs, reporting_stalls():
            asyncio.get_running_loop().call_soon(time.sleep, 0.2)
            while not logs:
                await asyncio.sleep(0.01)
        return logs[0]

    line = await on_serving_loop(stall)
    assert (line["event"], line.get("location")) == ("the event loop stalled", None)
