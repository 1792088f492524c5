"""The body of a Responses request."""

from collections.abc import Mapping, Sequence
from typing import Any

from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.messages import Message, text_of
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.openai import options, wire
from perdure.providers.openai.responses_replay import approvals, kept_item
from perdure.providers.openai.wire import Object

# Tools that run on the worker, only read, or change nothing outside the response.
_HARMLESS_TOOLS = (
    "function",
    "custom",
    "namespace",
    "tool_search",
    "web_search",
    "file_search",
    "image_generation",
    "code_interpreter",
)


def encode(model: str, request: ModelRequest, origin: str) -> bytes:
    fields = {"model": model, "stream": True, **options.for_responses(request)}
    if request.tools:
        fields["tools"] = [_tool(tool) for tool in request.tools]
    if request.instructions and not request.messages:
        # The API refuses an empty input.
        alone = wire.elements([{"role": "system", "content": request.instructions}])
        return wire.join_body(fields, "input", [alone])
    if request.instructions:
        fields["instructions"] = request.instructions
    items = request.converted(origin, lambda message: wire.elements(_items(message, origin)))
    return wire.join_body(fields, "input", items)


def has_side_effects(request: ModelRequest) -> bool:
    """Whether the provider may change something in the world while it answers."""
    hosted = (tool for tool in request.tools if not isinstance(tool, ToolSpec))
    return any(not str(tool.get("type")).startswith(_HARMLESS_TOOLS) for tool in hosted)


def _tool(tool: ToolSpec | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,  # Left out, it would make optional parameters required.
    }


def _items(message: Message, origin: str) -> list[Object]:
    wire.check_sendable(message)
    if message.role == "assistant":
        return _turn(message, own=wire.private(message, "origin") == origin)
    items = [
        {"type": "function_call_output", "call_id": content.call_id, "output": content.result}
        for content in message.contents
        if isinstance(content, FunctionResultContent)
    ]
    items += approvals(message)
    if message.text or not (items or wire.is_aside(message)):
        role = "system" if message.role == "system" else "user"
        items.append({"role": role, "content": message.text})
    return items


def _turn(message: Message, own: bool) -> list[Object]:
    items = [item for parts in _by_item(message.contents) if (item := _item(parts, own))]
    # The API refuses reasoning that nothing follows, as after a length stop.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    # It can't look up reasoning that it didn't store, and an item's id ties it to its reasoning.
    if any(map(_is_bare_reasoning, items)):
        return [_untied(item) for item in items if item.get("type") != "reasoning"]
    return items


def _by_item(contents: Sequence[Content]) -> list[list[Content]]:
    """Reunite the pieces of items that a server streamed in between one another."""
    groups: dict[object, list[Content]] = {}
    for position, content in enumerate(contents):
        groups.setdefault((content.type, getattr(content, "id", None) or position), []).append(
            content
        )
    return list(groups.values())


def _item(parts: list[Content], own: bool) -> Object | None:
    content = parts[-1]
    raw = kept_item(content, text_of(parts)) if own else None
    match content:
        case TextContent():
            return _text(text_of(parts), content.is_refusal, raw)
        case TextReasoningContent() if raw and content.protected_data:
            return {**raw, "encrypted_content": content.protected_data}
        case FunctionCallContent(hosted=False):
            return {
                **(raw or {}),
                "type": "function_call",
                "call_id": content.call_id,
                "name": content.name,
                "arguments": wire.replayable_arguments(content),
            }
    return raw


def _text(text: str, refused: bool, raw: Object | None) -> Object | None:
    if not raw:
        return {"role": "assistant", "content": text} if text else None
    part: Object = {"type": "output_text", "text": text, "annotations": []}
    content = [{"type": "refusal", "refusal": text} if refused else part]
    return {"content": content, **raw, "role": "assistant"}


def _is_bare_reasoning(item: Object) -> bool:
    whole = item.get("encrypted_content") or item.get("content")
    return item.get("type") == "reasoning" and not whole


def _untied(item: Object) -> Object:
    return wire.without(item, "id") if item.get("type") in ("message", "function_call") else item
