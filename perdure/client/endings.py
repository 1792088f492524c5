"""Learning from the store which of a client's many runs are about to end."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from temporalio.client import Client as TemporalClient

from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.queue import session_of_turn, turn_id
from perdure.store.log import SECONDS_PER_QUIET_LOG
from perdure.store.progress import Position, looks_final, recent_positions
from perdure.store.store import Store
from perdure.temporal.closings import expect_closing
from perdure.timings import TIMINGS

SHORTEST_PAUSE = 0.05


class Lookout:
    """Watches the store while a client waits for more runs and turns than get a long poll each.

    What it finds only decides who gets one next. So if the store is away, or is not the workers',
    an end is just noticed a little later.
    """

    def __init__(
        self, temporal: TemporalClient, store: Callable[[], Awaitable[Store | None]]
    ) -> None:
        self._temporal, self._store = temporal, store
        self._prefix = names.conversation_key(temporal.namespace, "")
        self._conversations: Counter[str] = Counter()
        self._queues: Counter[str] = Counter()
        """The conversations in which a turn waits to begin."""
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def watching(self, workflow_id: str) -> Iterator[None]:
        """Look out for the end of a run, or of a turn's wait in its session's queue."""
        session = session_of_turn(workflow_id)
        key = self._prefix + (session or workflow_id)
        counters = [self._conversations, self._queues] if session else [self._conversations]
        for counter in counters:
            counter[key] += 1
        if self._has_many_waits() and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._look_forever())
        try:
            yield
        finally:
            for counter in counters:
                counter[key] -= 1
                if not counter[key]:
                    del counter[key]
            if not self._conversations:
                self.close()

    def close(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()

    def _has_many_waits(self) -> bool:
        # The first test keeps each of thousands of waits from adding up all the others.
        few = TIMINGS.few_waits
        return len(self._conversations) > few or self._conversations.total() > few

    async def _look_forever(self) -> None:
        seen: set[Position] = set()
        while self._has_many_waits():
            pause = TIMINGS.closing_sweep
            # If the store, its codec or a deletion fails a read, the sweep still finds each end.
            with suppress(PerdureError):
                if store := await self._store():
                    found = await recent_positions(store, list(self._conversations))
                    news, seen = found - seen, found
                    await asyncio.gather(*(self._report(store, each) for each in news))
                    pause = max(SHORTEST_PAUSE, len(self._conversations) * SECONDS_PER_QUIET_LOG)
            await asyncio.sleep(pause)

    async def _report(self, store: Store, position: Position) -> None:
        id = position.conversation.removeprefix(self._prefix)
        if position.conversation in self._queues:
            for input_id in await store.taken(position.conversation, position.run):
                expect_closing(self._temporal, turn_id(id, input_id))
        if await looks_final(store, position):
            expect_closing(self._temporal, id)
