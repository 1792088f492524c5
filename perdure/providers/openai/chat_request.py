"""The body of a Chat Completions request."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.messages import Message
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.openai import history, options, parts, wire
from perdure.providers.openai.history import Turn
from perdure.providers.openai.wire import Object


class _Encoded(NamedTuple):
    results: bytes = b""
    files: bytes = b""
    """The results' files, as user messages: a tool message holds only text."""
    said: bytes = b""


def encode(model: str, request: ModelRequest, origin: str, host: str) -> bytes:
    fields = {"model": model, "stream": True, **options.for_chat(request, host)}
    if request.tools:
        fields["tools"] = [_tool(tool) for tool in request.tools]
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    messages = _in_order(history.converted(request, origin, _encoded))
    return wire.join_body(fields, "messages", [wire.elements(system), *messages])


def _tool(tool: ToolSpec | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _in_order(messages: list[_Encoded]) -> Iterator[bytes]:
    """Nothing may come between the results of one turn, so their files wait for the last."""
    files: list[bytes] = []
    for message in messages:
        yield message.results
        files.append(message.files)
        if message.said:
            yield from (*files, message.said)
            files = []
    yield from files


def _encoded(message: Message, turn: Turn) -> _Encoded:
    if message.role == "assistant":
        return _Encoded(said=wire.elements(_assistant(message, turn)))
    results = [_result(c, turn) for c in message.contents if isinstance(c, FunctionResultContent)]
    said = []
    if (contents := parts.said_in(message)) or not message.contents:
        role = "system" if message.role == "system" else "user"
        if role == "system" and any(isinstance(content, parts.File) for content in contents):
            reason = "Chat Completions takes no file in a system message; put it in a user message"
            raise ModelError("invalid_input", reason)
        content = parts.encode(contents, parts.for_chat)
        said.append({**wire.provider_data(message), "role": role, "content": content})
    return _Encoded(
        wire.elements([result for result, _ in results]),
        wire.elements([{"role": "user", "content": files} for _, files in results if files]),
        wire.elements(said),
    )


def _result(result: FunctionResultContent, turn: Turn) -> tuple[Object, list[Object]]:
    call_id, items = turn.call_id(result.call_id), parts.returned_in(result)
    texts: list[Content] = [item for item in items if isinstance(item, TextContent)]
    files = [parts.for_chat(item) for item in items if not isinstance(item, TextContent)]
    if files:
        texts.append(TextContent(text="[The files of this result follow in a user message.]"))
        files.insert(0, {"type": "text", "text": f"The files that tool call {call_id} returned:"})
    content = parts.encode(texts, parts.for_chat, "\n")
    fields = {"role": "tool", "tool_call_id": call_id, "content": content}
    return {**wire.provider_data(result), **fields}, files


def _assistant(message: Message, turn: Turn) -> list[Object]:
    texts = [content for content in message.contents if isinstance(content, TextContent)]
    content = parts.encode(texts, parts.for_chat) if message.text else None
    said: Object = {**wire.provider_data(message), "role": "assistant", "content": content}
    if calls := message.calls:
        said["tool_calls"] = [_call(call, turn) for call in calls]
    elif not content:
        return []
    if not turn.own:
        return [said]
    if key := wire.private(message, "reasoning_key"):
        said[key] = "".join(c.text for c in message.contents if isinstance(c, TextReasoningContent))
    return [{**(wire.private(message, "item") or {}), **said}]


def _call(call: FunctionCallContent, turn: Turn) -> Object:
    return {
        **turn.kept.get(call.call_id, {}),
        **wire.provider_data(call),
        "id": turn.call_id(call.call_id),
        "type": "function",
        "function": history.function_of(call),
    }
