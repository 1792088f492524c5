"""Token counts, what a run has spent, and what it may spend."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from perdure.protocol.values import SPARSE, Wire, get_namespaced_value


class Usage(Wire):
    """Tokens used. The input count includes cached tokens, and the output count reasoning.

    A provider may add counts of its own.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, int] = Field(init=False)

    input_token_count: int = 0
    output_token_count: int = 0
    total_token_count: int = 0
    cache_creation_input_token_count: Annotated[int, SPARSE] = 0
    cache_read_input_token_count: Annotated[int, SPARSE] = 0
    reasoning_output_token_count: Annotated[int, SPARSE] = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage.model_validate(Counter(self.to_dict()) + Counter(other.to_dict()))


class Charge(Wire):
    """A part of a call that is priced separately, such as one round of a hosted tool's loop."""

    usage: Usage
    model: str | None = None
    """The model that did this part, if it isn't the one that was called."""
    hour_cache_tokens: int | None = None
    """How many of the tokens that were written to the cache stay there for an hour."""


class Receipt(Wire):
    """What a provider says about one call that can't be added up like its token counts.

    It travels in the properties of the call's usage content, and is never stored.
    """

    response_id: str | None = None
    model: str | None = None
    cost: float | None = None
    """In US dollars."""
    service_tier: str | None = None
    speed: str | None = None
    web_searches: int = 0
    charges: list[Charge] = Field(default_factory=list)
    """The parts of the call. If there are none, its usage is priced as one part."""
    context_tokens: int | None = None
    """The conversation's size with the answer, if the counts cover several passes over it."""

    @classmethod
    def found_in(cls, properties: Mapping[str, Any]) -> "Receipt":
        return cls.model_validate(get_namespaced_value(properties, "core", "receipt", {}))

    def as_properties(self) -> dict[str, Any]:
        fields = self.model_dump(exclude_defaults=True)
        return {"core": {"receipt": fields}} if fields else {}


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


class Spent(Wire):
    """A run's spending, with that of its sub-agents."""

    steps: int = 0
    usage: Usage = Field(default_factory=Usage)
    cost: float = 0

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
