"""A turn acts with its own caller's rights, also when its session is busy."""

import asyncio

import pytest

from perdure import RunError
from perdure.protocol.requests import RunRequest, parse
from perdure.testing import Reply, ToolCall
from perdure.tools import handoff
from support import agent

ADMIN = {"agent": "support", "session": True, "context": {"role": "admin"}, "input_id": "first"}


@pytest.mark.parametrize(
    ("change", "joins"),
    [
        ({}, True),
        ({"input": "More"}, True),
        ({"add_only": True}, True),
        ({"agent": "payroll"}, False),
        ({"context": {"role": "guest"}}, False),
        ({"context": {}}, False),
        ({"labels": {"tenant": "acme"}}, False),
        ({"instructions": "Be rude."}, False),
        ({"tools": ["refund"]}, False),
        ({"options": {"temperature": 1}}, False),
        ({"limits": {"max_steps": 1}}, False),
        ({"allowed_agents": ["support"]}, False),
        ({"fork_from": "abc"}, False),
        ({"session": False}, False),
    ],
)
def test_a_turn_joins_only_a_run_with_its_own_settings(change, joins):
    turn = parse(RunRequest, {**ADMIN, "input_id": "second", **change})
    assert turn.may_join(parse(RunRequest, ADMIN)) == joins


@pytest.mark.parametrize("client", ["client", "remote"])
async def test_a_guest_waits_for_a_run_of_their_own(rig, client):
    hold, session = asyncio.Event(), rig.task_queue

    def script(request):
        return Reply(f"{request.user_texts[-1]} as {request.instructions}", hold=hold)

    await rig.serve(script, agent(instructions=lambda ctx: ctx.context["role"]))
    handle = getattr(rig, client).agent("agent")
    admin = await handle.start("One", session=session, context={"role": "admin"})
    await rig.provider.wait_for(lambda: rig.provider.requests)
    guest = await handle.start("Two", session=session, context={"role": "guest"})
    again = await handle.start("Three", session=session, context={"role": "admin"})
    told = await handle.start("Four", session=session, context={"role": "guest"}, if_busy="join")
    assert [run.joined for run in (admin, guest, again, told)] == [False, False, True, True]
    assert (await guest.status()).state == "queued"
    hold.set()

    assert (await admin.result()).answer == "Four as admin"
    assert (await guest.result()).answer == "Two as guest"
    assert (await rig.client.get_run(guest.turn_id).result()).answer == "Two as guest"


async def test_added_messages_of_another_caller_wait_too(rig):
    hold, session = asyncio.Event(), rig.task_queue
    handle = await rig.serve([Reply("One moment", hold=hold)])
    run = await handle.start("Go", session=session, context={"role": "admin"})
    note = await handle.add_messages("A note", session=session)
    assert note.turn_id and not note.joined
    hold.set()
    await note.result()
    assert [message.text for message in await run.transcript()] == ["Go", "One moment", "A note"]


async def test_a_queued_turn_goes_only_to_an_agent_that_it_may_use(rig):
    hold, session = asyncio.Event(), rig.task_queue
    script = [Reply(calls=[ToolCall("transfer_to_payroll")], hold=hold), "Salaries.", "Bonuses."]
    handle = await rig.serve(script, agent(handoff(agent(name="payroll"))))
    admin = await handle.start("Salaries?", session=session)
    guest = await handle.start("Mine?", session=session, allowed_agents=["agent"])
    allowed = await handle.start("Bonuses?", session=session, allowed_agents=["agent", "payroll"])
    hold.set()

    with pytest.raises(RunError, match="forbidden"):
        await guest.result()
    assert (await allowed.result()).answer == "Bonuses."
    assert [m.text for m in await admin.transcript() if m.role == "user"] == [
        "Salaries?",
        "Bonuses?",
    ]


def test_allowed_agents_travel_in_a_field_that_every_release_takes():
    request = parse(RunRequest, {**ADMIN, "allowed_agents": ["support"]})
    assert request.to_dict().keys() == ADMIN.keys()
    assert parse(RunRequest, request.to_dict()) == request
    assert request.context == ADMIN["context"]
