"""Asking the model within a step's time and price limits, and counting what it uses."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager

from perdure.activities import compaction
from perdure.activities.setup import Setup
from perdure.activities.telemetry import Telemetry
from perdure.protocol.history import ModelTurn
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Usage
from perdure.providers.capabilities import has_side_effects
from perdure.providers.errors import ModelError, ReplaySafety
from perdure.providers.model import Model, ModelRequest

_FOR_SUMMARIES = ("idle_timeout", "store", "user", "safety_identifier", "metadata", "service_tier")


class Generation:
    def __init__(self, setup: Setup, turn: ModelTurn, model: Model, telemetry: Telemetry) -> None:
        self.model, self.usage = model, Usage()
        self._safety: ReplaySafety = "unknown"
        self.cost: float | None = None
        self._setup, self._telemetry = setup, telemetry
        self._deadline: asyncio.Timeout | None = None
        # The workflow learns the agent's limits only from the first turn.
        limits = setup.limits if turn.request else None
        self._needs_price = turn.needs_price or bool(limits and limits.max_cost)
        self._seconds_left = turn.seconds_left
        if self._seconds_left is None and limits:
            self._seconds_left = limits.max_seconds

    @asynccontextmanager
    async def within_limits(self) -> AsyncIterator[None]:
        name, timeout, left = self.model.name, self._setup.timeout, self._seconds_left
        if self._needs_price and not self._setup.agent.prices.knows(name):
            advice = "state it with Agent(prices=...)"
            raise ModelError("invalid_input", f"max_cost needs the price of {name}; {advice}")
        self._deadline = deadline = asyncio.timeout(timeout if left is None else min(timeout, left))
        try:
            async with deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            if left is not None and left <= timeout:
                raise ModelError("limit_exceeded", "reached max_seconds") from None
            raise ModelError(
                "timeout",
                f"the model took longer than the timeout of {timeout:g} s",
                resumable=True,
                replay_safety=self._safety,
            ) from None

    async def stream(
        self, request: ModelRequest, take: Callable[[AgentResponseUpdate], Awaitable[None]]
    ) -> None:
        is_finished = False
        if request.continuation_token or has_side_effects(request):
            self._safety = "safe" if request.continuation_token else "unsafe"
        agent = self._setup.agent.name
        with self._telemetry.model_call(agent, self.model.name, request, self._deadline) as seen:
            async with aclosing(self.model.stream(request)) as updates:
                async for update in updates:
                    is_finished = is_finished or update.finish_reason is not None
                    if update.continuation_token:
                        self._safety = "safe"
                    if seen:
                        seen.add(update)
                    await take(update)
            if not is_finished:
                raise ModelError("network", "the model's stream ended before its answer did")

    def count(self, usage: Usage) -> None:
        self.usage += usage
        if (cost := self._setup.agent.prices.cost(self.model.name, usage)) is not None:
            self.cost = (self.cost or 0) + cost

    async def summarise(self, text: str) -> str:
        options, fold = self._setup.options, Fold()
        request = ModelRequest(
            [Message("user", text)],
            compaction.INSTRUCTIONS,
            options={name: options[name] for name in _FOR_SUMMARIES if name in options},
        )

        async def take(update: AgentResponseUpdate) -> None:
            fold.add(update)

        await self.stream(request, take)
        self.count((response := fold.response()).usage)
        if not response.text.strip():
            raise ModelError("provider", "the model's summary is empty", suggested=True)
        return response.text
