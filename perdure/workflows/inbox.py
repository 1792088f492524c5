"""Input that a run has accepted and the transcript doesn't have yet."""

from pydantic import Field

from perdure.protocol.inputs import Stored
from perdure.protocol.payloads import INLINE_BYTES
from perdure.protocol.requests import Injection
from perdure.protocol.values import Wire


class Inbox(Wire):
    """Input waits in the lane of its mode, then is `taken` until a turn has delivered it."""

    taken: list[Injection] = Field(default_factory=list)
    steer: list[Injection] = Field(default_factory=list)
    queue: list[Injection] = Field(default_factory=list)
    interrupts: int = 0
    """How many of those in `steer` came to interrupt."""

    @property
    def lanes(self) -> tuple[list[Injection], ...]:
        return self.taken, self.steer, self.queue

    @property
    def is_empty(self) -> bool:
        return not any(self.lanes)

    @property
    def waiting(self) -> int:
        return sum(injection.count for injection in (*self.steer, *self.queue))

    def add(self, injection: Injection) -> None:
        (self.queue if injection.mode == "queue" else self.steer).append(injection)
        self.interrupts += injection.mode == "interrupt"

    def take(self, *, queued: bool) -> None:
        for lane in (self.steer, self.queue) if queued else (self.steer,):
            self.taken += lane
            lane.clear()
        self.interrupts = 0


def overflow(lane: list[Injection]) -> list[Injection]:
    """The front of a lane that is too large to travel, as much of it as fits in one payload."""
    sizes = [len(injection.to_json()) for injection in lane]
    if sum(sizes) <= INLINE_BYTES:
        return []
    # Stashing only the reference that the previous batch left would make no progress.
    count = 2 if isinstance(lane[0].input, Stored) else 1
    size = sum(sizes[:count])
    while count < len(lane) and (size := size + sizes[count]) <= 4 * INLINE_BYTES:
        count += 1
    return lane[:count]
