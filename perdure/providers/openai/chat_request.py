"""The body of a Chat Completions request."""

from collections.abc import Mapping
from typing import Any

from perdure.protocol.content import (
    FunctionCallContent,
    FunctionResultContent,
    TextReasoningContent,
)
from perdure.protocol.messages import Message
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.openai import options, wire
from perdure.providers.openai.wire import Object


def encode(model: str, request: ModelRequest, origin: str, host: str) -> bytes:
    fields = {
        "model": model,
        "stream": True,
        "stream_options": {"include_usage": True},
        **options.for_chat(request, host),
    }
    if request.tools:
        fields["tools"] = [_tool(tool) for tool in request.tools]
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    messages = request.converted(origin, lambda message: wire.elements(_messages(message, origin)))
    return wire.join_body(fields, "messages", [wire.elements(system), *messages])


def _tool(tool: ToolSpec | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _messages(message: Message, origin: str) -> list[Object]:
    wire.check_sendable(message)
    if message.role == "assistant":
        return _assistant(message, own=wire.private(message, "origin") == origin)
    messages = [
        {"role": "tool", "tool_call_id": content.call_id, "content": content.result}
        for content in message.contents
        if isinstance(content, FunctionResultContent)
    ]
    if message.text or not (messages or wire.is_aside(message)):
        role = "system" if message.role == "system" else "user"
        messages.append({"role": role, "content": message.text})
    return messages


def _assistant(message: Message, own: bool) -> list[Object]:
    turn: Object = {"role": "assistant", "content": message.text or None}
    if calls := message.calls:
        turn["tool_calls"] = [_call(call, own) for call in calls]
    elif not turn["content"]:
        return []
    if own and (key := wire.private(message, "reasoning_key")):
        turn[key] = "".join(c.text for c in message.contents if isinstance(c, TextReasoningContent))
    return [turn]


def _call(call: FunctionCallContent, own: bool) -> Object:
    function = {"name": call.name, "arguments": wire.replayable_arguments(call)}
    raw = wire.private(call, "item") if own else None
    return {**(raw or {}), "id": call.call_id, "type": "function", "function": function}
