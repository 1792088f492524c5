"""The run's state machine, its inbox and its budget, without a server."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.protocol.activity_io import (
    Orders,
    Outcome,
    PlannedCall,
    RunConfig,
    ToolOutcome,
    Unread,
)
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.payloads import INLINE_BYTES
from perdure.protocol.requests import Injection, Resume, RunRequest
from perdure.protocol.usage import DEFAULT_MAX_STEPS, Limits, Spent, Usage
from perdure.workflows.activity_inputs import model_turn, tool_input
from perdure.workflows.inbox import Inbox, has_unread, overflow
from perdure.workflows.limits import enforce_budget, enforce_deadline, grant
from perdure.workflows.open_calls import OpenCall, SubAgent
from perdure.workflows.state import MAX_NOTICES, RunState

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CALL = PlannedCall(index=0, summary="look()")
OVERLOADED = Failure(kind="overloaded", message="busy")
MODES = st.sampled_from(["steer", "queue", "interrupt"])


def started(**limits):
    state = RunState(run="run", started=NOW)
    state.open(RunRequest(agent="triage", input="Hello", limits=Limits(**limits)))
    return state


def begin(state):
    state.begin_attempt()
    state.begin_turn(closes=False)
    return model_turn(state, NOW)


def call_model(state, **outcome):
    """Take the state through one model turn, and return what the turn was given."""
    turn = begin(state)
    state.open_turn = None
    state.record(turn, Outcome(store="store", **outcome), NOW)
    return turn


def rolled_over(state):
    return RunState.model_validate(state.to_dict())


def ids(injections):
    return [injection.id for injection in injections]


def spent(steps=0, tokens=0, cost=0.0):
    return Spent(steps=steps, usage=Usage(total_token_count=tokens), cost=cost)


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"calls": [CALL]}, {"step": 2, "attempt": 1}),
        ({"again": "repair"}, {"step": 2, "repairs": 1}),
        ({"again": "resume"}, {"step": 2, "pauses": 1}),
        ({"again": "answer"}, {"step": 1, "compactions": 1, "compact": False}),
        ({"calls": [CALL], "crowded": True}, {"step": 2, "compact": True}),
        ({"again": "resume", "crowded": True}, {"step": 2, "compact": False}),
        ({"failure": OVERLOADED, "retry_in": 1}, {"step": 1, "attempt": 2}),
        ({"failure": OVERLOADED, "again": "fallback"}, {"step": 1, "attempt": 1, "fallbacks": 1}),
        ({"failure": OVERLOADED, "crowded": True}, {"step": 1, "attempt": 1, "compact": True}),
    ],
)
def test_an_outcome_decides_the_next_turn(outcome, expected):
    state = started()
    call_model(state, **outcome)
    assert state.has_work
    turn = begin(state)
    assert {name: getattr(turn, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("outcome", "delivered"),
    [({}, ["steer", "queue"]), ({"calls": [CALL]}, ["steer"]), ({"again": "resume"}, [])],
)
def test_a_mode_decides_when_input_is_delivered(outcome, delivered):
    state = started()
    call_model(state, **outcome)
    for mode in ("queue", "steer"):
        state.accept(Injection(input="More", id=mode, mode=mode))
    assert ids(begin(state).inputs) == delivered


@pytest.mark.parametrize(
    ("kind", "parks", "options", "pauses"),
    [
        ("overloaded", False, {}, False),
        ("overloaded", True, {}, True),
        ("overloaded", False, {"model": "openai:typo"}, True),
        ("limit_exceeded", False, {"model": "openai:typo"}, False),
        ("blocked", True, {}, False),
    ],
)
def test_a_permanent_failure_pauses_or_ends_the_run(kind, parks, options, pauses):
    state = started()
    state.policy.parks = parks
    state.resume(NOW, Resume(options=options))
    failure = Failure(kind=kind, message="no")
    if pauses:
        call_model(state, failure=failure)
        assert state.parked.failure == failure
    else:
        with pytest.raises(PerdureError) as caught:
            call_model(state, failure=failure)
        assert caught.value.kind == kind


def test_options_stay_untried_if_a_carried_turn_began_without_them():
    state = started()
    begin(state)
    state.resume(NOW, Resume(options={"model": "openai:typo"}))
    state.carried = True
    state.record(model_turn(state, NOW), Outcome(store="store", calls=[CALL]), NOW)
    assert state.options_untried
    call_model(state)
    assert not state.options_untried


def test_a_handoff_starts_with_the_first_model_and_keeps_the_limits():
    state = started(max_steps=5)
    call_model(state, failure=OVERLOADED, again="fallback", agent="triage")
    assert call_model(state, calls=[CALL], agent="triage").fallbacks == 1
    state.close_call(state.calls[0], ToolOutcome(agent="billing"))
    turn = begin(state)
    assert (state.agent, turn.fallbacks, turn.step) == ("billing", 0, 2)
    assert state.limits == Limits(max_steps=5)


@pytest.mark.parametrize("mode", ["steer", "queue", "interrupt"])
def test_the_turn_after_a_call_that_ends_the_run_is_no_step_and_takes_no_input(mode):
    state = started(max_steps=1)
    call_model(state, calls=[CALL], crowded=True)
    state.close_call(state.calls[0], ToolOutcome(ends_run=True))
    state.accept(Injection(input="More", id="later", mode=mode))
    state = rolled_over(state)
    assert not state.begins_step
    assert not state.is_interrupted

    turn = call_model(state)
    assert (turn.step, state.spent.steps, turn.inputs, turn.compact) == (1, 1, [], False)
    assert state.begins_step
    assert ids(begin(state).inputs) == ["later"]


@pytest.mark.parametrize("is_error", [False, True])
def test_a_background_call_stays_open_once_it_has_started(is_error):
    state = started()
    call_model(state, calls=[CALL.model_copy(update={"detaches": True})], head="asking")
    state.close_call(state.calls[0], ToolOutcome(is_error=is_error))
    assert state.calls == []
    heads = [call.origin.head for call in rolled_over(state).background]
    assert heads == ([] if is_error else ["asking"])


def test_a_tool_learns_the_model_that_resume_named():
    state = started()
    call_model(state, calls=[CALL])
    assert tool_input(state, state.calls[0], None).model is None
    state.resume(NOW, Resume(options={"model": "openai:other"}))
    assert tool_input(state, state.calls[0], None).model == "openai:other"


def test_an_activitys_notices_reach_the_status_and_are_not_published_again():
    state = started()
    notices = [f"refused {number}" for number in range(MAX_NOTICES + 1)]
    call_model(state, notices=notices)
    assert (state.notices, state.events) == (notices[1:], [])
    assert rolled_over(state).notice_times == [NOW] * MAX_NOTICES


OUTCOMES = st.sampled_from(
    [
        {},
        {"calls": [CALL]},
        {"again": "resume"},
        {"again": "repair"},
        {"again": "answer"},
        {"failure": OVERLOADED, "retry_in": 0},
    ]
)


@pytest.mark.slow
@given(st.lists(st.tuples(st.lists(MODES, max_size=3), OUTCOMES, st.booleans()), max_size=12))
def test_each_input_and_event_is_delivered_once_whatever_the_model_does(rounds):
    state = started()
    sent = {"run": "steer"}
    turns = []
    for modes, outcome, ends_run in rounds:
        turn = begin(state)
        for mode in modes:
            name = f"message {len(sent)}"
            sent[name] = mode
            state.accept(Injection(input="More", id=name, mode=mode))
            state.notice(NOW, name)
        state = rolled_over(state)
        # Only the list of known notices may grow while the turn is in flight.
        assert model_turn(state, NOW).model_copy(update={"noticed": turn.noticed}) == turn
        state.record(turn, Outcome(**outcome), NOW)
        turns.append(turn)
        for call in state.calls:
            state.close_call(call, ToolOutcome(ends_run=ends_run))
    while state.has_work or state.events:
        turns.append(call_model(state))

    delivered = [name for turn in turns for name in ids(turn.inputs)]
    assert sorted(delivered) == sorted(sent)
    for lane in (["queue"], ["steer", "interrupt"]):
        in_lane = [name for name in sent if sent[name] in lane]
        assert [name for name in delivered if name in in_lane] == in_lane
    assert [event.message for turn in turns for event in turn.events] == list(sent)[1:]


@pytest.mark.parametrize(
    ("sizes", "count"),
    [
        ([], 0),
        ([0.4, 0.4], 0),
        ([0.6, 0.6], 2),
        ([1.5, 1.5, 1.5], 2),
        ([5, 0.1], 1),
    ],
)
def test_overflow_is_the_front_of_a_large_lane(sizes, count):
    lane = [Injection(input="x" * int(size * INLINE_BYTES)) for size in sizes]
    assert overflow(lane) == lane[:count]


def test_a_batch_is_replaced_once_also_after_it_was_taken():
    inbox = Inbox()
    inbox.add_unread("steer", "execution", 1, 1)
    batch = overflow(inbox.steer)
    inbox.take(queued=False)
    stored = Stored(stored="key", count=1)
    assert [inbox.replace(batch, stored), inbox.replace(batch, stored)] == [True, False]
    assert inbox.taken == [Injection(input=stored)]


@pytest.mark.parametrize(
    ("execution", "is_sealed", "counts"),
    [("first", False, [2]), ("first", True, [1, 1]), ("second", False, [1, 1])],
)
def test_unread_input_joins_only_an_open_entry_of_its_execution(execution, is_sealed, counts):
    inbox = Inbox()
    inbox.add_unread("steer", "first", 1, 1)
    inbox.steer[0].is_sealed = is_sealed
    inbox.add_unread("steer", execution, 2, 2)
    assert [item.count for item in inbox.steer] == counts


@pytest.mark.slow
@given(st.lists(st.sampled_from([None, 1, INLINE_BYTES // 2, 5 * INLINE_BYTES]), max_size=8))
def test_stashing_ends_and_keeps_every_message_in_order(sizes):
    inbox = Inbox()
    for number, size in enumerate(sizes):
        if size:
            inbox.add(Injection(input="x" * size, id=str(number)))
        else:
            inbox.add_unread("steer", "execution", number, number)
    batches = {}

    def numbers_in(lane):
        for item in lane:
            if isinstance(item, Unread):
                yield from (number for _, number in item.messages)
            elif isinstance(item.input, Stored):
                yield from batches[item.input.stored]
            else:
                yield int(item.id)

    while batch := overflow(inbox.steer):
        assert len(batches) < len(sizes)
        key = f"batch-{len(batches)}"
        batches[key] = list(numbers_in(batch))
        assert inbox.replace(batch, Stored(stored=key, count=len(batches[key])))
    assert list(numbers_in(inbox.steer)) == list(range(len(sizes)))
    assert inbox.waiting == len(sizes)
    assert inbox.size <= INLINE_BYTES
    assert not has_unread(inbox.steer)


@pytest.mark.parametrize(
    ("limits", "shared", "used", "reached"),
    [
        ({"max_steps": 2}, {}, spent(steps=1), None),
        ({"max_steps": 2}, {}, spent(steps=2), "max_steps of 2"),
        ({"max_tokens": 100}, {}, spent(tokens=99), None),
        ({"max_tokens": 100}, {}, spent(tokens=100), "max_tokens of 100"),
        ({"max_cost": 0.5}, {}, spent(cost=0.6), "max_cost of 0.5"),
        ({}, {}, spent(steps=DEFAULT_MAX_STEPS), f"max_steps of {DEFAULT_MAX_STEPS}"),
        ({"max_steps": DEFAULT_MAX_STEPS + 1}, {}, spent(steps=DEFAULT_MAX_STEPS), None),
        ({}, {"max_tokens": 0}, spent(), "max_tokens of 0, its share of its caller's limit"),
    ],
)
def test_a_run_stops_at_its_budget(limits, shared, used, reached):
    state = started(**limits)
    state.policy = RunConfig(parks=True)
    state.orders = Orders(budget=shared, parks=True)
    state.spent = used
    state.step = used.steps
    enforce_budget(state, NOW)
    assert (state.parked and state.parked.failure.message) == (reached and f"reached {reached}")


def test_paused_time_does_not_count():
    state = started(max_seconds=10)
    state.park(NOW + timedelta(seconds=4))
    enforce_deadline(state, NOW + timedelta(seconds=100))
    state.resume(NOW + timedelta(seconds=104), Resume())
    enforce_deadline(state, NOW + timedelta(seconds=109))
    with pytest.raises(PerdureError, match="max_seconds of 10"):
        enforce_deadline(state, NOW + timedelta(seconds=110))


@given(
    own=st.integers(1, 1000),
    shared=st.integers(0, 1000),
    used=st.integers(0, 1000),
    agents=st.integers(1, 9),
)
def test_sub_agents_share_what_is_left_of_the_tighter_limit(own, shared, used, agents):
    state = started(max_tokens=own)
    state.orders = Orders(budget={"max_tokens": shared})
    state.spent = spent(tokens=used)
    state.calls = [OpenCall(index=n, summary="ask()", is_agent=n > 0) for n in range(agents + 1)]
    shares = []
    for call in state.calls[1:]:
        call.sub_agent = SubAgent(id=str(call.index))
        shares.append(grant(state, call, call.sub_agent).budget["max_tokens"])
    assert sum(shares) == max(min(own, shared) - used, 0)
    assert max(shares) - min(shares) <= 1
