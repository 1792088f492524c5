"""An MCP tool's result as content for a model."""

import base64
from contextlib import suppress

from mcp import types
from pydantic_core import from_json, to_json

from perdure.protocol.content import Content

# A provider refuses a conversation with any other file in it, and would do so at every later step.
_READABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def contents_of(result: types.CallToolResult) -> list[Content]:
    contents = [_content(block) for block in result.content]
    if result.structured_content is not None and not _is_repeated(result):
        contents.append(Content.from_text(to_json(result.structured_content).decode()))
    return contents or [Content.from_text("")]


def text_of(result: types.CallToolResult) -> str:
    return Content.from_function_result("-", contents_of(result)).result


def _is_repeated(result: types.CallToolResult) -> bool:
    """Most servers send structured content as text too. `result` wraps what isn't an object."""
    value = result.structured_content
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    parsed = [_parsed(text) for text in texts]
    forms = [texts, parsed, *texts, *parsed]
    return any(value in (form, {"result": form}) for form in forms if texts)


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
