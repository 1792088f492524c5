"""Token counts, what a run has spent, and what it may spend."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import ConfigDict, Field, model_validator

from perdure.protocol import marks
from perdure.protocol.values import SPARSE, Wire


class Usage(Wire):
    """Tokens used. The input count includes cached tokens, and the output count reasoning.

    `estimated_calls` counts the model calls whose tokens are an estimate, because the provider did
    not report them all. A provider may add counts of its own.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, int] = Field(init=False)

    input_token_count: int = 0
    output_token_count: int = 0
    total_token_count: int = 0
    cache_creation_input_token_count: Annotated[int, SPARSE] = 0
    cache_read_input_token_count: Annotated[int, SPARSE] = 0
    reasoning_output_token_count: Annotated[int, SPARSE] = 0
    estimated_calls: Annotated[int, SPARSE] = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage.model_validate(Counter(self.to_dict()) + Counter(other.to_dict()))


class Costed(Wire):
    """A value with a `cost` in US dollars, which is None if any part of it is unknown.

    `known_cost` is the part that is known, and so equals `cost` where that is not None.
    """

    cost: float | None = None
    known_cost: Annotated[float, SPARSE] = 0

    @model_validator(mode="after")
    def _know_a_whole_cost(self) -> Self:
        if self.cost:
            self.known_cost = self.cost
        return self


class Charge(Wire):
    """A part of a call that is priced separately, such as one round of a hosted tool's loop."""

    usage: Usage
    model: str | None = None
    """The model that did this part, if it isn't the one that was called."""
    hour_cache_tokens: int | None = None
    """How many of the tokens that were written to the cache stay there for an hour."""


class Billing(Wire):
    """What a provider says about one call that can't be added up like its token counts.

    It travels in the properties of the call's usage content, and is never stored.
    """

    response_id: str | None = None
    model: str | None = None
    cost: float | None = None
    """In US dollars."""
    service_tier: str | None = None
    speed: str | None = None
    batch: bool = False
    """Whether the call was part of a batch, and so has the batch rates."""
    web_searches: int = 0
    cache_12h_tokens: int | None = None
    """How many of the tokens that were written to the cache stay there for 12 hours."""
    charges: list[Charge] = Field(default_factory=list)
    """The parts of the call. If there are none, its usage is priced as one part."""
    context_tokens: int | None = None
    """The conversation's size with the answer, if the counts cover several passes over it."""

    @staticmethod
    def found_in(properties: Mapping[str, Any]) -> "Billing":
        return _BILLING.found_in(properties) or Billing()

    def as_properties(self) -> dict[str, Any]:
        return _BILLING.properties(self) if self != Billing() else {}


_BILLING = marks.Mark[Billing]("receipt", Billing)


DEFAULT_MAX_STEPS = 10_000
MAX_SECONDS = 100 * 365 * 86_400

SLACK = 1e-12
"""Sums of costs are not exact, so a budget with less than this left counts as spent."""

Budget = dict[Literal["max_steps", "max_tokens", "max_cost"], float]
"""Amounts by the name of their limit. Unlike a limit, an amount can be zero."""


class Limits(Wire):
    """When a run must stop. A step is a model call, and cost is in US dollars."""

    max_steps: Annotated[int, Field(gt=0)] | None = None
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    max_seconds: Annotated[float, Field(gt=0, le=MAX_SECONDS)] | None = None

    def under(self, other: "Limits | None") -> "Limits":
        """These limits, except where `other` sets its own."""
        return self.model_copy(update=other.to_dict()) if other else self

    @property
    def budget(self) -> Budget:
        amounts: dict[Any, float] = self.model_dump(exclude_none=True, exclude={"max_seconds"})
        return amounts


class Totals(TypedDict):
    """Spending in the fields with which callers are shown it."""

    usage: Usage
    cost: float | None
    known_cost: float


_UNPRICED = "unpriced_calls"


class Spent(Wire):
    """A run's spending, with that of its sub-agents. `cost` is the known part, which limits count.

    Calls of unknown cost are one more count in `usage`, so every sum and payload carries them.
    """

    steps: int = 0
    usage: Usage = Field(default_factory=Usage)
    cost: float = 0

    @classmethod
    def of(cls, usage: Usage | None, cost: float | None) -> "Spent":
        """The spending of a model call. Tokens without a `cost` make it an unpriced call."""
        spent = cls(usage=usage or Usage(), cost=cost or 0)
        return spent + cls.unknown() if cost is None and spent.usage.total_token_count else spent

    @classmethod
    def unknown(cls) -> "Spent":
        """The spending of a model call whose cost is not known."""
        return cls(usage=Usage.model_validate({_UNPRICED: 1}))

    @property
    def is_partial(self) -> bool:
        """Whether the cost of some call is unknown."""
        return bool((self.usage.model_extra or {}).get(_UNPRICED))

    def totals(self) -> Totals:
        # Rounding hides the error of adding floats, but must not make a cost look free.
        counts, known = self.usage.to_dict(), round(self.cost, 8) or self.cost
        cost = None if counts.pop(_UNPRICED, 0) else known
        return Totals(usage=Usage.model_validate(counts), cost=cost, known_cost=known)

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            steps=self.steps + other.steps,
            usage=self.usage + other.usage,
            cost=self.cost + other.cost,
        )

    def exhausts(self, budget: Budget) -> str | None:
        """The limit that is reached, such as `max_steps of 5`."""
        reached = (name for name, amount in budget.items() if self.against(name) >= amount - SLACK)
        return next((f"{name} of {budget[name]:.10g}" for name in reached), None)

    def against(self, limit: str) -> float:
        tokens = self.usage.total_token_count
        return {"max_steps": self.steps, "max_tokens": tokens, "max_cost": self.cost}[limit]


class Recount(Wire):
    """Asks for what the record says that `run` has spent, without the sub-agents still `open`."""

    run: str
    store: str | None = None
    open: list[str] = Field(default_factory=list)


def cost_text(amount: Costed) -> str:
    """A cost in words that can't pass a part off as the whole."""
    if amount.cost is not None:
        return _dollars(amount.cost)
    return f"at least {_dollars(amount.known_cost)}" if amount.known_cost else "cost unknown"


def _dollars(amount: float) -> str:
    """Show four decimals, or as many as a smaller amount needs for two significant digits."""
    places = 1 - math.floor(math.log10(amount)) if 0 < amount < 0.0001 else 4
    return f"${amount:,.{places}f}"


def spending_text(usage: Usage, amount: Costed) -> str:
    """Tokens and cost on one line, such as `900 tokens in, 100 out, $0.0120`."""
    text = f"{usage.input_token_count:,} tokens in, {usage.output_token_count:,} out"
    if usage.estimated_calls:
        text += " (estimated)"
    return f"{text}, {cost_text(amount)}" if usage.total_token_count or amount.cost else text
