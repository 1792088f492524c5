"""The one projection of a run's updates into a turn's events, without I/O."""

import hashlib
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic_core import to_json

from perdure.gateway.threads.events import (
    Ask,
    Asked,
    CallEnded,
    Delta,
    Ended,
    InputAdded,
    Noticed,
    Restarted,
    StepDone,
    TakesBack,
    TurnEvent,
    Withdrawn,
    calls_in,
    endings_in,
    open_calls,
    with_calls,
)
from perdure.protocol import content as c
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.messages import Message, text_of
from perdure.protocol.response import Fold
from perdure.protocol.status import PendingApproval
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate, RunEvent
from perdure.protocol.values import now


@dataclass
class _StepDraft:
    """The message that the model is writing."""

    id: str | None
    fold: Fold = field(default_factory=Fold)

    def message(self) -> Message:
        """Fold it as if it came whole, as after a reset, which can join texts that were apart."""
        messages, before = self.fold.response().messages, None
        while messages != before:
            before = messages
            messages = Fold(map(AgentResponseUpdate.from_message, before)).response().messages
        return messages[0] if messages else Message("assistant", [], message_id=self.id)


class CallStates:
    """The state of each call of a turn: running, asking for somebody, or ended."""

    def __init__(self) -> None:
        self.asked: dict[str, Ask] = {}
        """The requests that may still wait. A decision is in the log only with its result."""
        self.made_in: dict[str, str] = {}
        """The id of the message that made each call."""
        self._owners: dict[str, str | None] = {}
        """The call behind each request. A sub-agent's request, or a late one, has another id."""
        self._sub_agents: dict[str | None, str | None] = {}
        self._open: set[str] = set()
        self._endings: dict[str, bytes] = {}
        self._unannounced: list[str] = []
        self._places_due = 0

    def are_at_rest(self, waiting: Collection[str], in_line: int = 0) -> bool:
        """Whether no call of the step is running, given the ids of the requests that wait.

        `in_line` counts the calls that wait for one of the others.
        """
        return len(self._open - {self._owners.get(id) for id in waiting}) <= in_line

    def begin_step(self, message: Message, *, may_ask: bool) -> Iterator[TurnEvent]:
        for id in calls_in(message):
            self.made_in[id] = message.message_id or ""
            self._endings.pop(id, None)
        self._open = set(open_calls(message))
        # Each of several open calls gets an update at once, which has its request if there is one.
        self._places_due = len(self._open) if len(self._open) > 1 else 0
        yield from self._take(message, may_ask=may_ask)

    def add_reply(self, message: Message) -> Iterator[TurnEvent]:
        """Take a result, a decision, a request for one, or only the place for them."""
        self._places_due -= 1
        yield from self._take(message, may_ask=True)

    def add_event(self, update: AgentResponseUpdate, event: RunEvent) -> Iterator[TurnEvent]:
        if request := event.approval or event.call:
            own = request.call_id
            for late in update.contents:
                if isinstance(late, c.FunctionApprovalRequestContent):
                    own, request = late.function_call.call_id, _whole(request, late)
            self._ask(request, self._sub_agents.get(event.run_id) if event.run_id else own)
            yield from self._announce()
        elif event.type == "sub_agent_started":
            self._sub_agents[event.run_id] = event.call_id
        elif event.type == "sub_agent_answered":
            self._forget_requests(self._sub_agents.get(event.run_id))

    def _take(self, message: Message, *, may_ask: bool) -> Iterator[TurnEvent]:
        for item, call in with_calls(message) if may_ask else ():
            if isinstance(item, c.UserInputRequest) and call and call.id in self._open:
                self._ask(_whole(PendingApproval(call_id=call.id, name=call.name), item), call.id)
        for ended in endings_in(message):
            # A client fails at the result of a call that it hasn't seen, such as an earlier run's.
            if ended.call_id in self.made_in:
                yield from self._end(ended)
        if self._places_due <= 0:
            yield from self._announce()

    def _end(self, ended: CallEnded) -> Iterator[TurnEvent]:
        self._open.discard(ended.call_id)
        digest = _digest(ended)
        if self._endings.get(ended.call_id) != digest:
            self._endings[ended.call_id] = digest
            self._forget_requests(ended.call_id)
            yield ended

    def _ask(self, request: Ask, owner: str | None) -> None:
        self.asked[request.call_id] = request
        self._owners[request.call_id] = owner
        self._unannounced.append(request.call_id)

    def _announce(self) -> Iterator[TurnEvent]:
        ids, self._unannounced = dict.fromkeys(self._unannounced), []
        if requests := [self.asked[id] for id in ids if id in self.asked]:
            yield Asked(requests)

    def _forget_requests(self, owner: str | None) -> None:
        for id in [id for id in self.asked if self._owners[id] == owner]:
            del self.asked[id], self._owners[id]


class Projection:
    """Turns the updates of one turn into its events.

    Each message of the model is a step, which is final once it has a finish reason or a successor.
    It raises the run's error at its end, and `stream_rewritten` if the run takes back more than the
    client can.
    """

    def __init__(self, takes_back: TakesBack) -> None:
        self.calls = CallStates()
        self.finish_reason: str | None = None
        self._takes_back = takes_back
        self._draft: _StepDraft | None = None
        self._final: list[bytes] = []
        """A digest of each step, so that a response doesn't keep the whole run in memory."""
        self._places: dict[str | None, int] = {}
        self._reached = 0
        """How many steps the log has come to. It falls back to 0 when the run is reset."""

    @property
    def may_wait(self) -> bool:
        """Whether the run may be waiting for somebody at this point of its updates."""
        return bool(self.calls.asked) and not (self._draft or self._is_repeating)

    @property
    def _is_repeating(self) -> bool:
        return self._reached < len(self._final)

    @property
    def _shows_draft(self) -> bool:
        return self._takes_back != "nothing" and not self._is_repeating

    def add(self, update: AgentResponseUpdate) -> Iterator[TurnEvent]:
        if update.event:
            yield from self._event(update, update.event)
            return
        self.finish_reason = update.finish_reason or self.finish_reason
        if update.input_id or update.role not in (None, "assistant"):
            yield from self._finish_step()
            if self._is_repeating:
                return
            if update.input_id:
                yield InputAdded(message_of(update))
            else:
                yield from self.calls.add_reply(message_of(update))
        elif (
            update.message_id and self._places.get(update.message_id, self._reached) < self._reached
        ):
            self._check_unchanged(update)
        else:
            yield from self._write(update)

    def end(self) -> Iterator[TurnEvent]:
        """Finish a turn whose updates have ended without an error."""
        yield from self._finish_step()
        if self._is_repeating:
            raise _rewritten()
        yield Ended(self.finish_reason)

    def _event(self, update: AgentResponseUpdate, event: RunEvent) -> Iterator[TurnEvent]:
        if event.type == "start":
            yield from self._restart()
        elif event.type == "end":
            if event.kind != "completed":
                raise RunError(event.kind or "internal", event.message)
        else:
            if not event.approval:
                yield Noticed(_with_time_left(update, event))
            yield from self.calls.add_event(update, event)

    def _restart(self) -> Iterator[TurnEvent]:
        draft, self._draft = self._draft, None
        if draft and self._shows_draft:
            yield Withdrawn(Message("assistant", [], message_id=draft.id))
        self._reached = 0
        if self._takes_back == "steps":
            self.calls, self._final, self._places = CallStates(), [], {}
            yield Restarted()

    def _write(self, update: AgentResponseUpdate) -> Iterator[TurnEvent]:
        contents: list[c.Content] = [
            item for item in update.contents if not isinstance(item, c.UsageContent)
        ]
        if not self._draft or update.message_id not in (None, self._draft.id):
            if not contents:
                return
            yield from self._finish_step()
        draft = self._draft = self._draft or _StepDraft(update.message_id)
        draft.fold.add(update)
        if any(getattr(item, "merge_mode", None) == "replace" for item in (update, *contents)):
            message = draft.message()
            if self._shows_draft:
                yield Withdrawn(message)
            self._draft = draft if message.contents else None
        elif contents and self._shows_draft:
            yield Delta(draft.id, contents)
        if update.finish_reason:
            yield from self._finish_step(may_ask=update.finish_reason not in CUT_OFF)

    def _finish_step(self, *, may_ask: bool = False) -> Iterator[TurnEvent]:
        draft, self._draft = self._draft, None
        if not draft or not (message := draft.message()).contents:
            return
        if not self._is_repeating:
            self._final.append(_look(message))
            yield StepDone(message)
            yield from self.calls.begin_step(message, may_ask=may_ask)
        elif _look(message) != self._final[self._reached]:
            raise _rewritten()
        self._places[draft.id] = self._reached
        self._reached += 1

    def _check_unchanged(self, update: AgentResponseUpdate) -> None:
        unchanged = self._final[self._places[update.message_id]]
        if update.merge_mode == "append":
            unchanged = _look(Message("assistant", []))
        if _look(_StepDraft(update.message_id, Fold([update])).message()) != unchanged:
            raise _rewritten()


class PlainText:
    """A turn's text for a client that can only append, whether it gets drafts or whole steps."""

    def __init__(self) -> None:
        self._sent: list[str] = []

    def add(self, event: TurnEvent) -> str:
        """Return the new text. Raise if the turn fails, or takes back text that has been sent."""
        match event:
            case Delta(contents=contents):
                self._sent.append(text_of(contents))
                return self._sent[-1]
            case Withdrawn(draft=message) | StepDone(message=message):
                # A draft can be written anew with the same text, as when it gains citations.
                sent = "".join(self._sent)
                if not message.text.startswith(sent):
                    reason = "the run has withdrawn text that was sent"
                    raise PerdureError("stream_rewritten", reason)
                self._sent = [message.text] if isinstance(event, Withdrawn) else []
                return message.text[len(sent) :]
            case Ended(error=PerdureError() as error):
                raise error
        return ""


def _whole(ask: Ask, request: c.Content) -> Ask:
    """Give an approval the arguments of its request, which the log has at any size."""
    if isinstance(request, c.FunctionApprovalRequestContent):
        with suppress(ValueError):
            arguments = request.function_call.parse_arguments()
            return ask.model_copy(update={"arguments": arguments, "truncated": False})
    return ask


def _with_time_left(update: AgentResponseUpdate, event: RunEvent) -> RunEvent:
    """Shorten a wait by the whole seconds that have passed, so that a replay tells the truth."""
    if not (event.delay and update.created_at):
        return event
    passed = max((now() - update.created_at).total_seconds(), 0)
    left = event.delay - math.floor(passed) if passed < event.delay else 0
    return event.model_copy(update={"delay": left})


def message_of(update: AgentResponseUpdate) -> Message:
    """Return the message of an input or a result, which comes whole in one update."""
    return Message(
        update.role or "user",
        update.contents,
        message_id=update.message_id,
        input_id=update.input_id,
        additional_properties=update.additional_properties,
    )


def _look(message: Message) -> bytes:
    """Digest what a front end shows of a step."""
    contents = message.contents
    thoughts = "".join(item.text for item in contents if isinstance(item, c.TextReasoningContent))
    files = [item.uri for item in contents if isinstance(item, c.DataContent | c.UriContent)]
    return _digest([message.text, thoughts, files, calls_in(message), endings_in(message)])


def _digest(value: object) -> bytes:
    return hashlib.sha256(to_json(value)).digest()


def _rewritten() -> PerdureError:
    return PerdureError(
        "stream_rewritten", "the run has taken back a step that was sent as final; load it again"
    )
