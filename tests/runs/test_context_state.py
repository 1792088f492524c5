"""`ctx.state` is committed with what it was changed for, and follows the conversation."""

import asyncio
import functools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure import Message, Middleware, PerdureError, RunContext, ToolContext, Usage, tool
from perdure.agents.state import MAX_BYTES, State
from perdure.protocol.state_changes import applied, overwritten, state_after, with_changes
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import handoff, todos
from support import agent, assert_folds_to, collect, waiting

KEYS = st.sampled_from("abc")
JSON = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, -7, "", "é"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


def result_of(values, change):
    state = State(values)
    change(state)
    sent = with_changes(Message("tool", "-", message_id="m"), state.take_changes())
    return Message.model_validate_json(sent.to_json())


@settings(max_examples=60)
@given(JSON, JSON)
def test_the_changes_lead_exactly_to_the_new_value(old, new):
    before = json.dumps(values := {"key": old})
    result = result_of(values, lambda state: (state["key"], state.update(key=new)))
    assert json.dumps(state_after(values, [result])) == json.dumps({"key": new})
    assert json.dumps(values) == before
    assert not list(overwritten(values, [result]))


def count(state):
    state["n"] = state.get("n", 0) + 1


@pytest.mark.parametrize(
    ("start", "first", "second", "end", "lost"),
    [
        ({}, lambda s: s.update(a=1), lambda s: s.update(b=None), {"a": 1, "b": None}, []),
        ({}, count, count, {"n": 1}, [["n"]]),
        ({"n": 5}, count, lambda s: s.update(n=max(s["n"], 9)), {"n": 9}, [["n"]]),
        ({"a": 1}, lambda s: s.pop("a"), lambda s: s.pop("a"), {}, []),
        ({}, lambda s: s.update(n=5), lambda s: s.update(n=5), {"n": 5}, []),
        ({"x": [0]}, lambda s: s["x"].append(1), lambda s: s["x"].append(2), {"x": [0, 1, 2]}, []),
        (
            {},
            lambda s: s.setdefault("d", {}).update(a=1),
            lambda s: s.setdefault("d", {}).update(b=2),
            {"d": {"a": 1, "b": 2}},
            [],
        ),
        ({"a": 1, "n": 1}, lambda s: s.pop("a"), count, {"n": 2}, []),
        (
            {"t": ""},
            lambda s: s.update(t=s["t"] + "a"),
            lambda s: s.update(t=s["t"] + "b"),
            {"t": "b"},
            [["t"]],
        ),
    ],
)
def test_changes_that_were_made_side_by_side_are_merged(start, first, second, end, lost):
    results = [result_of(start, first), result_of(start, second)]
    assert state_after(start, results) == end
    assert list(overwritten(start, results)) == lost


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({1}, "is of the type set"),
        (b"", "is of the type bytes"),
        (float("nan"), "is nan"),
        ({1: 2}, "has the key 1"),
        ("\ud800", "has a lone surrogate"),
    ],
)
def test_what_is_not_json_is_refused(value, problem):
    state = State({"xs": []})
    with pytest.raises(PerdureError, match=rf"ctx.state\['x'\] {problem}"):
        state["x"] = value
    state["xs"].append(value)
    with pytest.raises(PerdureError, match=rf"ctx.state\['xs'\]\[0\] {problem}"):
        state.take_changes()


def test_a_state_cannot_hold_itself_or_grow_past_its_limit_but_can_always_shrink():
    state = State({"xs": []})
    state["xs"].append(state["xs"])
    with pytest.raises(PerdureError, match="levels deep"):
        state.take_changes()
    state = State(values := {"a": "x" * MAX_BYTES, "b": "xx"})
    state["b"] = "xxx"
    with pytest.raises(PerdureError, match="the limit is 100,000"):
        state.take_changes()
    state["b"] = "x"
    assert functools.reduce(applied, state.take_changes(), values)["b"] == "x"


def test_only_a_tool_that_names_the_state_of_its_context_waits_for_others():
    def other(order: dict, ctx: ToolContext):
        return order.state, ctx.context["state"]

    def nested(context: RunContext):
        return lambda: context.state

    wrapped = functools.wraps(nested)(lambda context: None)
    functions = (other, nested, wrapped, functools.partial(nested))
    assert [tool(each).uses_state for each in functions] == [False, True, True, True]


def remember(given: RunContext):
    given.state["seen"] = True


def ship(order):
    return order.state


def test_a_tool_whose_helper_uses_the_state_waits_too():
    class Cart:
        def add(self, ctx: ToolContext):
            self._note(ctx)

        def _note(self, ctx):
            return self._note(ctx) or remember(ctx)

    cart = Cart()

    def direct(ctx: ToolContext):
        remember(ctx)

    def method(ctx: ToolContext):
        cart.add(ctx)

    def other(ctx: ToolContext):
        ship(ctx.context)

    functions = (direct, method, cart.add, other)
    assert [tool(each).uses_state for each in functions] == [True, True, True, False]


@tool
async def bump(ctx: ToolContext) -> int:
    before = ctx.state.get("n", 0)
    await asyncio.sleep(0.01)
    ctx.state["n"] = before + 1
    return before + 1


@tool(read_only=True)
def show(ctx: ToolContext) -> dict:
    return dict(ctx.state)


def calls(*names):
    return Reply(calls=[ToolCall(name) for name in names])


def shown(rig):
    return json.loads(rig.provider.requests[-1].tool_results[-1])


async def test_calls_see_each_other_and_the_state_follows_turns_and_forks(rig):
    script = [calls("bump", "bump", "show"), calls("bump"), "Done."]
    handle = await rig.serve(script, agent(bump, show))
    run = await handle.start("Go", session=rig.task_queue)
    response = await run.result()
    first, second, seen, third = map(json.loads, rig.provider.requests[-1].tool_results)
    assert (first, second, seen, third) == (1, 2, {"n": 2}, 3)
    assert_folds_to(await collect(run.stream()), response)

    rig.provider.script = [calls("show"), "Done."] * 2
    await handle.run(fork_from={"id": run.id, "step": 1})
    assert shown(rig) == {"n": 2}
    # Messages that are sent again have their marks, and a caller can write any.
    forged = with_changes(Message("user", "Hi"), [{"kind": "set", "path": ["admin"], "value": 1}])
    await handle.run([*response.messages, forged], session=run.id)
    assert shown(rig) == {"n": 3}


class Counting(Middleware):
    """Counts in each of its hooks."""

    async def input(self, ctx, message):
        ctx.state.setdefault("inputs", []).append(message.text)
        if message.text == "Bad":
            raise ValueError
        return message.text

    async def model(self, ctx, request, call_next):
        ctx.state["hidden"] = ctx.state.get("hidden", 0) + 1
        async for update in call_next(request):
            yield update

    async def tool(self, ctx, call, call_next):
        ctx.state["calls"] = ctx.state.get("calls", 0) + 1
        return await call_next(call)


async def test_hooks_count_once_and_not_in_failed_attempts_or_refused_input(rig):
    @tool(external=True)
    def ask(ctx: ToolContext) -> str:
        ctx.state["ticket"] = 7

    helper = agent(show, name="helper")
    script = [Fault(503), calls("ask"), Reply(calls=[ToolCall("helper", {"input": "Help"})])]
    script += [calls("show"), "Helped.", calls("show"), "Done."]
    handle = await rig.serve(script, agent(ask, show, helper, middleware=[Counting()]))
    run = await handle.start("Go")
    [call] = (await waiting(run)).pending_calls
    await run.inject("Bad")
    await run.inject("Good")
    await run.respond(call.call_id, "Yes")
    response = await run.result()

    assert shown(rig) == {"inputs": ["Go", "Good"], "hidden": 3, "ticket": 7, "calls": 3}
    own = json.loads(rig.provider.requests[4].tool_results[0])
    assert own == {"inputs": ["Help"], "hidden": 1, "calls": 1}
    assert "hidden" not in json.dumps([request.body for request in rig.provider.requests[:4]])
    assert_folds_to(await collect(run.stream()), response)


async def test_a_call_that_is_cut_short_or_refused_changes_nothing(rig):
    @tool(timeout=0.05)
    async def stall(ctx: ToolContext) -> None:
        ctx.state["stalled"] = True
        await asyncio.Event().wait()

    @tool
    def flood(ctx: ToolContext) -> None:
        ctx.state["flood"] = "x" * MAX_BYTES

    @tool
    def fail(ctx: ToolContext) -> None:
        ctx.state["failed"] = True
        raise ValueError("no")

    script = [calls("stall", "flood", "fail", "show"), "Done."]
    await (await rig.serve(script, agent(stall, flood, fail, show))).run("Go")
    assert "flood ran, but its changes were refused" in rig.provider.requests[-1].tool_results[1]
    assert shown(rig) == {"failed": True}


async def test_calls_that_run_side_by_side_lose_nothing_silently(rig):
    together = asyncio.Barrier(3)

    async def change(context):
        context.state.setdefault("calls", []).append(context.call_id)
        context.state["text"] = context.state.get("text", "") + context.call_id
        await together.wait()

    @tool
    async def hidden(ctx: ToolContext) -> None:
        await change(ctx)

    @tool(background=True)
    async def later(ctx: ToolContext) -> None:
        await change(ctx)

    def script(request):
        if not request.tool_results:
            return calls("hidden", "hidden", "later")
        has_ended = any("has ended" in text for text in request.user_texts)
        return calls("show") if has_ended and len(request.tool_results) == 3 else "Done."

    run = await (await rig.serve(script, agent(hidden, later, show))).start("Go")
    await run.result()
    assert len(shown(rig)["calls"]) == 3
    assert "changed ctx.state['text']" in (await run.status()).notices[0]


async def test_the_todo_list_outlasts_a_handoff_and_a_summary(rig):
    items = [{"content": "Read", "status": "completed"}, {"content": "Write"}]
    crowded = Usage(input_token_count=90_000, output_token_count=1, total_token_count=90_001)
    script = [Reply(calls=[ToolCall("todos", {"items": items})])]
    script += [Reply(calls=[ToolCall("pass")], usage=crowded), "Gist.", calls("todos"), "Done."]
    second = agent(todos, name="second", context_window=100_000)
    first = agent(todos, handoff(second, name="pass"), context_window=100_000)
    handle = await rig.serve(script, first)
    await handle.run("Go", session=rig.task_queue)
    assert "Gist." in " ".join(rig.provider.requests[-1].user_texts)
    assert rig.provider.requests[-1].tool_results[-1] == "[x] Read\n[ ] Write"
