"""Each move has one stored form, which every release reads alike."""

import pytest

from perdure.protocol.activity_io import Outcome, PlannedCall
from perdure.protocol.errors import Failure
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
    move_of,
    outcome_of,
)

BUSY = Failure(kind="overloaded", message="busy")
FAILED = {"failure": {"kind": "overloaded", "message": "busy"}}
CALL = {"index": 0, "summary": "look()"}
WAITS = {"again": "answer", "throttled": "a limit", "retry_in": 2}


@pytest.mark.parametrize(
    ("move", "stored"),
    [
        (Finish(), {}),
        (Finish(is_crowded=True), {"crowded": True}),
        (CallTools([PlannedCall(**CALL)]), {"calls": [CALL]}),
        (CallTools([PlannedCall(**CALL)], is_crowded=True), {"calls": [CALL], "crowded": True}),
        (Repair(is_crowded=True), {"again": "repair", "crowded": True}),
        (Continue(is_crowded=True), {"again": "resume", "crowded": True}),
        (UseSummary(), {"again": "answer"}),
        (UseSummary(Degradation(level=2)), {"again": "answer", "remedy": 20}),
        (Compact(BUSY), {**FAILED, "crowded": True}),
        (Compact(BUSY, is_open=True), {**FAILED, "crowded": True, "again": "resume"}),
        (Fallback(BUSY), {**FAILED, "again": "fallback"}),
        (Degrade(BUSY, Degradation(1, 9)), {**FAILED, "remedy": 19}),
        (
            Degrade(BUSY, Degradation(place=2), is_for_summary=True, is_open=True),
            {**FAILED, "remedy": 2, "crowded": True, "again": "resume"},
        ),
        (Later("a limit", 2), WAITS),
        (Later("a limit", 2, is_for_summary=True), {**WAITS, "crowded": True}),
        (Later.after(BUSY, 0), {**FAILED, "retry_in": 0}),
        (Later.after(BUSY, 3, is_open=True), {**FAILED, "retry_in": 3, "again": "resume"}),
        (Fail(BUSY), FAILED),
        (Fail(BUSY, is_open=True), {**FAILED, "again": "resume"}),
    ],
)
def test_a_move_and_its_stored_form(move, stored):
    assert outcome_of(move).to_dict() == stored
    assert move_of(Outcome.model_validate(stored)) == move
