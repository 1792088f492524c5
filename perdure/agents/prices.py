"""What a model costs and how much it can read, by genai-prices or by the agent's own word."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from perdure.protocol.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@with_config(ConfigDict(extra="forbid"))
class Price(TypedDict):
    """US dollars per million tokens. Cached tokens cost as much as input, unless stated."""

    input: Dollars
    output: Dollars
    cache_read: NotRequired[Dollars]
    cache_write: NotRequired[Dollars]


@dataclass(frozen=True)
class Prices:
    """`own` is by model name, and wins over the library."""

    own: Mapping[str, Price]

    def knows(self, model: str) -> bool:
        return model in self.own or _listing(model) is not None

    def cost(self, model: str, usage: Usage) -> float | None:
        read, written = usage.cache_read_input_token_count, usage.cache_creation_input_token_count
        fresh, output = max(usage.input_token_count - read - written, 0), usage.output_token_count
        if price := self.own.get(model):
            cached = read * price.get("cache_read", price["input"])
            cached += written * price.get("cache_write", price["input"])
            return (fresh * price["input"] + cached + output * price["output"]) / 1e6
        if (listing := _listing(model)) is None:
            return None
        from genai_prices import Usage as Counts

        counts = Counts(
            input_tokens=fresh + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=output,
        )
        return float(listing.model.calc_price(counts, listing.provider).total_price)


def context_window(model: str) -> int | None:
    listing = _listing(model)
    return listing.model.context_window if listing else None


@lru_cache(maxsize=256)
def _listing(model: str) -> "PriceCalculation | None":
    # Imported here, since it takes half a second, and a client needs none of it.
    import genai_prices

    provider, _, name = model.partition(":")
    maker, _, bare = name.rpartition("/")
    # A compatible server or a gateway serves other makers' models.
    for provider_id, model_id in ((provider.removesuffix("-chat"), name), (maker or None, bare)):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), model_id, provider_id=provider_id)
    return None
