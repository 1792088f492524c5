"""What the two APIs have in common when they are sent messages: turns, text and files.

OpenAI's own data is kept under `additional_properties["openai"]`. On content, `item` has the raw
fields that Perdure doesn't model. On a message, `origin` says which API, server and model those
fields are for. Any other key there is a caller's field for that message or part.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from perdure.protocol.content import (
    Aside,
    Content,
    DataContent,
    ErrorContent,
    FunctionCallContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
)
from perdure.protocol.messages import Message, text_of
from perdure.protocol.values import get_namespaced_value
from perdure.providers.bodies import Object, pick, without
from perdure.providers.errors import ModelError
from perdure.providers.fitting import AUDIO_FORMATS, FileType
from perdure.providers.model import File, ModelRequest, convert_with_caller

NAMESPACE = "openai"
THINKING_PART = "thinking_part"
"""The `reasoning_key` of a turn whose reasoning came inside its content, as Mistral's does."""
_BOOKKEEPING = ("origin", "item", "parts", "reasoning_key")

T = TypeVar("T")
_MAX_CALL_ID = 40

Form = Callable[[Content], Object]


def private(holder: Message | Content, key: str) -> Any:
    return get_namespaced_value(holder.additional_properties, NAMESPACE, key)


def provider_data(holder: Message | Content) -> Object:
    data = holder.additional_properties.get(NAMESPACE)
    return without(data, *_BOOKKEEPING) if isinstance(data, Mapping) else {}


@dataclass(frozen=True)
class AssistantTurn:
    """An assistant message, which is `own` if the model that is about to be called made it."""

    own: bool
    kept: dict[str, Object]
    """The raw items of its calls, by call id."""

    @classmethod
    def of(cls, message: Message, origin: str) -> "AssistantTurn":
        if private(message, "origin") != origin:
            return cls(False, {})
        return cls(True, {call.call_id: private(call, "item") or {} for call in message.calls})

    def call_id(self, given: str) -> str:
        """The id to send. Another provider's is shortened if it is longer than OpenAI allows."""
        if self.own or len(given) <= _MAX_CALL_ID:
            return given
        return f"call_{hashlib.sha256(given.encode()).hexdigest()[:24]}"


def convert_messages(
    request: ModelRequest, origin: str, convert: Callable[[Message, AssistantTurn], T]
) -> list[T]:
    """Each message, converted once, with the turn that it is or that it follows."""

    def with_turn(message: Message, caller: Message | None) -> T:
        return convert(
            message, AssistantTurn.of(caller, origin) if caller else AssistantTurn(True, {})
        )

    return convert_with_caller(request, origin, with_turn)


def function_of(call: FunctionCallContent) -> Object:
    """A call's name and arguments, made valid, because servers check past calls too."""
    try:
        arguments = call.arguments_json if call.parse_arguments() else "{}"
    except ValueError:
        arguments = "{}"
    return {"name": re.sub(r"[^a-zA-Z0-9_-]", "_", call.name) or "unnamed", "arguments": arguments}


def said_in(message: Message) -> list[Content]:
    """What a message says itself, apart from tools' results and approvals."""
    return [c for c in message.contents if not isinstance(c, FunctionResultContent | Aside)]


def returned_in(result: FunctionResultContent) -> list[Content]:
    return [_readable(item) for item in result.items] or [TextContent(text=result.result)]


def _readable(item: Content) -> Content:
    if isinstance(item, ErrorContent):
        return TextContent(text=f"Error: {item.message}")
    return item


def encode_parts(
    contents: Sequence[Content], form: Form, separator: str = ""
) -> str | list[Object]:
    """Encode contents as parts, or as one string if all are text: some servers take no list."""
    if all(isinstance(c, TextContent) and not provider_data(c) for c in contents):
        return separator.join(text_of([content]) for content in contents)
    return [form(content) for content in contents]


def responses_part(content: Content) -> Object:
    data = provider_data(content)
    if isinstance(content, TextContent):
        return {**data, "type": "input_text", "text": content.text}
    file, file_type = _file(content)
    name = file_type.kind if file_type.kind in ("image", "audio") else "file"
    fields: Object
    match file:
        case HostedFileContent():
            fields = {"file_id": file.file_id}
        case DataContent() if name == "file":
            fields = _inline(file, file_type)
        case _:
            fields = {f"{name}_url": file.uri}
    defaults = {"detail": "auto"} if name == "image" else {}
    return {**defaults, **data, "type": f"input_{name}", **fields}


def chat_part(content: Content) -> Object:
    data = provider_data(content)
    if isinstance(content, TextContent):
        return {**data, "type": "text", "text": content.text}
    file, file_type = _file(content)
    match file:
        case HostedFileContent():
            name, fields = "file", {"file_id": file.file_id}
        case DataContent() if file_type.kind == "audio":
            audio = AUDIO_FORMATS[file_type.media_type]
            name, fields = "input_audio", {"data": file.uri.partition(",")[2], "format": audio}
        case DataContent() if file_type.kind != "image":
            name, fields = "file", _inline(file, file_type)
        case _:
            name, fields = "image_url", {"url": file.uri, **pick(data, {"detail": "detail"})}
    return {**without(data, "detail"), "type": name, name: fields}


def thinking_part(thought: str) -> Object:
    return {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}


def _file(content: Content) -> tuple[File, FileType]:
    """The file and its type. Other content is refused, so the model never answers without it."""
    if not isinstance(content, File):
        raise ModelError("invalid_input", f"content of type {content.type!r} can't be sent")
    return content, FileType.of(content)


def _inline(file: DataContent, file_type: FileType) -> Object:
    return {"filename": file.name or file_type.default_name, "file_data": file.uri}
