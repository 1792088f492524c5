"""A model's message: streaming it, and what it leads to once it is finished."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic_core import from_json

from perdure.activities import results
from perdure.activities.messages import Additions, new_id, withdrawal
from perdure.activities.step import ResolvedAgent
from perdure.agents.agent import Agent, AgentTool
from perdure.agents.delegates import Delegate
from perdure.agents.gates import pass_gates
from perdure.agents.tool import Tool, full_name
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    OAuthConsentRequestContent,
    TextContent,
    UsageContent,
)
from perdure.protocol.errors import Failure
from perdure.protocol.history import ModelTurn, Outcome, PlannedCall
from perdure.protocol.messages import Message
from perdure.protocol.response import AgentResponse, Fold, answer_of, assistant_messages
from perdure.protocol.status import PendingApproval, fit
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate
from perdure.protocol.usage import Usage
from perdure.protocol.values import get_namespaced_value, preview, shorten
from perdure.store.attempts import Attempt

C = TypeVar("C", bound=Content)


class Draft:
    """Folds a model's updates and publishes them: at once, or else when the gates have passed."""

    def __init__(self, attempt: Attempt, agent: Agent) -> None:
        self.id = new_id()
        self._attempt = attempt
        self._agent = agent
        self._fold = Fold()
        self._held: list[AgentResponseUpdate] = []
        self._published = False
        self._decided = attempt.transcript.decided
        self._fresh_ids: dict[str, str] = defaultdict(lambda: f"call_{new_id()}")

    def update(self, **fields: Any) -> AgentResponseUpdate:
        return AgentResponseUpdate(message_id=self.id, role="assistant", **fields)

    def add(self, update: AgentResponseUpdate) -> None:
        contents = [self._with_fresh_id(content) for content in update.contents]
        ours = {"message_id": self.id, "role": "assistant", "contents": contents}
        self._fold.add(update := update.model_copy(update=ours))
        # Subscribers hear of usage and of the finish only when the answer is committed.
        if update.finish_reason or update.continuation_token or _has_usage(contents):
            update.contents = [c for c in contents if not isinstance(c, UsageContent)]
            update.finish_reason = update.continuation_token = None
        if not (update.contents or update.additional_properties or update.merge_mode == "replace"):
            return
        if self._agent.update_gates or self._agent.result_gates:
            self._held.append(update)
        else:
            self._publish(update)

    def response(self) -> AgentResponse:
        """With exactly one message, even if the model said nothing."""
        if not (response := self._fold.response()).messages:
            self.add(AgentResponseUpdate(contents=[TextContent(text="")]))
            return self._fold.response()
        return response

    async def release(self, response: AgentResponse) -> None:
        for update in self._held:
            await pass_gates(self._agent.update_gates, update)
        await pass_gates(self._agent.result_gates, response)
        for update in self._held:
            self._publish(update)

    def withdrawal(self) -> list[AgentResponseUpdate]:
        return [withdrawal(self.id)] if self._published else []

    def _with_fresh_id(self, content: C) -> C:
        """Some servers number each message's calls anew. An old decision must not fit a new one."""
        if (
            self._decided
            and isinstance(content, FunctionCallContent)
            and content.call_id in self._decided
        ):
            return content.model_copy(update={"call_id": self._fresh_ids[content.call_id]})
        return content

    def _publish(self, update: AgentResponseUpdate) -> None:
        self._attempt.publish(update)
        self._published = True


def _has_usage(contents: Sequence[Content]) -> bool:
    return UsageContent in map(type, contents)


MAX_REPAIRS = 2
MAX_PAUSES = 20
STRUCTURED = {"core": {"model_output_kind": "json"}}
"""The properties of a message whose text fits the run's `response_format`."""


def is_final_text(message: Message, finish_reason: str | None) -> bool:
    refused = any(isinstance(c, TextContent) and c.is_refusal for c in message.contents)
    return (
        not refused
        and finish_reason != "pause"
        and (not results.open_items(message) or finish_reason in CUT_OFF)
    )


async def follow_calls(
    message: Message, setup: ResolvedAgent, turn: ModelTurn, outcome: Outcome, additions: Additions
) -> None:
    count = len(results.open_items(message))
    if outcome.finish_reason in CUT_OFF:
        reason = f"The call was cut off ({outcome.finish_reason}), and was not run."
        for index in range(count):
            additions.add(turn.run, results.unanswered(message, index, reason))
    elif count:
        outcome.calls = await plan_calls(message, await setup.functions())
        additions.updates += results.placeholders(message, outcome.calls)
    elif outcome.finish_reason == "pause":
        outcome.again = "resume"
        if turn.pauses >= MAX_PAUSES:
            reason = f"the model paused its turn {MAX_PAUSES} times in a row"
            outcome.failure = Failure(kind="provider", message=reason)


def ask_for_repair(problem: str, turn: ModelTurn, outcome: Outcome, additions: Additions) -> None:
    if turn.repairs >= MAX_REPAIRS:
        message = f"the answer didn't fit response_format after {MAX_REPAIRS} repairs: {problem}"
        outcome.failure = Failure(kind="invalid_output", message=message)
        return
    text = f"That answer doesn't fit the required JSON schema: {problem}\nReply with only the JSON."
    feedback = Message("user", text, message_id=new_id(), input_id=f"repair-{new_id()}")
    additions.add(turn.run, feedback)
    outcome.again = "repair"


def value_of(message: Message) -> Any:
    kind = get_namespaced_value(message.additional_properties, "core", "model_output_kind")
    return from_json(answer_of(message)) if kind == "json" else None


def response_of(
    messages: list[Message], usage: Usage, finish_reason: str | None, head: str | None
) -> AgentResponse:
    produced = [message for message in messages if not message.input_id]
    said = assistant_messages(produced)
    return AgentResponse(
        messages=produced,
        value=value_of(said[-1]) if said else None,
        usage=usage,
        finish_reason=finish_reason,
        head=head,
    )


async def plan_calls(message: Message, tools: Mapping[str, Tool[..., Any]]) -> list[PlannedCall]:
    plans = []
    for index, item in enumerate(results.open_items(message)[: results.MAX_CALLS]):
        call = results.call_of(item, index)
        plan, hosted = PlannedCall(index=index, summary=summarise(call)), item is not call
        tool = None if hosted else tools.get(full_name(call.namespace, call.name))
        if hosted or (tool and await tool.needs_approval(call)):
            plan.approval = _approval(call, hosted=hosted)
            plan.expires_in = tool.approval_timeout if tool else None
        if plan.approval and isinstance(item, OAuthConsentRequestContent):
            plan.approval.consent_link = shorten(item.consent_link, 8000)
        plan.is_agent = isinstance(tool, AgentTool)
        plan.retry_safe = not tool or tool.retry_safe or isinstance(tool, Delegate)
        plans.append(plan)
    fitted = iter(fit([plan.approval for plan in plans if plan.approval]))
    for plan in plans:
        plan.approval = plan.approval and next(fitted)
    return plans


def _approval(call: FunctionCallContent, *, hosted: bool) -> PendingApproval:
    name = full_name(call.namespace, call.name)
    approval = PendingApproval(call_id=call.call_id, name=name, hosted=hosted)
    try:
        approval.arguments = call.parse_arguments()
    except ValueError:
        approval.truncated = True
    return approval


def summarise(call: FunctionCallContent) -> str:
    """Such as `refund(order=7)`."""
    try:
        shown = ", ".join(
            f"{name}={preview(json.dumps(value, ensure_ascii=False), 40)}"
            for name, value in call.parse_arguments().items()
        )
    except ValueError:
        shown = call.arguments_json
    return f"{preview(call.name, 64)}({preview(shown, 80)})"
