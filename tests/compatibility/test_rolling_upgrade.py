"""A real worker of the last release stays up beside today's, and harms no run."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial

import pytest

from compatibility.releases import PROGRAMS, TODAY, start_python, unpack_release
from perdure.store.store import Store
from perdure.testing import Reply, ToolCall
from support import assert_folds_to, collect, eventually, on_both_stores, status_when, waiting

pytestmark = pytest.mark.slow

SERVE = ("-m", "perdure", "worker", PROGRAMS / "shop.py")
CALLS = {
    "charge": ToolCall("charge"),
    "refund": ToolCall("refund"),
    "delegate": ToolCall("helper", {"input": "refund hunter2"}),
}
LATE_SETTINGS = [{}, {"allowed_agents": ["shop"]}, {"fork_from": "start"}]
"""The gateway sends the last two unasked, and the release knows neither."""


def script(request):
    """Call the tool that the first word names, and then repeat the first word of its result."""
    call = CALLS.get(request.user_texts[0].split()[0])
    if call and not request.tool_results:
        return Reply(calls=[call])
    return request.tool_results[0].split()[0] if call else " ".join(request.user_texts)[:100]


class Shop:
    """The rig, with what the tests need of its two releases."""

    def __init__(self, rig, stack):
        self.rig, self.python = rig, partial(start_python, rig, stack)
        self.release = unpack_release("0.2.0", rig.folder)
        self._notes = rig.folder / "calls.txt"
        self._notes.touch()

    def start(self, name, text, agent="shop", client=None, **settings):
        handle = (client or self.rig.client).agent(agent)
        return handle.start(text, session=f"{self.rig.task_queue}-{name}", **settings)

    def calls(self):
        lines = self._notes.read_text().replace(f"{self.rig.task_queue}-", "").splitlines()
        return Counter(line.split("/")[0] for line in lines)

    def finish_charges(self):
        (self.rig.folder / "finish").touch()


@pytest.fixture
async def shop(rig):
    rig.provider.script = script
    async with AsyncExitStack() as stack:
        yield Shop(rig, stack)


async def approve(run):
    [asked] = (await waiting(run)).pending_approvals
    await run.approve(asked.call_id)


async def assert_ends_with(run, answer):
    response = await run.result()
    assert response.answer == answer
    assert_folds_to(await collect(run.stream()), response)


@on_both_stores
async def test_it_commits_the_tool_that_it_runs_and_takes_no_new_step(rig, shop):
    old = await shop.python(shop.release, *SERVE)
    charging = await shop.start("charging", "charge", client=rig.remote)
    flooded = await shop.start("flooded", "charge", client=rig.remote)
    await eventually(lambda: len(shop.calls()) == 2)

    store = await Store.open(rig.store)  # This migrates it, as today's first worker does.
    try:
        late = [
            await shop.start(f"late-{number}", "Hello", **settings)
            for number, settings in enumerate(LATE_SETTINGS)
        ]
        for run in late:
            await status_when(run, lambda status: status.waiting_for or status.error)
            assert "store_unavailable" in ((await run.status()).waiting_for or "")
        await asyncio.gather(*(flooded.inject(f"Note {number}") for number in range(255)))

        async def has_rolled_over():
            return len(await rig.histories(flooded.id)) > 1

        await eventually(has_rolled_over)
        shop.finish_charges()
        select = "SELECT 1 FROM steps WHERE name NOT LIKE ? AND result IS NOT NULL"

        async def are_committed():
            return len(await store.database.read(lambda tx: tx.execute(select, "turn-%"))) == 2

        await eventually(are_committed)
    finally:
        await store.close()
    assert len(rig.provider.requests) == 2

    await shop.python(TODAY, *SERVE)
    for run in late:
        await assert_ends_with(run, "Hello")
    for run in (charging, flooded):
        await assert_ends_with(run, "charged")
    assert sum(message.text.startswith("Note") for message in await flooded.transcript()) == 255
    assert shop.calls() == {"release charging": 1, "release flooded": 1}
    assert old.returncode is None


@pytest.mark.parametrize(
    "today", [SERVE, [PROGRAMS / "shop.py"]], ids=["share the tasks", "it runs every workflow"]
)
async def test_runs_of_every_kind_finish_beside_it(rig, shop, today):
    old = await shop.python(shop.release, *SERVE)
    await (await shop.start("session", "Hello", client=rig.remote)).result()
    await shop.python(TODAY, *today)

    async def is_migrated():
        return await rig.client._connection.store()

    await eventually(is_migrated)

    async def session():
        await assert_ends_with(await shop.start("session", "again"), "Hello again")

    async def approval():
        await approve(run := await shop.start("approval", "refund"))
        await assert_ends_with(run, "refunded")

    async def guarded_sub_agent():
        await approve(run := await shop.start("sub-agent", "delegate hunter2", agent="screened"))
        await assert_ends_with(run, "refunded")

    async def large_input():
        await assert_ends_with(await shop.start("large", "a" * 2_500_000), "a" * 100)

    async def rollover():
        run = await shop.start("rollover", "charge")
        await eventually(lambda: shop.calls()["today rollover"])
        await asyncio.gather(*(run.inject(f"Note {number}") for number in range(255)))
        handle = rig.client.agent("shop")
        queued = await handle.start("Next", session=run.id, if_busy="queue")
        shop.finish_charges()
        await assert_ends_with(run, "charged")
        await assert_ends_with(queued, "charged")
        texts = [message.text for message in await queued.transcript()]
        assert (sum(text.startswith("Note") for text in texts), texts.count("Next")) == (255, 1)

    await asyncio.gather(session(), approval(), guarded_sub_agent(), large_input(), rollover())
    assert [call.split()[0] for call in shop.calls().elements()] == ["today"] * 3
    assert not [each for each in rig.provider.requests if "hunter2" in " ".join(each.user_texts)]
    assert old.returncode is None
