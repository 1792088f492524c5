"""The row that each attempt at a model call leaves, whatever becomes of the attempt."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from perdure.protocol.usage import Usage
from perdure.store.bodies import Body, save_blobs
from perdure.store.database import Transaction, insert

COUNTS = tuple(Usage.model_fields)
"""The columns with token counts."""
ANSWERED = "answered"
INTERRUPTED = "interrupted"

_THIS_CALL = "conversation = ? AND run = ? AND id = ?"
_MAX_COUNT = 2**40
"""A provider's absurd count must overflow neither its column nor a sum."""


@dataclass(frozen=True)
class StoredRequest:
    """A request's `body`, and those of the `parts` it refers to that may be new, by hash."""

    body: Body
    parts: Mapping[str, Body]


@dataclass(frozen=True)
class ModelCall:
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
    request: StoredRequest | None = None
    void: bool = False


def open_call(tx: Transaction, call: ModelCall) -> None:
    into = "model_calls (conversation, run, id, step, agent, version, started_at)"
    key = (call.conversation, call.run, call.id)
    insert(tx, into, [(*key, call.step, call.agent, call.version, call.started_at)])


def update_call(tx: Transaction, call: ModelCall) -> None:
    """This needs no token, since a fenced attempt was paid for too.

    It leaves a row that has its outcome alone, and brings back nothing of a deleted conversation.
    """
    key, request, usage = (call.conversation, call.run, call.id), call.request, call.usage
    if call.void:
        tx.execute(f"DELETE FROM model_calls WHERE {_THIS_CALL}", *key)
        return
    values = {
        "model": call.model,
        "is_summary": call.is_summary,
        "seconds": max(time.time() - call.started_at, 0),
        "outcome": call.outcome,
        **{name: min(max(getattr(usage, name), 0), _MAX_COUNT) for name in COUNTS},
        "other_counts": json.dumps(usage.model_extra) if usage.model_extra else None,
        "cost": call.cost,
        "request": request.body.data if request else None,
    }
    assignments = ", ".join(f"{column} = ?" for column in values)
    is_open = tx.execute(
        f"UPDATE model_calls SET {assignments} WHERE {_THIS_CALL} AND outcome IS NULL RETURNING 1",
        *(*values.values(), *key),
    )
    if is_open and request:
        parts = [(call.conversation, hash, part.data) for hash, part in request.parts.items()]
        insert(tx, "request_parts", parts, "ON CONFLICT DO NOTHING")
        save_blobs(tx, call.conversation, [request.body, *request.parts.values()])
