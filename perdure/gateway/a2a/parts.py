"""A2A's parts as Perdure's content, and the other way round."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from a2a import types as a2a
from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic_core import to_json

from perdure.gateway.threads.turns import file_content
from perdure.protocol.attachments import File, safe_name
from perdure.protocol.content import Content, DataContent, TextContent, UriContent
from perdure.protocol.errors import PerdureError


def contents_of(message: a2a.Message) -> list[dict[str, Any]]:
    """Return what a message says to the model, which reads data as JSON text."""
    contents: list[dict[str, Any]] = []
    for part in message.parts:
        name, media_type = part.filename or None, part.media_type or None
        match part.WhichOneof("content"):
            case "text" if part.text.strip():
                contents.append({"type": "text", "text": part.text})
            case "data":
                contents.append({"type": "text", "text": to_json(data_of(part)).decode()})
            case "raw":
                encoded = base64.b64encode(part.raw).decode()
                contents.append(file_content(encoded or "data:", name, media_type))
            case "url":
                contents.append(file_content(part.url, name, media_type))
            case None:
                raise PerdureError("invalid_input", "a part has no text, raw, url or data")
    if not contents:
        raise PerdureError("invalid_input", "the message is empty")
    return contents


def data_of(part: a2a.Part) -> Any:
    return _with_integers(MessageToDict(part.data))


def _with_integers(value: Any) -> Any:
    """Protobuf has only floats, so an order's number 7 would reach the model as 7.0."""
    match value:
        case dict():
            return {key: _with_integers(value[key]) for key in sorted(value)}
        case list():
            return [_with_integers(item) for item in value]
        case float() if value.is_integer() and abs(value) <= 2**53:
            return int(value)
    return value


def data_part(value: Any) -> a2a.Part:
    part = a2a.Part(media_type="application/json")
    ParseDict(value, part.data)
    return part


def file_part(file: File) -> a2a.Part:
    part = a2a.Part(filename=safe_name(file), media_type=file.media_type)
    if isinstance(file, DataContent):
        part.raw = file.data
    else:
        part.url = file.uri
    return part


def parts_of(contents: Iterable[Content]) -> Iterator[a2a.Part]:
    for item in contents:
        if isinstance(item, TextContent):
            yield a2a.Part(text=item.text)
        elif isinstance(item, DataContent | UriContent):
            yield file_part(item)
