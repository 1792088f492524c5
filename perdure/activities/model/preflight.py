"""What comes before a model is asked: which one, whether it may be, and what it is shown."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from perdure.activities.model import compaction, degrading
from perdure.activities.model.meter import Meter, estimated_input
from perdure.activities.model.outcomes import Tries, chosen_lengths
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.step import ResolvedAgent
from perdure.activities.tools import results
from perdure.agents.agent import Agent
from perdure.agents.prices import Prices, context_window
from perdure.agents.tool import full_name
from perdure.protocol import marks
from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.moves import Degradation, Later
from perdure.protocol.requests import DEFAULT_PRIORITY
from perdure.protocol.usage import Billing, Usage
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError
from perdure.providers.model import Model, ModelRequest, window_of
from perdure.store import rate_limits
from perdure.store.attempts import Attempt
from perdure.store.database import StoreError
from perdure.store.estimates import Quote

MAX_REPEATS = 10
SETTLE_SECONDS = 2.0
LONG_ANSWER = 32_000
"""The tokens that a budget expects of an answer, until it has seen what such calls cost."""
HIDDEN_INPUT = 4000
"""It also allows for twice the estimated input, and for these tokens that a provider may add."""
DISTINCT_STEPS = 4
"""A run's first steps differ in cost, as a tool call and a report do. The rest are one kind."""

_CallIdentity = tuple[str, str]
"""A tool's name, and its arguments in one spelling."""


@dataclass(frozen=True)
class Choice:
    """The model of one attempt."""

    model: Model
    fallback: Model | None
    bridges_outage: bool
    """Whether the model only stands in for one that is unavailable."""


async def choose_model(agent: ResolvedAgent, attempt: Attempt, fallbacks: int) -> Choice:
    """Choose the model that follows these many failed ones, and put its name on record."""
    models = await agent.models()
    model, *rest = models[fallbacks:] or models[-1:]  # A deploy may have removed some.
    attempt.note(model=model.name)
    bridges_outage = (
        model.name != models[0].name
        and await attempt.latest_outcome(models[0].name) not in degrading.ABOUT_CONTENT
    )
    return Choice(model, rest[0] if rest else None, bridges_outage)


async def context_size(agent: Agent, model: Model) -> int | None:
    """Return the window that summaries must keep the conversation in, if it is known.

    An agent that writes no summaries has none.
    """
    size = await window_of(model, agent.context_window) or context_window(model.name)
    return None if agent.compaction is None else size


def view_for(attempt: Attempt, choice: Choice, size: int | None, tries: Tries) -> degrading.View:
    """Return the conversation as the chosen model is shown it, in a context of this `size`."""
    used, degradation = attempt.context_tokens, tries.degradation
    # A summary makes room once more than this is in use.
    free = size - min(used, size * compaction.CROWDED) if size else None
    # A summary that follows an overflow reads large results shortened, so they stay readable.
    has_overflowed = tries.needs_summary and not compaction.is_crowded(used, size)
    if has_overflowed and degradation == Degradation():
        degradation = Degradation(level=1)
    run, name, keeps_files = attempt.writer.run, choice.model.name, choice.bridges_outage
    return degrading.View(attempt.transcript, run, name, degradation, free, keeps_files=keeps_files)


def check_price(agent: Agent, model: Model) -> None:
    """Refuse a model whose calls a cost limit could not count."""
    if not agent.prices.knows(model.name):
        advice = "state it with Agent(prices=...)"
        raise ModelError("invalid_input", f"max_cost needs the price of {model.name}; {advice}")


def has_question(window: Sequence[Message], *, has_input: bool, begins_fork: bool) -> bool:
    """Whether the model has something to answer. It has not if all input was refused or resent."""
    if window and (window[-1].role != "assistant" or window[-1].input_id):
        return True
    if begins_fork and not has_input:
        reason = "the conversation ends with an answer there; add input, or take an earlier step"
        raise PerdureError("invalid_input", f"fork_from: {reason}")
    return not has_input


def ending_result(window: Sequence[Message]) -> Message | None:
    """Return the first result of a tool that `ends_run`, among the results that end the window."""
    latest = list(takewhile(lambda message: message.role == "tool", reversed(window)))
    return next((message for message in reversed(latest) if marks.ENDS_RUN.of(message)), None)


async def check_progress(attempt: Attempt, max_steps: int | None) -> None:
    """Stop a run that is beyond these steps, or that makes one failing call again and again."""
    if max_steps and attempt.writer.step > max_steps:
        raise PerdureError("limit_exceeded", f"reached max_steps of {max_steps}")
    transcript = attempt.transcript
    tool = runaway_tool(transcript.window[transcript.inherited(attempt.writer.run) :])
    # A step that was stopped before has been resumed, and may go on.
    if tool and not await attempt.has_failed_in_step("limit_exceeded"):
        limit = f"{MAX_REPEATS} identical failing calls in a row"
        raise PerdureError("limit_exceeded", f"reached {limit}, of the tool {preview(tool, 64)}")


def runaway_tool(messages: Sequence[Message]) -> str | None:
    """The tool whose identical call has failed ten more times in a row, as of the latest step.

    It is named at 10 failures, at 20 and so on, so a run that is resumed gets ten more tries.
    """
    steps = _failed_steps(messages)
    latest = next(steps, Counter())
    counts, unbroken = Counter(latest), set(latest)
    for step in steps:
        if not (unbroken := unbroken & step.keys()):
            break
        counts.update({call: step[call] for call in unbroken})
    for call, count in counts.items():
        if count // MAX_REPEATS > (count - latest[call]) // MAX_REPEATS:
            return call[0]
    return None


def _failed_steps(messages: Sequence[Message]) -> Iterator[Counter[_CallIdentity]]:
    """The calls of each step, from the latest back to the last success, answer or input."""
    for message in reversed(messages):
        if message.is_summary:
            continue
        found = (c for c in message.contents if isinstance(c, FunctionResultContent))
        if message.role == "tool" and not message.input_id:
            if any(result.exception is None for result in found):
                return
        elif message.role == "assistant" and message.calls and not message.input_id:
            yield Counter(map(_identity, message.calls))
        else:
            return


def _identity(call: FunctionCallContent) -> _CallIdentity:
    return full_name(call.namespace, call.name), results.canonical_arguments(call)


def quote_for(
    prices: Prices, model: str, request: ModelRequest, kind: str, *, is_batched: bool
) -> Quote:
    """Return what a budget can know of a request's cost before it is sent."""

    def cost(given: int, made: int) -> float:
        usage = Usage(input_token_count=given, output_token_count=made)
        return prices.cost(model, usage, Billing(batch=is_batched), request.options) or 0

    tokens = estimated_input(request)
    longest = max(chosen_lengths(request.options), default=LONG_ANSWER)
    return Quote(kind, cost(tokens, 0), cost(2 * tokens + HIDDEN_INPUT, longest), is_batched)


@dataclass
class Throttle:
    """One attempt's use of what all workers share: its budgets, and its model's rate limit.

    It reserves an estimate before the call, and settles for the truth however the attempt ends.
    Budgets settle by themselves, from the call's record.
    """

    runtime: Runtime
    priority: int | None
    fairness_key: str | None
    _reserved: tuple[rate_limits.Applicant, Meter] | None = None

    async def admit(
        self,
        attempt: Attempt,
        prices: Prices,
        model: str,
        request: ModelRequest,
        meter: Meter,
        *,
        is_summary: bool = False,
        is_batched: bool = False,
    ) -> Later | None:
        """Reserve room for the request, which the `meter` will count, or else return the wait.

        Raises BudgetSpent if there will be no room.
        """
        limit = None if is_batched else self.runtime.rate_limits.get(model)
        # A request with a continuation token only fetches an answer that was counted before.
        if not (limit or attempt.has_budget) or request.continuation_token:
            return None
        priority, fairness_key = self.priority or DEFAULT_PRIORITY, self.fairness_key or ""
        call = rate_limits.Applicant(conversation(), model, priority, fairness_key, 0)
        # The budgets come first, because a reservation that isn't used costs them nothing.
        if attempt.has_budget and (record := attempt.call):
            step = "summary" if is_summary else min(record.step, DISTINCT_STEPS)
            kind = f"{record.agent} {record.version} {model} {step} {is_batched:d}"
            quote = quote_for(prices, model, request, kind, is_batched=is_batched)
            if later := await self.runtime.store.budgets.admit(record, call, quote):
                return later
        if not limit:
            return None
        call = replace(call, tokens=limit.reservation_for(estimated_input(request)))
        wait = await self.runtime.store.rate_limiter.admit(call, limit)
        if wait is None:
            self._reserved = (call, meter)
            return None
        line = f", as number {wait.ahead + 1} in line" if wait.ahead else ""
        return Later(f"the rate limit of {model}{line}", wait.seconds)

    async def settle(self) -> None:
        """Replace the reservation, if one is still open, with what was really used."""
        reserved, self._reserved = self._reserved, None
        if reserved:
            # As a chore it outlasts a cancel, and a slow store doesn't hold up the run.
            settling = self.runtime.start_chore(self._settle(*reserved))
            await asyncio.wait([settling], timeout=SETTLE_SECONDS)

    async def _settle(self, call: rate_limits.Applicant, meter: Meter) -> None:
        limit, tokens = self.runtime.rate_limits[call.model], meter.spent.usage.total_token_count
        if meter.background and not tokens:  # The response goes on at the provider.
            tokens = call.tokens
        with suppress(StoreError):  # The reservation then drains like any other debt.
            await self.runtime.store.rate_limiter.settle(call, limit, meter.sent, tokens)
