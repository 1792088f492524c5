"""A tool's message reaches its run once, also while Temporal is out of reach."""

import asyncio

import pytest
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from perdure import ToolContext, tool
from perdure.temporal import failures
from perdure.testing import Reply, ToolCall
from servers import RestartableTemporal
from support import Rig, agent, eventually

SCRIPT = [Reply(calls=[ToolCall("report")]), "Done"]


@pytest.mark.parametrize("text", ["News", "News " * 30_000], ids=["inline", "uploaded"])
async def test_a_message_whose_replies_were_lost_arrives_once(rig, monkeypatch, text):
    signal, sent = WorkflowHandle.signal, []

    async def lose_replies(*arguments, **options):
        sent.append(await signal(*arguments, **options))
        if len(sent) < 3:
            raise RPCError("connection reset", RPCStatusCode.UNAVAILABLE, b"")

    @tool
    async def report(ctx: ToolContext) -> str:
        await ctx.inject(text)
        return "sent"

    monkeypatch.setattr(WorkflowHandle, "signal", lose_replies)
    monkeypatch.setattr(failures, "RECONNECT_SECONDS", 0)
    assert (await (await rig.serve(SCRIPT, agent(report))).run("Go")).answer == "Done"
    request = rig.provider.requests[-1]
    assert (request.tool_results, request.user_texts, len(sent)) == (["sent"], ["Go", text], 3)


@pytest.mark.slow
async def test_an_outage_that_outlasts_the_sdks_retries_is_waited_out(
    store_url, tmp_path, monkeypatch
):
    signal, failed, calls, is_down = WorkflowHandle.signal, [], [], asyncio.Event()

    async def watched(*arguments, **options):
        try:
            await signal(*arguments, **options)
        except RPCError as error:
            failed.append(error)
            raise

    @tool
    async def report(ctx: ToolContext) -> str:
        calls.append(1)
        await is_down.wait()
        await ctx.inject("News")
        return "sent"

    monkeypatch.setattr(WorkflowHandle, "signal", watched)
    async with (
        RestartableTemporal(tmp_path) as server,
        Rig(server, "outage", store_url, tmp_path) as rig,
    ):
        for name, value in rig.provider.env.items():
            monkeypatch.setenv(name, value)
        run = await (await rig.serve(SCRIPT, agent(report))).start("Go")
        await eventually(lambda: calls)
        await server.kill()
        is_down.set()
        await eventually(lambda: failed)
        await server.start()
        assert (await run.result()).answer == "Done"
    request = rig.provider.requests[-1]
    assert (request.tool_results, request.user_texts, calls) == (["sent"], ["Go", "News"], [1])
