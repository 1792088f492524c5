"""Tool results, and the decisions that led to them, as messages."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from perdure.agents.delegates import Delegate
from perdure.agents.tool import Tool, full_name
from perdure.pacing import SLICE_BYTES, rough_size
from perdure.protocol import marks
from perdure.protocol.activity_io import PlannedCall
from perdure.protocol.attachments import files_in, with_files
from perdure.protocol.content import (
    Content,
    FunctionApprovalRequestContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
    OAuthConsentRequestContent,
    RichContent,
    UserInputRequest,
)
from perdure.protocol.errors import PerdureError
from perdure.protocol.files import check_files
from perdure.protocol.messages import Message
from perdure.protocol.requests import MAX_ERROR_LENGTH, Decision
from perdure.protocol.state_changes import changes_in, with_changes
from perdure.protocol.tool_errors import describe
from perdure.protocol.tool_values import has_many_items
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import now, plain, shorten
from perdure.store.attempts import Attempt, StepResult
from perdure.store.calls import LateRequest, Record

MAX_CALLS = 500
"""Per message. The model is told that those beyond were not run."""
MAX_RESULT_BYTES = 64_000_000

NOT_RUN = "The tool was not run."
NO_ANSWER = "The call was started, but the run ended before its answer came."
OUTCOME_UNKNOWN = (
    "Outcome unknown: the tool was interrupted while it ran, and may or may not have had its "
    "effect. Check before you call it again."
)

_ITEM: TypeAdapter[Content] = TypeAdapter(RichContent)
_SNAPSHOTS: tuple[marks.Mark[Any], ...] = (marks.WORKSPACE, marks.BRANCH)

OpenItem = FunctionCallContent | UserInputRequest


def open_items(message: Message) -> list[OpenItem]:
    """The calls that need a result, then the provider's requests that need a decision."""
    if message.role != "assistant" or message.input_id:
        return []
    return [*message.calls, *(c for c in message.contents if isinstance(c, UserInputRequest))]


def call_of(item: OpenItem, index: int) -> FunctionCallContent:
    """The call that an item is about, under the id by which it is decided."""
    match item:
        case FunctionApprovalRequestContent():
            return item.function_call.model_copy(update={"call_id": item.id})
        case OAuthConsentRequestContent():
            return FunctionCallContent(call_id=item.id or f"consent-{index}", name="oauth_consent")
    return item


def canonical_arguments(call: FunctionCallContent) -> str:
    """The arguments as text, in which the order of keys doesn't count, and true is not 1."""
    try:
        return json.dumps(call.parse_arguments(), sort_keys=True)
    except ValueError:
        return call.arguments_json


def is_unsafe(tool: Tool[..., Any]) -> bool:
    """Whether the tool's function must not run twice. That of a delegate only describes work."""
    return not (tool.retry_safe or isinstance(tool, Delegate))


def result_id(asking: Message, index: int) -> str:
    """Names a call's step in the store, and its result in the stream."""
    return f"{asking.message_id}-{index}"


def step_name(result_id: str, background: bool = False, is_answer: bool = False) -> str:
    """The name of a call's step, or of that for its work in the background or for its answer."""
    return result_id + "-background" * background + "-answer" * is_answer


class StoredResult(NamedTuple):
    """What the store has of a call. There is no `message` unless one of its steps has ended."""

    has_begun: bool = False
    message: Message | None = None
    in_stream: bool = False


async def load(
    attempt: Attempt, result_ids: Sequence[str], *, background: bool = False
) -> list[StoredResult]:
    names = [(step_name(id, background), step_name(id, background, True)) for id in result_ids]
    # A background call's result becomes input, which hooks read and an upload may carry.
    steps = await attempt.results([name for pair in names for name in pair], with_files=background)
    return [
        _stored(id, steps.get(start), steps.get(answer))
        for id, (start, answer) in zip(result_ids, names, strict=True)
    ]


def _stored(name: str, start: StepResult | None, answer: StepResult | None) -> StoredResult:
    """Combine a call's steps. An answer overrides the function's result, but not its changes."""
    own = Message.model_validate_json(start.json) if start and start.json else None
    if start and not own and not start.is_claimed and not start.notes.child:
        own = _left_undecided(name, start.notes.late) if start.notes.late else None
    waits = bool(own and marks.WAITS.of(own))
    if not (answer and answer.json):
        return StoredResult(bool(start), own, bool(start and start.in_stream) and not waits)
    message, files = Message.model_validate_json(answer.json), files_in([own] if own else [])
    if changes := changes_in(own) if own else []:
        message = with_changes(message, changes + changes_in(message))
    snapshots = [(mark, value) for mark in _SNAPSHOTS if own and (value := mark.of(own))]
    for mark, value in snapshots:
        message.additional_properties = mark.properties(value, message.additional_properties)
    in_stream = answer.in_stream and waits and not (files or changes or snapshots)
    return StoredResult(True, with_files(message, files), in_stream)


def _left_undecided(result_id: str, late: LateRequest) -> Message:
    """The result of a call whose run went on, or ended, while its late request was open."""
    reason = OUTCOME_UNKNOWN if late.may_have_run else f"{NOT_RUN} It was waiting for approval."
    contents = [*late.record, failed(late.given, reason)]
    return Message("tool", contents, message_id=result_id, created_at=now())


def described(call: FunctionCallContent) -> dict[str, Any]:
    """The fields with which a status shows a call that waits."""
    fields = {"call_id": call.call_id, "name": full_name(call.namespace, call.name)}
    try:
        return {**fields, "arguments": call.parse_arguments()}
    except ValueError:
        return {**fields, "truncated": True}


def placeholders(asking: Message, plans: Sequence[PlannedCall] = ()) -> list[AgentResponseUpdate]:
    """Updates that put results in call order, however they finish, and that ask for approvals."""
    items = open_items(asking)
    asked = {plan.index for plan in plans if plan.approval and not plan.approval.hosted}
    return [
        AgentResponseUpdate(
            role="user" if isinstance(item, OAuthConsentRequestContent) else "tool",
            message_id=result_id(asking, index),
            contents=[request_for(call_of(item, index))] if index in asked else [],
        )
        for index, item in enumerate(items)
        if len(items) > 1 or asked
    ]


def result_message(
    asking: Message, index: int, result: FunctionResultContent, record: Record
) -> Message:
    return Message("tool", [*record, result], message_id=result_id(asking, index), created_at=now())


def decision_message(asking: Message, index: int, decision: Decision) -> Message:
    """The answer to a provider's own request."""
    item, message_id = open_items(asking)[index], result_id(asking, index)
    response = response_to(request_for(call_of(item, index)), decision)
    if not isinstance(item, OAuthConsentRequestContent):
        return Message("tool", [response], message_id=message_id, created_at=now())
    # No API has an item for this, so the model is told in words.
    text = "I have granted access." if decision.approved else "I have not granted access."
    return Message("user", [response, text], message_id=message_id, created_at=now())


def unanswered(
    asking: Message, index: int, reason: str, decision: Decision | None = None
) -> Message:
    """What closes an item that has no result and won't get one."""
    if index < len(calls := asking.calls):
        request = request_for(calls[index])
        is_decided = decision and decision.call_id == request.id
        record: Record = (
            [request, response_to(request, decision)] if decision and is_decided else []
        )
        return result_message(asking, index, failed(calls[index], reason), record)
    return decision_message(asking, index, Decision(call_id="-", approved=False, reason=reason))


async def of_value(call: FunctionCallContent, value: object) -> FunctionResultContent:
    """As `succeeded`, for what a tool returned. A large one is read in a thread."""
    if has_many_items(value) or rough_size(value) > SLICE_BYTES:
        return await asyncio.to_thread(succeeded, call, value)
    return succeeded(call, value)


def succeeded(call: FunctionCallContent, value: object) -> FunctionResultContent:
    # Bytes have no media type, so no provider would take them as a file.
    value = plain(value) if isinstance(value, bytes | bytearray) else value
    content = Content.from_function_result(call.call_id, value)
    if content.items:
        items = [_checked(item, index) for index, item in enumerate(content.items)]
        content = Content.from_function_result(call.call_id, items)
    if (size := len(content.to_json())) > MAX_RESULT_BYTES:
        limit = f"the limit is {MAX_RESULT_BYTES:,}"
        raise PerdureError("too_large", f"{call.name} returned {size:,} bytes; {limit}")
    return content


def _checked(item: Content, index: int) -> Content:
    """Return the item, or a note in place of a broken file, so that the model gets the rest."""
    try:
        return _ITEM.validate_python(check_files(item.to_dict(), f"result.{index}"))
    except ValueError as error:
        return Content.from_text(f"A file was left out, {error}")


def failed(call: FunctionCallContent, reason: str) -> FunctionResultContent:
    reason = shorten(reason, MAX_ERROR_LENGTH)
    return FunctionResultContent(call_id=call.call_id, result=f"Error: {reason}", exception=reason)


class InvalidArguments(ValueError):
    """A call's arguments don't fit its tool, which has not run."""


class NotApproved(PermissionError):
    """Middleware has called a tool again, and no decision covers that call."""


class DelegatedError(RuntimeError):
    """Work that was done elsewhere has failed, as that of a sub-agent or of another system."""


def raised(call: FunctionCallContent, error: BaseException) -> FunctionResultContent:
    if isinstance(error, InvalidArguments | NotApproved | DelegatedError):
        return failed(call, str(error))
    return failed(call, describe(error))


def denied(call: FunctionCallContent, decision: Decision) -> FunctionResultContent:
    reason = f": {decision.reason}" if decision.reason else "."
    return failed(call, f"The call was denied, and was not run{reason}")


def as_decided(call: FunctionCallContent, decision: Decision | None) -> FunctionCallContent:
    if decision is None or decision.arguments is None:
        return call
    return call.model_copy(update={"arguments": decision.arguments})


def with_edit(result: FunctionResultContent, call: FunctionCallContent) -> FunctionResultContent:
    """Tell the model that this is not the result of the call that it made."""
    note = f"The call was approved and run with other arguments: {call.arguments_json}"
    items = [Content.from_text(note), *result.items] if result.items else []
    return result.model_copy(update={"result": f"{note}\n{result.result}", "items": items})


def with_note(result: FunctionResultContent, note: str) -> FunctionResultContent:
    """Add a remark for the model at the end of a result."""
    items = [*result.items, Content.from_text(note)] if result.items else []
    return result.model_copy(update={"result": f"{result.result}\n\n{note}", "items": items})


def request_for(call: FunctionCallContent) -> FunctionApprovalRequestContent:
    return FunctionApprovalRequestContent(id=call.call_id, function_call=call)


def response_to(
    request: FunctionApprovalRequestContent, decision: Decision
) -> FunctionApprovalResponseContent:
    return FunctionApprovalResponseContent(
        id=request.id,
        function_call=as_decided(request.function_call, decision),
        approved=decision.approved,
        reason=decision.reason,
        by=decision.by,
        remember=decision.remember,
    )
