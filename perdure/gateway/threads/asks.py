"""Approvals and questions, for protocols whose clients come back to them in a later request."""

import hashlib
from collections.abc import Mapping

from pydantic_core import to_json

from perdure.gateway.threads.events import Ask
from perdure.protocol.status import LATE_REQUEST, PendingApproval


def key_of(ask: Ask, made_in: Mapping[str, str]) -> str:
    """Tell a request from any later one, given the id of the message that made each call.

    One call can need an approval and then an answer, so the key of an approval begins with `a`.
    """
    # A call's id can come again, and a sub-agent's call is in none of the run's messages.
    # A late request's id is new each time, and a status can lack the arguments that the log has.
    arguments = None if ask.call_id.startswith(LATE_REQUEST) else ask.arguments
    origin = made_in.get(ask.call_id) or [ask.name, ask.run_id, arguments, ask.expires_at]
    digest = hashlib.sha256(to_json([ask.call_id, origin])).hexdigest()[:32]
    return ("a" if isinstance(ask, PendingApproval) else "c") + digest


def question_text(arguments: Mapping[str, object]) -> str:
    """Return the question of an `ask_user` call, with a line for each of its choices."""
    choices = arguments.get("choices")
    listed = [f"- {each}" for each in choices] if isinstance(choices, list) else []
    return "\n".join([str(arguments.get("question") or "The agent needs an answer."), *listed])


def decision_in(text: str) -> bool | None:
    """Return whether a reply approves, or None if it is anything but a decision."""
    word = text.strip().strip("\"'.!*`").lower()
    if word in ("approve", "approved", "yes", "y"):
        return True
    return False if word in ("deny", "denied", "reject", "no", "n") else None
