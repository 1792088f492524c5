"""Input that a run has accepted and the transcript doesn't have yet."""

from typing import Annotated

from pydantic import Field

from perdure.protocol.activity_io import Count, Flag, Unread
from perdure.protocol.inputs import Stored
from perdure.protocol.payloads import INLINE_BYTES
from perdure.protocol.requests import Injection, Mode
from perdure.protocol.values import SPARSE, Wire

Lane = list[Injection | Unread]


class Unchecked(Wire):
    """A message that would end a wait, unless the store shows it to be a resend."""

    id: str
    interrupts: Flag = False
    askers: Annotated[list[str], SPARSE] = Field(default_factory=list)
    """The sub-agents whose questions were open when it came."""


class Inbox(Wire):
    """A run's undelivered input."""

    taken: Lane = Field(default_factory=list)
    """The messages that a turn is putting in the transcript."""
    steer: Lane = Field(default_factory=list)
    """Those that wait for the next step."""
    queue: Lane = Field(default_factory=list)
    """Those that wait for the next answer."""
    added: Annotated[Lane, SPARSE] = Field(default_factory=list)
    """Those that ask for no answer. They go ahead of the next input that does, or wait for the
    run's end. Delivered alone, an assistant's message would end a request, and be continued."""
    interrupts: int = 0
    """How many of those in `steer` came to interrupt."""
    has_reply: Flag = False
    """Whether a caller's message is in `steer`, where it can answer a question."""
    unchecked: Annotated[list[Unchecked], SPARSE] = Field(default_factory=list)
    """Those in `steer` that count as neither an interrupt nor a reply yet."""
    size: Count = 0
    """The size in bytes of the input that waits, not counting unread input."""

    @property
    def lanes(self) -> tuple[Lane, ...]:
        return self.taken, *self.waiting_lanes

    @property
    def waiting_lanes(self) -> tuple[Lane, ...]:
        return self.steer, self.queue, self.added

    @property
    def needs_answer(self) -> bool:
        return bool(self.taken or self.steer or self.queue)

    @property
    def is_empty(self) -> bool:
        return not any(self.lanes)

    @property
    def waiting(self) -> int:
        return sum(item.count for lane in self.waiting_lanes for item in lane)

    @property
    def unread(self) -> int:
        return sum(item.count for lane in self.lanes for item in lane if isinstance(item, Unread))

    def has_room(self, size: int) -> bool:
        return self.size + size <= INLINE_BYTES

    def add(self, injection: Injection) -> None:
        self._lane(injection.mode).append(injection)
        self.interrupts += injection.mode == "interrupt"
        self.size += len(injection.to_json())

    def add_unread(self, mode: Mode, execution: str, place: int | str, number: int) -> None:
        """Note only where a message is in the history."""
        lane = self._lane(mode)
        last = lane[-1] if lane else None
        if not (isinstance(last, Unread) and last.execution == execution and not last.is_sealed):
            lane.append(last := Unread(execution=execution, messages=[]))
        last.messages.append((place, number))
        if mode == "interrupt":
            self.interrupts += 1

    def take(self, *, queued: bool) -> None:
        lanes = [self.steer, self.queue] if queued else [self.steer]
        for lane in [self.added, *lanes] if queued or self.steer else lanes:
            self.taken += lane
            lane.clear()
        self.interrupts = 0
        self.has_reply = False
        self.unchecked = []
        self._measure()

    def put_back(self) -> None:
        """Undo the taking of an interrupt. The store drops those messages that it already has."""
        self.steer[:0] = self.taken
        self.taken.clear()
        self.interrupts += 1
        self.has_reply = True
        self._measure()

    def replace(self, batch: Lane, stored: Stored) -> bool:
        """Put a reference in the place of a batch, unless the batch is no longer here."""
        wanted = [id(item) for item in batch]
        for lane in self.lanes:
            for start, item in enumerate(lane):
                end = start + len(batch)
                if item is batch[0] and [id(other) for other in lane[start:end]] == wanted:
                    lane[start:end] = [Injection(input=stored)]
                    self._measure()
                    return True
        return False

    def _lane(self, mode: Mode) -> Lane:
        return {"queue": self.queue, "add": self.added}.get(mode, self.steer)

    def _measure(self) -> None:
        held = (item for lane in self.waiting_lanes for item in lane)
        self.size = sum(len(item.to_json()) for item in held if isinstance(item, Injection))


def by_id(lane: Lane) -> dict[str | None, Injection]:
    return {item.id: item for item in lane if isinstance(item, Injection)}


def has_unread(lane: Lane) -> bool:
    return Unread in map(type, lane)


def overflow(lane: Lane, room: int = INLINE_BYTES) -> Lane:
    """The front of a lane that is large or has unread input, as much as fits in one payload."""
    sizes = [len(item.to_json()) for item in lane]
    if sum(sizes) <= room and not has_unread(lane):
        return []
    # Stashing only the reference that the previous batch left would make no progress.
    count = 2 if isinstance(lane[0], Injection) and isinstance(lane[0].input, Stored) else 1
    size = sum(sizes[:count])
    while count < len(lane) and (size := size + sizes[count]) <= 4 * INLINE_BYTES:
        count += 1
    return lane[:count]
