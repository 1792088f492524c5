"""From updates to UI message chunks, without I/O."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from pydantic_core import to_json

from perdure.gateway.ui.approvals import Request, Requests
from perdure.gateway.ui.step import Step, parts_of, sources
from perdure.gateway.ui.tools import Call, Chunk, attachment, call_of, outcomes, readable
from perdure.protocol import content as c
from perdure.protocol.attachments import files_in
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.protocol.status import PendingCall
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate, RunEvent

Retries: TypeAlias = Literal["hold", "reset"]

_Approval = c.FunctionApprovalRequestContent | c.FunctionApprovalResponseContent


@dataclass
class _Draft:
    id: str | None
    fold: Fold = field(default_factory=Fold)

    def message(self) -> Message:
        """As it folds when sent whole, as after a reset, which can join texts that were apart."""
        messages, before = self.fold.response().messages, None
        while messages != before:
            before = messages
            messages = Fold(map(AgentResponseUpdate.from_message, before)).response().messages
        return messages[0] if messages else Message("assistant", [])


class Translator:
    """Each message of the model is a step, final once it has a finish reason or a successor.

    Raises `stream_rewritten` if the run changes a step that the client has as final.
    """

    def __init__(self, retries: Retries) -> None:
        if retries not in get_args(Retries):
            raise ValueError(f"retries is 'hold' or 'reset', not {retries!r}")
        self.finish_reason: str | None = None
        self.message_id = ""
        """The id of the latest message that is final, whose calls can be handed over."""
        self._is_live = retries == "reset"
        self._step = Step(0)
        self._draft: _Draft | None = None
        self._final: list[bytes] = []  # Digests, so that a reader doesn't keep the whole run.
        self._places: dict[str | None, int] = {}
        self._reached = 0  # Short of `_final` while a run that was reset repeats its messages.
        self._outcomes: dict[str, bytes | None] = {}
        self._replies: set[str | None] = set()
        self._files: set[str] = set()
        self._calls: dict[str, Call] = {}
        self._open_items = 0
        self._requests = Requests()

    def add(self, update: AgentResponseUpdate) -> Iterator[Chunk]:
        if update.event:
            yield from self._event(update.event)
            return
        self.finish_reason = update.finish_reason or self.finish_reason
        if update.input_id or update.role not in (None, "assistant"):
            yield from self._finish_step()
            if not update.input_id:
                yield from self._reply(update)
        elif (
            update.message_id and self._places.get(update.message_id, self._reached) < self._reached
        ):
            self._check_unchanged(update)
        else:
            yield from self._write(update)

    def questions(self) -> list[Request]:
        """Take the requests for approval, once all of their message's have come."""
        # Several open items each get an update at once, which has the request if there is one.
        if self._open_items > 1 and len(self._replies) < self._open_items:
            return []
        taken, self._requests.unasked = self._requests.unasked, []
        return taken

    def hand_over(self, pending: PendingCall) -> Iterator[Chunk]:
        """Send a call again as the browser's own, which makes `useChat` call `onToolCall`."""
        if call := self._calls.get(pending.call_id):
            # An approval can have replaced the arguments.
            call = call if pending.truncated else call._replace(arguments=pending.arguments)
            yield {**call.available(), "providerExecuted": False}

    def complete(self) -> Iterator[Chunk]:
        yield from self._finish_step()
        if self._is_repeating:
            raise _rewritten()

    def withdraw(self) -> Iterator[Chunk]:
        """Take back a step that will never be final."""
        self._draft = None
        yield from self._step.show([])

    @property
    def _is_repeating(self) -> bool:
        return self._reached < len(self._final)

    def _event(self, event: RunEvent) -> Iterator[Chunk]:
        if event.type == "start":
            self._reached = 0
            yield from self.withdraw()
        elif event.type == "approval" and (asked := event.approval):
            yield from self._finish_step()
            link = {"consent_link": asked.consent_link} if asked.consent_link else None
            self._requests.add(
                asked.call_id, Call(asked.call_id, asked.name, link or asked.arguments)
            )
        elif event.type != "end":
            data = {name: value for name, value in event.to_dict().items() if name != "type"}
            yield {"type": f"data-{event.type}", "data": readable(data), "transient": True}

    def _write(self, update: AgentResponseUpdate) -> Iterator[Chunk]:
        contents = [item for item in update.contents if not isinstance(item, c.UsageContent)]
        if self._draft and update.message_id not in (None, self._draft.id):
            if not contents:
                return
            yield from self._finish_step()
        draft = self._draft = self._draft or _Draft(update.message_id)
        draft.fold.add(update)
        if self._is_live and not self._is_repeating:
            if any(getattr(item, "merge_mode", None) == "replace" for item in (update, *contents)):
                yield from self._step.show(parts_of(draft.message()))
            else:
                for content in contents:
                    yield from self._step.extend(content)
        if update.finish_reason:
            yield from self._finish_step(may_ask=update.finish_reason not in CUT_OFF)

    def _finish_step(self, *, may_ask: bool = False) -> Iterator[Chunk]:
        draft, self._draft = self._draft, None
        if not draft or not (message := draft.message()).contents:
            return
        if self._is_repeating:
            if _look(message) != self._final[self._reached]:
                raise _rewritten()
        else:
            self.message_id = draft.id or ""
            yield from self._send(message, may_ask)
            self._final.append(_look(message))
        self._places[draft.id] = self._reached
        self._reached += 1

    def _send(self, message: Message, may_ask: bool) -> Iterator[Chunk]:
        parts = parts_of(message)
        self._outcomes.update({part.call.id: None for part in parts if part.call})
        self._calls = {part.call.id: part.call for part in parts if part.call}
        self._requests.next_step()
        asking = [item for item in message.contents if isinstance(item, c.UserInputRequest)]
        for index, item in enumerate(asking if may_ask else (), len(message.calls)):
            if call := call_of(item, index):
                self._requests.add(call.id)
        self._open_items, self._replies = len(message.calls) + len(asking), set()
        yield from self._step.finish(parts, [*self._settle(message), *sources(message)])
        self._step = Step(len(self._final) + 1)

    def _reply(self, update: AgentResponseUpdate) -> Iterator[Chunk]:
        """A result, a decision, a request for one, or only the place for them."""
        if self._is_repeating:
            return
        self._replies.add(update.message_id)
        for item in update.contents:
            if isinstance(item, _Approval) and item.id in self._outcomes:
                self._requests.add(item.id)
        yield from self._settle(Message("tool", update.contents))
        for chunk in map(attachment, files_in([update])):
            if chunk["id"] not in self._files:
                self._files.add(chunk["id"])
                yield chunk

    def _settle(self, message: Message) -> Iterator[Chunk]:
        for call_id, chunk in outcomes(message).items():
            # The outcome of a call that the client hasn't seen, an earlier run's, is fatal to it.
            if self._outcomes.get(call_id, digest := _digest(chunk)) != digest:
                self._outcomes[call_id] = digest
                yield from self._requests.settle(call_id)
                yield chunk

    def _check_unchanged(self, update: AgentResponseUpdate) -> None:
        unchanged = self._final[self._places[update.message_id]]
        if update.merge_mode == "append":
            unchanged = _look(Message("assistant", []))
        if _look(_Draft(update.message_id, Fold([update])).message()) != unchanged:
            raise _rewritten()


def _look(message: Message) -> bytes:
    return _digest([parts_of(message), sources(message), outcomes(message)])


def _digest(value: object) -> bytes:
    return hashlib.sha256(to_json(value)).digest()


def _rewritten() -> PerdureError:
    return PerdureError(
        "stream_rewritten", "the run has taken back a step that was sent as final; load it again"
    )
