"""What the two APIs have in common when they are sent messages: turns, text and files.

OpenAI's own data is kept under `additional_properties["openai"]`. On content, `item` has the raw
fields that Perdure doesn't model. On a message, `origin` says which API, server and model those
fields are for. Any other key there is a caller's field for that message or part.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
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
    UriContent,
)
from perdure.protocol.files import MEDIA_TYPES
from perdure.protocol.messages import Message, text_of
from perdure.protocol.values import get_namespaced_value, preview
from perdure.providers.bodies import Object, pick, without
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest, convert_with_caller

NAMESPACE = "openai"
THINKING_PART = "thinking_part"
"""The `reasoning_key` of a turn whose reasoning came inside its content, as Mistral's does."""
_BOOKKEEPING = ("origin", "item", "parts", "reasoning_key")

T = TypeVar("T")
_MAX_CALL_ID = 40

File = DataContent | UriContent | HostedFileContent
Form = Callable[[Content], Object]

_UNTYPED = "application/octet-stream"
_CHAT_AUDIO = {"mpeg": "mp3", "mp3": "mp3", "wav": "wav", "x-wav": "wav", "wave": "wav"}


def private(holder: Message | Content, key: str) -> Any:
    return get_namespaced_value(holder.additional_properties, NAMESPACE, key)


def provider_data(holder: Message | Content) -> Object:
    data = holder.additional_properties.get(NAMESPACE)
    return without(data, *_BOOKKEEPING) if isinstance(data, Mapping) else {}


@dataclass(frozen=True)
class Turn:
    """An assistant message, which is `own` if the model that is about to be called made it."""

    own: bool
    kept: dict[str, Object]
    """The raw items of its calls, by call id."""

    @classmethod
    def of(cls, message: Message, origin: str) -> "Turn":
        if private(message, "origin") != origin:
            return cls(False, {})
        return cls(True, {call.call_id: private(call, "item") or {} for call in message.calls})

    def call_id(self, given: str) -> str:
        """Other providers' ids can be longer than OpenAI allows."""
        if self.own or len(given) <= _MAX_CALL_ID:
            return given
        return f"call_{hashlib.sha256(given.encode()).hexdigest()[:24]}"


def convert_messages(
    request: ModelRequest, origin: str, convert: Callable[[Message, Turn], T]
) -> list[T]:
    """Each message, converted once, with the turn that it is or that it follows."""

    def with_turn(message: Message, caller: Message | None) -> T:
        return convert(message, Turn.of(caller, origin) if caller else Turn(True, {}))

    return convert_with_caller(request, origin, with_turn)


def function_of(call: FunctionCallContent) -> Object:
    """Servers check past calls, and answer 400 to a made-up name or arguments cut short."""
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
    if isinstance(item, DataContent) and _media_type(item) == _UNTYPED and not item.name:
        return TextContent(text=f"[{len(item.data):,} bytes of an unknown type, not shown]")
    return item


def encode_parts(
    contents: Sequence[Content], form: Form, separator: str = ""
) -> str | list[Object]:
    """Plain text becomes one string, because some compatible servers take no list of parts."""
    if all(isinstance(c, TextContent) and not provider_data(c) for c in contents):
        return separator.join(text_of([content]) for content in contents)
    return [form(content) for content in contents]


def responses_part(content: Content) -> Object:
    data = provider_data(content)
    if isinstance(content, TextContent):
        return {**data, "type": "input_text", "text": content.text}
    file, kind = _file(content)
    fields: Object
    match file:
        case HostedFileContent():
            fields = {"file_id": file.file_id}
        case _ if kind == "image":
            fields = {"image_url": file.uri}
        case DataContent() if kind == "audio":
            fields = {"audio_url": file.uri}
        case DataContent():
            fields = _inline(file)
        case _ if kind == "audio":
            raise _refused(file, "the Responses API takes no audio by URL; send its data")
        case _:
            fields = {"file_url": file.uri}
    defaults = {"detail": "auto"} if kind == "image" else {}
    return {**defaults, **data, "type": f"input_{kind}", **fields}


def chat_part(content: Content) -> Object:
    data = provider_data(content)
    if isinstance(content, TextContent):
        return {**data, "type": "text", "text": content.text}
    file, kind = _file(content)
    match file:
        case HostedFileContent() if kind == "file":
            name, fields = "file", {"file_id": file.file_id}
        case HostedFileContent():
            raise _refused(file, f"Chat Completions takes no {kind} by file id; send its data")
        case _ if kind == "image":
            name, fields = "image_url", {"url": file.uri, **pick(data, {"detail": "detail"})}
        case UriContent():
            advice = "send its data, or use an openai: model"
            raise _refused(file, f"Chat Completions takes only images by URL; {advice}")
        case _ if kind == "audio":
            if not (audio := _CHAT_AUDIO.get(_media_type(file).partition("/")[2])):
                raise _refused(file, "Chat Completions takes audio only as WAV or MP3")
            name, fields = "input_audio", {"data": file.uri.partition(",")[2], "format": audio}
        case _:
            name, fields = "file", _inline(file)
    return {**without(data, "detail"), "type": name, name: fields}


def thinking_part(thought: str) -> Object:
    return {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}


def _file(content: Content) -> tuple[File, str]:
    """The file and its kind. Other content is refused, so the model never answers without it."""
    if not isinstance(content, File):
        raise ModelError("invalid_input", f"content of type {content.type!r} can't be sent")
    family = _media_type(content).partition("/")[0]
    if family == "video":
        raise _refused(content, "OpenAI's APIs take no video as a file")
    return content, family if family in ("image", "audio") else "file"


def _media_type(file: File) -> str:
    if file.media_type and file.media_type != _UNTYPED:
        return file.media_type.lower()
    return MEDIA_TYPES.get(PurePosixPath(file.name or "").suffix.lower(), _UNTYPED)


def _inline(file: DataContent) -> Object:
    """The API wants a name with a file's data."""
    media_type = _media_type(file)
    if media_type == _UNTYPED and not file.name:
        raise _refused(file, "its type is unknown; give it a media_type or a name")
    suffix = next((suffix for suffix, known in MEDIA_TYPES.items() if known == media_type), "")
    return {"filename": file.name or f"file{suffix}", "file_data": file.uri}


def _refused(file: File, reason: str) -> ModelError:
    # The message leaves out the file's URL, which may hold a signature.
    name = f" {preview(file.name)!r}" if file.name else ""
    return ModelError("invalid_input", f"can't send the {_media_type(file)} file{name}: {reason}")
