"""A transcript as a page shows it: questions, each with one answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field, ValidationError

from perdure.gateway.ui import ui_messages
from perdure.protocol.errors import Failure
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import Wire, get_namespaced_value, with_namespaced_value

_NO_ANSWER = ("step-start", "reasoning", "data-error")


class TurnEnd(Wire):
    """How a turn ended, if it was not with a whole answer."""

    error: Failure | None = None
    finish_reason: str | None = None

    def metadata(self) -> dict[str, Any]:
        """The ending as a front end gets it."""
        metadata: dict[str, Any] = {}
        if self.error:
            metadata["error"] = self.error.to_dict()
        if self.finish_reason:
            metadata["finishReason"] = self.finish_reason.replace("_", "-")
        return metadata


class Notes(Wire):
    """What the gateway stores with a user's message, since it keeps no state of its own."""

    previous: TurnEnd | None = None
    """The ending of the turn before. Only the latest run can be asked for its own."""
    is_early: bool = False
    """Whether the message was sent while a run was going, whose ending it then can't note."""
    client_tools: list[str] = Field(default_factory=list)
    """The external tools whose calls the page answers."""

    @classmethod
    def of(cls, message: Message | AgentResponseUpdate) -> Self:
        notes = get_namespaced_value(message.additional_properties, "ui", "notes")
        try:
            return cls.model_validate(notes or {})
        except ValidationError:  # A caller's input can have any properties.
            return cls()

    def attach(self, message: Message) -> Message:
        notes = self.model_dump(mode="json", exclude_defaults=True)
        properties = with_namespaced_value(message.additional_properties, "ui", "notes", notes)
        return message.model_copy(update={"additional_properties": properties})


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
    ending: TurnEnd | None = None

    @property
    def id(self) -> str:
        return page_id(self.question) or self.question.message_id or ""

    @property
    def last_message(self) -> str | None:
        """The message to fork from, to keep this turn."""
        said = (message for message in reversed(self.answer) if message.role == "assistant")
        return next(said, self.question).message_id

    @property
    def is_blank(self) -> bool:
        """Whether the answer has no text, call or file to show. Reasoning alone is no answer."""
        return not any(
            part["text"].strip() if part["type"] == "text" else part["type"] not in _NO_ANSWER
            for part in self._parts()
        )

    def shown(self) -> list[dict[str, Any]]:
        """The turn's UI messages. The metadata of the last one says if it ended badly."""
        messages = [self.shown_question(), *self.shown_answer()]
        metadata = self.ending.metadata() if self.ending else {}
        if any(message.is_interrupted for message in self.answer):
            metadata["interrupted"] = True
        if metadata:
            messages[-1]["metadata"] = metadata
        return messages

    def shown_question(self) -> dict[str, Any]:
        [message] = ui_messages([Message(self.question.role, self.question.contents)])
        return {**message, "id": self.id}

    def shown_answer(self) -> list[dict[str, Any]]:
        return [{**message, "id": answer_id(self.id)} for message in ui_messages(self.answer)]

    def tool_parts(self) -> dict[str, dict[str, Any]]:
        """The latest part of each call id."""
        return {part["toolCallId"]: part for part in self._parts() if "toolCallId" in part}

    def settled_approvals(self) -> dict[str, bool]:
        approvals = (part.get("approval", {}) for part in self._parts())
        return {each["id"]: each["approved"] for each in approvals if "approved" in each}

    def updates(self) -> Iterator[AgentResponseUpdate]:
        """The answer as its run streamed it, with the same ending."""
        for message in self.answer:
            update = AgentResponseUpdate.from_message(message)
            if message.role == "assistant":
                update.finish_reason = "interrupted" if message.is_interrupted else "stop"
            yield update
        if self.ending and self.ending.finish_reason:
            yield AgentResponseUpdate(finish_reason=self.ending.finish_reason)
        if self.ending and (error := self.ending.error):
            end = RunEvent(type="end", kind=error.kind, message=error.message)
            yield AgentResponseUpdate(event=end)

    def _parts(self) -> Iterator[dict[str, Any]]:
        return (part for message in self.shown_answer() for part in message["parts"])


def turns_of(transcript: list[Message]) -> list[Turn]:
    turns: list[Turn] = []
    after = None
    for message in transcript:
        is_input = message.input_id and message.role != "tool"
        if page_id(message) or (is_input and ui_messages([message])):
            if turns:
                turns[-1].ending = Notes.of(message).previous
            turns.append(Turn(message, after))
        elif turns and not is_input:
            turns[-1].answer.append(message)
        # A fork from a call keeps its results.
        if is_input or message.role == "assistant":
            after = message.message_id
    return turns
