"""A transcript as a page shows it: questions, each with one answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field, ValidationError

from perdure.gateway.threads.events import call_of
from perdure.pacing import off_loop
from perdure.protocol import content as c
from perdure.protocol.errors import Failure, invalid_input
from perdure.protocol.files import file_fields
from perdure.protocol.messages import Message, is_internal
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate, RunEvent
from perdure.protocol.values import Wire, get_namespaced_value, preview, with_namespaced_value

_FILES = (c.DataContent, c.UriContent, c.HostedFileContent, c.ImageGenerationToolResultContent)


class TurnEnd(Wire):
    """How a turn ended, if it was not with a whole answer."""

    error: Failure | None = None
    finish_reason: str | None = None

    @classmethod
    def of(cls, error: Failure | None, finish_reason: str | None) -> Self | None:
        """Return the ending of a run that failed or was cut off, and None for any other."""
        if error:  # The transcript has the partial text.
            return cls(error=error.model_copy(update={"partial_text": None}))
        return cls(finish_reason=finish_reason) if finish_reason in CUT_OFF else None

    def metadata(self) -> dict[str, Any]:
        """Return the ending as a front end gets it."""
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
    """Note the page's id on a message. An edit keeps that id, but needs a new input id."""
    properties = with_namespaced_value(message.additional_properties, "ui", "id", id)
    return Message("user", message.contents, additional_properties=properties)


def page_id(message: Message | AgentResponseUpdate) -> str | None:
    """The id that a page gave this message, if it came from one."""
    id = get_namespaced_value(message.additional_properties, "ui", "id")
    return id if isinstance(id, str) and message.input_id else None


def file_content(url: str, name: str | None, media_type: str | None) -> dict[str, Any]:
    """Check a posted file, so that an error names it as the user knows it, and return it."""
    with invalid_input(f"the file {preview(name)!r}" if name else "a file"):
        if url.strip() == "data:":  # Some browsers read an empty file as this.
            raise ValueError("the file is empty")
        return {"name": name, **file_fields(url, name, media_type)}


@dataclass
class ChatTurn:
    """One input, and all that was produced until the next."""

    question: Message
    after: str | None
    """The message to fork from, to take this turn back."""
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
        said = (m for m in self.answer if m.role == "assistant" and not is_internal(m))
        return not any(
            message.text.strip()
            or any(isinstance(i, _FILES) or call_of(i) for i in message.contents)
            for message in said
        )

    def updates(self) -> Iterator[AgentResponseUpdate]:
        """Yield the answer as its run streamed it, with the same ending."""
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


async def paced_turns(transcript: list[Message]) -> list[ChatTurn]:
    """As `turns_of`, for a transcript that may be long."""
    return await off_loop(lambda: turns_of(transcript), messages=len(transcript))


def turns_of(transcript: list[Message]) -> list[ChatTurn]:
    turns: list[ChatTurn] = []
    after = None
    for message in transcript:
        is_input = message.input_id and message.role != "tool"
        if page_id(message) or (is_input and _is_shown(message)):
            if turns:
                turns[-1].ending = Notes.of(message).previous
            turns.append(ChatTurn(message, after))
        elif turns and not is_input:
            turns[-1].answer.append(message)
        # A fork from a call keeps its results.
        if is_input or message.role == "assistant":
            after = message.message_id
    return turns


def _is_shown(message: Message) -> bool:
    kinds = (c.TextContent, c.DataContent, c.UriContent)
    return not is_internal(message) and any(isinstance(item, kinds) for item in message.contents)
