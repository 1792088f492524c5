"""Messages, and how their marks change what a model is shown or what a run does."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import Field, model_validator

from perdure.protocol import marks
from perdure.protocol.content import (
    AnyContent,
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
)
from perdure.protocol.values import SPARSE, JsonObject, Text, Wire, now

Role = Literal["system", "user", "assistant", "tool"]


def text_of(contents: Iterable[Content]) -> str:
    return "".join(content.text for content in contents if isinstance(content, TextContent))


class Message(Wire):
    """One message. `input_id` is set on those that a caller sent, to the id of that delivery.

    `created_at` is when a worker finished the message, or took it in as input.
    """

    role: Role
    contents: list[AnyContent]
    message_id: Text | None = None
    author_name: Text | None = None
    input_id: Text | None = None
    created_at: datetime | None = None
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)

    def __init__(
        self,
        role: Role | None = None,
        contents: str | Content | Sequence[str | Content] | None = None,
        **fields: Any,
    ) -> None:
        given = {"role": role, "contents": contents}
        super().__init__(**{k: v for k, v in given.items() if v is not None}, **fields)

    if not TYPE_CHECKING:
        # Otherwise pydantic validates through __init__, and drops `extra="forbid"` on the way.
        __init__.__pydantic_base_init__ = True

    @model_validator(mode="before")
    @classmethod
    def _accept_shorthands(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "content" in data and "contents" not in data:
            data = {("contents" if key == "content" else key): item for key, item in data.items()}
        contents = data.get("contents")
        if isinstance(contents, str | dict | Content):
            contents = [contents]
        if not isinstance(contents, list | tuple):
            return data
        parts = [TextContent(text=part) if isinstance(part, str) else part for part in contents]
        return {**data, "contents": parts}

    @property
    def text(self) -> str:
        return text_of(self.contents)

    @property
    def is_summary(self) -> bool:
        """Whether compaction wrote it, to stand for older messages."""
        return marks.SUMMARY.of(self) is not None

    @property
    def is_interrupted(self) -> bool:
        """Whether it is the text that a cancel kept of a message that the model didn't finish."""
        return bool(marks.INTERRUPTED.of(self))

    @property
    def calls(self) -> list[FunctionCallContent]:
        """The tool calls that need a result from us."""
        return [c for c in self.contents if isinstance(c, FunctionCallContent) and not c.hosted]


def new_id() -> str:
    return secrets.token_hex(10)


def own_input(text: str, input_id: str, properties: Mapping[str, Any] | None = None) -> Message:
    """Return a message that Perdure itself writes to the model, as if a user had sent it.

    The `input_id` keeps it out of the run's response.
    """
    stamp = {"message_id": new_id(), "input_id": input_id, "created_at": now()}
    return Message("user", text, additional_properties=properties or {}, **stamp)


def is_repair(message: Message) -> bool:
    """Whether the message is our own request for a better answer."""
    return marks.is_repair_id(message.input_id)


def is_summary_or_repair(message: Message) -> bool:
    """Whether a run has made this input by itself, and would make it again if it needed it."""
    return message.is_summary or is_repair(message)


def is_internal(message: Message) -> bool:
    """Whether Perdure itself has written this message, for the model alone."""
    is_report = marks.background_mark(message) or marks.RESET.of(message)
    return bool(is_report) or is_summary_or_repair(message)


class Result(NamedTuple):
    """The whole `text` of a result. It is the content at `place`, or else the message's text."""

    call_id: str
    text: str
    place: int | None


def results_in(message: Message) -> list[Result]:
    """The results of our own calls. That of a background call arrives as a user's message."""
    if message.role == "tool":
        numbered = enumerate(message.contents)
        found = ((i, c) for i, c in numbered if isinstance(c, FunctionResultContent))
        return [Result(content.call_id, content.result, index) for index, content in found]
    if background := marks.BACKGROUND.of(message):
        return [Result(background["call_id"], message.text, None)]
    return []


def delivery_id(result_id: str) -> str:
    """The input id of the message that ends the background call with this result id."""
    return f"{result_id}-result"


def after_background(running: dict[str, str], message: Message) -> dict[str, str]:
    """The ids of the calls that run in the background after `message`, by their result ids."""
    if call_id := marks.STARTED.of(message):
        return {**running, message.message_id or "": call_id}
    ended = marks.CANCELS.of(message) or (message.input_id or "").removesuffix("-result")
    return {id: call for id, call in running.items() if id != ended} if ended else running


def workspace_after(messages: Sequence[Message], root: str | None = None) -> str | None:
    """The root of the workspace's snapshot once these messages have followed `root`.

    None stands for a workspace that has never had a file.
    """
    # A model's message can have any marks that middleware gives it.
    counted = (each for each in reversed(messages) if each.role == "tool" or each.input_id)
    return next(filter(None, map(marks.WORKSPACE.of, counted)), root)


Omission = Literal["files", "provider_data", "structure", "all"]
"""How much of a message a model is not shown. Each leaves out what those before it do, and more."""


class Omissions(Wire):
    """What a provider has refused: parts of `messages`, by id, or roles that don't `alternate`."""

    messages: dict[str, Omission] = Field(default_factory=dict)
    alternate: bool = False

    def __or__(self, later: "Omissions") -> "Omissions":
        messages, alternate = self.messages | later.messages, self.alternate or later.alternate
        return Omissions.model_construct(messages=messages, alternate=alternate)


OMISSIONS = marks.Mark[dict[str, Omissions]]("omissions", dict[str, Omissions])


def omissions_in(message: Message) -> dict[str, Omissions]:
    """What had to be left out to get this message from a model, by the model's name."""
    return {} if message.input_id else OMISSIONS.of(message) or {}


def limits_in(message: Message) -> dict[str, int]:
    """How many characters of their results the model is shown from now on, by message id.

    A result's message can have its tool's `max_result`. An answer or a summary lists the results
    that were `shortened` to get it.
    """
    limits = {message.message_id or "": marks.MAX_RESULT.of(message) or 0}
    limits |= marks.SHORTENED.of(message) or {}
    return {id: limit for id, limit in limits.items() if limit > 0}


def interrupted_message(draft: Message) -> Message | None:
    """An unfinished message as plain text, or None if it has no text.

    Providers refuse half a call or unsigned reasoning, and ids and citations that refer to those.
    """
    if not draft.text.strip():
        return None
    return Message(
        "assistant",
        draft.text,
        message_id=draft.message_id,
        author_name=draft.author_name,
        created_at=now(),
        additional_properties=marks.INTERRUPTED.properties(True),
    )


def summary_message(
    message_id: str,
    text: str,
    pinned: Sequence[int],
    recent: int,
    shortened: Mapping[str, int] | None = None,
) -> Message:
    properties = marks.SUMMARY.properties({"pinned": list(pinned), "recent": recent})
    if shortened:
        properties = marks.SHORTENED.properties(dict(shortened), properties)
    return Message(
        "user",
        f"This is a summary of our conversation so far:\n\n{text}",
        message_id=message_id,
        input_id=f"summary-{message_id}",
        created_at=now(),
        additional_properties=properties,
    )


def compacted(window: Sequence[Message], summary: Message) -> list[Message]:
    """What the model sees once `summary` has been added."""
    keeps = marks.SUMMARY.of(summary)
    assert keeps
    return [*(window[index] for index in keeps["pinned"]), summary, *window[keeps["recent"] :]]
