"""Labels: who has them, and listing, totalling and erasing by them."""

import json
import sys
import uuid
from asyncio.subprocess import create_subprocess_exec
from datetime import UTC, datetime, timedelta

import pytest
import typer

from forgetting import forget, temporal  # noqa: F401
from perdure import PerdureError, RunError, ToolContext, Usage, tool
from perdure.cli.options import labels_from
from perdure.testing import Fault, Reply, ToolCall
from support import agent, collect, eventually, kill, on_both_stores, read_until, waiting

ODD = "o'brien\" OR 1=1 -- %_?\\ é"
PRICED = "openai:gpt-5-mini"


@tool
async def whose(ctx: ToolContext) -> str:
    return json.dumps(dict(ctx.labels))


@tool(approval=True)
async def ask() -> str:
    return "yes"


def obey(request):
    """Call the tool that the user names, and answer with its result."""
    if request.messages[-1].role == "tool":
        return request.messages[-1].text
    match name := request.user_texts[-1]:
        case "whose" | "ask":
            return Reply(calls=[ToolCall(name, id="a" if name == "ask" else None)])
        case "helper":
            return Reply(calls=[ToolCall(name, {"input": "whose"})])
    return "Fine."


async def serve(rig):
    helper = agent(whose, name="helper", model=PRICED)
    return await rig.serve(obey, agent(whose, ask, helper, model=PRICED))


async def ids(rig, **labels):
    return {found.id for found in await rig.client.conversations(labels=labels)}


@pytest.mark.slow
@on_both_stores
async def test_sub_agents_and_forks_are_listed_totalled_and_deleted_with_their_tenant(rig):
    handle, client, name = await serve(rig), rig.client, rig.task_queue
    labels = {"tenant": ODD, "queue": name}
    other = await handle.run("Hi", id=f"{name}-other", labels={"tenant": "b", "queue": name})
    first = await handle.run("helper", session=name, labels=labels)
    assert json.loads(first.answer) == labels
    fork = await handle.start("Hi", fork_from=first.head, labels={"copy": "yes"})
    await fork.result()

    found = await client.conversations(labels={"tenant": ODD})
    assert [(each.agent, each.parent) for each in found] == [
        ("agent", None),
        ("agent", None),
        ("helper", name),
    ]
    assert [each.labels for each in found] == [labels | {"copy": "yes"}, labels, labels]
    page = await client.conversations(labels=labels, limit=2)
    assert page + await client.conversations(labels=labels, after=page[-1].cursor) == found

    async def are_indexed():
        runs = [await client.list_runs(labels=each) for each in (labels, {"queue": name})]
        return [len(each) for each in runs] == [3, 4]

    await eventually(are_indexed)

    today = datetime.now(UTC) - timedelta(hours=1)
    rows = await client.usage(by=["tenant", "agent"], since=today)
    assert [(*row.group.values(), row.calls) for row in rows] == [
        ("b", "agent", 1),
        (ODD, "agent", 3),
        (ODD, "helper", 2),
    ]
    assert rows[0].usage == other.usage and rows[0].cost > 0
    [day] = await client.usage(labels={"tenant": "b"}, by="day")
    assert day.group["day"] in (today.date().isoformat(), datetime.now(UTC).date().isoformat())
    assert [row.calls for row in await client.usage(until=timedelta(hours=1))] == [0]

    for nothing in ({}, {"labels": {}}, {"labels": {"tenant": ""}}, {"id": name, "labels": labels}):
        with pytest.raises(PerdureError, match="invalid_input"):
            await client.delete(**nothing)
    await waiting(run := await handle.start("ask", labels=labels))
    with pytest.raises(PerdureError, match="already_running"):
        await client.delete(labels=labels)
    await run.approve("a")
    await run.result()
    before = await ids(rig)
    await client.delete(labels={"tenant": ODD})
    assert len(before - await ids(rig)) == 4
    assert await ids(rig) == {f"{name}-other"}
    assert [row.group for row in await client.usage(by="tenant")] == [{"tenant": "b"}]


@pytest.mark.slow
async def test_a_conversation_gains_labels_but_never_changes_one(rig):
    handle, name, remote = await serve(rig), rig.task_queue, rig.remote.agent("agent")
    old = await handle.run("helper", session=name)
    await handle.run("Hi", fork_from=old.head)
    await handle.run("Hi", fork_from=old.head, labels={"tenant": "b"})
    await handle.run("Hi", session=name, labels={"tenant": "a"})
    assert [len(await ids(rig, tenant=tenant)) for tenant in "ab"] == [3, 1]

    stranger = {"labels": {"tenant": "b"}}
    with pytest.raises(PerdureError, match="another value for the label 'tenant'"):
        await handle.start("Stranger", session=name, **stranger)
    for place in ({"session": name}, {"fork_from": old.head}):
        with pytest.raises(RunError, match="another value for the label 'tenant'"):
            await remote.run("Stranger", **place, **stranger)
    refused = await remote.start("Stranger", session=name, **stranger)
    assert (await collect(refused.stream()))[-1].event.kind == "invalid_input"
    assert (await rig.client.get_run(name).transcript())[0].text == "helper"

    await waiting(run := await handle.start("ask", session=name))
    assert (await remote.start("Stranger", session=name, if_busy="join", **stranger)).joined
    await remote.start(
        "Colleague", session=name, if_busy="join", labels={"tenant": "a", "team": "x"}
    )
    await run.approve("a")
    await run.result()
    assert "another value for the label" in "".join((await run.status()).notices)
    assert rig.provider.requests[-1].user_texts == ["helper", "Hi", "ask", "Colleague"]
    assert await ids(rig, team="x") >= await ids(rig, tenant="a")
    assert json.loads((await handle.run("whose", session=name)).answer) == {
        "tenant": "a",
        "team": "x",
    }


@pytest.mark.slow
async def test_erasing_takes_all_of_temporals_histories_along(rig):
    handle, id = await serve(rig), f"{ODD} {uuid.uuid4()}"
    await handle.run("helper", session=id, labels={"tenant": "a"})
    await handle.run("Hi", session=id)
    await rig.remote.get_run(id).transcript()
    replay = await create_subprocess_exec(
        sys.executable, "-m", "perdure", "replay", id, env=rig.env
    )
    assert await replay.wait() == 0
    kept = await handle.start("Hi", labels={"tenant": "b"})
    await kept.result()

    async def listed():
        query = f"TaskQueue STARTS_WITH '{rig.task_queue}'"
        return [found async for found in rig.temporal.list_workflows(query)]

    async def has_readers():
        types = {found.workflow_type for found in await listed()}
        return types >= {"AgentRunReader", "AgentRunReplay"}

    async def only_the_other_is_left():
        return [found.id for found in await listed()] == [kept.id]

    await eventually(has_readers)
    assert len(await rig.client.conversations(labels={"tenant": "a"})) == 2
    await rig.client.delete(labels={"tenant": "a"}, histories=True)
    assert not await rig.client.conversations(labels={"tenant": "a"})
    await eventually(only_the_other_is_left)


@pytest.mark.parametrize(
    "labels",
    [{"a=b": "c"}, {"a": 1}, {"a": "b\n"}, {"a": " b"}, {"a": "é" * 200, "b": "é" * 200}, "acme"],
)
async def test_bad_labels_are_refused(rig, labels):
    with pytest.raises(PerdureError, match=r"invalid_input: .*labels"):
        await rig.client.agent("agent").start("Hi", labels=labels)


def test_one_flag_takes_one_label():
    assert labels_from(["tenant=Acme, Inc.", "key=a=="]) == {"tenant": "Acme, Inc.", "key": "a=="}
    for joined in ("tenant=acme,env=prod", "tenant=acme, env = prod"):
        with pytest.raises(typer.BadParameter, match="repeat the flag"):
            labels_from([joined])


@pytest.mark.parametrize("limit", [None, "5", 1.5, 0])
async def test_a_bad_limit_is_refused(rig, limit):
    for listing in (rig.client.conversations, rig.client.list_runs):
        with pytest.raises(PerdureError, match="invalid_input: limit must be"):
            await listing(limit=limit)


@pytest.mark.slow
async def test_a_total_is_the_sum_of_the_steps_after_retries_a_crash_and_retention(rig):
    labels = {"tenant": "acme"}
    rig.provider.script = [Fault(500), Reply("Half an answer", fault="stall")]
    worker = await rig.spawn(f"agent = Agent('agent', model='{PRICED}')")
    run = await rig.client.agent("agent").start("Hi", labels=labels)
    await read_until(run.stream(), lambda update: update.text == "Half ")
    await kill(worker)

    delegate = Reply(calls=[ToolCall("helper", {"input": "Count"})])
    script = [delegate, Reply("One two", fault="cut"), "Three", "Done", "Forked", "Other"]
    handle = await rig.serve(script, agent(agent(name="helper", model=PRICED), model=PRICED))
    fork = await handle.start("Again", fork_from=(await run.result()).head)
    await fork.result()
    await handle.run("Hi", labels={"tenant": "other"})
    before = await rig.client.usage(labels=labels)
    for id in await ids(rig, **labels):
        await forget(rig, id)

    steps = [step for id in (run.id, fork.id) for step in await rig.client.get_run(id).steps()]
    assert len(steps[0].errors) == 2 and steps[0].errors[1] == "worker_lost"
    steps += steps[0].sub_agents
    [total] = await rig.client.usage(labels=labels)
    assert [total] == before
    assert total.calls == sum(step.attempts for step in steps) == len(rig.provider.requests) - 1
    assert total.usage == sum((step.usage for step in steps), Usage())
    responses = [await run.result(), await fork.result()]
    for parts in (steps, responses):
        assert total.known_cost == pytest.approx(sum(part.known_cost for part in parts))
    # The killed worker may or may not have saved an estimate.
    assert total.known_cost > 0 and (total.cost is None) == (total.unpriced_calls == 1)
    assert (total.cost is None) == (steps[0].cost is None) == (responses[0].cost is None)
