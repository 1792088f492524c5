"""What a decision covers: one call, once, with the arguments that were shown.

The plan asks about the model's arguments. Middleware can change them, so the call is checked again
just before the tool runs. If no decision covers it then, the run makes a late request.
"""

import hashlib
import json
from dataclasses import dataclass, field

from perdure.activities.model.answer import summary_of
from perdure.activities.tools import results
from perdure.protocol.activity_io import PlannedCall
from perdure.protocol.content import FunctionApprovalRequestContent, FunctionCallContent
from perdure.protocol.requests import Decision
from perdure.protocol.status import LATE_REQUEST, PendingApproval
from perdure.store.calls import LateRequest, Record


@dataclass(frozen=True)
class Consent:
    """What the decisions so far allow of one call."""

    given: FunctionCallContent
    """The call that enters the middleware: the model's, or a person's edit of it."""
    record: Record = field(default_factory=list)
    approved: FunctionCallContent | None = None
    """The call that the latest decision allows."""
    is_final: bool = False
    """Whether that call is what middleware has made of the given one."""
    covers_all: bool = False
    """Whether the approval is remembered, and so holds for any arguments."""


def consent_of(
    call: FunctionCallContent,
    decision: Decision | None,
    late: LateRequest | None,
    *,
    is_spent: bool = False,
) -> Consent:
    """Work out what is allowed. A decision `is_spent` if a reset has cut its call short."""
    if late and not answers(decision, late):
        return Consent(late.given, late.record)
    if not decision:
        return Consent(call)
    request = late.request if late else results.request_for(call)
    shown = request.function_call
    decided = results.as_decided(shown, decision)
    record = [*(late.record if late else ()), request, results.response_to(request, decision)]
    # An edit passes the middleware, which may be a guard. What middleware has made does not.
    is_final = late is not None and have_same_arguments(shown, decided)
    given = late.given if late and is_final else decided
    if is_spent or not decision.approved:
        return Consent(given, record)
    return Consent(given, record, decided, is_final, covers_all=bool(decision.remember))


def answers(decision: Decision | None, late: LateRequest) -> bool:
    return decision is not None and decision.call_id == late.request.id


def have_same_arguments(one: FunctionCallContent, other: FunctionCallContent) -> bool:
    return results.canonical_arguments(one) == results.canonical_arguments(other)


def late_request(
    consent: Consent,
    call: FunctionCallContent,
    *,
    index: int,
    attempt_id: str,
    expires_in: float | None,
    may_have_run: bool,
) -> LateRequest:
    """Ask about a call as it would reach the tool, under an id that no other request has."""
    earlier = [item.id for item in consent.record]
    arguments = results.canonical_arguments(call)
    digest = hashlib.sha256(json.dumps([attempt_id, earlier, arguments]).encode())
    id = LATE_REQUEST + digest.hexdigest()[:20]
    approval = PendingApproval.model_validate(results.described(call) | {"call_id": id})
    return LateRequest(
        plan=PlannedCall(
            index=index, summary=summary_of(call), approval=approval, expires_in=expires_in
        ),
        request=FunctionApprovalRequestContent(id=id, function_call=call),
        given=consent.given,
        record=consent.record,
        may_have_run=may_have_run,
    )
