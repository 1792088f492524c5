"""The body of a Responses request."""

from collections.abc import Sequence

from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.messages import Message, text_of
from perdure.providers.model import ModelRequest
from perdure.providers.openai import history, options, parts, responses_tools, wire
from perdure.providers.openai.history import Turn
from perdure.providers.openai.responses_replay import approvals, kept_item
from perdure.providers.openai.wire import Object


def encode(model: str, request: ModelRequest, origin: str) -> bytes:
    fields = {"model": model, "stream": True, **options.for_responses(request)}
    if request.tools:
        fields["tools"] = responses_tools.encode(request.tools)
    if request.instructions and not request.messages:
        # The API refuses an empty input.
        alone = wire.elements([{"role": "system", "content": request.instructions}])
        return wire.join_body(fields, "input", [alone])
    if request.instructions:
        fields["instructions"] = request.instructions
    items = history.converted(request, origin, _encoded)
    return wire.join_body(fields, "input", items)


def _encoded(message: Message, turn: Turn) -> bytes:
    if message.role == "assistant":
        return wire.elements(_assistant(message, turn))
    items = [_result(c, turn) for c in message.contents if isinstance(c, FunctionResultContent)]
    if turn.own:
        items += approvals(message)
    if (contents := parts.said_in(message)) or not message.contents:
        role = "system" if message.role == "system" else "user"
        content = parts.encode(contents, parts.for_responses)
        items.append({**wire.provider_data(message), "role": role, "content": content})
    return wire.elements(items)


def _result(result: FunctionResultContent, turn: Turn) -> Object:
    return {
        **wire.provider_data(result),
        # A program that waits for a result gets it only if the result names the program.
        **wire.pick(turn.kept.get(result.call_id, {}), {"caller": "caller"}),
        "type": "function_call_output",
        "call_id": turn.call_id(result.call_id),
        "output": parts.encode(parts.returned_in(result), parts.for_responses, "\n"),
    }


def _assistant(message: Message, turn: Turn) -> list[Object]:
    data = wire.provider_data(message)
    items = [item for pieces in _by_item(message.contents) if (item := _item(pieces, turn))]
    items = [{**data, **item} if item.get("role") == "assistant" else item for item in items]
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


def _item(pieces: list[Content], turn: Turn) -> Object | None:
    content = pieces[-1]
    raw = kept_item(content, text_of(pieces)) if turn.own else None
    match content:
        case TextContent():
            return _text(text_of(pieces), content, raw)
        case TextReasoningContent() if raw and content.protected_data:
            return {**raw, "encrypted_content": content.protected_data}
        case FunctionCallContent(hosted=False):
            return {
                **(raw or {}),
                **wire.provider_data(content),
                **({"namespace": content.namespace} if content.namespace else {}),
                "type": "function_call",
                "call_id": turn.call_id(content.call_id),
                **history.function_of(content),
            }
    return raw


def _text(text: str, content: TextContent, raw: Object | None) -> Object | None:
    data = wire.provider_data(content)
    part = {**data, "type": "output_text", "text": text, "annotations": []}
    if not raw:
        return {"role": "assistant", "content": [part] if data else text} if text else None
    said = {"type": "refusal", "refusal": text} if content.is_refusal else part
    return {"content": [said], **raw, "role": "assistant"}


def _is_bare_reasoning(item: Object) -> bool:
    whole = item.get("encrypted_content") or item.get("content")
    return item.get("type") == "reasoning" and not whole


def _untied(item: Object) -> Object:
    return wire.without(item, "id") if item.get("type") in ("message", "function_call") else item
