"""The row that each attempt at a model call leaves, whatever becomes of the attempt."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from perdure.protocol.usage import Spent, Usage
from perdure.protocol.values import preview
from perdure.store.bodies import Body, save_blobs
from perdure.store.database import Transaction, insert

COUNTS = tuple(name for name in Usage.model_fields if name.endswith("_token_count"))
"""The columns with token counts."""
ANSWERED = "answered"
INTERRUPTED = "interrupted"
KNOWN_COST = "COALESCE(m.cost, m.known_cost, 0)"
"""The known part of the cost of the row `m`."""
UNPRICED = f"""
    CASE WHEN m.cost IS NOT NULL THEN 0
        WHEN m.total_token_count > 0 THEN 1
        WHEN m.outcome IN ('{ANSWERED}', '{INTERRUPTED}') AND m.request IS NOT NULL THEN 1
        WHEN m.outcome IS NOT NULL THEN 0
        WHEN EXISTS (
            SELECT 1 FROM model_calls later
            WHERE later.conversation = m.conversation AND later.started_at > m.started_at
        ) THEN 1
        ELSE 0
    END
"""
"""1 if the cost of the row `m` is unknown, and else 0.

A row without a cost is free if nothing was sent or the provider refused it. One without an outcome
is under way, unless a later call shows that it was lost before it had saved what it sent.
"""

_THIS_CALL = "conversation = ? AND run = ? AND id = ?"
_MAX_COUNT = 2**40
"""A provider's absurd count must overflow neither its column nor a sum."""


@dataclass(frozen=True)
class StoredRequest:
    """A request's `body`, and those of the `parts` it refers to that may be new, by hash."""

    body: Body
    parts: Mapping[str, Body]


@dataclass(frozen=True)
class CallRecord:
    """What is known so far of one attempt. One that is `void` had no need of a model."""

    conversation: str
    run: str
    id: str
    step: int
    agent: str
    version: str | None
    started_at: float = field(default_factory=time.time)
    model: str | None = None
    is_summary: bool = False
    outcome: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    known_cost: float = 0
    request: StoredRequest | None = None
    void: bool = False


def save_call(tx: Transaction, call: CallRecord) -> None:
    """Add or update the row. The caller holds the conversation's lock and its token."""
    key = (call.conversation, call.run, call.id)
    if call.void:
        tx.execute(f"DELETE FROM model_calls WHERE {_THIS_CALL}", *key)
        return
    values = _columns(call)
    into = f"model_calls (conversation, run, id, {', '.join(values)})"
    assignments = ", ".join(f"{column} = excluded.{column}" for column in values)
    upsert = f"ON CONFLICT (conversation, run, id) DO UPDATE SET {assignments}"
    insert(tx, into, [(*key, *values.values())], upsert)
    _save_parts(tx, call)


def update_call(tx: Transaction, call: CallRecord) -> None:
    """This needs no token, since a fenced attempt was paid for too.

    It leaves a row that has its outcome alone, and brings back nothing of a deleted conversation.
    """
    values = _columns(call)
    assignments = ", ".join(f"{column} = ?" for column in values)
    if tx.execute(
        f"UPDATE model_calls SET {assignments} WHERE {_THIS_CALL} AND outcome IS NULL RETURNING 1",
        *(*values.values(), call.conversation, call.run, call.id),
    ):
        _save_parts(tx, call)


def has_failed_before(tx: Transaction, call: CallRecord, kind: str) -> bool:
    """Whether the call's model failed like this in an earlier run, and none has answered since."""
    rows = tx.execute(
        """
        SELECT 1 FROM model_calls
        WHERE conversation = ? AND run <> ? AND model = ? AND outcome = ? AND started_at > (
            SELECT COALESCE(MAX(started_at), 0) FROM model_calls
            WHERE conversation = ? AND outcome = ? AND NOT is_summary
        ) LIMIT 1
        """,
        *(call.conversation, call.run, call.model, kind, call.conversation, ANSWERED),
    )
    return bool(rows)


def latest_outcome(tx: Transaction, call: CallRecord, model: str) -> str | None:
    """How the latest attempt of this model has ended in the call's run."""
    rows = tx.execute(
        "SELECT outcome FROM model_calls WHERE conversation = ? AND run = ? AND model = ? "
        "AND outcome IS NOT NULL ORDER BY started_at DESC LIMIT 1",
        *(call.conversation, call.run, model),
    )
    return rows[0][0] if rows else None


def has_failed_in_step(tx: Transaction, call: CallRecord, kind: str) -> bool:
    """Whether an earlier attempt at the call's step has failed like this."""
    rows = tx.execute(
        "SELECT 1 FROM model_calls WHERE conversation = ? AND run = ? AND step = ? AND outcome = ?",
        *(call.conversation, call.run, call.step, kind),
    )
    return bool(rows)


def unreported_spending(tx: Transaction, call: CallRecord) -> Spent:
    """What the lost and interrupted attempts just before this one have spent.

    They returned no outcome, so the run hears of them only from the attempt that follows.
    """
    rows = tx.execute(
        f"""
        SELECT {UNPRICED}, {KNOWN_COST}, other_counts, {", ".join(COUNTS)} FROM model_calls m
        WHERE conversation = ? AND run = ? AND id <> ? AND started_at > (
            SELECT COALESCE(MAX(started_at), 0) FROM model_calls
            WHERE conversation = ? AND run = ? AND outcome <> ?
        )
        """,
        *(call.conversation, call.run, call.id, call.conversation, call.run, INTERRUPTED),
    )
    spent = Spent()
    for is_unpriced, cost, *counts in rows:
        spent += Spent(usage=usage_of(*counts), cost=cost)
        spent += Spent.unknown() if is_unpriced else Spent()
    return spent


def usage_of(other_counts: str | None, *counts: int) -> Usage:
    """The usage in the columns `other_counts` and `COUNTS`."""
    return Usage(**dict(zip(COUNTS, counts, strict=True)), **json.loads(other_counts or "{}"))


def _columns(call: CallRecord) -> dict[str, object]:
    usage = call.usage
    others = {name: count for name, count in usage.to_dict().items() if name not in COUNTS}
    return {
        "step": call.step,
        "agent": call.agent,
        "version": call.version,
        "started_at": call.started_at,
        "model": call.model and preview(call.model, 500),
        "is_summary": call.is_summary,
        "seconds": max(time.time() - call.started_at, 0),
        "outcome": call.outcome,
        **{name: min(max(getattr(usage, name), 0), _MAX_COUNT) for name in COUNTS},
        "other_counts": json.dumps(others) if others else None,
        "cost": call.cost,
        "known_cost": call.known_cost,
        "request": call.request.body.data if call.request else None,
    }


def _save_parts(tx: Transaction, call: CallRecord) -> None:
    if request := call.request:
        parts = [(call.conversation, hash, part.data) for hash, part in request.parts.items()]
        insert(tx, "request_parts", parts, "ON CONFLICT DO NOTHING")
        save_blobs(tx, call.conversation, [request.body, *request.parts.values()])
