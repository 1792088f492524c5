"""Noticing that a loop over a stream has kept text that was withdrawn.

Text is delivered as the model writes it, and a retry can take it back. A loop that prints or joins
the text would end with a wrong answer. So the updates that it is given record what it reads.
"""

from dataclasses import dataclass, field
from typing import Any, Self

from perdure.protocol.content import TextContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import Wire

_SHOWS_ALL = ("to_dict", "to_json", "model_dump", "model_dump_json")
_READS_MERGE_MODE = frozenset({"merge_mode", *_SHOWS_ALL})
_READS_EVENT = frozenset({"event", *_SHOWS_ALL})
_READS_TEXT = frozenset({"text", *_SHOWS_ALL})
_WATCHED_NAMES = frozenset({"text", *_READS_MERGE_MODE, *_READS_EVENT})


@dataclass
class _Delivered:
    """What a message has said since it began, or since it was last replaced."""

    has_text: bool = False
    is_read: bool = False


@dataclass
class _Restart:
    """A `start` event, which withdraws all the `drafts` before it, as after a reset."""

    drafts: list[_Delivered]
    is_seen: bool = False


@dataclass
class Reading:
    """What one loop has been given, and what it has read of that.

    A stream that was `resumed` may begin by withdrawing text that an earlier stream delivered.
    """

    resumed: bool = False
    heeds_merge_mode: bool = False
    _drafts: dict[str, dict[str | None, _Delivered]] = field(default_factory=dict)
    """By sub-agent and message. The run's own are under the empty name."""
    _replaced: list[_Delivered] = field(default_factory=list)
    _restarts: list[_Restart] = field(default_factory=list)

    def watched(self, update: AgentResponseUpdate, run_id: str = "") -> AgentResponseUpdate:
        """Return an equal update, which records here what is read of it if that still matters."""
        event = update.event
        if event is None:
            draft = self._draft_for(update, run_id)
            if draft.is_read:  # Its later tokens can teach nothing more, so they aren't copied.
                return update
            contents = [
                _WatchedText.of(content, self, draft) if type(content) is TextContent else content
                for content in update.contents
            ]
            return _WatchedUpdate.of(update, self, draft, contents=contents)
        if event.update:
            inner = self.watched(event.update, event.run_id or "")
            if inner is event.update:
                return update
            return update.model_copy(update={"event": event.model_copy(update={"update": inner})})
        if event.type == "start" and not run_id:
            self.resumed = False  # What follows can withdraw nothing from before the offset.
        if event.type == "start" and (drafts := self._drafts.pop(run_id, None)):
            self._restarts.append(restart := _Restart(list(drafts.values())))
            return _WatchedUpdate.of(update, self, restart)
        return update

    def check(self) -> None:
        """Raise `withdrawn`, once, if the loop has read text and has missed its withdrawal."""
        missed = [] if self.heeds_merge_mode else [*self._replaced]
        for restart in self._restarts:
            # Most loops read `event`, so that alone doesn't show that they start over.
            if not (restart.is_seen and self.heeds_merge_mode):
                missed += restart.drafts
        if any(draft.has_text and draft.is_read for draft in missed):
            self._replaced, self._restarts = [], []
            raise PerdureError(
                "withdrawn",
                "this loop has read text that was later withdrawn or replaced, as by a retry, so "
                "what it printed or joined is not the answer. The run has completed, and "
                "`await stream.get_final_response()` returns its answer. To show text as it is "
                "written, loop over `stream.snapshots()`",
            )

    def _draft_for(self, update: AgentResponseUpdate, run_id: str) -> _Delivered:
        drafts = self._drafts.setdefault(run_id, {})
        is_replace = update.merge_mode == "replace"
        if is_replace and (earlier := drafts.pop(update.message_id, None)):
            self._replaced.append(earlier)
        elif is_replace and self.resumed and not (run_id or drafts or update.contents):
            # A loop that reads this update's text has also read the text before the offset.
            self._replaced.append(earlier := _Delivered(has_text=True))
            return earlier
        if (draft := drafts.get(update.message_id)) is None:
            draft = drafts[update.message_id] = _Delivered()
        draft.has_text = draft.has_text or bool(update.text)
        return draft


class _Watched(Wire):
    """A value that tells a `Reading` which attributes are read. Its copies are plain values.

    A subclass names the plain class as its last base.
    """

    __slots__ = ("_watch",)

    @classmethod
    def of(
        cls, plain: Wire, reading: Reading, subject: _Delivered | _Restart, **fields: Any
    ) -> Self:
        watched, state = cls.__new__(cls), plain.__getstate__()
        watched.__setstate__({**state, "__dict__": {**state["__dict__"], **fields}})
        object.__setattr__(watched, "_watch", (reading, subject))
        return watched

    def _plain(self) -> Wire:
        kind: type[Wire] = type(self).__bases__[-1]
        plain = kind.__new__(kind)
        plain.__setstate__(self.__getstate__())
        return plain

    def __eq__(self, other: object) -> bool:
        return self._plain() == (other._plain() if isinstance(other, _Watched) else other)

    def __repr__(self) -> str:
        return repr(self._plain())

    def __copy__(self) -> Any:
        return self._plain().__copy__()

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Any:
        return self._plain().__deepcopy__(memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        kind = type(self).__bases__[-1]
        return kind.__new__, (kind,), self.__getstate__()


class _WatchedUpdate(_Watched, AgentResponseUpdate):
    """An update that records whether its text is read, and whether its withdrawal would be."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name in _WATCHED_NAMES:
            reading, subject = object.__getattribute__(self, "_watch")
            if name in _READS_MERGE_MODE:
                reading.heeds_merge_mode = True
            if isinstance(subject, _Delivered):
                subject.is_read = subject.is_read or name == "text"
            else:
                subject.is_seen = subject.is_seen or name in _READS_EVENT
        return object.__getattribute__(self, name)


class _WatchedText(_Watched, TextContent):
    """Text among an update's `contents`. A loop that looks there only for calls doesn't read it."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name in _READS_TEXT:
            _, draft = object.__getattribute__(self, "_watch")
            draft.is_read = True
        return object.__getattribute__(self, name)
