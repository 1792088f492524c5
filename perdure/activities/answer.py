"""A model's message: asking for it, counting what it used, and reading it."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import from_json

from perdure.activities.recording import settings_of
from perdure.activities.step import ResolvedAgent
from perdure.agents.middleware import Updates
from perdure.agents.output import json_in, without_thoughts
from perdure.calling import culprit_of
from perdure.log import log
from perdure.protocol.attachments import files_in
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
    UsageContent,
)
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.messages import Message
from perdure.protocol.response import (
    AgentResponse,
    answer_of,
    assistant_messages,
    produced_in,
)
from perdure.protocol.usage import Receipt, Usage
from perdure.protocol.values import Wire, get_namespaced_value
from perdure.providers.capabilities import has_side_effects
from perdure.providers.errors import ModelError, ReplaySafety
from perdure.providers.model import BackgroundModel, Model, ModelRequest
from perdure.providers.streaming import MALFORMED
from perdure.store.attempts import Attempt
from perdure.store.database import Fenced

CANCEL_SECONDS = 10
STRUCTURED = {"core": {"model_output_kind": "json"}}
"""The properties of a message whose text is the run's structured value."""


class Continuation(Wire):
    """What the store keeps of a background response, which goes on at the provider without us."""

    run: str
    model: str
    token: str

    @classmethod
    def left_in(cls, attempt: Attempt) -> "Continuation | None":
        return cls.model_validate_json(attempt.continuation) if attempt.continuation else None

    async def cancel(self, agent: ResolvedAgent) -> None:
        """A failure costs only tokens, so it doesn't hold the run up."""
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                if isinstance(model := await agent.other_model(self.model), BackgroundModel):
                    await model.cancel(self.token)
        except Exception as error:
            log.warning("could not cancel a background response", error=type(error).__name__)


@dataclass(eq=False)
class _Reading:
    """What one call to a model has reported, in its updates or else to its request's gauges."""

    model: str
    request: ModelRequest
    usage: Usage = field(default_factory=Usage)
    receipt: Receipt = field(default_factory=Receipt)

    def add(self, content: UsageContent) -> None:
        base = Usage() if content.merge_mode == "replace" else self.usage
        self.usage = base + content.usage_details
        self.receipt = Receipt.found_in(content.additional_properties)

    def so_far(self) -> "_Reading":
        gauged = _Reading(self.model, self.request)
        with suppress(*MALFORMED):
            for gauge in self.request.gauges:
                for content in gauge():
                    gauged.add(content)
        return gauged if gauged.usage.total_token_count > self.usage.total_token_count else self


class Meter:
    """The inner end of the middleware chain. It calls the model, and counts what really happened.

    Middleware can call the model twice or not at all, and can drop or invent updates. A call that
    breaks off counts as far as the provider has reported it.
    """

    def __init__(self, agent: ResolvedAgent, attempt: Attempt, draft: str) -> None:
        self._agent, self._attempt, self._draft = agent, attempt, draft
        self.requests = 0
        self.usage = Usage()
        self.cost: float | None = None
        self.context_tokens = 0
        """The size of the latest call, with its answer."""
        self.is_silent = False
        """Whether the model has been called, and has said nothing so far."""
        self.replay_safety: ReplaySafety = "unknown"
        self.background = Continuation.left_in(attempt)
        self._open: list[_Reading] = []
        attempt.refresh = self._note

    async def stream(self, model: Model, request: ModelRequest) -> Updates:
        if request.continuation_token or has_side_effects(request):
            self.replay_safety = "safe" if request.continuation_token else "unsafe"
        self.requests += 1
        # A summary's request repeats the transcript as text, so it would double the storage.
        if self._attempt.call and not self._attempt.call.is_summary:
            await self._attempt.note_request(settings_of(request), request.messages)
        request = replace(request, gauges=[])
        self._open.append(reading := _Reading(model.name, request))
        is_finished = False
        self.is_silent = True
        try:
            async with aclosing(model.stream(request)) as updates:
                async for update in updates:
                    if token := update.continuation_token:
                        await self._save_background(model, token)
                        update = update.model_copy(update={"continuation_token": None})
                    for content in update.contents:
                        if type(content) is UsageContent:
                            reading.add(content)
                    self.is_silent = self.is_silent and says_nothing(update.contents)
                    is_finished = is_finished or update.finish_reason is not None
                    yield update
        except Exception as error:
            if isinstance(error, PerdureError) or culprit_of(error):
                raise
            # Otherwise the middleware that this passes through would get the blame.
            log.exception("the model raised", model=model.name)
            raise PerdureError("internal", failure_of(error).message) from None
        finally:
            self._open.remove(reading)
            if is_finished or (reading := reading.so_far()).usage.total_token_count:
                self._count(reading)
        if not is_finished:
            raise ModelError("network", "the model's stream ended before its answer did")

    def _count(self, reading: _Reading) -> None:
        self.usage += reading.usage
        self.cost = self._with_cost_of(reading, self.cost)
        self.context_tokens = reading.receipt.context_tokens or reading.usage.total_token_count
        self._note()

    def _note(self) -> None:
        """Put the totals on record, with what the calls that are under way have reported."""
        usage, cost, call = self.usage, self.cost, self._attempt.call
        for reading in map(_Reading.so_far, self._open):
            if reading.usage.total_token_count:
                usage, cost = usage + reading.usage, self._with_cost_of(reading, cost)
        if call and (usage, cost) != (call.usage, call.cost):
            self._attempt.note(usage=usage, cost=cost)

    def _with_cost_of(self, reading: _Reading, total: float | None) -> float | None:
        prices = self._agent.agent.prices
        cost = prices.cost(reading.model, reading.usage, reading.receipt, reading.request.options)
        return total if cost is None else (total or 0) + cost

    async def _save_background(self, model: Model, token: str) -> None:
        self.replay_safety = "safe"
        self.background = Continuation(run=self._attempt.writer.run, model=model.name, token=token)
        try:
            await self._attempt.commit(draft=self._draft, continuation=self.background)
        except Fenced:
            if not Continuation.left_in(self._attempt):
                await self.background.cancel(self._agent)
            raise


def says_nothing(contents: Sequence[Content]) -> bool:
    return all(
        isinstance(content, UsageContent | TextReasoningContent)
        or (isinstance(content, TextContent) and not content.text.strip())
        for content in contents
    )


def only_prepares(message: Message) -> bool:
    """Whether a message has thoughts, commentary or a search, and no answer or file after them."""
    steps = TextContent | TextReasoningContent | FunctionCallContent | FunctionResultContent
    if says_nothing(message.contents) or not all(isinstance(c, steps) for c in message.contents):
        return False
    return not without_thoughts(answer_of(message)).strip()


def is_refusal(message: Message) -> bool:
    return any(isinstance(c, TextContent) and c.is_refusal for c in message.contents)


def value_of(message: Message) -> Any:
    kind = get_namespaced_value(message.additional_properties, "core", "model_output_kind")
    return from_json(json_in(answer_of(message))) if kind == "json" else None


def response_of(
    run: str,
    messages: list[Message],
    total: UsageContent,
    finish_reason: str | None,
    head: str | None,
) -> AgentResponse:
    produced = produced_in(messages)
    said = assistant_messages(produced)
    return AgentResponse(
        messages=produced,
        files=files_in(messages),
        value=value_of(said[-1]) if said else None,
        usage=total.usage_details,
        cost=total.cost,
        finish_reason=finish_reason,
        head=head,
        response_id=run,
    )
