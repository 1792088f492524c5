"""A call that needs approval waits for a person, and then runs once."""

import asyncio

import pytest

from perdure import PerdureError, tool
from perdure.testing import Reply, ToolCall
from support import (
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    read_until,
    status_when,
    waiting,
)


def refund(id, order=7, amount=500):
    return ToolCall("refund", {"order": order, "amount": amount}, id=id)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def shop(ran):
    def make(approval=True, **settings):
        @tool(approval=approval, **settings)
        async def refund(order: int, amount: float) -> str:
            ran.append((order, amount))
            return f"refunded {order}"

        return agent(refund)

    return make


async def test_each_call_gets_its_own_decision_and_others_do_not_wait(rig, shop, ran):
    calls = [refund("a", 1), refund("small", 2, 5), refund("b", 3), refund("c", 4)]
    handle = await rig.serve([Reply(calls=calls), "Done"], shop(lambda amount: amount > 100))
    run = await handle.start("Refund")
    live = asyncio.create_task(collect(run.stream()))
    await read_until(run.stream(), lambda update: "refunded 2" in str(update.contents))
    status = await waiting(run)
    assert [approval.call_id for approval in status.pending_approvals] == ["a", "b", "c"]
    assert status.pending_approvals[0].arguments == {"order": 1, "amount": 500}
    assert status.waiting_for == "approval of refund(order=1, amount=500) and 2 more"
    assert ran == [(2, 5)]

    await run.approve("c", arguments={"order": 4, "amount": 50}, by="lead")
    await run.deny("b", by="lead", reason="Already refunded")
    await run.inject("Be brief")
    signal = {"call_id": "a", "approved": True}
    await rig.temporal.get_workflow_handle(run.id).signal("approve", signal)
    response = await run.result()

    assert sorted(ran) == [(1, 500), (2, 5), (4, 50)]
    a, _, b, c = rig.provider.requests[1].tool_results
    assert a == "refunded 1"
    assert "denied" in b and "Already refunded" in b
    assert '"amount": 50}' in c and c.endswith("refunded 4")
    assert rig.provider.requests[1].messages[-1].text == "Be brief"
    denial = response.messages[3].contents[1]
    assert (denial.approved, denial.by, denial.reason) == (False, "lead", "Already refunded")
    assert not response.user_input_requests
    assert_folds_to(await live, response)


@pytest.mark.slow
async def test_a_subscriber_can_approve_the_moment_it_sees_the_request(rig, shop, ran):
    script = [*(Reply(calls=[refund(f"c{order}", order)]) for order in range(10)), "Done"]
    run = await (await rig.serve(script, shop())).start("Refund")
    asked = set()
    async for update in run.stream():
        for request in update.user_input_requests:
            if request.id not in asked:
                asked.add(request.id)
                await run.approve(request.id)
    assert len(ran) == 10


async def test_a_wrong_call_id_is_refused_or_reported(rig, shop, ran):
    run = await (await rig.serve([Reply(calls=[refund("a")]), "Done"], shop())).start("Refund")
    await waiting(run)
    with pytest.raises(PerdureError, match=r"'x' doesn't wait.*those that do: a"):
        await run.approve("x")
    handle = rig.temporal.get_workflow_handle(run.id)
    await handle.signal("approve", {"call_id": "y", "approved": True})
    await handle.signal("approve", {"call_id": "a", "approved": "no"})
    await read_until(run.stream(), lambda u: u.event and "valid boolean" in u.event.message)
    status = await run.status()
    assert "'y' doesn't wait" in status.notices[0]
    assert (status.state, ran) == ("waiting", [])
    await run.approve("a")
    assert len(events(await collect(run.stream()), "notice")) == 2


async def test_an_approval_expires(rig, shop, ran):
    handle = await rig.serve([Reply(calls=[refund("a")]), "Done"], shop(approval_timeout=0.2))
    await handle.run("Refund")
    assert "nobody approved it in time" in rig.provider.requests[1].tool_results[0]
    assert not ran


@pytest.mark.parametrize("predicate", [lambda amount: 1 / 0, lambda args: None, lambda **_: True])
async def test_a_predicate_in_doubt_asks(rig, shop, ran, predicate):
    run = await (await rig.serve([Reply(calls=[refund("a")])], shop(predicate))).start("Refund")
    await waiting(run)
    await run.cancel()
    await collect(run.stream())
    assert (await run.transcript())[-1].contents[-1].result == "Error: The tool was not run."
    assert not ran


@pytest.mark.slow
async def test_a_waiting_run_rolls_over(rig, shop, ran, timings):
    timings.rollover_events = 40
    run = await (await rig.serve([Reply(calls=[refund("a")]), "Done"], shop())).start("Refund")
    await waiting(run)
    for number in range(30):
        await run.send(f"note {number}")
    assert len(await rig.histories(run.id)) > 1
    assert await (await rig.temporal.get_workflow_handle(run.id).describe()).memo() == {
        "agent": "agent"
    }
    await run.approve("a")
    assert_folds_to(await collect(run.stream()), await run.result())
    assert rig.provider.requests[1].user_texts[1:] == [f"note {n}" for n in range(30)]
    assert len(ran) == 1


async def test_a_providers_requests_take_the_same_path(rig):
    mcp = {"id": "m1", "name": "delete", "arguments": '{"n": 1}', "server_label": "crm"}
    consent = {"type": "oauth_consent_request", "id": "o1", "consent_link": "https://crm.test/ok"}
    script = [
        Reply(items=[consent]),
        Reply(items=[{"type": "mcp_approval_request", **mcp}]),
        "Done",
    ]
    run = await (await rig.serve(script)).start("Delete it")

    assert (await waiting(run)).pending_approvals[0].consent_link == "https://crm.test/ok"
    await run.approve("o1")
    status = await status_when(run, lambda status: status.step == 2 and status.pending_approvals)
    assert status.pending_approvals[0].arguments == {"n": 1}
    with pytest.raises(PerdureError, match="can't be edited"):
        await run.approve("m1", arguments={"n": 2})
    await run.deny("m1", reason="No")

    response = await run.result()
    assert rig.provider.requests[2].body["input"][-1] == {
        "type": "mcp_approval_response",
        "approval_request_id": "m1",
        "approve": False,
        "reason": "No",
    }
    assert not response.user_input_requests
    assert_folds_to(await collect(run.stream()), response)


def refunding(request):
    """Each of the user's messages leads to two refunds, one after the other."""
    if request.body["tools"][0]["name"] == "helper":
        is_done = len(request.tool_results) == 2
        return "Done" if is_done else Reply(calls=[ToolCall("helper", {"input": "Refund"})])
    done = len(request.tool_results)
    return Reply(calls=[refund(f"c{done}")]) if done < 2 * len(request.user_texts) else "Done"


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["run", "session"])
async def test_an_approval_is_remembered_and_forks_keep_it(rig, shop, ran, scope):
    handle = await rig.serve(refunding, shop())
    run = await handle.start("Refund", session=rig.task_queue)
    await waiting(run)
    await run.approve("c0", remember=scope)
    response = await run.result()
    assert (len(ran), response.messages[1].contents[1].remember) == (2, scope)

    await handle.run(fork_from={"id": run.id, "step": 1})
    assert len(ran) == 3
    for place in ({"fork_from": response.head}, {"session": run.id}):
        later = await handle.start("More", **place)
        status = await status_when(later, lambda status: status.state in ("waiting", "completed"))
        assert status.state == ("waiting" if scope == "run" else "completed")
    await waiting(await handle.start("Another conversation"))


async def test_remembering_covers_the_waiting_calls_of_that_tool_only(rig, ran):
    def make(name):
        return tool(lambda: ran.append(name), name=name, approval=True)

    calls = [ToolCall("pay", id="a"), ToolCall("pay", id="b"), ToolCall("close", id="c")]
    hosted = {"type": "mcp_approval_request", "id": "m", "name": "pay", "arguments": "{}"}
    script = [Reply(calls=calls, items=[{**hosted, "server_label": "bank"}])]
    run = await (await rig.serve(script, agent(make("pay"), make("close")))).start("Go")
    await waiting(run)
    denial = {"call_id": "a", "approved": False, "remember": "run"}
    await rig.temporal.get_workflow_handle(run.id).signal("approve", denial)
    await run.approve("a", remember="run")
    await eventually(lambda: ran == ["pay", "pay"])
    status = await run.status()
    assert [approval.call_id for approval in status.pending_approvals] == ["c", "m"]
    assert "only an approval can be remembered" in status.notices[0]


@pytest.mark.slow
async def test_a_sub_agent_remembers_for_its_own_run_only(rig, ran):
    @tool(approval=True)
    async def refund(order: int, amount: float) -> None:
        ran.append(order)

    run = await (await rig.serve(refunding, agent(agent(refund, name="helper")))).start("Go")
    await run.approve((await waiting(run)).pending_approvals[0].call_id, remember="session")
    await status_when(run, lambda status: status.step == 2 and status.pending_approvals)
    assert len(ran) == 2
