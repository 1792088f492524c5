"""Giving conversations their labels, and listing them and totalling their calls by label."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from perdure.protocol.labels import LabelConflict, merge_labels
from perdure.protocol.names import JOB_PREFIX, REPLAY_AGENT, REPLAY_LABEL
from perdure.protocol.usage import Usage
from perdure.store.conversations import ConversationRow
from perdure.store.database import Transaction, insert
from perdure.store.model_calls import BATCHED, COUNTS, KNOWN_COST, UNPRICED
from perdure.store.reservations import count_earlier_calls

NO_REPLAY = f"NOT IN (SELECT conversation FROM labels WHERE name = '{REPLAY_LABEL}')"
"""Says of a conversation's id that it is no replay's."""


def labels_of(tx: Transaction, key: str) -> dict[str, str]:
    rows = tx.execute("SELECT labels FROM conversations WHERE id = ?", key)
    return json.loads(rows[0][0]) if rows else {}


def add_labels(tx: Transaction, conversation: ConversationRow, labels: Mapping[str, str]) -> None:
    """Label a locked conversation, and its sub-agents' and forks, which have its text too."""
    heirs = _extend(tx, conversation, labels)
    while heirs:
        if ConversationRow.is_locked(tx, key := heirs.pop()):
            try:
                heirs += _extend(tx, ConversationRow.lock(tx, key), labels)
            except LabelConflict:
                continue  # It was forked before these labels came, and has an owner of its own.


def _extend(tx: Transaction, conversation: ConversationRow, labels: Mapping[str, str]) -> list[str]:
    """If any of the labels is new, return the conversations that come from this one."""
    known, key = json.loads(conversation.labels), conversation.id
    if (merged := merge_labels(known, labels)) == known:
        return []
    conversation.labels = json.dumps(merged)
    tx.execute("UPDATE conversations SET labels = ? WHERE id = ?", conversation.labels, key)
    added = [(key, name, merged[name]) for name in merged.keys() - known.keys()]
    insert(tx, "labels (conversation, name, value)", added)
    if conversation.last_offset:  # Otherwise it has made no call yet.
        count_earlier_calls(tx, key, [name for _, name, _ in added])
    rows = tx.execute(
        "SELECT id FROM conversations WHERE owner = ? "
        "UNION SELECT conversation FROM forks WHERE source = ?",
        *(key, key),
    )
    return [heir for (heir,) in rows]


def note_fork(tx: Transaction, conversation: ConversationRow, source: str) -> None:
    insert(
        tx, "forks (conversation, source)", [(conversation.id, source)], "ON CONFLICT DO NOTHING"
    )
    add_labels(tx, conversation, labels_of(tx, source))


class Selection(NamedTuple):
    """The conversations whose ids begin with `prefix`, and that have all of these labels."""

    prefix: str
    labels: Mapping[str, str]

    def where(self, column: str, *, kept: bool = False) -> tuple[str, list[Any]]:
        """A condition on a column of conversation ids or of `kept` accounts, and its parameters."""
        labelled = "account FROM spend_labels" if kept else "conversation FROM labels"
        terms = [f"substr({column}, 1, ?) = ?"]
        parameters: list[Any] = [len(self.prefix), self.prefix]
        for label in self.labels.items():
            terms.append(f"{column} IN (SELECT {labelled} WHERE name = ? AND value = ?)")
            parameters += label
        return " AND ".join(terms), parameters


class Found(NamedTuple):
    """A conversation in a list. `labels` is JSON."""

    id: str
    touched_at: float
    labels: str
    owner: str | None
    started_at: float | None
    agent: str | None


def select_page(
    tx: Transaction, selection: Selection, after: tuple[float, str] | None, limit: int
) -> list[Found]:
    """The most recently touched conversations that come `after` this time and id."""
    where, parameters = selection.where("id")
    if REPLAY_LABEL not in selection.labels:
        where += f" AND id {NO_REPLAY}"
    jobs = selection.prefix + JOB_PREFIX
    where += " AND substr(id, 1, ?) <> ?"
    parameters += [len(jobs), jobs]
    if after:
        where += " AND (touched_at, id) < (?, ?)"
        parameters += after
    newest_first = "ORDER BY touched_at DESC, id DESC"
    rows = tx.execute(
        f"""
        SELECT c.*,
            (SELECT MIN(began_at) FROM runs WHERE conversation = c.id),
            (SELECT agent FROM model_calls WHERE conversation = c.id
                ORDER BY started_at DESC LIMIT 1)
        FROM (
            SELECT id, touched_at, labels, owner FROM conversations
            WHERE {where} {newest_first} LIMIT ?
        ) c {newest_first}
        """,
        *(*parameters, limit),
    )
    return list(map(Found._make, rows))


GROUPS = {
    "agent": "m.agent",
    "version": "m.version",
    "model": "m.model",
    "conversation": "m.conversation",
    # A cast rounds in PostgreSQL and truncates in SQLite, so it is corrected by a comparison.
    "day": "(CAST(m.started_at AS BIGINT) - "
    "CASE WHEN CAST(m.started_at AS BIGINT) > m.started_at THEN 1 ELSE 0 END) / 86400",
}


class Total(NamedTuple):
    """The sums over one group of model calls. Some are `unpriced`, and `cost` is what is known."""

    group: Sequence[Any]
    usage: Usage
    calls: int
    unpriced: int
    cost: float


def select_totals(
    tx: Transaction, selection: Selection, period: tuple[float, float], by: Sequence[str]
) -> list[Total]:
    """`by` holds names from GROUPS, and those of labels. A group can come in several parts."""
    names = [name.removeprefix("label:") for name in by if name not in GROUPS]
    parameters = (*names, *selection.where("")[1], *period)
    recorded, kept = (_totalling(selection, by, kept=kept) for kept in (False, True))
    totals = []
    # One statement sees each call once, even if its conversation is being deleted.
    for row in tx.execute(f"{recorded} UNION ALL {kept}", *parameters, *parameters):
        others, rows, calls, unpriced, cost, *sums = row[len(by) :]
        counts = {name: count * rows for name, count in json.loads(others or "{}").items()}
        counts |= zip(COUNTS, map(int, sums), strict=True)
        totals.append(Total(row[: len(by)], Usage(**counts), int(calls), int(unpriced), cost))
    return totals


def _totalling(selection: Selection, by: Sequence[str], *, kept: bool) -> str:
    """Return the query for the record's totals, or for the `kept` ones of deleted conversations."""
    table, key, labels, unpriced, cost = (
        ("spend", "account", "spend_labels", "m.unpriced", "m.cost")
        if kept
        else ("model_calls", "conversation", "labels", UNPRICED, KNOWN_COST)
    )
    groups = {**GROUPS, "conversation": "CAST(NULL AS TEXT)"} if kept else GROUPS
    of_label = f"(SELECT value FROM {labels} WHERE {key} = m.{key} AND name = ?)"
    # The rarer counts are JSON, so calls that have them are added up by the caller.
    keys = [*(groups.get(name, of_label) for name in by), "m.other_counts"]
    # A call in a batch has a second row, for the attempt that takes its answer.
    calls = f"SUM(CASE WHEN m.outcome = '{BATCHED}' THEN 0 ELSE 1 END)"
    where, _ = selection.where(f"m.{key}", kept=kept)
    # The steps of a replay's own run call no model. The calls that it replays have their own rows.
    where += f" AND m.agent <> '{REPLAY_AGENT}'"
    return (
        f"SELECT {', '.join(keys)}, COUNT(*), {calls}, SUM({unpriced}), SUM({cost}), "
        f"{', '.join(f'SUM({count})' for count in COUNTS)} FROM {table} m "
        f"WHERE {where} AND started_at >= ? AND started_at < ? "
        f"GROUP BY {', '.join(str(place) for place, _ in enumerate(keys, 1))}"
    )
