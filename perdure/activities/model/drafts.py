"""The message that a model is writing."""

from collections import defaultdict
from typing import Any, TypeVar

from perdure.activities.messages import new_id, withdrawal
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    OAuthConsentRequestContent,
    TextContent,
    UsageContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.response import (
    Fold,
)
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import now
from perdure.store.attempts import Attempt

C = TypeVar("C", bound=Content)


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
