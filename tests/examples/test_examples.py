"""The examples, run as examples/README.md says. Only the model is scripted."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import AsyncExitStack, closing
from pathlib import Path

import httpx
import pytest

from perdure import Usage
from perdure.testing import Fault, Reply, ToolCall
from programs import npm_install, require_program
from support import kill, paused, status_when, waiting

EXAMPLES = Path(__file__).parents[2] / "examples"
SERVICE = EXAMPLES / "typescript"
PERDURE = (sys.executable, "-m", "perdure")
LARGE_REFUND = ToolCall("refund", {"order": 7, "amount": 480}, id="large")


@pytest.fixture
async def launch(rig):
    async def launch(*command, **options):
        env = {**rig.env, "PORT": "0"}
        process = await asyncio.create_subprocess_exec(*command, env=env, cwd=rig.folder, **options)
        processes.push_async_callback(kill, process)
        return process

    async with AsyncExitStack() as processes:
        yield launch


@pytest.fixture
def perdure(launch):
    async def perdure(*arguments):
        process = await launch(*PERDURE, *arguments, stdout=subprocess.PIPE)
        output, _ = await process.communicate()
        assert process.returncode == 0
        return output.decode()

    return perdure


@pytest.fixture
async def service(launch, tmp_path):
    node = require_program("node")
    npm_install(SERVICE)
    subprocess.run([require_program("npm"), "run", "build"], cwd=SERVICE, check=True)
    await launch(*PERDURE, "worker", EXAMPLES / "support.py")
    process = await launch(node, SERVICE / "dist" / "main.js", stdout=subprocess.PIPE)
    url = (await process.stdout.readline()).split()[-1].decode()
    ticket = f"{url}/tickets/{tmp_path.name}"
    async with httpx.AsyncClient(base_url=ticket, timeout=None, trust_env=False) as client:
        yield client


def refunds(rig):
    with closing(sqlite3.connect(rig.folder / "refunds.db")) as ledger:
        return ledger.execute("SELECT order_id, amount FROM refunds ORDER BY rowid").fetchall()


@pytest.mark.slow
async def test_the_support_agent_asks_only_about_a_large_refund(rig, launch, perdure):
    rig.provider.script = [
        Reply(calls=[ToolCall("lookup", {"order": 7})]),
        Reply(calls=[ToolCall("refund", {"order": 8, "amount": 15})]),
        Reply(calls=[LARGE_REFUND]),
        "Both are refunded.",
    ]
    await launch(*PERDURE, "worker", EXAMPLES / "support.py")
    await perdure("run", "support", "Orders 7 and 8 broke", "--session", "ticket-1", "--detach")
    await waiting(rig.client.get_run("ticket-1"))
    assert "refund(order=7, amount=480)" in await perdure("status", "ticket-1")
    assert refunds(rig) == [(8, 15)]

    await perdure("approve", "ticket-1")
    assert "Both are refunded." in await perdure("watch", "ticket-1")
    assert refunds(rig) == [(8, 15), (7, 480)]
    assert "espresso machine" in rig.provider.requests[-1].tool_results[0]


@pytest.mark.slow
async def test_the_research_job_delegates_sleeps_and_pauses_at_its_budget(rig, launch, perdure):
    costly = Usage(input_token_count=10, output_token_count=400_000, total_token_count=400_010)
    lead = [
        Reply(calls=[ToolCall("researcher", {"input": topic}) for topic in ("cost", "safety")]),
        Reply(calls=[ToolCall("wait", {"seconds": 86_400})], usage=costly),
        "The report.",
    ]

    def script(request):
        if request.tools == ["web_search"]:
            return f"Findings on {request.user_texts[0]}"
        return lead.pop(0)

    rig.provider.script = script
    await launch(*PERDURE, "worker", EXAMPLES / "research.py")
    await perdure("run", "research", "Track batteries", "--id", "sodium", "--detach")
    run = rig.client.get_run("sodium")
    await status_when(run, lambda status: status.state == "sleeping")
    await perdure("send", "sodium", "Finish now", "--mode", "interrupt")
    assert (await paused(run)).error.message == "reached max_cost of 5"

    await perdure("resume", "sodium", "--limits", '{"max_cost": 10}')
    assert "The report." in await perdure("watch", "sodium")
    assert rig.provider.requests[-1].tool_results[:2] == ["Findings on cost", "Findings on safety"]


@pytest.mark.slow
async def test_the_typescript_service_starts_signals_and_follows(rig, service):
    async def view_where(condition):
        async for line in lines:
            if condition(view := json.loads(line)):
                return view
        raise AssertionError("the reply ended first")

    seen, oversized = asyncio.Event(), "🙂" * 310_000
    rig.provider.script = [
        Reply("Withdrawn words", hold=seen, fault="cut"),
        Reply("One moment. ", [LARGE_REFUND]),
        Reply([oversized, " Refunded."]),
        Fault(401, message="Bad key"),
    ]
    assert (await service.get("/reply")).status_code == 404
    await service.post("/messages", content="Order 7 broke")
    async with service.stream("GET", "/reply") as left_early:
        await anext(left_early.aiter_bytes())
    async with service.stream("GET", "/reply") as reply:
        lines = reply.aiter_lines()
        await view_where(lambda view: view["text"] == "Withdrawn ")
        seen.set()
        view = await view_where(lambda view: view["approvals"])
        assert (view["text"], view["approvals"][0]["call_id"]) == ("One moment. ", "large")

        await service.post("/messages", content="Be quick")
        wrong = await service.post("/decisions", json={"call_id": "x", "approved": True})
        assert "doesn't wait" in wrong.json()["error"]
        await service.post("/decisions", json={"call_id": "large", "approved": True})
        *_, last = [line async for line in lines]

    assert json.loads(last) == {"text": f"One moment. {oversized} Refunded.", "approvals": []}
    assert rig.provider.requests[-1].user_texts == ["Order 7 broke", "Be quick"]
    assert refunds(rig) == [(7, 480)]

    await service.post("/messages", content="Thanks")
    *_, last = (await service.get("/reply")).text.splitlines()
    assert "Bad key" in json.loads(last)["error"]
