"""What a run returns."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import Field

from perdure.protocol.content import FunctionApprovalResponseContent, TextContent, UserInputRequest
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Usage
from perdure.protocol.values import SPARSE, JsonObject, Wire


def answer_of(message: Message) -> str:
    parts = [content for content in message.contents if isinstance(content, TextContent)]
    return "".join(part.text for part in parts if not part.is_commentary)


def assistant_messages(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.role == "assistant"]


class AgentResponse(Wire):
    """What a run produced. `head` names the last message of its transcript."""

    messages: list[Message] = Field(default_factory=list)
    value: Any = None
    usage: Usage = Field(default_factory=Usage)
    finish_reason: str | None = None
    head: str | None = None
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)

    @classmethod
    def from_updates(cls, updates: Iterable[AgentResponseUpdate]) -> "AgentResponse":
        """Fold a run's updates. The result equals the run's response, apart from `head`."""
        from perdure.protocol.fold import Fold  # which builds this class

        return Fold(updates).response()

    @property
    def text(self) -> str:
        """All that the assistant said."""
        return "".join(message.text for message in assistant_messages(self.messages))

    @property
    def answer(self) -> str:
        """The text of the assistant's final message."""
        said = assistant_messages(self.messages)
        return answer_of(said[-1]) if said else ""

    @property
    def user_input_requests(self) -> list[UserInputRequest]:
        """The requests for approval or consent that no later content answers."""
        waiting: dict[object, UserInputRequest] = {}
        for content in (part for message in self.messages for part in message.contents):
            if isinstance(content, UserInputRequest):
                waiting[content.id or id(content)] = content
            elif isinstance(content, FunctionApprovalResponseContent):
                waiting.pop(content.id, None)
        return list(waiting.values())

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "answer": self.answer, **super().to_dict()}

    def __str__(self) -> str:
        return self.text
