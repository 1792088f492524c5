"""An open call's stored fields, decoded into its stage."""

from datetime import UTC, datetime

import pytest

from perdure.protocol.activity_io import Delegation, ToolOutcome
from perdure.protocol.requests import Decision
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.workflows.open_calls import OpenCall, pending_approvals, pending_calls
from perdure.workflows.stages import InChild, NeedsAnswer, NeedsApproval, Running, Sleeping

ASKED = {"approval": PendingApproval(call_id="c", name="pay")}
APPROVED = {**ASKED, "decision": Decision(call_id="c", approved=True)}
WAITS = {**APPROVED, "waits": PendingCall(call_id="c", name="pay")}


@pytest.mark.parametrize(
    ("fields", "stage", "state", "approvals", "answers"),
    [
        ({}, Running, "running", 0, 0),
        (ASKED, NeedsApproval, "waiting", 1, 0),
        (APPROVED, Running, "running", 0, 0),
        ({**APPROVED, "child": Delegation(kind="workflow")}, InChild, "running", 0, 0),
        ({**APPROVED, "wake_at": datetime(2030, 1, 1, tzinfo=UTC)}, Sleeping, "sleeping", 0, 0),
        (WAITS, NeedsAnswer, "waiting", 0, 1),
        ({**WAITS, "answered": ToolOutcome(result="paid")}, NeedsAnswer, "running", 0, 0),
    ],
)
def test_a_call_keeps_its_stage_across_a_rollover(fields, stage, state, approvals, answers):
    call = OpenCall.model_validate_json(OpenCall(index=0, summary="pay()", **fields).to_json())
    assert (type(call.stage), call.stage.phase.name) == (stage, state)
    assert (len(pending_approvals([call])), len(pending_calls([call]))) == (approvals, answers)
