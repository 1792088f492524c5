"""Whatever is open, the state, the status and each activity's input fit in a payload."""

from datetime import UTC, datetime

import pytest

from compatibility.scenarios import large_resumes
from perdure import tool
from perdure.activities.tools.background import MAX_RUNNING
from perdure.activities.tools.results import MAX_CALLS
from perdure.protocol.activity_io import Delegation, Report, ToolOutcome
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.payloads import INLINE_BYTES, MAX_PAYLOAD_BYTES
from perdure.protocol.requests import Answer, Decision, Injection
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus, SubAgentStatus
from perdure.protocol.usage import Spent
from perdure.testing import Reply, ToolCall
from perdure.workflows.activity_inputs import closing_turn, model_turn, tool_input
from perdure.workflows.inbox import Unchecked, overflow
from perdure.workflows.loop import CROWDED_LANE_BYTES
from perdure.workflows.open_calls import (
    CallOrigin,
    OpenCall,
    SubAgent,
    awaiting,
    decide,
    pending_approvals,
)
from perdure.workflows.shedding import shed
from perdure.workflows.state import RunState
from perdure.workflows.status import phase_of, status_of
from perdure.workflows.tool_calls import MAX_PARALLEL_TOOLS
from runs.test_rollovers import assert_replays
from support import agent, eventually, status_when

NOW = datetime(2030, 1, 1, tzinfo=UTC)
WIDE = "\N{PACKAGE}"  # Four bytes.


def id_of(number):
    return f"call_{number:024}"


def full_state():
    calls = [OpenCall(index=n, summary=WIDE * 120) for n in range(MAX_CALLS + MAX_RUNNING)]
    for call in calls[MAX_CALLS:]:
        call.origin = CallOrigin(head="h" * 32, step=call.index)
    return RunState(
        run="r" * 36, started=NOW, calls=calls[:MAX_CALLS], background=calls[MAX_CALLS:]
    )


def approvals(state):
    for call in state.calls:
        call.approval = PendingApproval(call_id=id_of(call.index), name="pay")
        call.approval.consent_link = "x" * 8000
    for call in state.background:
        asked = PendingApproval(
            call_id=id_of(call.index), name="pay", arguments={"a": "x" * 30_000}
        )
        call.approval = asked
        call.decision = Decision(call_id=asked.call_id, approved=True)


def edits(state):
    """Callers edit arguments until the run refuses more."""
    calls = state.calls[-4:]
    for call in calls:
        call.approval = PendingApproval(call_id=id_of(call.index), name="pay")
    with pytest.raises(PerdureError, match="too many decided calls"):
        for call in calls:
            edit = {"a": "x" * 249_000}
            decide(calls, Decision(call_id=id_of(call.index), approved=True, arguments=edit))


def wrong_answers(state):
    for call in state.open_calls:
        call.external_id, call.problem = id_of(call.index), WIDE * 500
        call.waits = PendingCall(
            call_id=call.external_id, name="ask", arguments={"a": "x" * 500}, problem=call.problem
        )


def early_answers(state):
    for call in state.background:
        result = Injection(input="x" * 1800)
        call.waits = call.problem = None  # The answer has come while the function still runs.
        call.answered = ToolOutcome(result=WIDE * 200, injection=result)


def sub_agents(state):
    waits = [
        {"call_id": id_of(n), "name": "pay", "arguments": {"a": "x" * 1000}} for n in range(30)
    ]
    status = RunStatus(
        state="paused",
        agent="helper",
        waiting_for=WIDE * 400,
        pending_approvals=waits,
        pending_calls=waits,
        sub_agents=[SubAgentStatus(id="s" * 60, state="running")] * 30,
        error=Failure(kind="cut_off", message="x" * 2000, partial_text="x" * 2000),
    )
    for call in state.calls[:MAX_PARALLEL_TOOLS] + state.background:
        id = f"{call.index:060}"
        call.approval = call.waits = call.answered = call.external_id = call.problem = None
        call.child = Delegation(kind="agent", name="helper", workflow_id=id, task_queue="agents")
        call.delegated_to = "the agent helper on task queue agents"
        report = Report(id=id, number=1, status=status, spent=Spent())
        call.sub_agent = SubAgent(id=id, report=report)
        call.sub_agent.announced = [approval.call_id for approval in call.stage.approvals]
        state.notified += [f"background/{key}" for key in call.sub_agent.announced]


def messages(state):
    """The ids pile up for as long as a run waits. A crowded run stashes the messages."""
    state.inbox.unchecked = [Unchecked(id=f"{n:0200}") for n in range(10_000)]
    state.inbox.unchecked[0].interrupts = True
    for lane in state.inbox.lanes:
        lane += [Injection(input="x" * (INLINE_BYTES // 5)) for _ in range(4)]
        while batch := overflow(lane, CROWDED_LANE_BYTES):
            state.inbox.replace(batch, Stored(stored="k" * 64, count=len(batch)))


def pause(state):
    state.options = {"user": "x" * 255_000}
    state.park(NOW, Failure(kind="cut_off", message="cut", partial_text="x" * 1_900_000))
    for _ in range(200):
        state.notice(NOW, "x" * 10_000)


LOADS = [approvals, edits, wrong_answers, early_answers, sub_agents, messages, pause]
ALONE = [pytest.param([load], id=load.__name__, marks=pytest.mark.slow) for load in LOADS]
TOGETHER = [
    pytest.param(LOADS, id="all", marks=pytest.mark.slow),
    pytest.param([load for load in LOADS if load is not sub_agents], id="all of its own"),
]


def kept_whole(state):
    calls = [
        (call.index, type(call.stage), call.decision, call.answered and call.answered.injection)
        for call in state.open_calls
    ]
    interrupts = [message for message in state.inbox.unchecked if message.interrupts]
    return calls, state.inbox.lanes, interrupts, state.options, state.events, state.total_spent


@pytest.mark.slow
@pytest.mark.parametrize("loads", [*ALONE, *TOGETHER])
def test_every_payload_fits(loads):
    state = full_state()
    for load in loads:
        load(state)
    before = state.to_json()

    carried = RunState.model_validate_json(shed(state).to_json())

    is_untouched, is_whole = state.to_json() == before, kept_whole(carried) == kept_whole(state)
    assert is_untouched and is_whole
    for call, old in zip(carried.open_calls, state.open_calls, strict=True):
        assert call.stage.phase.name == old.stage.phase.name
    for asked in pending_approvals(carried.open_calls)[:3]:
        assert awaiting(state.open_calls, Decision(call_id=asked.call_id, approved=True))
    state.begin_turn(closes=True)
    decisions = {call.index: call.decision for call in state.calls if call.decision}
    payloads = [carried, status_of(state, phase_of(state, None)), model_turn(state, NOW)]
    payloads += [closing_turn(state, None, decisions), tool_input(state, state.calls[-2], None)]
    assert max(len(payload.to_json()) for payload in payloads) <= MAX_PAYLOAD_BYTES


def test_a_reply_on_its_way_to_a_sub_agent_is_never_left_out():
    state = full_state()
    answers = [Answer(call_id=id_of(n), result="x" * 1_500_000) for n in range(2)]
    state.calls[0].sub_agent = SubAgent(id="helper", decisions=answers)
    assert shed(state) is None
    state.calls[0].sub_agent.decisions.pop(0)
    assert len(shed(state).calls[0].sub_agent.decisions) == 1


@tool(external=True, background=True, approval=True)
async def publish(article: str) -> str:
    """Hands an article to the editors."""


@pytest.mark.slow
async def test_a_run_rolls_over_with_more_approved_arguments_than_a_payload_takes(rig, timings):
    timings.rollover_messages = 15
    script = [Reply(calls=[ToolCall("publish", {"article": "x" * 250_000})]) for _ in range(9)]
    handle = await rig.serve(
        lambda _: script.pop() if script else "Done", agent(publish, compaction=False)
    )
    run = await handle.start("Go")
    for _ in range(9):
        [asked] = (await status_when(run, lambda s: s.pending_approvals)).pending_approvals
        await run.approve(asked.call_id)
    pending = (await status_when(run, lambda s: len(s.pending_calls) == 9)).pending_calls
    for number in range(6):
        await run.inject(f"note {number}", mode="add")

    async def has_rolled_over():
        return len(await rig.histories(run.id)) > 1

    await eventually(has_rolled_over)
    for call in pending:
        await run.respond(call.call_id, "printed")
    assert (await run.result()).answer == "Done"
    assert sum("printed" in message.text for message in await run.transcript()) == 9
    await assert_replays(rig, run)


@pytest.mark.slow
async def test_the_options_of_resumes_do_not_pile_up(rig):
    await large_resumes(rig)
