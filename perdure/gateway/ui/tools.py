"""Every kind of call and result, ours or a provider's, as the AI SDK's one kind of tool part."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import from_json, to_json

from perdure.protocol import content as c
from perdure.protocol.attachments import File, file_id, safe_name
from perdure.protocol.messages import Message, text_of
from perdure.protocol.status import PendingCall
from perdure.protocol.values import get_namespaced_value

Chunk: TypeAlias = dict[str, Any]

# The browser knows none of these tools, and must not run them.
_FLAGS = {"dynamic": True, "providerExecuted": True}
_FORBIDDEN_KEY = re.compile(rb'"(__proto__|constructor)":')


class Call(NamedTuple):
    id: str
    name: str
    arguments: str | dict[str, Any]

    def start(self) -> Chunk:
        return {"type": "tool-input-start", "toolCallId": self.id, "toolName": self.name, **_FLAGS}

    def available(self) -> Chunk:
        given = self.arguments
        value = _data(given.strip() or "{}") if isinstance(given, str) else readable(given)
        return {**self.start(), "type": "tool-input-available", "input": value}


class ClientTools(NamedTuple):
    """How a page gets the external calls that it runs, and the call that it has just `answered`.

    `may_run` says whether a call is for this page. `claim` also takes the id of the message that
    made the call, and says whether the page may run it now.
    """

    may_run: Callable[[PendingCall], Awaitable[bool]]
    claim: Callable[[PendingCall, str], Awaitable[bool]]
    answered: str | None = None


def attachment(file: File) -> Chunk:
    """A file that a tool attached. The page downloads it by its id, unless it is a link."""
    data: dict[str, Any] = {"name": safe_name(file), "mediaType": file.media_type}
    if isinstance(file, c.DataContent):
        data["size"] = len(file.data)
    else:
        data["url"] = file.uri
    return {"type": "data-file", "id": file_id(file), "data": data}


def call_of(content: c.Content, index: int = 0) -> Call | None:
    """`index` is the content's place among what its message leaves open."""
    match content:
        case c.FunctionCallContent():
            return Call(content.call_id, content.name, content.arguments)
        case c.FunctionApprovalRequestContent(function_call=call):
            return Call(content.id, call.name, call.arguments)
        case c.OAuthConsentRequestContent(consent_link=link):
            return Call(content.id or f"consent-{index}", "oauth_consent", {"consent_link": link})
        case c.McpServerToolCallContent():
            return Call(content.call_id, content.tool_name, content.arguments)
        case c.CodeInterpreterToolCallContent():
            return Call(content.call_id, "code_interpreter", {"code": text_of(content.inputs)})
        case c.ShellToolCallContent():
            return Call(content.call_id, "shell", {"commands": content.commands})
        case c.ImageGenerationToolCallContent():
            return Call(content.image_id, "image_generation", {})
    return None


def outcomes(message: Message) -> dict[str, Chunk]:
    """How calls ended, by their ids. The last word on each counts, but a denial stands."""
    found: dict[str, Chunk] = {}
    for chunk in filter(None, map(_outcome, message.contents)):
        if found.get(call_id := chunk["toolCallId"]) != decided(call_id, approved=False):
            found[call_id] = chunk
    return found


def decided(call_id: str, *, approved: bool) -> Chunk:
    """The end of a request whose call, if it is made, shows somewhere else."""
    if approved:
        return _output(call_id, {"approved": True})
    return {"type": "tool-output-denied", "toolCallId": call_id}


def _outcome(content: c.Content) -> Chunk | None:
    match content:
        case c.FunctionApprovalResponseContent():
            return decided(content.id, approved=content.approved)
        case c.FunctionResultContent():
            value = _listed(content.items) if content.items else _data(content.result)
            return _output(content.call_id, value, content.exception)
        case c.McpServerToolResultContent():
            return _output(content.call_id, readable(content.output), content.exception)
        case c.CodeInterpreterToolResultContent() | c.ShellToolResultContent():
            return _output(content.call_id, _listed(content.outputs))
        case c.ImageGenerationToolResultContent():
            errors = (item.message for item in content.outputs if isinstance(item, c.ErrorContent))
            return _output(content.image_id, {"status": "completed"}, next(errors, None))
        # OpenAI's searches have a status, and no result.
        case c.FunctionCallContent(
            hosted=True, status="completed" | "failed" | "incomplete" as end
        ):
            return _output(content.call_id, {"status": end}, None if end == "completed" else end)
        case c.UnknownContent(type=kind) if re.fullmatch(r"anthropic\..*_tool_result", kind):
            return _anthropic_outcome(content)
    return None


def _anthropic_outcome(content: c.Content) -> Chunk | None:
    match get_namespaced_value(content.additional_properties, "anthropic", "block"):
        case {"tool_use_id": str(call_id), "content": {"error_code": str(code)}}:
            return _output(call_id, None, code)
        case {"tool_use_id": str(call_id), "content": value, "is_error": True}:
            return _output(call_id, None, to_json(value).decode())
        case {"tool_use_id": str(call_id), "content": value}:
            return _output(call_id, readable(value))
    return None


def _output(call_id: str, value: object, error: str | None = None) -> Chunk:
    if error is not None:
        return {"type": "tool-output-error", "toolCallId": call_id, "errorText": error}
    return {"type": "tool-output-available", "toolCallId": call_id, "output": value}


def _listed(contents: Sequence[c.Content]) -> object:
    """Without `additional_properties`, which hold what is meant for the provider alone."""
    items = [content.to_dict() for content in contents]
    return readable([{k: v for k, v in i.items() if k != "additional_properties"} for i in items])


def _data(text: str) -> object:
    """A JSON object or array as data, and any other text as it is."""
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    return readable(value) if isinstance(value, dict | list) else text


def readable(value: object) -> object:
    """The client's parser gives up the whole stream over certain keys, so those go as text."""
    json = to_json(value)
    return json.decode() if _FORBIDDEN_KEY.search(json) else value
