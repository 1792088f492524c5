"""What the two APIs' formats have in common.

A provider's own data is kept under `additional_properties["openai"]`: on content, `item` has the
raw fields that we don't model; on a message, `origin` says which API, server and model they are
for. Keys that aren't such bookkeeping are a caller's fields for that message or part.
"""

from collections.abc import Mapping
from typing import Any

from perdure.protocol.content import (
    Content,
    UsageContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.usage import Usage
from perdure.protocol.values import get_namespaced_value
from perdure.providers.bodies import Object, elements, join_body, origin_of, pick, to_json, without

__all__ = ["Object", "elements", "join_body", "origin_of", "pick", "to_json", "without"]

NAMESPACE = "openai"
_BOOKKEEPING = ("origin", "item", "parts", "reasoning_key")


def private(holder: Message | Content, key: str) -> Any:
    return get_namespaced_value(holder.additional_properties, NAMESPACE, key)


def provider_data(holder: Message | Content) -> Object:
    data = holder.additional_properties.get(NAMESPACE)
    return without(data, *_BOOKKEEPING) if isinstance(data, Mapping) else {}


def usage_of(raw: Object | None) -> list[UsageContent]:
    """Compatible servers mix the two APIs' words for input and output."""
    if not raw:
        return []
    read = _count(raw, "input_tokens") or _count(raw, "prompt_tokens")
    written = _count(raw, "output_tokens") or _count(raw, "completion_tokens")
    inputs = raw.get("input_tokens_details") or raw.get("prompt_tokens_details") or raw
    outputs = raw.get("output_tokens_details") or raw.get("completion_tokens_details") or raw
    cached = _count(inputs, "cached_tokens") or _count(raw, "prompt_cache_hit_tokens")
    usage = Usage(
        input_token_count=read,
        output_token_count=written,
        total_token_count=max(_count(raw, "total_tokens"), read + written),
        cache_read_input_token_count=cached,
        cache_creation_input_token_count=_count(inputs, "cache_write_tokens"),
        reasoning_output_token_count=_count(outputs, "reasoning_tokens"),
    )
    return [UsageContent(usage_details=usage)]


def _count(counts: Any, key: str) -> int:
    """A count that makes no sense is no reason to lose the answer."""
    try:
        return max(0, int(counts.get(key) or 0))
    except (AttributeError, TypeError, ValueError, OverflowError):
        return 0
