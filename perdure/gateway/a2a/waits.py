"""What a task that is `input-required` asks for, and what a reply to it means."""

from collections.abc import Sequence
from typing import Any

from a2a import types as a2a
from pydantic_core import to_json

from perdure.gateway.a2a.parts import contents_of, data_of, data_part
from perdure.gateway.threads.asks import decision_in, question_text
from perdure.gateway.threads.events import Ask
from perdure.protocol.status import PendingApproval, PendingCall

UNCLEAR = "That reply was not clear, so it has decided nothing."


def request_parts(requests: Sequence[Ask], note: str = "") -> list[a2a.Part]:
    """Say what the run waits for, as text for a person and as data for a program."""
    approvals = [each for each in requests if isinstance(each, PendingApproval)]
    questions = [each for each in requests if isinstance(each, PendingCall)]
    lines = [note, *(question_text(each.arguments) for each in questions)]
    lines += [_approval_text(each, is_alone=len(requests) == 1) for each in approvals]
    if approvals and len(requests) > 1:
        lines.append('Reply "approve" or "deny", followed by the id of one call or by "all".')
    data = {
        "approvals": [each.to_dict() for each in approvals],
        "questions": [each.to_dict() for each in questions],
    }
    return [a2a.Part(text="\n".join(filter(None, lines))), data_part(data)]


def _approval_text(call: PendingApproval, *, is_alone: bool) -> str:
    # As JSON, the model's arguments can't pass for a line of ours.
    text = f"Allow the call of {call.name} with {to_json(call.arguments).decode()}?"
    replies = '"no"' if call.truncated else '"yes" or "no"'
    if call.truncated:
        text = f"The call of {call.name} is too large to show, so it can only be denied here."
        text += f" The task {call.run_id} shows it, and takes a decision." if call.run_id else ""
    elif call.consent_link:
        text = f"Have you given your consent at {call.consent_link} ?"
    return f"{text} Reply {replies}." if is_alone else f"{call.call_id}: {text}"


def replies_in(message: a2a.Message, requests: Sequence[Ask]) -> list[dict[str, Any]] | None:
    """Return the fields of each decision and answer that a message makes.

    Without any, the message is ordinary input. None means that it is unclear, and must do nothing.
    That includes a message which approves arguments that could not be shown.
    """
    replies = _replies_in(message, requests)
    unseen = {each.call_id for each in requests if each.truncated}
    for reply in replies or ():
        approves = reply.get("approved", False) is not False and reply.get("arguments") is None
        if approves and reply["call_id"] in unseen:
            return None
    return replies


def _replies_in(message: a2a.Message, requests: Sequence[Ask]) -> list[dict[str, Any]] | None:
    approvals = [each.call_id for each in requests if isinstance(each, PendingApproval)]
    data = [data_of(part) for part in message.parts if part.HasField("data")]
    items = [item for value in data for item in (value if isinstance(value, list) else [value])]
    if named := [item for item in items if _is_reply(item)]:
        is_sound = len({item["call_id"] for item in named}) == len(items)
        return named if is_sound else None
    if not approvals:
        return [{"call_id": each.call_id, "result": _result(message)} for each in requests]
    match items:
        case [{"approved": bool()} as fields] if len(approvals) == 1 and "call_id" not in fields:
            return [{**fields, "call_id": approvals[0]}]
    if not all(part.HasField("text") for part in message.parts):
        return None
    return _decisions(" ".join(part.text for part in message.parts), approvals, len(requests))


def _is_reply(item: object) -> bool:
    if not (isinstance(item, dict) and isinstance(item.get("call_id"), str)):
        return False
    return bool(item.keys() & {"approved", "result", "error"})


def _decisions(text: str, approvals: list[str], waiting: int) -> list[dict[str, Any]] | None:
    """Read words that decide. Anything more, as in "yes, but only half", decides nothing."""
    match text.strip().rstrip(".!").split():
        case [word] if waiting == 1:
            ids = approvals
        case [word, target] if target in approvals:
            ids = [target]
        case [word, target] if target.lower() == "all":
            ids = approvals
        case _:
            return None
    if (approved := decision_in(word)) is None:
        return None
    return [{"call_id": id, "approved": approved} for id in ids]


def _result(message: a2a.Message) -> object:
    contents = contents_of(message)
    if all(item["type"] == "text" for item in contents):
        return "\n".join(item["text"] for item in contents)
    return contents
