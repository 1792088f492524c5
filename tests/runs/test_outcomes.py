"""Which move follows from how a model call has ended. No test here starts a run."""

import pytest

from perdure import Message
from perdure.activities.model.degrading import DROPS_HISTORY, Remedy
from perdure.activities.model.outcomes import (
    MAX_PAUSES,
    MAX_REPAIRS,
    Answered,
    Compacted,
    Failed,
    Tries,
    additions_for,
    decide,
)
from perdure.agents.retry import RetryDecision
from perdure.models import ModelError
from perdure.protocol.activity_io import PlannedCall
from perdure.protocol.errors import PerdureError
from perdure.protocol.moves import (
    CallTools,
    Compact,
    Continue,
    Degradation,
    Degrade,
    Fail,
    Fallback,
    Finish,
    Later,
    Repair,
    UseSummary,
)
from perdure.protocol.response import running_total
from perdure.protocol.usage import Usage

SAID = Message("assistant", "Hello")
CALLS = [PlannedCall(index=0, summary="look()")]

REFUSED = ModelError("invalid_input", "no", status=400)
OVERFLOW = ModelError("context_overflow", "too long", status=400)
FORBIDDEN = ModelError("auth", "a firewall says no", status=403)
BUSY = ModelError("overloaded", "busy", status=503)
HAD_EFFECT = ModelError("invalid_input", "no", status=400, replay_safety="unsafe")
BLOCKED = PerdureError("blocked", "a gate says no")

SHORTER = Remedy(Degradation(level=1), "with large results shortened")
NO_FILES = Remedy(Degradation(place=2), "without older files")
NO_HISTORY = Remedy(Degradation(place=DROPS_HISTORY), "without the oldest messages")

RETRIED = {"retry": RetryDecision(True, 2)}
STUCK = {"is_stuck": True}
OTHER = {"next_model": "openai:other"}
TOO_LONG = {"is_overflow": True, "can_compact": True}
HUGE = {"shows_huge_result": True, "shortening": SHORTER}


@pytest.mark.parametrize(
    ("error", "facts", "expected"),
    [
        (BUSY, {}, Fail),
        (BUSY, OTHER, Fallback),
        (BUSY, RETRIED | OTHER | STUCK, Later),
        (BUSY, STUCK | HUGE, Fail),
        # A refusal costs content only if no other model can help.
        (REFUSED, {}, NO_FILES),
        (REFUSED, {"omission": None}, Fail),
        (REFUSED, RETRIED, Later),
        (REFUSED, OTHER, Fallback),
        (REFUSED, OTHER | STUCK, NO_FILES),
        (REFUSED, {"shortening": SHORTER}, NO_FILES),
        (REFUSED, HUGE, SHORTER),
        (REFUSED, HUGE | OTHER, Fallback),
        (HAD_EFFECT, OTHER | STUCK, Fail),
        # Messages that were answered go only as the last resort.
        (REFUSED, {"omission": NO_HISTORY}, Fail),
        (REFUSED, {"omission": NO_HISTORY} | STUCK | OTHER, Fallback),
        (REFUSED, {"omission": NO_HISTORY} | STUCK, NO_HISTORY),
        # Other errors put the content in doubt only once a session is stuck.
        (FORBIDDEN, {}, Fail),
        (FORBIDDEN, STUCK | OTHER, Fallback),
        (FORBIDDEN, STUCK, NO_FILES),
        (BLOCKED, {}, Fail),
        (BLOCKED, STUCK | {"omission": NO_HISTORY}, NO_HISTORY),
        # An overflow is met by excerpts, then by a summary, and then by another model.
        (OVERFLOW, TOO_LONG | OTHER | {"shortening": SHORTER}, SHORTER),
        (OVERFLOW, TOO_LONG | OTHER, Compact),
        (OVERFLOW, TOO_LONG | STUCK, Compact),
        (OVERFLOW, {"is_overflow": True} | OTHER, Fallback),
        (OVERFLOW, {"is_overflow": True}, Fail),
        (OVERFLOW, {"is_overflow": True} | STUCK, NO_FILES),
    ],
)
def test_the_move_after_a_failure(error, facts, expected):
    failed = Failed(error, **{"omission": NO_FILES} | facts)
    move = decide(failed, Tries())
    updates = additions_for("run", failed, move, Tries(), running_total(Usage(), 0)).updates
    events = [update.event for update in updates]
    assert move.failure.kind == error.kind
    if isinstance(expected, Remedy):
        assert move == Degrade(move.failure, expected.degradation)
        assert [expected.description in event.message for event in events] == [True]
    else:
        assert type(move) is expected
        told = {Later: ["retry"], Fallback: ["fallback"]}.get(expected, [])
        assert [event.type for event in events] == told


@pytest.mark.parametrize(("facts", "is_open"), [(RETRIED, True), ({}, True), (OTHER, False)])
def test_a_background_response_stays_open_unless_another_model_takes_over(facts, is_open):
    assert decide(Failed(BUSY, can_resume=True, **facts), Tries()).is_open is is_open


def test_a_remedy_for_a_summary_is_tried_on_a_summary():
    assert decide(Failed(REFUSED, omission=NO_FILES, is_for_summary=True), Tries()).is_for_summary


@pytest.mark.parametrize(
    ("ending", "tries", "expected"),
    [
        (None, Tries(), Finish()),
        (Answered(SAID, "stop", is_crowded=True), Tries(), Finish(is_crowded=True)),
        (Answered(SAID, "tool_calls", CALLS), Tries(), CallTools(CALLS)),
        (Answered(SAID, "pause", CALLS), Tries(pauses=MAX_PAUSES), CallTools(CALLS)),
        (Answered(SAID, "pause"), Tries(pauses=MAX_PAUSES - 1), Continue()),
        (Answered(SAID, "pause"), Tries(pauses=MAX_PAUSES), "provider"),
        (Answered(SAID, "stop", problem="it is empty"), Tries(repairs=MAX_REPAIRS - 1), Repair()),
        (
            Answered(SAID, "stop", problem="it is empty"),
            Tries(repairs=MAX_REPAIRS),
            "invalid_output",
        ),
        (Answered(SAID, "length", is_partial=True, is_crowded=True), Tries(), "cut_off"),
        (Answered(SAID, "content_filter", is_partial=True), Tries(), "content_filter"),
        (Compacted(), Tries(degradation=Degradation(2, 3)), UseSummary(Degradation(level=2))),
        (Later("a rate limit", 5), Tries(), Later("a rate limit", 5)),
    ],
)
def test_the_move_after_any_other_ending(ending, tries, expected):
    move = decide(ending, tries)
    assert (move.failure.kind if isinstance(move, Fail) else move) == expected
