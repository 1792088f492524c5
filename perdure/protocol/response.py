"""What a run returns, how updates fold into it, and how it fits in a workflow result.

The worker, the client and the tests all use this one fold.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate, chain
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from perdure.protocol import marks
from perdure.protocol.annotations import shifted
from perdure.protocol.attachments import File, files_in, without_files
from perdure.protocol.content import (
    CodeInterpreterToolCallContent,
    CodeInterpreterToolResultContent,
    Content,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    Streamed,
    TextContent,
    TextReasoningContent,
    UsageContent,
    UserInputRequest,
)
from perdure.protocol.messages import Message, Role
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Costed, Spent, Usage
from perdure.protocol.values import (
    SPARSE,
    JsonObject,
    Wire,
    merge_properties,
    shorten,
)


def answer_of(message: Message) -> str:
    parts = [content for content in message.contents if isinstance(content, TextContent)]
    return "".join(part.text for part in parts if not part.is_commentary)


def partial_text_of(message: Message) -> str | None:
    """The text of an answer that failed its run by being cut off. None for any other message."""
    is_partial = marks.CUT_OFF.of(message)
    return answer_of(message) if is_partial and not message.input_id else None


def assistant_messages(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.role == "assistant"]


def produced_in(messages: Sequence[Message]) -> list[Message]:
    """A run's messages as its response has them: without input, and with their files apart."""
    return [without_files(message) for message in messages if not message.input_id]


def running_total(usage: Usage, cost: float) -> UsageContent:
    """What a run has spent so far, as its stream reports it."""
    totals = Spent(usage=usage, cost=cost).totals()
    return UsageContent(
        usage_details=totals["usage"],
        cost=totals["cost"],
        known_cost=totals["known_cost"],
        merge_mode="replace",
    )


class AgentResponse(Costed):
    """What a run produced.

    `head` is the id of the transcript's last message. `response_id` is the run's first Temporal
    run id, which tells the runs of one session apart. `files` are what its tools, and those of its
    sub-agents, attached for the user. `cost` is that of `usage`, in US dollars. It is None if
    any part of it is unknown, and `known_cost` is the part that is known.
    """

    messages: list[Message] = Field(default_factory=list)
    files: Annotated[list[File], SPARSE] = Field(default_factory=list)
    value: Any = None
    usage: Usage = Field(default_factory=Usage)
    finish_reason: str | None = None
    head: str | None = None
    response_id: str | None = None
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)

    @classmethod
    def from_updates(cls, updates: Iterable[AgentResponseUpdate]) -> "AgentResponse":
        """Fold a run's updates. The result equals the run's response, apart from `head`."""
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


_GROWING_FIELDS = ("text", "arguments", "inputs", "outputs")
_JoinedByCallId = (
    FunctionCallContent | CodeInterpreterToolCallContent | CodeInterpreterToolResultContent
)


class _Item:
    """One content item that is being folded. It joins its fragments once, in linear time."""

    def __init__(self, first: Content) -> None:
        self.fields: dict[str, Any] = {**first.__dict__, "annotations": [*first.annotations]}
        self.first = first
        self.growing = next((name for name in _GROWING_FIELDS if name in self.fields), "")
        self.pieces: list[Any] = [self.fields.get(self.growing, "")]
        self.length = len(self.pieces[0])

    def continues_with(self, fragment: Content) -> bool:
        if not isinstance(fragment, TextContent | TextReasoningContent):
            return False
        if fragment.type != self.first.type:
            return False
        if fragment.id and self.fields["id"] and fragment.id != self.fields["id"]:
            return False
        if isinstance(fragment, TextContent) and isinstance(self.first, TextContent):
            same_id = bool(fragment.id and self.fields["id"])
            # A refusal's later fragments need not repeat the mark if they name the item.
            return fragment.is_refusal == self.first.is_refusal or (
                same_id and self.first.is_refusal
            )
        return True

    def add(self, fragment: Streamed) -> None:
        if fragment.merge_mode == "replace":
            self.pieces, self.length = [], 0
            self.fields["annotations"] = []
        piece = getattr(fragment, self.growing, "")
        for name, value in fragment.__dict__.items():
            if not value or name == self.growing:
                continue
            if name == "annotations":
                # Regions count from the start of their fragment, or of the item if it has no text.
                shift = self.length if piece else 0
                self.fields[name].extend(shifted(note, shift) for note in value)
            elif name == "additional_properties":
                self.fields[name] = merge_properties(value, self.fields[name])
            else:
                self.fields[name] = value
        self.pieces.append(piece)
        self.length += len(piece)

    def content(self) -> Content:
        if not isinstance(self.first, Streamed):
            return self.first
        fields = {**self.fields, "annotations": [*self.fields["annotations"]], "merge_mode": None}
        if self.growing:
            fields[self.growing] = _join(
                [piece for piece in self.pieces if piece] or self.pieces[:1]
            )
        return self.first.model_copy(update=fields)


def _join(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], list):
        nested = _Draft("assistant", None, None, None)
        for content in chain.from_iterable(pieces):
            nested.add(content)
        return [item.content() for item in nested.items]
    if all(isinstance(piece, dict) for piece in pieces):
        return {key: value for piece in pieces for key, value in piece.items()}
    if any(isinstance(piece, dict) for piece in pieces):
        raise TypeError("one call's arguments came both as text and as a mapping; send one kind")
    return "".join(pieces)


@dataclass
class _Draft:
    """One message that is being folded."""

    role: Role
    message_id: str | None
    author_name: str | None
    input_id: str | None
    created_at: datetime | None = None
    properties: dict[str, Any] = field(default_factory=dict)
    items: list[_Item] = field(default_factory=list)
    calls: dict[tuple[str, str], _Item] = field(default_factory=dict)
    last_text: _Item | None = None

    def continues_with(self, update: AgentResponseUpdate) -> bool:
        names = {self.author_name, update.author_name} - {None}
        return (update.role or self.role) == self.role and len(names) < 2

    def clear(self) -> None:
        self.properties, self.items, self.calls, self.last_text = {}, [], {}, None
        self.created_at = None

    def add(self, content: Content) -> None:
        if isinstance(content, _JoinedByCallId):
            key = (content.type, content.call_id)
            if key in self.calls:
                return self.calls[key].add(content)
            self.calls[key] = _Item(content)
            return self.items.append(self.calls[key])
        previous = self.items[-1] if self.items else None
        if isinstance(content, TextContent) and content.annotations and not content.text:
            previous = self.last_text  # Citations can come after a call that followed their text.
        if isinstance(content, Streamed) and previous and previous.continues_with(content):
            return previous.add(content)
        self.items.append(_Item(content))
        if isinstance(content, TextContent):
            self.last_text = self.items[-1]
        return None

    def message(self) -> Message:
        return Message(
            self.role,
            [item.content() for item in self.items],
            message_id=self.message_id,
            author_name=self.author_name,
            input_id=self.input_id,
            created_at=self.created_at,
            additional_properties=self.properties,
        )


class Fold:
    """Collects updates. Messages keep the order in which their ids first appeared."""

    def __init__(self, updates: Iterable[AgentResponseUpdate] = ()) -> None:
        self._response_id: str | None = None
        self._start()
        for update in updates:
            self.add(update)

    def _start(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_id: dict[str, _Draft] = {}
        self._usage = Usage()
        self._costs = Costed()
        self.finish_reason: str | None = None
        self._value: Any = None

    def add(self, update: AgentResponseUpdate) -> None:
        self._response_id = update.response_id or self._response_id
        if update.event:
            if update.event.type == "start":
                self._start()
            return
        if update.finish_reason:
            self.finish_reason, self._value = update.finish_reason, update.value
        draft = self._draft_for(update)
        if update.merge_mode == "replace":
            draft.clear()
        draft.created_at = update.created_at or draft.created_at
        if update.additional_properties:
            draft.properties = merge_properties(draft.properties, update.additional_properties)
        for content in update.contents:
            if not isinstance(content, UsageContent):
                draft.add(content)
            elif content.merge_mode == "replace":
                self._usage = content.usage_details
                self._costs = content
            else:
                self._usage += content.usage_details

    def response(self) -> AgentResponse:
        """The response so far. Input and emptied messages are no part of it."""
        messages = [draft.message() for draft in self._drafts if draft.items]
        return AgentResponse(
            messages=produced_in(messages),
            files=files_in(messages),
            usage=self._usage,
            cost=self._costs.cost,
            known_cost=self._costs.known_cost,
            finish_reason=self.finish_reason,
            value=self._value,
            response_id=self._response_id,
        )

    def _draft_for(self, update: AgentResponseUpdate) -> _Draft:
        draft = self._by_id.get(update.message_id or "")
        if draft is None and self._drafts:
            last = self._drafts[-1]
            if not (update.message_id and last.message_id) and last.continues_with(update):
                draft = last
        if draft is None:
            draft = _Draft(update.role or "assistant", None, None, update.input_id)
            self._drafts.append(draft)
        draft.author_name = update.author_name or draft.author_name
        if update.message_id:
            draft.message_id = update.message_id
            self._by_id[update.message_id] = draft
        return draft


FIELD_BYTES = 400_000


def to_result(response: AgentResponse, too_large: Sequence[str] = ()) -> dict[str, Any]:
    """Oversized fields are cut or emptied, and named in `truncated`. The stream has them whole.

    `messages` and `files` can be known to be `too_large` without having been loaded.
    """
    emptied: dict[str, list[object]] = {}
    if "messages" in too_large or not _fits(message.to_json() for message in response.messages):
        emptied["messages"] = []
    # Files get the room that the messages leave.
    kept: list[Wire] = [] if emptied else [*response.messages]
    together = (item.to_json() for item in (*kept, *response.files))
    if "files" in too_large or (response.files and not _fits(together)):
        emptied["files"] = []
    bounded = response.model_copy(update=emptied)
    result = {**bounded.to_dict(), "text": response.text, "answer": response.answer}
    truncated = list(emptied)
    for name in ("text", "answer", "value"):
        if not _fits([to_json(result.get(name))]):
            # No character takes more than six bytes of JSON.
            result[name] = None if name == "value" else result[name][: FIELD_BYTES // 6]
            truncated.append(name)
    return {**result, "truncated": truncated} if truncated else result


def bounded_text(text: str) -> str:
    """The text, cut if it is too large for a payload."""
    return text if _fits([to_json(text)]) else shorten(text, FIELD_BYTES // 6)


def without_content(result: dict[str, Any]) -> dict[str, Any]:
    """Shorten a sub-agent's result for its caller's history. The store has the whole answer."""
    brief = {"messages": [], "text": "", "answer": result["answer"][:2000], "value": None}
    if "files" in result or "files" in result.get("truncated", ()):
        brief["files"] = []
    return {**result, **brief, "truncated": list(brief)}


def _fits(pieces: Iterable[bytes]) -> bool:
    return all(size <= FIELD_BYTES for size in accumulate(map(len, pieces)))
