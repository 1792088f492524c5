"""An agent's middleware and gates cover every agent that it leads to."""

import dataclasses
import json

import pytest

from perdure import Message, Middleware, RunError, tool
from perdure.activities.runtime import Runtime
from perdure.agents.guards import Guards
from perdure.replay.reading import read_recording
from perdure.testing import Reply, ToolCall, replay
from perdure.tools import handoff
from support import agent, collect, events

CARD = "4111-1111"


def calling(name, **arguments):
    return Reply(calls=[ToolCall(name, arguments)])


class Guard(Middleware):
    async def input(self, ctx, message):
        return Message(message.role, message.text.replace("Ada", "[name]"))

    async def model(self, ctx, request, call_next):
        async for update in call_next(dataclasses.replace(request, instructions="guarded")):
            yield update

    async def tool(self, ctx, call, call_next):
        if call.name == "wipe":
            raise PermissionError("not allowed")
        return await call_next(call)


class Named(Middleware):
    def __init__(self, name, inherit=True):
        self.name, self.inherit = name, inherit


def no_cards(response):
    if CARD in response.text:
        raise ValueError("a card")


@tool
def wipe() -> str:
    return "Wiped."


def guarded(rig):
    return [request.instructions == "guarded" for request in rig.provider.requests]


def test_each_guard_runs_once_in_its_outermost_place():
    shared, tone = Named("shared"), Named("tone", inherit=False)
    served = {
        "lead": agent(name="lead", middleware=[Named("lead"), tone, shared], result_gates=no_cards),
        "own": agent(name="own", middleware=[Named("own"), shared], result_gates=no_cards),
    }

    def names(name, chain, workers=()):
        return [item.name for item in Guards.of(name, chain, served, workers).middleware]

    assert names("own", {"lead": True}) == ["lead", "shared", "own"]
    assert names("own", {"lead": True}, [shared]) == ["shared", "lead", "own"]
    assert names("lead", {"lead": True, "own": True}) == ["own", "shared", "lead", "tone"]
    assert names("own", {"removed": False}) == ["own", "shared"]
    assert Guards.of("own", {"lead": True}, served, ()).result_gates == [no_cards]
    assert len(Guards.of("a", {}, {"a": agent(middleware=Guard())}, [Guard()]).middleware) == 1


def test_the_catalog_says_whose_input_a_hook_can_see():
    called, taker = agent(name="called"), agent(name="taker")
    lead = agent(called, handoff(taker), name="lead", middleware=Guard())
    others = [agent(handoff("taker"), name="sibling"), agent(lead, name="boss")]
    catalog = {entry.name: entry for entry in Runtime(others, {}).catalog()}
    screened = {name for name, entry in catalog.items() if entry.screens_input}
    assert screened == {"lead", "called", "taker", "sibling"}
    assert catalog["lead"].handoffs == ["taker"]


@pytest.mark.slow
@pytest.mark.parametrize("background", [False, True])
async def test_middleware_covers_sub_agents_at_any_depth(rig, background):
    def script(request):
        if request.model == "deep":
            return request.tool_results[0] if request.tool_results else calling("wipe")
        if request.tool_results:
            return "Done"
        return calling("deep" if request.model == "middle" else "middle", input="For Ada")

    deep = agent(wipe, name="deep", model="openai:deep")
    middle = agent(deep, name="middle", model="openai:middle")
    lead = agent(middle.as_tool(background=background), middleware=Guard())
    await (await rig.serve(script, lead)).run("Go")

    last = [request for request in rig.provider.requests if request.model == "deep"][-1]
    assert last.user_texts == ["For [name]"]
    assert last.tool_results == ["Error: PermissionError: not allowed"]
    assert all(guarded(rig))


@pytest.mark.slow
async def test_a_fork_of_a_sub_agent_keeps_its_callers_guards(rig):
    script = [calling("helper", input="Task"), "Found", "Done", "Forked", "Alone"]
    handle = await rig.serve(script, agent(agent(name="helper"), middleware=Guard()))
    [started] = events(await collect((await handle.start("Go")).stream()), "sub_agent_started")
    await rig.client.agent("helper").run("More", fork_from={"id": started.run_id})
    await rig.client.agent("helper").run("New")
    assert guarded(rig) == [True, True, True, True, False]


@pytest.mark.slow
async def test_middleware_follows_handoffs_into_later_turns_and_forks(rig):
    last = agent(agent(name="helper"), name="last")
    first = agent(handoff(agent(handoff(last), name="second")), middleware=Guard())
    script = [calling("transfer_to_second"), calling("transfer_to_last")]
    script += [calling("helper", input="Task"), "Found", "Done", "Again", "Forked", "Alone"]
    session = rig.task_queue
    response = await (await rig.serve(script, first)).run("Go", session=session)
    await rig.client.agent("last").run("I am Ada", session=session)
    await rig.client.agent("last").run("More", fork_from=response.head)
    await rig.client.agent("last").run("New")

    assert guarded(rig) == [True] * 7 + [False]
    assert rig.provider.requests[5].user_texts[-1] == "I am [name]"


async def test_gates_cover_the_text_after_a_handoff(rig):
    lead = agent(handoff(agent(name="billing")), result_gates=no_cards)
    run = await (await rig.serve([calling("transfer_to_billing"), CARD], lead)).start("Go")
    updates = await collect(run.stream())
    with pytest.raises(RunError, match="blocked: the gate no_cards"):
        await run.result()
    assert CARD not in json.dumps([update.to_dict() for update in updates])


async def test_gates_cover_a_sub_agents_text_in_the_stream(rig):
    lead = agent(agent(name="helper"), result_gates=no_cards)
    run = await (await rig.serve([calling("helper", input="Task"), CARD, "Done"], lead)).start("Go")
    updates = await collect(run.stream(sub_agents=True))
    assert events(updates, "sub_agent_update")
    assert CARD not in json.dumps([update.to_dict() for update in updates])
    assert "the gate no_cards" in rig.provider.requests[-1].tool_results[0]


async def test_gates_see_a_result_that_ends_the_run_before_anyone_else(rig):
    values = []

    @tool(ends_run=True)
    def reply(secret: bool) -> dict[str, str]:
        return {"card": CARD if secret else "none"}

    served = agent(reply, result_gates=[no_cards, lambda response: values.append(response.value)])
    script = [calling("reply", secret=True), calling("reply", secret=False)]
    handle = await rig.serve(script, served)
    run = await handle.start("Go", session=rig.task_queue)
    updates = await collect(run.stream())
    with pytest.raises(RunError, match=r"blocked: reply ran, .* the gate no_cards"):
        await run.result()
    assert CARD not in json.dumps([item.to_dict() for item in updates + await run.transcript()])

    assert (await handle.run("Again", session=rig.task_queue)).value == {"card": "none"}
    assert values == [None, None, {"card": "none"}]


@pytest.mark.parametrize("had_guards", [True, False])
async def test_a_removed_agent_fails_a_turn_only_if_it_had_guards(rig, had_guards):
    rig.provider.script = [calling("transfer_to_billing"), "Done", "Again"]
    billing, session = agent(name="billing"), rig.task_queue
    async with rig.worker(agent(handoff(billing), middleware=[Guard()] * had_guards)):
        await rig.client.agent("agent").run("Go", session=session)
    if had_guards:
        async with rig.worker(billing):
            with pytest.raises(RunError, match=r"guard_unavailable: .* of 'agent'"):
                await rig.client.agent("billing").run("I am Ada", session=session)
    async with rig.worker(billing, *[agent()] * had_guards):
        assert (await rig.client.agent("billing").run("More", session=session)).answer == "Again"
    assert rig.provider.requests[-1].user_texts == ["Go", "More"]


async def test_a_replay_applies_the_same_guards(rig):
    helper = agent(name="helper")
    lead = agent(handoff(agent(helper, name="billing")), middleware=Guard())
    script = [calling("transfer_to_billing"), calling("helper", input="Task"), "Found", "Done"]
    run = await (await rig.serve(script, lead)).start("Go")
    [started] = events(await collect(run.stream()), "sub_agent_started")
    store, path = await rig.client._connection.require_store(), rig.folder / "run.json"

    for run_id in (run.id, started.run_id):
        address = await rig.client.get_run(run_id)._locate()
        recording = await read_recording(store, rig.temporal.namespace, run_id, address.run)
        path.write_bytes(recording.to_json())
        await replay(path, lead)
    for ignore in ((), "hooks"):
        with pytest.raises(AssertionError, match="guard_unavailable"):
            await replay(path, helper, ignore=ignore)
