"""What a model costs and how much it can read, by genai-prices or by the agent's own word."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from perdure.protocol.usage import Billing, Charge, Usage
from perdure.protocol.values import get_namespaced_value

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_BEDROCK_ID = re.compile(r"[a-z-]+\.[a-z]")  # As in amazon.nova-pro and us.anthropic.claude-opus.
_BATCH_SHARE = 0.5
"""What both vendors charge for a batch's tokens. Only a higher listed rate replaces it."""
_PREMIUM_12H = 1.25
"""What OpenAI's 12-hour cache writes cost above its others, in input prices.

genai-prices lacks this. Its notes have a lower rate for some models than OpenAI's guide, and the
higher one keeps `max_cost` safe.
"""


@with_config(ConfigDict(extra="forbid"))
class Price(TypedDict):
    """US dollars per million tokens. Cached tokens cost as much as input, unless stated.

    These are the prices of direct calls. A batch costs half.
    """

    input: Dollars
    output: Dollars
    cache_read: NotRequired[Dollars]
    cache_write: NotRequired[Dollars]
    cache_write_1h: NotRequired[Dollars]
    cache_write_12h: NotRequired[Dollars]


@dataclass(frozen=True)
class Prices:
    """Prices calls by `own`, which is by model name, then by the receipt, then by the library."""

    own: Mapping[str, Price]

    def knows(self, model: str) -> bool:
        return model in self.own or _listing(model) is not None

    def lacks_fees(self, model: str, receipt: Billing, *, has_paid_tool: bool) -> bool:
        """Whether `cost` leaves out fees of hosted tools. Only web searches have listed prices."""
        if model in self.own:
            return has_paid_tool or receipt.web_searches > 0
        return has_paid_tool and not receipt.cost

    def cost(
        self,
        model: str,
        usage: Usage,
        receipt: Billing | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> float | None:
        """Where the receipt doesn't say what was served, it is what `options` asked for."""
        receipt, options = receipt or Billing(), options or {}
        if receipt.cost and model not in self.own:
            return receipt.cost
        if not self.knows(model):
            return None
        asked = {**options, **((options.get("provider_options") or {}).get("openai") or {})}
        variant = {
            "service_tier": receipt.service_tier or asked.get("service_tier") or "default",
            "speed": receipt.speed or "standard",
        }
        lifetime = options.get("cache")
        if receipt.batch:
            variant = {"service_tier": "default", "speed": "standard", "processing": "batch"}
            lifetime = lifetime or ("1h" if model.startswith("anthropic:") else None)
        total = 0.0
        for position, charge in enumerate(receipt.charges or [Charge(usage=usage)]):
            counts = _counts(charge, caches_for_an_hour=lifetime == "1h")
            counts["web_searches"] = 0 if position else receipt.web_searches
            other = f"{model.partition(':')[0]}:{charge.model}"
            name = other if charge.model and self.knows(other) else model
            total += self._cost_of(name, counts, variant)
        if written := _written_for_12h(usage, receipt, asked):
            total += written * self._premium_12h(model, max(usage.input_token_count, 1), variant)
        return total

    def _premium_12h(self, model: str, size: int, variant: dict[str, str]) -> float:
        """What a token costs more if it is cached for 12 hours, in a prompt of this `size`."""
        if price := self.own.get(model):
            usual = price.get("cache_write", price["input"])
            return (price.get("cache_write_12h", usual) - usual) / 1e6 * _share(variant)
        return _PREMIUM_12H * self._cost_of(model, {"input_tokens": size}, variant) / size

    def _cost_of(self, model: str, counts: dict[str, int], variant: dict[str, str]) -> float:
        if price := self.own.get(model):
            return _own_cost(price, counts) * _share(variant)
        listed = _listed_cost(model, counts, variant)
        if "processing" not in variant:
            return listed
        direct = {name: value for name, value in variant.items() if name != "processing"}
        whole = _listed_cost(model, counts, direct)
        tokens = _listed_cost(model, counts | {"web_searches": 0}, direct)
        halved = whole - tokens * (1 - _BATCH_SHARE)
        # Without batch rates for a model, the library answers with its ordinary ones. Those that it
        # has can lack the higher tier for long prompts.
        return halved if listed == whole else max(listed, halved)


def _share(variant: dict[str, str]) -> float:
    return _BATCH_SHARE if "processing" in variant else 1


def _listed_cost(model: str, counts: dict[str, int], variant: dict[str, str]) -> float:
    from genai_prices import Usage as Counts

    listing = _listing(model)
    assert listing is not None
    priced = listing.model.calc_price(Counts(**counts), listing.provider, price_context=variant)
    return float(priced.total_price)


def _written_for_12h(usage: Usage, receipt: Billing, asked: Mapping[str, Any]) -> int:
    written = usage.cache_creation_input_token_count
    if receipt.cache_12h_tokens is not None:
        return min(receipt.cache_12h_tokens, written)
    return written if get_namespaced_value(asked, "prompt_cache_options", "ttl") == "12h" else 0


def _counts(charge: Charge, *, caches_for_an_hour: bool) -> dict[str, int]:
    """The counts by genai-prices' names. It refuses a part that is larger than its whole."""
    usage, hourly = charge.usage, charge.hour_cache_tokens
    read, written = usage.cache_read_input_token_count, usage.cache_creation_input_token_count
    if hourly is None:
        hourly = written if caches_for_an_hour else 0
    given = max(usage.input_token_count, read + written)
    others = usage.model_extra or {}
    heard = min(others.get("input_audio_tokens", 0), given - written)
    return {
        "input_tokens": given,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": min(hourly, written),
        "input_audio_tokens": heard,
        # Providers don't say how much audio was cached. The least possible gives the highest price.
        "cache_audio_read_tokens": max(0, heard + read + written - given),
        "output_tokens": usage.output_token_count,
        "output_audio_tokens": min(others.get("output_audio_tokens", 0), usage.output_token_count),
    }


def _own_cost(price: Price, counts: dict[str, int]) -> float:
    read, written = counts["cache_read_tokens"], counts["cache_write_tokens"]
    hourly = counts["cache_write_1h_tokens"]
    write_price = price.get("cache_write", price["input"])
    millionths = (
        (counts["input_tokens"] - read - written) * price["input"]
        + read * price.get("cache_read", price["input"])
        + (written - hourly) * write_price
        + hourly * price.get("cache_write_1h", write_price)
        + counts["output_tokens"] * price["output"]
    )
    return millionths / 1e6


def context_window(model: str) -> int | None:
    listing = _listing(model)
    return listing.model.context_window if listing else None


@lru_cache(maxsize=256)
def _listing(model: str) -> "PriceCalculation | None":
    # Imported here, since it takes half a second, and a client needs none of it.
    import genai_prices

    provider, _, name = model.partition(":")
    if provider == "ollama":  # Its models have their makers' names, but not their APIs' terms.
        return None
    maker, _, bare = name.rpartition("/")
    places: list[tuple[str | None, str]] = [(provider.removesuffix("-chat"), name)]
    if _BEDROCK_ID.match(bare):
        places.append(("aws", bare))
    elif "@" in bare:  # As in Vertex's claude-opus-4@20250514.
        places.append(("google", bare))
    # A compatible server or a gateway serves other makers' models.
    places.append((maker or None, bare))
    for provider_id, model_id in places:
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), model_id, provider_id=provider_id)
    return None
