"""Calls that wait for a person."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from perdure.protocol.values import SPARSE, Wire

ARGUMENT_BYTES = 256_000
"""For all the approvals in one payload."""


class PendingApproval(Wire):
    """A call that needs a decision, or a `consent_link` that its user must open first.

    Arguments too large for a payload are left out, and `truncated` says so. The stream has them.
    Those of a `hosted` call, which the provider runs, can't be edited.
    """

    call_id: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    truncated: Annotated[bool, SPARSE] = False
    hosted: Annotated[bool, SPARSE] = False
    consent_link: str | None = None
    expires_at: datetime | None = None


class DecisionReceipt(Wire):
    call_id: str
    approved: bool


def fit(approvals: Sequence[PendingApproval], room: int = ARGUMENT_BYTES) -> list[PendingApproval]:
    """The approvals, with their arguments for as long as there is room."""
    fitted = []
    for approval in approvals:
        if (size := len(to_json(approval.arguments))) <= room:
            room -= size
            fitted.append(approval)
        else:
            fitted.append(approval.model_copy(update={"arguments": {}, "truncated": True}))
    return fitted
