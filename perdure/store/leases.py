"""The leases with which running attempts keep other attempts away from their steps."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from perdure.store.attempts import Attempt
from perdure.store.database import Database, batches, query
from perdure.store.model_calls import INTERRUPTED, CallRecord
from perdure.store.transactions import Lease, Writer, release, renew, select_fenced


class Leases:
    """Checks, renews and ends the leases of one worker's attempts."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._saved: WeakKeyDictionary[Attempt, CallRecord] = WeakKeyDictionary()
        """The record of each attempt's model call, as a renewal last saved it."""

    async def check(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Return those of the attempts that have been fenced out."""
        fenced: list[Attempt] = []
        for leases in map(_by_lease, batches(attempts)):
            lost = await self._database.read(partial(select_fenced, leases=list(leases)))
            fenced += (leases[lease] for lease in lost)
        return fenced

    async def renew(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Extend the leases, and return the attempts that have been fenced out.

        What the attempts have learned about their model calls is saved on the way.
        """
        fenced: list[Attempt] = []
        for batch in batches(attempts):
            leases, news = _by_lease(batch), self._unsaved_calls(batch)
            work = partial(renew, leases=list(leases), calls=list(news.values()))
            fenced += [leases[lease] for lease in await self._database.write(work, durable=False)]
            self._saved.update(news)
        return fenced

    async def release(self, attempt: Attempt) -> None:
        """End the lease of an attempt that has no result, also if it has been fenced out."""
        attempt.note(outcome=INTERRUPTED)
        work = partial(release, writer=attempt.writer, number=attempt.number, call=attempt.call)
        await self._database.write(work, durable=False)

    async def lost_attempts(self, writer: Writer) -> int:
        """Count the attempts that have begun the writer's step, if none has left a result."""
        select = (
            "SELECT attempts FROM steps "
            "WHERE conversation = ? AND name = ? AND execution = ? AND result IS NULL"
        )
        rows = await query(self._database, select, writer.conversation, writer.key, writer.scope)
        return int(rows[0][0]) if rows else 0

    def _unsaved_calls(self, attempts: Sequence[Attempt]) -> dict[Attempt, CallRecord]:
        for refresh in filter(None, (held.refresh for held in attempts)):
            # One call's odd counts must not cost others their leases.
            with suppress(Exception):
                refresh()
        return {
            held: call
            for held in attempts
            if (call := held.call) and not call.outcome and call is not self._saved.get(held)
        }


def _by_lease(attempts: Sequence[Attempt]) -> dict[Lease, Attempt]:
    return {held.lease(held.writer.lease_seconds): held for held in attempts}
