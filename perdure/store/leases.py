"""The leases with which running attempts keep other attempts away from their steps."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from perdure.store.attempts import Attempt
from perdure.store.conversations import Token
from perdure.store.database import Database, Transaction, batches, placeholders, query
from perdure.store.model_calls import INTERRUPTED, CallRecord, update_call
from perdure.store.transactions import Writer


class Lease(NamedTuple):
    """The claim that the attempt `number` has on a step, which outlasts a renewal by `seconds`."""

    conversation: str
    name: str
    number: int
    seconds: float
    token: Token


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
            lost = await self._database.read(partial(_select_fenced, leases=list(leases)))
            fenced += (leases[lease] for lease in lost)
        return fenced

    async def renew(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Extend the leases, and return the attempts that have been fenced out.

        What the attempts have learned about their model calls is saved on the way.
        """
        fenced: list[Attempt] = []
        for batch in batches(attempts):
            leases, news = _by_lease(batch), self._unsaved_calls(batch)
            work = partial(_renew, leases=list(leases), calls=list(news.values()))
            fenced += [leases[lease] for lease in await self._database.write(work, durable=False)]
            self._saved.update(news)
        return fenced

    async def release(self, attempt: Attempt) -> None:
        """End the lease of an attempt that has no result, also if it has been fenced out."""
        attempt.note(outcome=INTERRUPTED)
        writer, call = attempt.writer, attempt.call

        def end(tx: Transaction) -> None:
            tx.execute(
                "UPDATE steps SET leased_until = 0 "
                "WHERE conversation = ? AND name = ? AND attempts = ? AND started_at = ?",
                *(writer.conversation, writer.key, attempt.number, writer.started_at),
            )
            if call:
                update_call(tx, call)

        await self._database.write(end, durable=False)

    async def cap(self, writer: Writer) -> None:
        """Shorten the lease on the writer's step to the length of one that was renewed just now.

        A lease is longer than that if the database's clock has been set back.
        """

        def shorten(tx: Transaction) -> None:
            tx.execute(
                f"UPDATE steps SET leased_until = {tx.now} + ? "
                f"WHERE conversation = ? AND name = ? AND leased_until > {tx.now} + ?",
                *(writer.lease_seconds, writer.conversation, writer.key, writer.lease_seconds),
            )

        await self._database.write(shorten, durable=False)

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
    leases = {}
    for held in attempts:
        writer, seconds = held.writer, held.writer.lease_seconds
        leases[Lease(writer.conversation, writer.key, held.number, seconds, held.token)] = held
    return leases


def _renew(tx: Transaction, leases: Sequence[Lease], calls: Sequence[CallRecord]) -> list[Lease]:
    fenced = _select_fenced(tx, leases)
    if current := set(leases).difference(fenced):
        rows = ", ".join(["(?, ?, ?, ?)"] * len(current))
        tx.execute(
            f"WITH held (key, step, number, seconds) AS (VALUES {rows}) "
            f"UPDATE steps SET leased_until = {tx.now} + held.seconds FROM held "
            "WHERE conversation = held.key AND name = held.step AND attempts = held.number",
            *(value for lease in leases if lease in current for value in lease[:4]),
        )
    for call in calls:
        update_call(tx, call)
    return fenced


def _select_fenced(tx: Transaction, leases: Sequence[Lease]) -> list[Lease]:
    """Return the leases of attempts that have been superseded."""
    keys = {lease.conversation for lease in leases}
    select = f"SELECT id, token, run FROM conversations WHERE id IN ({placeholders(keys)})"
    tokens = {key: valid for key, *valid in tx.execute(select, *keys)}
    kept = {lease for lease in leases if lease.token in tokens.get(lease.conversation, ())}
    # No turn fences a step in the background, so it is stopped by taking its claim.
    if background := [lease for lease in kept if not isinstance(lease.token, int)]:
        rows = ", ".join(["(?, ?)"] * len(background))
        found = tx.execute(
            f"WITH held (key, step) AS (VALUES {rows}) SELECT conversation, name, attempts "
            "FROM held JOIN steps ON conversation = held.key AND name = held.step",
            *(value for lease in background for value in lease[:2]),
        )
        claims = set(map(tuple, found))
        kept -= {lease for lease in background if lease[:3] not in claims}
    return [lease for lease in leases if lease not in kept]
