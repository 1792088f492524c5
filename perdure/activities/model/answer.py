"""A model's message: the draft that is being written, what it says, and the plans for its calls."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic_core import from_json

from perdure.activities.step import ResolvedAgent
from perdure.activities.tools import results
from perdure.agents.agent import AgentTool
from perdure.agents.delegates import Delegate
from perdure.agents.output import json_in, without_thoughts
from perdure.agents.tool import Tool, full_name
from perdure.protocol import marks
from perdure.protocol.activity_io import PlannedCall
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
from perdure.protocol.messages import Message, new_id
from perdure.protocol.response import (
    AgentResponse,
    Fold,
    answer_of,
    assistant_messages,
    produced_in,
)
from perdure.protocol.status import PendingApproval, fit
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import now, preview, shorten
from perdure.store.attempts import Attempt

C = TypeVar("C", bound=Content)

STRUCTURED = marks.OUTPUT_KIND.properties("json")
"""The properties of a message whose text is the run's structured value."""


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
        self._decided = attempt.transcript.state.decided
        self._running = set(attempt.transcript.state.running.values())
        self._is_used: dict[str, bool] = {}
        self._fresh_ids: dict[str, str] = defaultdict(lambda: f"call_{new_id()}")

    def update(self, **fields: Any) -> AgentResponseUpdate:
        return AgentResponseUpdate(
            message_id=self.id, role="assistant", author_name=self._author, **fields
        )

    async def check_ids(self, update: AgentResponseUpdate) -> None:
        """Find the ids in an update that a cancel or a reset has kept out of the transcript."""
        for content in update.contents:
            if isinstance(content, FunctionCallContent) and not content.hosted:
                id = content.call_id
            elif isinstance(content, OAuthConsentRequestContent) and content.id:
                id = content.id
            else:
                continue
            if id not in self._is_used:
                self._is_used[id] = await self._attempt.is_call_id_used(id)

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

    def mark(self, properties: dict[str, Any]) -> None:
        self.add(AgentResponseUpdate(additional_properties=properties))

    def so_far(self) -> Message:
        [message] = self._fold.response().messages
        return message

    def finish(self) -> tuple[Message, str]:
        """Return the message, also if nothing was said, and why it ended."""
        if not self._fold.response().messages:
            self.add(AgentResponseUpdate(contents=[TextContent(text="")]))
        message = self.so_far()
        message.created_at = now()
        # Middleware that writes a message itself need not give a reason.
        return message, self._fold.finish_reason or ("tool_calls" if message.calls else "stop")

    def withdrawal(self) -> list[AgentResponseUpdate]:
        return [withdrawal(self.id)] if self._is_published else []

    def _with_fresh_id(self, content: C) -> C:
        """Replace an id that was used before, so that an old reply can't fit a new call.

        Some servers number each message's calls anew.
        """
        if isinstance(content, FunctionCallContent) and self._is_taken(content.call_id):
            return content.model_copy(update={"call_id": self._fresh_ids[content.call_id]})
        if isinstance(content, OAuthConsentRequestContent):
            # Without an id it is named by its position, which only the first step can have alone.
            is_first = self._attempt.first_offset == self._attempt.writer.step == 1
            if self._is_taken(content.id) if content.id else not is_first:
                return content.model_copy(update={"id": f"consent-{new_id()}"})
        return content

    def _is_taken(self, id: str) -> bool:
        return id in self._decided or id in self._running or self._is_used.get(id, False)


def withdrawal(message_id: str) -> AgentResponseUpdate:
    """Return the update that takes an unfinished message back."""
    return AgentResponseUpdate(message_id=message_id, role="assistant", merge_mode="replace")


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
    kind = marks.OUTPUT_KIND.of(message)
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
        known_cost=total.known_cost,
        finish_reason=finish_reason,
        head=head,
        response_id=run,
    )


class _CallOrder:
    """Makes a call that uses the files or `ctx.state` follow the last that may change them."""

    def __init__(self, agent: ResolvedAgent) -> None:
        self._agent = agent
        self._last_writers: dict[str, int] = {}

    def add(self, index: int, tool: Tool[..., Any]) -> list[int]:
        """Take the message's next call, and return the indexes of those that it waits for."""
        writes = {"files": tool.writes_files} if self._agent.uses_files(tool) else {}
        if self._agent.uses_state(tool):
            # Work that is done elsewhere can take days, and is meant to run beside other calls.
            writes["state"] = not (tool.external or tool.background or isinstance(tool, Delegate))
        after = {last for subject, last in self._last_writers.items() if subject in writes}
        self._last_writers |= {subject: index for subject in writes if writes[subject]}
        return sorted(after)


async def plan_calls(message: Message, agent: ResolvedAgent) -> list[PlannedCall]:
    """Tell the workflow how to run what the message leaves open."""
    plans = []
    order = _CallOrder(agent)
    for index, item in enumerate(results.open_items(message)[: results.MAX_CALLS]):
        call = results.call_of(item, index)
        is_hosted = item is not call
        plan = PlannedCall(index=index, summary=summary_of(call))
        name = full_name(call.namespace, call.name)
        tool = None if is_hosted else await agent.function(name)
        ctx = agent.tool_context(call.call_id, results.result_id(message, index))
        if is_hosted or (tool and await agent.needs_approval(tool, call, ctx)):
            plan.approval = PendingApproval(**results.described(call), hosted=is_hosted)
            plan.expires_in = tool.approval_timeout if tool else None
        if plan.approval and isinstance(item, OAuthConsentRequestContent):
            plan.approval.consent_link = shorten(item.consent_link, 8000)
        plan.is_agent = isinstance(tool, AgentTool)
        plan.retry_safe = not (tool and results.is_unsafe(tool))
        plan.read_only = bool(tool and tool.read_only)
        plan.external_id = call.call_id if tool and tool.external else None
        plan.detaches = bool(tool and tool.background)
        if isinstance(tool, AgentTool) and tool.max_concurrency:
            plan.tool, plan.max_concurrency = tool.full_name, tool.max_concurrency
        # A tool that is disabled now may be enabled when its call runs.
        if not is_hosted and (known := tool or agent.agent.offered.get(name)):
            plan.after = order.add(index, known)
        plans.append(plan)
    fitted = iter(fit([plan.approval for plan in plans if plan.approval]))
    for plan in plans:
        plan.approval = plan.approval and next(fitted)
    return plans


def summary_of(call: FunctionCallContent) -> str:
    """Return one line for the Temporal UI, such as `refund(order=7)`."""
    try:
        shown = ", ".join(
            f"{name}={preview(json.dumps(value, ensure_ascii=False), 40)}"
            for name, value in call.parse_arguments().items()
        )
    except ValueError:
        shown = call.arguments_json
    return f"{preview(call.name, 64)}({preview(shown, 80)})"
