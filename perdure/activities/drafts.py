"""The message that a model is writing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

from perdure.activities.turns import new_id, withdrawal
from perdure.agents.agent import Agent
from perdure.agents.gates import pass_gates
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    TextContent,
    UsageContent,
)
from perdure.protocol.response import AgentResponse, Fold
from perdure.protocol.updates import AgentResponseUpdate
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
