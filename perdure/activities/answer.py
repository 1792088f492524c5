"""A model's message: asking for it, streaming it, and planning the calls that it makes."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic_core import from_json

from perdure.activities import results
from perdure.activities.messages import new_id, withdrawal
from perdure.activities.recording import settings_of
from perdure.activities.step import ResolvedAgent
from perdure.agents.agent import AgentTool
from perdure.agents.delegates import Delegate
from perdure.agents.middleware import Updates
from perdure.agents.output import json_in, without_thoughts
from perdure.agents.tool import full_name
from perdure.calling import culprit_of
from perdure.log import log
from perdure.protocol.attachments import files_in
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    OAuthConsentRequestContent,
    TextContent,
    TextReasoningContent,
    UsageContent,
)
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.history import PlannedCall
from perdure.protocol.messages import Message
from perdure.protocol.response import (
    AgentResponse,
    Fold,
    answer_of,
    assistant_messages,
    produced_in,
)
from perdure.protocol.status import PendingApproval, fit
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Receipt, Usage
from perdure.protocol.values import Wire, get_namespaced_value, now, preview, shorten
from perdure.providers.capabilities import has_side_effects
from perdure.providers.errors import ModelError, ReplaySafety
from perdure.providers.model import BackgroundModel, Model, ModelRequest
from perdure.providers.streaming import MALFORMED
from perdure.store.attempts import Attempt
from perdure.store.database import Fenced

C = TypeVar("C", bound=Content)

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


class Draft:
    """The message that is being written. It folds the updates and publishes them."""

    def __init__(self, attempt: Attempt, message_id: str, author: str) -> None:
        self.id = message_id
        self._attempt = attempt
        self._author = author
        self._fold = Fold([self.update()])
        self.notices: dict[str, str | None] = {}
        """Remarks on the request, such as that an option was dropped, each with its kind."""
        self._is_published = False
        self._decided = attempt.transcript.decided
        self._running = set(attempt.transcript.running.values())
        self._fresh_ids: dict[str, str] = defaultdict(lambda: f"call_{new_id()}")

    def update(self, **fields: Any) -> AgentResponseUpdate:
        return AgentResponseUpdate(
            message_id=self.id, role="assistant", author_name=self._author, **fields
        )

    def add(self, update: AgentResponseUpdate) -> None:
        if update.event:
            self.notices[update.event.message] = update.event.kind
            return
        # Subscribers hear of usage and of the finish only when the answer is committed.
        contents = [self._with_fresh_id(c) for c in update.contents if type(c) is not UsageContent]
        author = None if self._is_published else self._author
        ours = {"message_id": self.id, "role": "assistant", "author_name": author}
        update = update.model_copy(
            update={**ours, "contents": contents, "input_id": None, "created_at": None}
        )
        self._fold.add(update)
        update.finish_reason = None
        if contents or update.additional_properties or update.merge_mode == "replace":
            self._attempt.publish(update)
            self._is_published = True

    def so_far(self) -> Message:
        [message] = self._fold.response().messages
        return message

    def finish(self) -> tuple[Message, str]:
        """The message, also if nothing was said, and why it ended."""
        if not self._fold.response().messages:
            self.add(AgentResponseUpdate(contents=[TextContent(text="")]))
        message = self.so_far()
        message.created_at = now()
        # Middleware that writes a message itself need not give a reason.
        return message, self._fold.finish_reason or ("tool_calls" if message.calls else "stop")

    def withdrawal(self) -> list[AgentResponseUpdate]:
        return [withdrawal(self.id)] if self._is_published else []

    def _with_fresh_id(self, content: C) -> C:
        """Some servers number each message's calls anew. An old reply must not fit a new one."""
        if isinstance(content, FunctionCallContent) and (
            content.call_id in self._decided or content.call_id in self._running
        ):
            return content.model_copy(update={"call_id": self._fresh_ids[content.call_id]})
        return content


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


async def plan_calls(message: Message, agent: ResolvedAgent) -> list[PlannedCall]:
    """Tell the workflow how to run what the message leaves open."""
    plans = []
    for index, item in enumerate(results.open_items(message)[: results.MAX_CALLS]):
        call = results.call_of(item, index)
        is_hosted = item is not call
        plan = PlannedCall(index=index, summary=_summary_of(call))
        tool = None if is_hosted else await agent.function(full_name(call.namespace, call.name))
        ctx = agent.tool_context(call.call_id, results.result_id(message, index))
        if is_hosted or (tool and await agent.needs_approval(tool, call, ctx)):
            plan.approval = PendingApproval(**results.described(call), hosted=is_hosted)
            plan.expires_in = tool.approval_timeout if tool else None
        if plan.approval and isinstance(item, OAuthConsentRequestContent):
            plan.approval.consent_link = shorten(item.consent_link, 8000)
        plan.is_agent = isinstance(tool, AgentTool)
        plan.retry_safe = not tool or tool.retry_safe or isinstance(tool, Delegate)
        plan.read_only = bool(tool and tool.read_only)
        plan.external_id = call.call_id if tool and tool.external else None
        plan.detaches = bool(tool and tool.background)
        if isinstance(tool, AgentTool) and tool.max_concurrency:
            plan.tool, plan.max_concurrency = tool.full_name, tool.max_concurrency
        plans.append(plan)
    fitted = iter(fit([plan.approval for plan in plans if plan.approval]))
    for plan in plans:
        plan.approval = plan.approval and next(fitted)
    return plans


def _summary_of(call: FunctionCallContent) -> str:
    """One line for the Temporal UI, such as `refund(order=7)`."""
    try:
        shown = ", ".join(
            f"{name}={preview(json.dumps(value, ensure_ascii=False), 40)}"
            for name, value in call.parse_arguments().items()
        )
    except ValueError:
        shown = call.arguments_json
    return f"{preview(call.name, 64)}({preview(shown, 80)})"
