"""Text and files as the parts of a message or of a tool's result."""

from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from perdure.protocol.content import (
    Aside,
    Content,
    DataContent,
    ErrorContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
    UriContent,
)
from perdure.protocol.files import MEDIA_TYPES
from perdure.protocol.messages import Message, text_of
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError
from perdure.providers.openai import wire
from perdure.providers.openai.wire import Object

File = DataContent | UriContent | HostedFileContent
Form = Callable[[Content], Object]

_UNTYPED = "application/octet-stream"
_CHAT_AUDIO = {"mpeg": "mp3", "mp3": "mp3", "wav": "wav", "x-wav": "wav", "wave": "wav"}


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


def encode(contents: Sequence[Content], form: Form, separator: str = "") -> str | list[Object]:
    """A string where that says it all, as some compatible servers take nothing else."""
    if all(isinstance(c, TextContent) and not wire.provider_data(c) for c in contents):
        return separator.join(text_of([content]) for content in contents)
    return [form(content) for content in contents]


def for_responses(content: Content) -> Object:
    data = wire.provider_data(content)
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


def for_chat(content: Content) -> Object:
    data = wire.provider_data(content)
    if isinstance(content, TextContent):
        return {**data, "type": "text", "text": content.text}
    file, kind = _file(content)
    match file:
        case HostedFileContent() if kind == "file":
            name, fields = "file", {"file_id": file.file_id}
        case HostedFileContent():
            raise _refused(file, f"Chat Completions takes no {kind} by file id; send its data")
        case _ if kind == "image":
            name, fields = "image_url", {"url": file.uri, **wire.pick(data, {"detail": "detail"})}
        case UriContent():
            advice = "send its data, or use an openai: model"
            raise _refused(file, f"Chat Completions takes only images by URL; {advice}")
        case _ if kind == "audio":
            if not (audio := _CHAT_AUDIO.get(_media_type(file).partition("/")[2])):
                raise _refused(file, "Chat Completions takes audio only as WAV or MP3")
            name, fields = "input_audio", {"data": file.uri.partition(",")[2], "format": audio}
        case _:
            name, fields = "file", _inline(file)
    return {**wire.without(data, "detail"), "type": name, name: fields}


def _file(content: Content) -> tuple[File, str]:
    """Leaving out part of what the model was given would pass off a blind answer as a good one."""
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
    # Not by its URL, which may be signed.
    name = f" {preview(file.name)!r}" if file.name else ""
    return ModelError("invalid_input", f"can't send the {_media_type(file)} file{name}: {reason}")
