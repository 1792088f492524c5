"""A run whose prompt begins differently at every step gets one notice."""

from dataclasses import replace

import pytest

from perdure import Message, Middleware, tool
from perdure.activities.model import cache_misses
from perdure.store.prefixes import RequestPrefix
from perdure.testing import Reply, ToolCall
from support import agent, collect


def prefix(instructions="Be brief.", first=0, **tools):
    specs = [{"function": {"name": name, "description": text}} for name, text in tools.items()]
    settings = {"instructions": instructions, "tools": specs, "output_schema": None}
    return RequestPrefix(settings, first)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([prefix(), prefix(), prefix(), prefix()], []),
        ([prefix("1"), prefix("2")], []),
        ([prefix("1"), prefix("2"), prefix("2")], []),
        ([prefix("1"), prefix("2"), prefix("3")], ["the instructions"]),
        ([prefix("1"), prefix("1"), prefix("2"), prefix("3")], ["the instructions"]),
        ([prefix("1"), prefix("2"), prefix("3"), prefix("4")], []),
        ([prefix("1"), prefix("2"), prefix("2", a="")], []),
        ([prefix(a="", b=n) for n in "123"], ["the tool 'b'"]),
        ([prefix(a=""), prefix(), prefix(a="")], ["the tool 'a'"]),
        ([prefix(a=""), prefix(a="", b=""), prefix(a="", b="", c="")], ["the list of tools"]),
        ([prefix(a="", b=""), prefix(b="", a=""), prefix(a="", b="")], ["the list of tools"]),
        ([prefix(n, b=n) for n in "123"], ["the instructions", "the tool 'b'"]),
        ([prefix(first=n) for n in (0, 2, 4)], ["the first message"]),
        ([prefix(first=n) for n in ("hash", None, "hash")], []),
    ],
)
def test_a_cause_is_named_at_its_second_change_in_a_row(steps, expected):
    assert cache_misses.new_causes(steps[::-1]) == expected


@tool(read_only=True)
def look() -> str:
    "Looks."
    return "Nothing."


SCRIPT = [*[Reply(calls=[ToolCall("look")])] * 4, "Done."]


class Clock(Middleware):
    """It puts the time before the conversation."""

    async def model(self, ctx, request, call_next):
        now = Message("system", f"It is {ctx.step} o'clock.")
        async for update in call_next(replace(request, messages=[now, *request.messages])):
            yield update


async def notices_of(handle):
    run = await handle.start("Go")
    await run.result()
    events = [update.event for update in await collect(run.stream()) if update.event]
    return [event.message for event in events if event.kind == cache_misses.KIND]


async def test_one_notice_although_no_worker_remembers_a_step(rig, monkeypatch):
    forgotten = property(lambda self: None, lambda self, value: None)
    monkeypatch.setattr("perdure.store.transcripts.Transcript.last_request", forgotten)
    timed = agent(look, instructions=lambda ctx: f"It is {ctx.step} o'clock.")
    (notice,) = await notices_of(await rig.serve(SCRIPT, timed))
    assert notice.startswith("each step changes the instructions, so")


async def test_long_instructions_that_alternate(rig):
    fickle = agent(look, instructions=lambda ctx: f"Rule {ctx.step % 2}. " * 2000)
    assert len(await notices_of(await rig.serve(SCRIPT, fickle))) == 1


async def test_middleware_that_changes_the_first_message(rig):
    (notice,) = await notices_of(await rig.serve(SCRIPT, agent(look, middleware=[Clock()])))
    assert notice.startswith("each step changes the first message, so")


async def test_a_steady_run_reads_no_earlier_request(rig, monkeypatch):
    monkeypatch.delattr(cache_misses, "read_prefixes")
    steady = agent(look, instructions=lambda ctx: "Be brief.")
    assert await notices_of(await rig.serve(SCRIPT, steady)) == []
