"""What tools emit while they run."""

import asyncio

import pytest

from perdure import ToolContext, tool
from perdure.activities.tools.tool_context import UserOutput
from perdure.store.database import StoreError
from perdure.store.log import squash_deltas
from perdure.testing import Reply, ToolCall
from support import (
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    on_both_stores,
    read_until,
)


def emitted(updates):
    return [event.data for event in events(updates, "tool_progress")]


@pytest.mark.slow
@on_both_stores
async def test_progress_is_whole_and_in_order_and_costs_no_history(rig):
    @tool
    async def count(to: int, ctx: ToolContext) -> str:
        state = {}
        for state["line"] in range(to):
            await ctx.emit(state)
        return "counted"

    def script(request):
        call = ToolCall("count", {"to": int(request.user_texts[0])})
        return "All done" if request.tool_results else Reply("Let me count", calls=[call])

    handle = await rig.serve(script, agent(count))
    quiet, run = await handle.start("0"), await handle.start("3000")
    updates, response = await collect(run.stream()), await run.result()
    await quiet.result()

    assert emitted(updates) == [{"line": line} for line in range(3000)]
    call = response.messages[0].calls[0]
    assert {event.call_id for event in events(updates, "tool_progress")} == {call.call_id}
    assert not emitted(updates[[update.role for update in updates].index("tool") :])
    assert_folds_to(updates, response)
    assert "line" not in repr(rig.provider.requests[-1])
    [with_progress], [without] = await rig.histories(run.id), await rig.histories(quiet.id)
    assert len(with_progress.events) == len(without.events)

    store = await rig.client._connection.store()
    assert await squash_deltas(store.database, 0)
    late = await collect(run.stream())
    assert emitted(late) == emitted(updates)
    assert_folds_to(late, response)


async def test_a_sync_tool_is_seen_while_it_runs_and_is_told_of_the_limit(rig):
    seen = []

    @tool
    def build(ctx: ToolContext) -> None:
        ctx.emit_sync("compiling")
        asyncio.run(eventually(lambda: seen))
        ctx.emit_sync("x" * 256_000)

    handle = await rig.serve([Reply(calls=[ToolCall("build")]), "Done"], agent(build))
    async with handle.run("Go", stream=True) as stream:
        seen += emitted(await read_until(stream, lambda update: emitted([update])))
        await stream.get_final_response()
    assert seen == ["compiling"]
    assert "the limit is 256,000" in rig.provider.requests[-1].tool_results[0]


class Log:
    """Stands for an attempt whose store can be slow or away."""

    def __init__(self, *, is_away):
        self.is_away, self.batches = is_away, []

    async def commit(self, updates):
        for _ in range(1000):
            await asyncio.sleep(0)
        if self.is_away:
            raise StoreError("store_unavailable", "away")
        self.batches.append(updates)


async def test_a_slow_store_holds_the_tool_back():
    log = Log(is_away=False)
    async with UserOutput(log, "call") as output:
        for _ in range(50):
            await output.emit("x" * 100_000)
    assert sum(map(len, log.batches)) == 50
    assert max(map(len, log.batches)) <= 5


@pytest.mark.parametrize("comes_back", [True, False])
async def test_a_store_that_is_away_costs_progress_and_not_the_tool(timings, comes_back):
    timings.progress_patience = 0.05
    timings.store_retry = 0.01
    log = Log(is_away=True)
    async with UserOutput(log, "call") as output:
        for _ in range(50):
            await output.emit("x" * 100_000)
        log.is_away = not comes_back
        await eventually(lambda: log.is_away or log.batches)
    await output.emit("after the call's end")
    updates = [update for batch in log.batches for update in batch]
    assert len(emitted(updates)) == (5 if comes_back else 0)
    notices = [notice.message[:31] for notice in events(updates, "notice")]
    assert notices == (["45 progress events were dropped"] if comes_back else [])
