"""What a model call is likely to cost, as a budget learns it from the calls that it has settled.

An estimate that is too high only makes calls take turns near the budget's end. One that is too low
lets all concurrent calls overshoot together. So estimates start high, and come down with evidence.
"""

import json
from typing import NamedTuple

MAX_KINDS = 200
DECAY = 0.001
"""How far each cheaper call moves the estimate from the costliest call towards its own cost.

It is small, because cheap calls end first, so those under way cost more than the latest to end.
"""


class Quote(NamedTuple):
    """What is known of a call's cost before it is made."""

    kind: str
    """Calls of one kind are expected to cost alike."""
    input_cost: float
    """What its input costs if none of it is cached."""
    worst_cost: float
    """What it costs with a very long answer."""


class _Sample(NamedTuple):
    """The `cost` of the costliest recent call of one kind, and what its input was quoted at."""

    calls: int
    cost: float
    input_cost: float

    def cost_with(self, input_cost: float) -> float:
        return self.cost + max(input_cost - self.input_cost, 0)


class Estimates:
    """One budget's samples, by the kind of call."""

    def __init__(self, stored: str = "{}") -> None:
        self._samples = {kind: _Sample(*values) for kind, values in json.loads(stored).items()}

    def to_json(self) -> str:
        return json.dumps(dict(list(self._samples.items())[-MAX_KINDS:]))

    def likely_cost(self, quote: Quote) -> float:
        if not (sample := self._samples.get(quote.kind)):
            return quote.worst_cost
        usual = sample.cost_with(quote.input_cost)
        # After n calls, the chance that the next one is the costliest so far is 1 in n + 1.
        return usual + max(quote.worst_cost - usual, 0) / (sample.calls + 1)

    def learn(self, kind: str, input_cost: float, cost: float) -> None:
        # The kind moves to the end, so that those which are no longer used are dropped first.
        sample = self._samples.pop(kind, _Sample(0, 0, input_cost))
        share = 1 if cost >= sample.cost_with(input_cost) else DECAY
        self._samples[kind] = _Sample(
            sample.calls + 1,
            sample.cost + share * (cost - sample.cost),
            sample.input_cost + share * (input_cost - sample.input_cost),
        )
