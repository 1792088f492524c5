"""The body of a Chat Completions request."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.messages import Message
from perdure.providers import caching
from perdure.providers.bodies import Object, elements, join_body, to_json
from perdure.providers.errors import ModelError
from perdure.providers.model import File, ModelRequest, ToolSpec
from perdure.providers.openai import options
from perdure.providers.openai.messages import (
    THINKING_PART,
    AssistantTurn,
    chat_part,
    convert_messages,
    encode_parts,
    function_of,
    private,
    provider_data,
    returned_in,
    said_in,
    thinking_part,
)
from perdure.providers.profile import Profile, matches


class _Encoded(NamedTuple):
    """One message as JSON, in the three parts that are placed separately in the request."""

    results: bytes = b""
    files: bytes = b""
    """The results' files, as user messages: a tool message holds only text."""
    said: bytes = b""


def encode(
    model: str, request: ModelRequest, origin: str, profile: Profile, *, in_batch: bool = False
) -> bytes:
    streaming = {} if in_batch else {"stream": True}
    fields = {"model": model, **streaming, **options.for_chat(request, profile)}
    if request.tools:
        fields["tools"] = [tool_definition(tool) for tool in request.tools]
    fields = caching.with_cache_fields(fields, request, profile)
    converted = convert_messages(request, origin, partial(_encoded, profile=profile))
    messages = list(_in_order(converted))
    mark = caching.breakpoint_mark(fields, request, profile)
    if caching.uses_cache_control(request, profile) and (
        mark := caching.chat_control(request, profile, to_json(fields), *messages)
    ):
        # The previous request ended before the latest answer, and its entry is found there.
        answers = (n for n, message in enumerate(request.messages) if message.role == "assistant")
        cut = max(answers, default=0)
        messages = [*_marked(converted[:cut], mark), *_marked(converted[cut:], mark)]
    content = caching.marked_instructions(request, "text", mark)
    system = [{"role": "system", "content": content}] if content else []
    return join_body(fields, "messages", [elements(system), *messages])


def _marked(messages: list[_Encoded], mark: Object) -> list[bytes]:
    """The messages in order, with a cache breakpoint on the last."""
    encoded = list(filter(None, _in_order(messages)))
    if encoded:
        *others, last = json.loads(b"[%b]" % encoded[-1])
        encoded[-1] = elements([*others, caching.marked_message(last, mark)])
    return encoded


def tool_definition(tool: ToolSpec | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _in_order(messages: list[_Encoded]) -> Iterator[bytes]:
    """Yield the messages, with a turn's files after its results, which must stay together."""
    files: list[bytes] = []
    for message in messages:
        yield message.results
        files.append(message.files)
        if message.said:
            yield from (*files, message.said)
            files = []
    yield from files


def _encoded(message: Message, turn: AssistantTurn, profile: Profile) -> _Encoded:
    if message.role == "assistant":
        return _Encoded(said=elements(_assistant(message, turn, profile)))
    results = [_result(c, turn) for c in message.contents if isinstance(c, FunctionResultContent)]
    said = []
    if (contents := said_in(message)) or not message.contents:
        role = "system" if message.role == "system" else "user"
        if role == "system" and any(isinstance(content, File) for content in contents):
            reason = "Chat Completions takes no file in a system message; put it in a user message"
            raise ModelError("invalid_input", reason)
        content = encode_parts(contents, chat_part)
        said.append({**provider_data(message), "role": role, "content": content})
    return _Encoded(
        elements([result for result, _ in results]),
        elements([{"role": "user", "content": files} for _, files in results if files]),
        elements(said),
    )


def _result(result: FunctionResultContent, turn: AssistantTurn) -> tuple[Object, list[Object]]:
    call_id, items = turn.call_id(result.call_id), returned_in(result)
    texts: list[Content] = [item for item in items if isinstance(item, TextContent)]
    files = [chat_part(item) for item in items if not isinstance(item, TextContent)]
    if files:
        texts.append(TextContent(text="[The files of this result follow in a user message.]"))
        files.insert(0, {"type": "text", "text": f"The files that tool call {call_id} returned:"})
    content = encode_parts(texts, chat_part, "\n")
    fields = {"role": "tool", "tool_call_id": call_id, "content": content}
    return {**provider_data(result), **fields}, files


def _assistant(message: Message, turn: AssistantTurn, profile: Profile) -> list[Object]:
    texts = [content for content in message.contents if isinstance(content, TextContent)]
    content = encode_parts(texts, chat_part) if message.text else None
    said: Object = {**provider_data(message), "role": "assistant", "content": content}
    if calls := message.calls:
        said["tool_calls"] = [_call(call, turn, profile) for call in calls]
        if profile.placeholder_signature:  # Only the first of a turn's calls is signed.
            signature = {"google": {"thought_signature": profile.placeholder_signature}}
            said["tool_calls"][0].setdefault("extra_content", signature)
    elif not content:
        return []
    if not turn.own:
        return [said]
    kept = dict(private(message, "item") or {})
    if key := private(message, "reasoning_key"):
        kept[key] = "".join(c.text for c in message.contents if isinstance(c, TextReasoningContent))
    kept = _sent_back(kept, profile)
    if thought := kept.pop(THINKING_PART, None):
        said["content"] = [thinking_part(thought), *map(chat_part, texts if message.text else ())]
    return [{**kept, **said}]


def _sent_back(kept: Object, profile: Profile) -> Object:
    return {key: value for key, value in kept.items() if matches(key, profile.send_back)}


def _call(call: FunctionCallContent, turn: AssistantTurn, profile: Profile) -> Object:
    return {
        **_sent_back(turn.kept.get(call.call_id, {}), profile),
        **provider_data(call),
        "id": turn.call_id(call.call_id),
        "type": "function",
        "function": function_of(call),
    }
