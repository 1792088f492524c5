"""An MCP tool's result as content for a model."""

import base64
from contextlib import suppress

from mcp import types
from pydantic_core import from_json, to_json

from perdure.protocol.content import Content

# A provider refuses a conversation with any other file in it, and would do so at every later step.
_READABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_WRAPPERS = ("result", "content")
"""The keys under which servers put a result that is no object, as structured content must be."""
_LONG = 200
"""A string of this length costs more to repeat than to refer to."""


def contents_of(result: types.CallToolResult) -> list[Content]:
    contents = [_content(block) for block in result.content]
    if result.structured_content is not None and not _is_repeated(result):
        told = {body for body in map(_body, result.content) if len(body) >= _LONG}
        rest = _without(told, result.structured_content)
        contents.append(Content.from_text(to_json(rest).decode()))
    return contents or [Content.from_text("")]


def text_of(result: types.CallToolResult) -> str:
    return Content.from_function_result("-", contents_of(result)).result


def _is_repeated(result: types.CallToolResult) -> bool:
    """Whether the structured content says only what the blocks say, as it does for most servers."""
    blocks = [block.model_dump(by_alias=True, exclude_unset=True) for block in result.content]
    texts = [_body(block) for block in result.content]
    parsed = [_parsed(text) for text in texts]
    forms = [blocks, texts, parsed, *blocks, *texts, *parsed] if blocks else []
    wrapped = [{key: form} for key in _WRAPPERS for form in forms]
    return result.structured_content in [*forms, *wrapped]


def _without(told: set[str], value: object) -> object:
    """The JSON value, with a note in place of each string that the model has been `told`."""
    match value:
        case str() if value in told:
            return "[given above]"
        case list():
            return [_without(told, item) for item in value]
        case dict():
            return {key: _without(told, item) for key, item in value.items()}
    return value


def _body(block: types.ContentBlock) -> str:
    """A block's text, its encoded file or its address."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return block.data
        case types.ResourceLink():
            return str(block.uri)
    resource = block.resource
    return resource.text if isinstance(resource, types.TextResourceContents) else resource.blob


def _parsed(text: str) -> object:
    with suppress(ValueError):
        return from_json(text)
    return text


def _content(block: types.ContentBlock) -> Content:
    match block:
        case types.TextContent():
            return Content.from_text(block.text)
        case types.ImageContent() | types.AudioContent():
            return _file(block.data, block.mime_type, None)
        case types.ResourceLink():
            about = f" ({block.description})" if block.description else ""
            return Content.from_text(f"{block.name}: {block.uri}{about}")
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return Content.from_text(resource.text)
    return _file(resource.blob, resource.mime_type, str(resource.uri).rpartition("/")[2] or None)


def _file(encoded: str, media_type: str | None, name: str | None) -> Content:
    data = base64.b64decode(encoded + "==")
    media_type = (media_type or "application/octet-stream").partition(";")[0].strip().lower()
    if data and media_type in _READABLE:
        return Content.from_data(data, media_type, name=name)
    if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
        return Content.from_text(data.decode(errors="replace"))
    file = f"{name or 'A file'} ({media_type}, {len(data):,} bytes)"
    return Content.from_text(f"{file} is left out, because models can't read it.")
