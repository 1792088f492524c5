"""What the two APIs' formats have in common.

A provider's own data is kept under `additional_properties["openai"]`: on content, `item` has the
raw fields that we don't model; on a message, `origin` says which API and server they are for.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from perdure.protocol.content import (
    Content,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    UsageContent,
    UserInputRequest,
)
from perdure.protocol.messages import Message
from perdure.protocol.properties import get_namespaced_value
from perdure.protocol.usage import Usage
from perdure.protocol.values import clean_text
from perdure.providers.errors import ModelError

NAMESPACE = "openai"
Object = dict[str, Any]

# What passes between a run and the people who watch it. The model sees only the outcome.
Aside = UserInputRequest | FunctionApprovalResponseContent


def origin_of(api: str, *address: object) -> str:
    """A name for one API on one server. It is a hash, as an address can hold a secret."""
    return f"{api}-{hashlib.sha256(repr(address).encode()).hexdigest()[:8]}"


def private(holder: Message | Content, key: str) -> Any:
    return get_namespaced_value(holder.additional_properties, NAMESPACE, key)


def without(item: Mapping[str, Any], *keys: str) -> Object:
    return {key: value for key, value in item.items() if key not in keys}


def pick(options: Mapping[str, Any], names: Mapping[str, str]) -> Object:
    """The options that are set, under the API's names for them."""
    return {
        theirs: options[ours] for ours, theirs in names.items() if options.get(ours) is not None
    }


def to_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=dict)
    return clean_text(text).encode()


def elements(items: list[Object]) -> bytes:
    """A JSON array without its brackets, for `join_body`."""
    return to_json(items)[1:-1]


def join_body(fields: Object, key: str, encoded: Iterable[bytes]) -> bytes:
    """`fields` plus an array of `elements` under `key`. The transcript is copied only once."""
    parts = list(filter(None, encoded)) or [b""]
    parts[0] = b'%b,"%b":[%b' % (to_json(fields)[:-1], key.encode(), parts[0])
    parts[-1] += b"]}"
    return b",".join(parts)


def replayable_arguments(call: FunctionCallContent) -> str:
    """Servers parse the arguments of past calls, and answer 400 to those that were cut short."""
    try:
        return call.arguments_json if call.parse_arguments() else "{}"
    except ValueError:
        return "{}"


def check_sendable(message: Message) -> None:
    """Leaving out part of what the model was given would pass off a blind answer as a good one."""
    for content in message.contents:
        sendable = isinstance(content, TextContent | FunctionResultContent | Aside)
        if not sendable and message.role != "assistant":
            reason = f"content of type {content.type!r} in a {message.role} message can't be sent"
            raise ModelError("invalid_input", reason)


def is_aside(message: Message) -> bool:
    """Whether a message holds only requests for approval or consent, and decisions on them."""
    return bool(message.contents) and all(isinstance(c, Aside) for c in message.contents)


def usage_of(raw: Object | None, given: str, made: str) -> list[UsageContent]:
    """`given` and `made` are the API's words for input and output."""
    if not raw:
        return []
    read, written = _count(raw, f"{given}_tokens"), _count(raw, f"{made}_tokens")
    inputs, outputs = raw.get(f"{given}_tokens_details"), raw.get(f"{made}_tokens_details")
    usage = Usage(
        input_token_count=read,
        output_token_count=written,
        total_token_count=_count(raw, "total_tokens") or read + written,
        cache_read_input_token_count=_count(inputs, "cached_tokens"),
        cache_creation_input_token_count=_count(inputs, "cache_write_tokens"),
        reasoning_output_token_count=_count(outputs, "reasoning_tokens"),
    )
    return [UsageContent(usage_details=usage)]


def _count(counts: object, key: str) -> int:
    count = counts.get(key) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) else 0
