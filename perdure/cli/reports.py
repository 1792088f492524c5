"""A run's status and transcript as text."""

from collections.abc import Iterable, Iterator, Mapping
from textwrap import indent
from typing import Any

from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.values import preview


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    for field, value in status.items():
        if field == "usage":
            value = f"{value['input_token_count']} tokens in, {value['output_token_count']} out"
        elif field == "error":
            value = f"{value['kind']}: {value['message']}"
        for item in value if isinstance(value, list) else [value]:
            yield f"{field.replace('_', ' '):<12} {preview(str(item), 2000)}"


def transcript_lines(messages: Iterable[Message]) -> Iterator[str]:
    """Contents are indented, so that no text can pass for the start of another message."""
    tool_names: dict[str, str] = {}
    for message in messages:
        tool_names |= {call.call_id: call.name for call in message.calls}
        yield f"{message.role}:"
        for content in message.contents:
            if text := _describe(content, tool_names):
                yield indent(text, "  ")


def _describe(content: Content, tool_names: Mapping[str, str]) -> str:
    match content:
        case TextContent():
            return content.text
        case TextReasoningContent():
            return content.text and f"(reasoning) {content.text}"
        case FunctionCallContent():
            return f"→ {content.name} {content.arguments_json}"
        case FunctionResultContent():
            failed = "" if content.exception is None else " failed"
            return f"← {tool_names.get(content.call_id, 'tool')}{failed}: {content.result}"
    return f"({content.type})"
