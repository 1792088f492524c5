"""What a model call is likely to cost, as a budget learns it from the calls that it has settled.

An estimate that is too high only makes calls take turns near the budget's end. One that is too low
lets all concurrent calls overshoot together. So estimates start high, and come down with evidence.
"""

import json
from typing import NamedTuple

MAX_KINDS = 200
DECAY = 0.002
"""How far each cheaper call moves the estimate from the costliest call towards its own cost."""


class Quote(NamedTuple):
    """What is known of a call's cost before it is made."""

    kind: str
    """Calls of one kind are expected to cost alike."""
    input_cost: float
    """What its input costs if none of it is cached."""
    worst_cost: float
    """What it costs with a very long answer."""
    is_batched: bool = False


class _CostSample(NamedTuple):
    """The `cost` of the costliest recent call of one kind, and what its input was quoted at."""

    answered: int = 0
    cost: float = 0
    input_cost: float = 0
    under_way: int = 0

    def cost_with(self, input_cost: float) -> float:
        return self.cost + max(input_cost - self.input_cost, 0)


class Estimates:
    """One budget's samples, by the kind of call."""

    def __init__(self, stored: str = "{}") -> None:
        self._samples = {kind: _CostSample(*values) for kind, values in json.loads(stored).items()}

    def to_json(self) -> str:
        return json.dumps(dict(list(self._samples.items())[-MAX_KINDS:]))

    def begin(self, quote: Quote) -> float:
        """Note that a call is under way, and return its likely cost."""
        # The kind moves to the end, so that those which are no longer used are dropped first.
        sample = self._samples.pop(quote.kind, _CostSample())
        self._samples[quote.kind] = sample._replace(under_way=sample.under_way + 1)
        # Cheap calls end first, so each call under way may be costlier than all that were answered.
        # The calls of a batch end together, so those that were answered are a fair sample.
        unknown = 1 if quote.is_batched else 1 + sample.under_way
        usual = sample.cost_with(quote.input_cost)
        return usual + max(quote.worst_cost - usual, 0) * unknown / (unknown + sample.answered)

    def end(self, kind: str, input_cost: float, cost: float | None) -> None:
        """Note that a call has ended. Only one that was answered has a `cost` to learn from."""
        sample = self._samples.get(kind, _CostSample())
        if cost:
            is_costliest = not sample.answered or cost >= sample.cost_with(input_cost)
            share = 1 if is_costliest else DECAY
            sample = sample._replace(
                answered=sample.answered + 1,
                cost=sample.cost + share * (cost - sample.cost),
                input_cost=sample.input_cost + share * (input_cost - sample.input_cost),
            )
        self._samples[kind] = sample._replace(under_way=max(sample.under_way - 1, 0))
