"""A transcript as a page shows it: questions, each with one answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from perdure.gateway.ui import ui_messages
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import get_namespaced_value, with_namespaced_value


def with_page_id(message: Message, id: str) -> Message:
    """The input id can't do this job: an edit keeps its id on the page, but is new input."""
    properties = with_namespaced_value(message.additional_properties, "ui", "id", id)
    return Message("user", message.contents, additional_properties=properties)


def page_id(message: Message | AgentResponseUpdate) -> str | None:
    """The id that a page gave this message, if it came from one."""
    id = get_namespaced_value(message.additional_properties, "ui", "id")
    return id if isinstance(id, str) and message.input_id else None


def answer_id(question_id: str) -> str:
    """Known before the answer exists, and the same in the history and in every replay."""
    return f"answer-{question_id}"


@dataclass
class Turn:
    """`after` is the message to fork from, to take this turn back."""

    question: Message
    after: str | None
    answer: list[Message] = field(default_factory=list)

    @property
    def id(self) -> str:
        return page_id(self.question) or self.question.message_id or ""

    def shown_question(self) -> dict[str, Any]:
        [message] = ui_messages([Message(self.question.role, self.question.contents)])
        return {**message, "id": self.id}

    def shown_answer(self) -> list[dict[str, Any]]:
        return [{**message, "id": answer_id(self.id)} for message in ui_messages(self.answer)]

    def settled_approvals(self) -> dict[str, bool]:
        parts = (part for message in self.shown_answer() for part in message["parts"])
        approvals = (part.get("approval", {}) for part in parts)
        return {each["id"]: each["approved"] for each in approvals if "approved" in each}

    def updates(self) -> Iterator[AgentResponseUpdate]:
        for message in self.answer:
            update = AgentResponseUpdate.from_message(message)
            update.finish_reason = "stop" if message.role == "assistant" else None
            yield update


def turns_of(transcript: list[Message]) -> list[Turn]:
    turns: list[Turn] = []
    after = None
    for message in transcript:
        is_input = message.input_id and message.role != "tool"
        if page_id(message) or (is_input and ui_messages([message])):
            turns.append(Turn(message, after))
        elif turns and not is_input:
            turns[-1].answer.append(message)
        # A fork from a call keeps its results.
        if is_input or message.role == "assistant":
            after = message.message_id
    return turns
