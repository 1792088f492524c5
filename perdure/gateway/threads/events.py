"""What happens in a turn, in terms that suit any front end. A protocol encodes these events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic_core import from_json, to_json

from perdure.protocol import content as c
from perdure.protocol.attachments import File, files_in, safe_name
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message, text_of
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.updates import RunEvent
from perdure.protocol.values import get_namespaced_value

TakesBack: TypeAlias = Literal["nothing", "drafts", "steps"]
"""What a client can take back once it has shown it.

With `nothing` it gets each step whole, once that is final. With `drafts` it also gets `Delta` and
`Withdrawn`, and with `steps` also `Restarted`. If the run takes back more than the client can, the
turn ends with the error `stream_rewritten`.
"""

Retries: TypeAlias = Literal["hold", "reset"]
"""The gateway's setting for a client that may or may not be able to take back drafts."""

Ask: TypeAlias = PendingApproval | PendingCall
"""A request for a decision or for an answer."""


class ShownCall(NamedTuple):
    """Any kind of call, ours or a provider's, as front ends show it."""

    id: str
    name: str
    arguments: str | dict[str, Any]


class CallOutput(NamedTuple):
    """What a call has come to."""

    value: object
    """The result as JSON data."""
    text: str
    error: str | None = None


@dataclass(slots=True)
class Delta:
    """The model has added to its draft."""

    message_id: str | None
    contents: list[c.Content]


@dataclass
class Withdrawn:
    """The draft is taken back, and `draft` takes its place. That is empty after a failure."""

    draft: Message


@dataclass
class StepDone:
    """A message of the model is final, and its calls are made."""

    message: Message


@dataclass
class InputAdded:
    """Input has entered the conversation, as from a tool or an operator."""

    message: Message


@dataclass
class Asked:
    """The run has asked for decisions or answers. In a replay, it may have them by now."""

    requests: list[Ask]


@dataclass
class StillAsked:
    """These requests wait for a person, while other calls of the step are running."""

    requests: list[Ask]


@dataclass
class CallEnded:
    """A call has its result. A request of the provider's own ends with only a decision."""

    call_id: str
    output: CallOutput | None = None
    decision: c.FunctionApprovalResponseContent | None = None
    files: list[File] = field(default_factory=list)


@dataclass
class Noticed:
    """Something has happened that is part of no message. A `delay` is the time that is left."""

    event: RunEvent


@dataclass
class Restarted:
    """The run was reset. All of the answer is taken back, and what the run keeps comes again."""


@dataclass
class Waiting:
    """The last event of a response, if the run can't go on without the client."""

    requests: list[Ask]
    """The approvals and the questions."""
    handed: list[PendingCall] = field(default_factory=list)
    """The calls of client-side tools that this client is to run now."""
    taken: list[PendingCall] = field(default_factory=list)
    """Those that some client has been given before."""


@dataclass
class Ended:
    """The last event of a turn. With an `error`, the draft is taken back."""

    finish_reason: str | None
    error: PerdureError | None = None


TurnEvent: TypeAlias = (
    Delta
    | Withdrawn
    | StepDone
    | InputAdded
    | Asked
    | StillAsked
    | CallEnded
    | Noticed
    | Restarted
    | Waiting
    | Ended
)


def call_of(content: c.Content, index: int = 0) -> ShownCall | None:
    """Return the call that a content makes. `index` is its place among the message's open calls."""
    match content:
        case c.FunctionCallContent():
            return ShownCall(content.call_id, content.name, content.arguments)
        case c.FunctionApprovalRequestContent(function_call=call):
            return ShownCall(content.id, call.name, call.arguments)
        case c.OAuthConsentRequestContent(consent_link=link):
            id = content.id or f"consent-{index}"
            return ShownCall(id, "oauth_consent", {"consent_link": link})
        case c.McpServerToolCallContent():
            return ShownCall(content.call_id, content.tool_name, content.arguments)
        case c.CodeInterpreterToolCallContent():
            return ShownCall(content.call_id, "code_interpreter", {"code": text_of(content.inputs)})
        case c.ShellToolCallContent():
            return ShownCall(content.call_id, "shell", {"commands": content.commands})
        case c.ImageGenerationToolCallContent():
            return ShownCall(content.image_id, "image_generation", {})
    return None


def with_calls(message: Message) -> list[tuple[c.Content, ShownCall | None]]:
    """Return each content of a message with the call that it makes, if any."""
    pairs: list[tuple[c.Content, ShownCall | None]] = []
    index = len(message.calls)
    for content in message.contents:
        pairs.append((content, call_of(content, index)))
        index += isinstance(content, c.UserInputRequest)
    return pairs


def calls_in(message: Message) -> dict[str, ShownCall]:
    return {call.id: call for _, call in with_calls(message) if call}


def open_calls(message: Message) -> list[str]:
    """Return the ids of the calls that need a result or a decision before the run goes on."""
    asking = (call for item, call in with_calls(message) if isinstance(item, c.UserInputRequest))
    return [*(call.call_id for call in message.calls), *(call.id for call in asking if call)]


def endings_in(message: Message) -> list[CallEnded]:
    """Return the calls that end in a message. The last result of each counts."""
    ended: dict[str, CallEnded] = {}
    for content in message.contents:
        if isinstance(content, c.FunctionApprovalResponseContent):
            ended.setdefault(content.id, CallEnded(content.id)).decision = content
        elif found := _output_of(content):
            call = ended.setdefault(found[0], CallEnded(found[0]))
            call.output, call.files = found[1], files_in([message])
    return list(ended.values())


def _output_of(content: c.Content) -> tuple[str, CallOutput] | None:
    match content:
        case c.FunctionResultContent(result=text):
            value = _listed(content.items) if content.items else as_data(text)
            return content.call_id, CallOutput(value, text, content.exception)
        case c.McpServerToolResultContent():
            return content.call_id, _output(content.output, content.exception)
        case c.CodeInterpreterToolResultContent() | c.ShellToolResultContent():
            return content.call_id, _output(_listed(content.outputs))
        case c.ImageGenerationToolResultContent():
            errors = (item.message for item in content.outputs if isinstance(item, c.ErrorContent))
            return content.image_id, _output({"status": "completed"}, next(errors, None))
        # OpenAI's searches have a status, and no result.
        case c.FunctionCallContent(
            hosted=True, status="completed" | "failed" | "incomplete" as end
        ):
            return content.call_id, _output({"status": end}, None if end == "completed" else end)
        case c.UnknownContent(type=kind) if re.fullmatch(r"anthropic\..*_tool_result", kind):
            return _anthropic_output(content)
    return None


def _anthropic_output(content: c.Content) -> tuple[str, CallOutput] | None:
    match get_namespaced_value(content.additional_properties, "anthropic", "block"):
        case {"tool_use_id": str(call_id), "content": {"error_code": str(code)}}:
            return call_id, _output(None, code)
        case {"tool_use_id": str(call_id), "content": value, "is_error": True}:
            return call_id, _output(None, to_json(value).decode())
        case {"tool_use_id": str(call_id), "content": value}:
            return call_id, _output(value)
    return None


def _output(value: object, error: str | None = None) -> CallOutput:
    return CallOutput(value, as_text(value) if error is None else error, error)


def _listed(contents: Sequence[c.Content]) -> object:
    """Return contents as data, without the properties that are meant for the provider alone."""
    items = [content.to_dict() for content in contents]
    return [{k: v for k, v in item.items() if k != "additional_properties"} for item in items]


def as_data(text: str) -> object:
    """Return a JSON object or array as data, and any other text as it is."""
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    return value if isinstance(value, dict | list) else text


def as_text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def file_details(file: File) -> dict[str, Any]:
    """Describe a file that a tool attached. One without a `url` is downloaded by its id."""
    place = {"size": len(file.data)} if isinstance(file, c.DataContent) else {"url": file.uri}
    return {"name": safe_name(file), "mediaType": file.media_type, **place}


def files_made_in(message: Message) -> list[File]:
    """Return the files that the model itself has made, such as a generated image."""
    items: list[c.Content] = []
    for item in message.contents:
        items += item.outputs if isinstance(item, c.ImageGenerationToolResultContent) else [item]
    return [item for item in items if isinstance(item, c.DataContent | c.UriContent)]
