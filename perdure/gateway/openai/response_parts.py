"""Cutting a run into responses, without I/O.

A response ends where its run needs the caller, and the next one begins there. Both places follow
from the run's log alone, and not from when it is read, so all readers find the same responses.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from pydantic import Field

from perdure.gateway.openai.tally import RunTally
from perdure.gateway.threads import events as e
from perdure.gateway.threads.asks import key_of
from perdure.gateway.threads.projection import message_of
from perdure.protocol import marks
from perdure.protocol.attachments import FILES
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.messages import Message, is_repair
from perdure.protocol.state_changes import changes_in
from perdure.protocol.status import PendingCall
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import Wire

PREFIX = "resp_"
SERVER_LABEL = "perdure"
"""The server that a request for approval names. The protocol has approvals only for MCP's tools."""
_OWN_ID = re.compile(r"(resp_[0-9a-f]{24})(?:_([1-9][0-9]{0,8}))?")
_IN_ITEM_ID = "([0-9a-f]{24}(?:_[1-9][0-9]{0,8})?)"
_REQUEST_ID = re.compile(f"(?:call|mcpr|ask)_{_IN_ITEM_ID}-[0-9]+")
_ITEM_ID = re.compile(f"(?:msg|ig|fc_call|mcpr|ask)_{_IN_ITEM_ID}-")
_UNSHOWN = '{"perdure": "The arguments are too large to show."}'
_EFFECTS: tuple[marks.Mark[Any], ...] = (
    *(marks.WORKSPACE, marks.BRANCH, FILES),
    *(marks.HANDOFF, marks.ENDS_RUN, marks.STARTED, marks.CANCELS),
)


class ResponseId(NamedTuple):
    """A response: the `part` of a run that follows so many waits for the caller."""

    run: str
    part: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _OWN_ID.fullmatch(text)
        return cls(found[1], int(found[2] or 0)) if found else cls(text)

    @classmethod
    def behind(cls, request_id: object) -> Self | None:
        """Return the response that has made the request with this id, if one of ours has."""
        found = _REQUEST_ID.fullmatch(request_id) if isinstance(request_id, str) else None
        return cls.parse(PREFIX + found[1]) if found else None

    @classmethod
    def of_item(cls, item_id: str) -> Self | None:
        """Return the response whose output has the item with this id, if it is one of ours."""
        found = _ITEM_ID.match(item_id)
        return cls.parse(PREFIX + found[1]) if found else None

    def item_id(self, kind: str, name: object) -> str:
        """Name an item of the output, so that a reference to it leads back here."""
        return f"{kind}_{str(self).removeprefix(PREFIX)}-{name}"

    @property
    def is_own(self) -> bool:
        """Whether this API has started the run. Any other run is one response, however it waits."""
        return bool(_OWN_ID.fullmatch(self.run))

    @property
    def next(self) -> "ResponseId":
        return ResponseId(self.run, self.part + 1)

    def __str__(self) -> str:
        return f"{self.run}_{self.part}" if self.part else self.run


class ResponseNotes(Wire):
    """What a request has said about its response. It is stored with the run's first message."""

    created_at: int = 0
    background: bool = False
    store: bool = True
    is_live: bool = False
    """Whether its first reader got drafts, and so counted other events than later readers do."""
    previous: str | None = None
    metadata: dict[str, str] = Field(default_factory=dict)
    functions: list[str] = Field(default_factory=list)
    """The names of the caller's own functions."""
    instructions: str | None = None
    """A digest of the caller's instructions."""

    def attach(self, message: Message) -> Message:
        properties = marks.RESPONSE.properties(self.to_dict(), message.additional_properties)
        return message.model_copy(update={"additional_properties": properties})

    @classmethod
    def of(cls, update: Message | AgentResponseUpdate) -> Self:
        began = {"created_at": int(update.created_at.timestamp())} if update.created_at else {}
        try:
            return cls.model_validate({**began, **(marks.RESPONSE.of(update) or {})})
        except ValueError:  # A caller's input can have any properties.
            return cls.model_validate(began)


class CallerAsk(NamedTuple):
    """What a response asks of its caller. Its `id` names that response, which histories don't."""

    id: str
    ask: e.Ask
    arguments: str

    @property
    def is_unshown(self) -> bool:
        """Whether it came without its arguments, so that no reply to it can approve."""
        return self.ask.truncated and self.arguments == _UNSHOWN

    @property
    def is_function(self) -> bool:
        return isinstance(self.ask, PendingCall) and not self.ask.is_question

    @property
    def is_question(self) -> bool:
        return isinstance(self.ask, PendingCall) and self.ask.is_question


@dataclass
class Requested:
    """The last event of a response whose run goes on once the caller has replied."""

    requests: list[CallerAsk]


@dataclass
class FinalMessage:
    """A message of the model is final, and is no answer that the run has rejected."""

    message: Message
    value: object = None
    """Its structured value, if it has one."""


PartEvent = e.Delta | e.Withdrawn | e.CallEnded | e.Noticed | FinalMessage | Requested | e.Ended


@dataclass
class LatestStep:
    """The model's latest message, and what has become of its calls."""

    message: Message
    after: str | None
    """The message to fork from, to take this step back."""
    ended: dict[str, e.CallEnded] = field(default_factory=dict)
    with_effects: set[str] = field(default_factory=set)
    """The calls whose results have done more than their text says."""

    def can_be_copied(self, replaced: Iterable[str]) -> bool:
        """Whether the step would lose nothing as a fork's input, with other results for some calls.

        Only what a worker has written can change the workspace, the state or the agent.
        """
        return not (changes_in(self.message) or self.with_effects.difference(replaced))


class PartCutter:
    """Picks the events of one response out of those of its run.

    It must `observe` each update before it is given the events that the projection makes of it.
    """

    def __init__(self, id: ResponseId, notes: ResponseNotes | None = None) -> None:
        self.id = id
        self.notes = notes or ResponseNotes()
        self.has_begun = False
        """Whether the log has come to the run's input, and so to its notes."""
        self.head: str | None = None
        """The message to fork from, to keep all that has been read."""
        self.step: LatestStep | None = None
        self.resumed: LatestStep | None = None
        """The step at which the response before this one has ended."""
        self.has_outside_work = False
        """Whether a cancel of the run could end a background call, or a remote agent's task."""
        self.tally = RunTally()
        self._part = 0
        self._asked: dict[str, e.Ask] = {}
        self._made_in: dict[str, str] = {}
        self._shown: set[str] = set()
        self._held: FinalMessage | None = None

    @property
    def is_inside(self) -> bool:
        return self._part == self.id.part

    def observe(self, update: AgentResponseUpdate) -> None:
        """Take from an update what the projection leaves out."""
        if update.input_id and not self.has_begun:
            self.has_begun, self.notes = True, ResponseNotes.of(update)
        self.tally.add(update)
        self.has_outside_work |= bool(marks.STARTED.of(update) or marks.REMOTE_TASK.of(update))
        if self.step and update.role == "tool" and not update.input_id:
            result = message_of(update)
            if changes_in(result) or any(mark.of(result) for mark in _EFFECTS):
                self.step.with_effects.update(each.call_id for each in e.endings_in(result))

    def add(self, event: e.TurnEvent) -> list[PartEvent]:
        """Return what this response shows of the event."""
        shown = list(self._take(event))
        if requests := self._due():
            shown.append(Requested(requests))
        if self.is_inside:
            return shown
        if requests:
            self._part, self.resumed = self._part + 1, self.step
            self.tally.begin_response()
        return []

    def _take(self, event: e.TurnEvent) -> Iterator[PartEvent]:
        match event:
            case e.InputAdded(message=message):
                self.head = message.message_id
                yield from self._release(is_rejected=is_repair(message))
            case e.StepDone(message=message):
                yield from self._release()
                self.step, self.head = LatestStep(message, self.head), message.message_id
                self._made_in |= dict.fromkeys(e.calls_in(message), message.message_id or "")
                # What follows an answer shows whether the run has taken it, or has it repaired.
                self._held = FinalMessage(message, self.tally.value)
                if e.open_calls(message):
                    yield from self._release()
            case e.Asked(requests=requests) if self.id.is_own:
                new = (each for each in requests if not self._was_shown(each))
                self._asked |= {each.call_id: each for each in new if _is_for_caller(each)}
            case e.CallEnded():
                if self.step:
                    self.step.ended[event.call_id] = event
                self._asked.pop(event.call_id, None)
                yield event
            case e.Noticed() if event.event.type == "paused":
                yield event
            case e.Delta() | e.Withdrawn():
                yield from self._release()
                yield event
            case e.Ended(error=error):
                self._asked.clear()
                yield from self._release(is_rejected=not _leaves_answer(error))
                yield event

    def _release(self, *, is_rejected: bool = False) -> Iterator[PartEvent]:
        held, self._held = self._held, None
        if held and is_rejected:
            yield e.Withdrawn(Message("assistant", [], message_id=held.message.message_id))
        elif held:
            yield held

    def _was_shown(self, ask: e.Ask) -> bool:
        return key_of(ask, self._made_in) in self._shown

    def _due(self) -> list[CallerAsk]:
        """Return the requests that end a response here.

        Calls of the caller's functions come one by one, and go out together. No other call is
        waited for, since it may take days.
        """
        if not (self._asked and self.step):
            return []
        calls, known = e.calls_in(self.step.message), {*self._asked, *self.step.ended}
        own = (call for call in self.step.message.calls if call.name in self.notes.functions)
        coming = (
            PendingCall(call_id=c.call_id, name=c.name) for c in own if c.call_id not in known
        )
        if not all(map(self._was_shown, coming)):
            return []
        places = {id: place for place, id in enumerate(calls)}
        asks = sorted(self._asked.values(), key=lambda ask: places.get(ask.call_id, len(places)))
        self._shown |= {key_of(ask, self._made_in) for ask in asks}
        self._asked = {}
        response = ResponseId(self.id.run, self._part)
        return [
            CallerAsk(response.item_id(_kind(ask), n), ask, _arguments(ask, calls))
            for n, ask in enumerate(asks)
        ]


def _leaves_answer(error: PerdureError | None) -> bool:
    """Whether the model's last message stands. After a broken read, that is not known."""
    return not error or (isinstance(error, RunError) and error.kind != "invalid_output")


def _is_for_caller(ask: e.Ask) -> bool:
    """Whether the caller is to reply. Other systems answer an agent's own external tools."""
    if not isinstance(ask, PendingCall):
        return True
    return ask.is_question or (ask.is_for_caller and not ask.run_id)


def _kind(ask: e.Ask) -> str:
    if not isinstance(ask, PendingCall):
        return "mcpr"
    return "ask" if ask.is_question else "call"


def _arguments(ask: e.Ask, calls: dict[str, e.ShownCall]) -> str:
    """Return a request's arguments as JSON. The call has those that the request leaves out."""
    call = None if ask.arguments or ask.run_id else calls.get(ask.call_id)
    if ask.truncated and not call:
        return _UNSHOWN
    return e.as_text(call.arguments if call else ask.arguments) or "{}"
