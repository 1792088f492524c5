"""What a call used and cost, read from OpenAI's and Anthropic's formats."""

import math
from typing import Any

from perdure.protocol.content import UsageContent
from perdure.protocol.usage import Billing, Charge, Usage
from perdure.providers.bodies import Object
from perdure.providers.streaming import name_in

_TICKS_PER_DOLLAR = 10**10


def openai_usage(response: Object) -> list[UsageContent]:
    """The usage of a response, or of the merged top-level fields of a stream's chunks."""
    raw = response.get("usage") or {}
    properties = _openai_receipt(response, raw).as_properties()
    if not (raw or properties):
        return []
    return [UsageContent(usage_details=_openai_counts(raw), additional_properties=properties)]


def _openai_counts(raw: Object) -> Usage:
    """Read the token counts under either API's names, which compatible servers mix."""
    read = _count(raw, "input_tokens") or _count(raw, "prompt_tokens")
    written = _count(raw, "output_tokens") or _count(raw, "completion_tokens")
    inputs = raw.get("input_tokens_details") or raw.get("prompt_tokens_details") or raw
    outputs = raw.get("output_tokens_details") or raw.get("completion_tokens_details") or raw
    cached = _count(inputs, "cached_tokens") or _count(raw, "prompt_cache_hit_tokens")
    total = max(_count(raw, "total_tokens"), read + written)
    # xAI and Gemini bill reasoning as output, but count it only in the total.
    output = total - read if read else written
    audio = {
        "input_audio_tokens": _count(inputs, "audio_tokens"),
        "output_audio_tokens": _count(outputs, "audio_tokens"),
    }
    return Usage(
        input_token_count=read,
        output_token_count=output,
        total_token_count=total,
        cache_read_input_token_count=cached,
        cache_creation_input_token_count=_count(inputs, "cache_write_tokens")
        or _count(raw, "cache_creation_input_tokens"),
        reasoning_output_token_count=_count(outputs, "reasoning_tokens"),
        **{name: count for name, count in audio.items() if count},
    )


def _openai_receipt(response: Object, usage: Object) -> Billing:
    context = usage.get("context_details")  # xAI's, whose counts add up its tools' rounds.
    inputs = usage.get("input_tokens_details") or usage.get("prompt_tokens_details")
    lifetimes = inputs.get("cache_write_tokens_details") if isinstance(inputs, dict) else None
    searches = [
        item
        for item in response.get("output") or ()
        if item.get("type") == "web_search_call"
        and (item.get("action") or {}).get("type", "search") == "search"
    ]
    return Billing(
        response_id=name_in(response, "id"),
        model=name_in(response, "model"),
        service_tier=name_in(response, "service_tier"),
        cost=_stated_cost(usage) or None,
        web_searches=len(searches),
        cache_12h_tokens=_count(lifetimes, "ttl_12h_tokens") if lifetimes else None,
        context_tokens=_count(context, "input_tokens") + _count(context, "output_tokens") or None,
    )


def _stated_cost(usage: Object) -> float:
    """The dollars that OpenRouter, Perplexity, xAI or DeepInfra says that the call cost."""
    if usage.get("is_byok"):  # OpenRouter's `cost` is then only its fee.
        upstream = _amount(usage.get("cost_details"), "upstream_inference_cost")
        return upstream and upstream + _amount(usage, "cost")
    return (
        _amount(usage, "cost")
        or _amount(usage.get("cost"), "total_cost")
        or _amount(usage, "cost_in_usd_ticks") / _TICKS_PER_DOLLAR
        or _amount(usage, "estimated_cost")
    )


def anthropic_usage(
    raw: Object, message: Object, estimated_size: int | None = None
) -> UsageContent:
    """A message's usage, with the compactions and advisors that Anthropic's totals leave out."""
    iterations = [present(iteration) for iteration in raw.get("iterations") or ()]
    answering = [one for one in iterations if one.get("type") in ("message", "fallback_message")]
    others = [one for one in iterations if one not in answering]
    usage = anthropic_counts(raw)
    size = min(estimated_size or usage.total_token_count, usage.total_token_count)
    for other in others:
        counts = anthropic_counts(other)
        if other.get("type") == "advisor_message":
            # The input and output counts stay those of the model that was called.
            tokens = counts.total_token_count
            counts = Usage.model_validate({"total_token_count": tokens, "advisor_tokens": tokens})
        usage += counts
    receipt = Billing(
        response_id=name_in(message, "id"),
        model=name_in(message, "model"),
        service_tier=name_in(raw, "service_tier"),
        speed=name_in(raw, "speed"),
        web_searches=raw.get("server_tool_use", {}).get("web_search_requests") or 0,
        charges=[_charge(part) for part in (*(answering or [raw]), *others)],
        context_tokens=anthropic_counts(answering[-1]).total_token_count if answering else size,
    )
    return UsageContent(usage_details=usage, additional_properties=receipt.as_properties())


def _charge(raw: Object) -> Charge:
    usage, by_lifetime = anthropic_counts(raw), present(raw.get("cache_creation"))
    return Charge(
        usage=usage,
        model=None if raw.get("type") == "message" else name_in(raw, "model"),
        hour_cache_tokens=by_lifetime.get("ephemeral_1h_input_tokens"),
    )


def anthropic_counts(raw: Object) -> Usage:
    read = raw.get("cache_read_input_tokens", 0)
    written = raw.get("cache_creation_input_tokens", 0)
    given, made = raw.get("input_tokens", 0) + read + written, raw.get("output_tokens", 0)
    thought = raw.get("output_tokens_details", {}).get("thinking_tokens")
    billed_calls = raw.get("server_tool_use", {}).items()
    return Usage(
        input_token_count=given,
        output_token_count=made,
        total_token_count=given + made,
        cache_read_input_token_count=read,
        cache_creation_input_token_count=written,
        reasoning_output_token_count=thought or 0,
        **{name: count for name, count in billed_calls if count and isinstance(count, int)},
    )


def present(fields: Object | None) -> Object:
    """The fields that aren't null."""
    return {name: value for name, value in (fields or {}).items() if value is not None}


def _count(counts: Any, key: str) -> int:
    return int(_amount(counts, key))


def _amount(amounts: Any, key: str) -> float:
    """A positive amount, or 0: a number that makes no sense is no reason to lose the answer."""
    try:
        amount = float(amounts.get(key) or 0)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return 0
    return amount if 0 < amount < math.inf else 0
