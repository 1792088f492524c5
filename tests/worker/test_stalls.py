"""A stalled event loop is logged once, with its likely cause."""

import asyncio
import ctypes
import re
import threading
import time

import pytest
from structlog.testing import capture_logs

from perdure import tool
from perdure.testing import Reply, ToolCall
from perdure.timings import TIMINGS
from perdure.worker import stalls
from support import agent, eventually

SECONDS = 0.8


@pytest.fixture(autouse=True)
def short_limits(timings):
    timings.stall_tick = 0.02
    timings.stall = 0.5


@tool
async def blocks() -> None:
    time.sleep(SECONDS)


@tool
async def blocks_in_a_task() -> None:
    await asyncio.create_task(blocks())


@tool
def holds_the_gil() -> None:
    ctypes.PyDLL(None).usleep(int(SECONDS * 1e6))


@tool
def backtracks() -> None:
    for length in range(18, 40):
        began = time.monotonic()
        re.match(r"(a+)+$", "a" * length + "!")
        if time.monotonic() - began > SECONDS:
            return


@pytest.mark.parametrize("culprit", [blocks, blocks_in_a_task, holds_the_gil, backtracks], ids=repr)
async def test_a_stall_names_its_tool(rig, culprit):
    began, released = threading.Event(), threading.Event()

    @tool
    def innocent() -> None:
        began.set()
        released.wait()

    def script(request):
        return "Done." if request.tool_results else Reply(calls=[ToolCall(request.user_texts[0])])

    handle = await rig.serve(script, agent(culprit, innocent))
    bystander = await handle.start("innocent")
    await eventually(began.is_set)
    # The second watch stands for another worker on the same loop.
    with capture_logs() as logs, stalls.reporting_stalls():
        run = await handle.start(culprit.name)
        await run.result()
    released.set()
    await bystander.result()

    found = [line for line in logs if line.get("tool") == culprit.name and "seconds" in line]
    # The expression is tried at growing lengths, so its last try but one may be a stall too.
    assert len(found) == 1 or (found and culprit is backtracks)
    assert found[-1]["event"] == "the event loop stalled"
    assert found[-1]["log_level"] == "warning"
    assert found[-1]["run_id"] == run.id
    assert found[-1]["seconds"] >= TIMINGS.stall
    assert found[-1]["location"].startswith(__file__)


async def test_a_stall_that_does_not_end_is_reported_while_it_lasts(timings):
    timings.stuck = 0.6
    with capture_logs() as logs, stalls.reporting_stalls():
        while not logs:
            time.sleep(0.01)
        await asyncio.sleep(TIMINGS.stall_tick)

    [line] = logs
    assert "still stuck" in line["event"] and line["location"].startswith(__file__)
