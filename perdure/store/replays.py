"""Replays in the store: choosing the runs to replay, and tying their copies to the original."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from perdure.protocol.activity_io import Outcome
from perdure.protocol.errors import PerdureError
from perdure.protocol.jobs import JOB_LABEL
from perdure.protocol.names import REPLAY_LABEL
from perdure.store.conversations import ConversationRow
from perdure.store.database import Database, Transaction, execute_in, query
from perdure.store.labels import NO_REPLAY, Selection, add_labels, labels_of
from perdure.store.store import Store
from perdure.store.transcript_cache import Transcripts
from perdure.store.transcripts import Transcript


class Wanted(NamedTuple):
    """The newest `limit` runs since a time, in which this agent and version made a model call."""

    selection: Selection
    conversations: Sequence[str] | None
    agent: str | None
    version: str | None
    since: float
    limit: int | None


def select_runs(tx: Transaction, wanted: Wanted) -> list[tuple[str, str]]:
    """List the runs as conversation and run, the newest first. A replay is never among them."""
    where, parameters = wanted.selection.where("c.id")
    named = {"m.agent": wanted.agent, "m.version": wanted.version}
    calls = {f" AND {column} = ?": value for column, value in named.items() if value is not None}
    # A sub-agent is replayed with its caller, so it is listed only if it is asked for.
    is_own = "" if wanted.agent or wanted.conversations else "AND c.owner IS NULL"
    select = f"""
        SELECT r.began_at, r.conversation, r.run
        FROM runs r JOIN conversations c ON c.id = r.conversation
        WHERE {where} AND c.id {NO_REPLAY} {is_own} AND r.began_at >= ? AND EXISTS (
            SELECT 1 FROM model_calls m
            WHERE m.conversation = c.id AND m.run = r.run{"".join(calls)}
        )
    """
    values: list[Any] = [*parameters, wanted.since, *calls.values()]
    if wanted.conversations is not None:
        rows = execute_in(tx, select + "AND c.id IN ({})", *values, among=wanted.conversations)
    else:
        limit = f" LIMIT {wanted.limit:d}" if wanted.limit else ""
        rows = tx.execute(f"{select} ORDER BY r.began_at DESC{limit}", *values)
    return [(key, run) for _, key, run in sorted(rows, reverse=True)[: wanted.limit]]


class Home(NamedTuple):
    """Where a replay's conversations belong. Its `name` is the same for each attempt at it.

    They are erased with their `owner`, and have its labels besides these. If a step of the owner
    made the replay, they count as that step's sub-agents.
    """

    name: str
    owner: str
    labels: Mapping[str, str]
    run: str | None = None
    step: int | None = None


async def adopt(database: Database, key: str, home: Home) -> None:
    await database.write(lambda tx: _adopt(tx, key, home))


async def home_in(database: Database, item: str, original: str, step: int) -> Home:
    """Put a job's item under the conversation that it replays, and return it as a home."""

    def move(tx: Transaction) -> Home:
        row = _adopt(tx, item, Home("", original, {}))
        return Home(row.run, item, labels_of(tx, item), row.run, step)

    return await database.write(move)


def _adopt(tx: Transaction, key: str, home: Home) -> ConversationRow:
    if not ConversationRow.is_locked(tx, home.owner):
        raise PerdureError("not_found", "the store has no such run")
    # The job that made the original doesn't pay for its replay.
    inherited = {k: v for k, v in labels_of(tx, home.owner).items() if k != JOB_LABEL}
    (row := ConversationRow.lock(tx, key)).save(tx)
    own = {REPLAY_LABEL: "single", **inherited, **home.labels}
    add_labels(tx, row, own | labels_of(tx, key))
    tx.execute(
        "UPDATE conversations SET owner = ?, owner_run = ?, owner_step = ? WHERE id = ?",
        *(home.owner, home.run, home.step, key),
    )
    return row


async def turns_of(store: Store, key: str) -> tuple[int, list[Outcome]]:
    """Return the number of a replay's latest turn, and the outcomes of its model turns in order."""
    select = "SELECT name, result FROM steps WHERE conversation = ? AND name LIKE ?"
    rows = await query(store.database, select, key, "turn-%")
    turns = sorted((int(name.removeprefix("turn-")), body) for name, body in rows)
    outcomes = [await store.bodies.load(Outcome, body) for _, body in turns if body]
    return turns[-1][0] if turns else 0, outcomes


async def transcript_before(store: Store, key: str, step: int) -> Transcript:
    """Read a replay's transcript as it was before this step added to it."""
    select = "SELECT id FROM messages WHERE conversation = ? AND step < ? ORDER BY depth DESC"
    rows = await query(store.database, f"{select} LIMIT 1", key, step)
    return await Transcripts(store.database, store.bodies).load(key, rows[0][0] if rows else None)
