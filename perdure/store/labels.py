"""Giving conversations their labels, and finding them by label."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from perdure.protocol.labels import LabelConflict, merge_labels
from perdure.store.conversations import Conversation
from perdure.store.database import Transaction, insert


def labels_of(tx: Transaction, key: str) -> dict[str, str]:
    rows = tx.execute("SELECT labels FROM conversations WHERE id = ?", key)
    return json.loads(rows[0][0]) if rows else {}


def add_labels(tx: Transaction, conversation: Conversation, labels: Mapping[str, str]) -> None:
    """Label a locked conversation, and its sub-agents' and forks, which have its text too."""
    heirs = _extend(tx, conversation, labels)
    while heirs:
        if Conversation.is_locked(tx, key := heirs.pop()):
            try:
                heirs += _extend(tx, Conversation.lock(tx, key), labels)
            except LabelConflict:
                continue  # It was forked before these labels came, and has an owner of its own.


def _extend(tx: Transaction, conversation: Conversation, labels: Mapping[str, str]) -> list[str]:
    """If any of the labels is new, return the conversations that come from this one."""
    known, key = json.loads(conversation.labels), conversation.id
    if (merged := merge_labels(known, labels)) == known:
        return []
    conversation.labels = json.dumps(merged)
    tx.execute("UPDATE conversations SET labels = ? WHERE id = ?", conversation.labels, key)
    insert(tx, "labels", [(key, name, merged[name]) for name in merged.keys() - known.keys()])
    rows = tx.execute(
        "SELECT id FROM conversations WHERE owner = ? "
        "UNION SELECT conversation FROM forks WHERE source = ?",
        *(key, key),
    )
    return [heir for (heir,) in rows]


def note_fork(tx: Transaction, conversation: Conversation, source: str) -> None:
    insert(tx, "forks", [(conversation.id, source)], "ON CONFLICT DO NOTHING")
    add_labels(tx, conversation, labels_of(tx, source))


class Selection(NamedTuple):
    """The conversations whose ids begin with `prefix`, and that have all of these labels."""

    prefix: str
    labels: Mapping[str, str]

    def where(self, column: str) -> tuple[str, list[Any]]:
        """A condition on a column of conversation ids, and its parameters."""
        terms = [f"substr({column}, 1, ?) = ?"]
        parameters: list[Any] = [len(self.prefix), self.prefix]
        for label in self.labels.items():
            terms.append(
                f"{column} IN (SELECT conversation FROM labels WHERE name = ? AND value = ?)"
            )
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
