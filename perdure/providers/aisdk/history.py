"""A conversation as the AI SDK's messages.

The SDK's built-in providers drop the provider data on a user's content. That data therefore travels
as a label: text between two marks, which is moved onto the part before it in the finished request.
The mark is random, so nobody's text can pass for a label.
"""

import base64
import json
import re
import secrets
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

from ai.types import messages as sdk

from perdure.protocol.content import (
    Aside,
    Content,
    DataContent,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
    UriContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.values import clean_text, get_namespaced_value, merge_properties
from perdure.providers.aisdk.target import NAMESPACE, Destination
from perdure.providers.bodies import Object, to_json
from perdure.providers.errors import ModelError
from perdure.providers.fitting import FileType
from perdure.providers.model import ModelRequest
from perdure.providers.openai.messages import AssistantTurn, function_of, returned_in

_MARK = secrets.token_hex(16)


def history(request: ModelRequest, target: Destination) -> list[sdk.Message]:
    messages: list[sdk.Message] = []
    if request.instructions:
        text = sdk.TextPart(text=clean_text(request.instructions))
        messages.append(sdk.Message(role="system", parts=[text]))
    calls = _CallLinker(target)
    waiting: list[sdk.Message] = []
    for group in request.converted(target.origin, lambda message: _convert(message, target)):
        if group and group[0].role == "tool":
            # Nothing may come between the results of one turn.
            messages.append(calls.link(group[0]))
            waiting += group[1:]
        elif group:
            messages += [*waiting, *map(calls.link, group)]
            waiting = []
    return messages + waiting


class _CallLinker:
    """Links each tool result to its call.

    The SDK requires a tool's name on its result, and refuses an id that two turns have used.
    """

    def __init__(self, target: Destination) -> None:
        self._target = target
        self._uses: Counter[str] = Counter()
        self._names: dict[str, str] = {}

    def link(self, message: sdk.Message) -> sdk.Message:
        return message.model_copy(update={"parts": [self._part(part) for part in message.parts]})

    def _part(self, part: sdk.Part) -> sdk.Part:
        if not isinstance(part, sdk.ToolCallPart | sdk.ToolResultPart):
            return part
        given = part.tool_call_id
        if self._target.api == "anthropic":  # Another provider's id may break this API's rule.
            given = re.sub(r"[^\w-]", "_", given, flags=re.ASCII)
        elif self._target.vendor == "openai":
            given = AssistantTurn(own=False, kept={}).call_id(given)
        if isinstance(part, sdk.ToolCallPart):
            self._uses[given] += 1
            self._names[given] = part.tool_name
        call_id = given if self._uses[given] < 2 else f"{given[:30]}_again{self._uses[given]}"
        name = self._names.get(given, "")
        return part.model_copy(update={"tool_call_id": call_id, "tool_name": name})


def _convert(message: Message, target: Destination) -> list[sdk.Message]:
    data = _provider_data(message, target)
    if message.role == "assistant":
        said = _assistant(message, target)
        return [sdk.Message(role="assistant", parts=said, provider_metadata=data)] if said else []
    results: list[sdk.Part] = []
    parts: list[sdk.Part] = []
    for content in message.contents:
        if isinstance(content, FunctionResultContent):
            result, attached = _result(content, target)
            results.append(result)
            parts += attached
        elif not isinstance(content, Aside):
            parts.append(_input(content, target))
    if message.role == "system" and any(isinstance(part, sdk.FilePart) for part in parts):
        raise ModelError("invalid_input", "a system message can't hold a file")
    role: sdk.MessageRole = "system" if message.role == "system" else "user"
    if role == "user" and target.api != "custom":
        parts = _with_labels(parts, data, target)
    both = [
        sdk.Message(role="tool", parts=results, provider_metadata=data),
        sdk.Message(role=role, parts=parts, provider_metadata=data),
    ]
    return [converted for converted in both if converted.parts]


def _with_labels(
    parts: list[sdk.Part], of_message: dict[str, Any] | None, target: Destination
) -> list[sdk.Part]:
    """Put a label after each part. A message's own data goes on its last part."""
    data = [getattr(part, "provider_metadata", None) or {} for part in parts]
    if of_message and parts:
        data[-1] = merge_properties(of_message, data[-1])
    if not any(data):
        return parts
    labels = (sdk.TextPart(text=_label(own, target)) for own in data)
    return list(chain.from_iterable(zip(parts, labels, strict=True)))


def _assistant(message: Message, target: Destination) -> list[sdk.Part]:
    own = _kept(message, "origin") == target.origin
    parts: list[sdk.Part] = []
    for content in message.contents:
        metadata = _kept(content, "metadata") if own else None
        match content:
            case TextContent() if content.text:
                data = _provider_data(content, target)
                parts.append(sdk.TextPart(text=content.text, provider_metadata=data))
            case TextReasoningContent() if own:
                seal = json.loads(content.protected_data or "null")
                parts.append(sdk.ReasoningPart(text=content.text, provider_metadata=seal))
            case FunctionCallContent() if own or not content.hosted:
                kind = sdk.BuiltinToolCallPart if content.hosted else sdk.ToolCallPart
                function = function_of(content)
                call = kind(
                    tool_call_id=content.call_id,
                    tool_name=content.name if content.hosted else function["name"],
                    tool_args=function["arguments"],
                    provider_metadata=metadata,
                )
                parts.append(call)
            # In the Responses API, a call's item holds its result.
            case FunctionResultContent() if own and target.api != "responses":
                result = sdk.BuiltinToolReturnPart(
                    tool_call_id=content.call_id,
                    tool_name=_kept(content, "name"),
                    result=json.loads(content.result),
                    is_error=content.exception is not None,
                    provider_metadata=metadata,
                )
                parts.append(result)
    while parts and isinstance(parts[-1], sdk.ReasoningPart):  # It was cut short.
        parts.pop()
    return parts


def _result(
    content: FunctionResultContent, target: Destination
) -> tuple[sdk.ToolResultPart, list[sdk.Part]]:
    """The result, and the files that this API takes only in a user message."""
    items = [_input(item, target) for item in returned_in(content)]
    files = [item for item in items if isinstance(item, sdk.FilePart)]
    links = any(isinstance(item, UriContent) for item in content.items)
    result: object = "\n".join(item.text for item in items if isinstance(item, sdk.TextPart))
    attached: list[sdk.Part] = []
    if files and (target.api == "chat" or (target.api == "responses" and links)):
        result = result or "The files follow."
        attached = [sdk.TextPart(text=f"Files from the tool call {content.call_id}:"), *files]
    elif files:
        result = sdk.ContentOutput(value=items)
    failed = content.exception is not None
    part = sdk.ToolResultPart(
        tool_call_id=content.call_id,
        tool_name="",
        result=result,
        result_kind="error" if failed else sdk.ToolResultPart.kind_for(result),
        provider_metadata=_provider_data(content, target),
    )
    return part, attached


def _input(content: Content, target: Destination) -> sdk.TextPart | sdk.FilePart:
    data = _provider_data(content, target)
    if isinstance(content, TextContent):
        return sdk.TextPart(text=content.text, provider_metadata=data)
    if not isinstance(content, DataContent | UriContent):
        raise ModelError("invalid_input", f"content of type {content.type!r} can't be sent")
    file_type = FileType.of(content)
    media_type, source = file_type.media_type, content.uri
    if isinstance(content, DataContent):
        source = source.partition(",")[2]  # The SDK would give Anthropic a data URL as a link.
        if file_type.kind == "text":  # The SDK takes only UTF-8, and few types.
            text = content.as_text() or ""
            media_type, source = "text/plain", base64.b64encode(text.encode()).decode()
        elif media_type == "audio/mpeg" and target.api not in ("gateway", "custom"):
            media_type = "audio/mp3"  # The SDK knows it under no other name.
    name = content.name or file_type.default_name
    return sdk.FilePart(data=source, media_type=media_type, filename=name, provider_metadata=data)


def _provider_data(holder: Message | Content, target: Destination) -> dict[str, Any] | None:
    names, data = (target.provider, target.vendor), holder.additional_properties
    return {name: data[name] for name in names if isinstance(data.get(name), dict)} or None


def _kept(holder: Message | Content, key: str) -> Any:
    return get_namespaced_value(holder.additional_properties, NAMESPACE, key)


def _label(data: Mapping[str, Any], target: Destination) -> str:
    """The label for a part. An empty one keeps the SDK from joining neighbouring texts."""
    fields = data.get(target.provider, {})
    if target.api == "gateway" and data:
        fields = {"providerOptions": data}
    return f"{_MARK}{json.dumps(fields)}{_MARK}"


def apply_labels(body: bytes) -> bytes:
    if _MARK.encode() not in body:
        return body
    request = json.loads(body)
    for message in request.get("messages") or request.get("input") or request["prompt"]:
        if message.get("role") == "user":
            message["content"] = _labelled(message["content"])
    return to_json(request)


def _labelled(content: str | list[Object]) -> str | list[Object]:
    if isinstance(content, str):
        return _labelled([{"type": "text", "text": content}]) if _MARK in content else content
    parts: list[Object] = []
    for part in content:
        if _MARK not in part.get("text", ""):
            parts.append(part)
            continue
        for position, piece in enumerate(part["text"].split(_MARK)):
            if position % 2 and parts:
                parts[-1] = {**json.loads(piece), **parts[-1]}
            elif piece and not position % 2:
                parts.append({**part, "text": piece})
    return parts
