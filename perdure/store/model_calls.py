"""The row that each attempt at a model call leaves, and the steps that those rows make up."""

import json
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from perdure.pacing import SLICE, paced
from perdure.protocol.messages import Message
from perdure.protocol.steps import Step
from perdure.protocol.usage import Spent, Usage
from perdure.protocol.values import preview
from perdure.store.bodies import Bodies, Body, save_blobs
from perdure.store.database import Database, Transaction, execute_in, insert, placeholders
from perdure.store.reservations import end_call, forfeit

COUNTS = tuple(name for name in Usage.model_fields if name.endswith("_token_count"))
"""The columns with token counts."""
ANSWERED = "answered"
INTERRUPTED = "interrupted"
BATCHED = "batched"
"""The outcome of an attempt that has put its request into a batch. Its cost comes later."""
BATCH_HOLD_SECONDS = 3 * 86_400
"""How long budgets keep the reservation of such a request if nobody settles it."""
KNOWN_COST = "COALESCE(m.cost, m.known_cost, 0)"
"""The known part of the cost of the row `m`."""
UNPRICED = f"""
    CASE WHEN m.cost IS NOT NULL THEN 0
        WHEN m.total_token_count > 0 OR m.outcome = '{BATCHED}' THEN 1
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
    began: float = field(default_factory=time.monotonic)
    """This only times the call. The row's `started_at` is by the database's clock."""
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
    assignments = ", ".join(f"{column} = excluded.{column}" for column in values)
    tx.defer(
        f"INSERT INTO model_calls (conversation, run, id, started_at, {', '.join(values)}) "
        f"VALUES (?, ?, ?, {tx.now} - ?, {placeholders(values)}) "
        f"ON CONFLICT (conversation, run, id) DO UPDATE SET {assignments}",
        *(*key, values["seconds"], *values.values()),
    )
    _save_parts(tx, call)


def tell_budgets(tx: Transaction, call: CallRecord) -> None:
    """Have the conversation's budgets settle the call, if it has ended."""
    if call.outcome:
        seconds = BATCH_HOLD_SECONDS if call.outcome == BATCHED and not call.void else 0
        end_call(tx, call.conversation, call.run, call.id, seconds)


def settle_batched(tx: Transaction, conversation: str, run: str, id: str, spent: Spent) -> None:
    """Record what a request in a batch has cost, in place of its reservation. Call this once."""
    values = _amounts(**spent.totals())
    assignments = ", ".join(f"{column} = ?" for column in values)
    assignments += f", seconds = {tx.now} - started_at"
    update = f"UPDATE model_calls SET {assignments} WHERE {_THIS_CALL} RETURNING 1"
    if tx.execute(update, *values.values(), conversation, run, id):
        end_call(tx, conversation, run, id)


def abandon_batched(tx: Transaction, conversation: str) -> None:
    """Drop the batch requests of a conversation that is being deleted.

    One that a batch still has may be billed, and nobody will hear of that, so its cost is unknown.
    Budgets count its reservation instead, or deleting would lift them.
    """
    drop = "DELETE FROM batch_requests WHERE conversation = ? RETURNING run, id, tag, is_done"
    for run, id, tag, is_done in tx.execute(drop, conversation):
        if tag and not is_done:
            settle_batched(tx, conversation, run, id, Spent.unknown())
            forfeit(tx, conversation, run, id)


def update_call(tx: Transaction, call: CallRecord) -> None:
    """Update the row. This needs no token, since a fenced attempt was paid for too.

    It leaves a row that has its outcome alone, and brings back nothing of a deleted conversation.
    """
    values = _columns(call)
    assignments = ", ".join(f"{column} = ?" for column in values)
    if tx.execute(
        f"UPDATE model_calls SET {assignments} WHERE {_THIS_CALL} AND outcome IS NULL RETURNING 1",
        *(*values.values(), call.conversation, call.run, call.id),
    ):
        _save_parts(tx, call)
        tell_budgets(tx, call)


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


def _amounts(usage: Usage, cost: float | None, known_cost: float) -> dict[str, object]:
    others = {name: count for name, count in usage.to_dict().items() if name not in COUNTS}
    return {
        **{name: min(max(getattr(usage, name), 0), _MAX_COUNT) for name in COUNTS},
        "other_counts": json.dumps(others) if others else None,
        "cost": cost,
        "known_cost": known_cost,
    }


def _columns(call: CallRecord) -> dict[str, object]:
    return {
        "step": call.step,
        "agent": call.agent,
        "version": call.version,
        "model": call.model and preview(call.model, 500),
        "is_summary": call.is_summary,
        "seconds": time.monotonic() - call.began,
        "outcome": call.outcome,
        **_amounts(call.usage, call.cost, call.known_cost),
        "request": call.request.body.data if call.request else None,
    }


def _save_parts(tx: Transaction, call: CallRecord) -> None:
    if request := call.request:
        parts = [(call.conversation, hash, part.data) for hash, part in request.parts.items()]
        insert(tx, "request_parts (conversation, hash, body)", parts, "ON CONFLICT DO NOTHING")
        save_blobs(tx, call.conversation, [request.body, *request.parts.values()])


class _CallRow(NamedTuple):
    """A row of `model_calls`, with the `counts` that `usage_of` takes."""

    id: str
    step: int
    agent: str
    version: str | None
    model: str | None
    is_summary: bool
    started_at: float
    seconds: float
    outcome: str | None
    known_cost: float
    is_unpriced: bool
    has_answer: bool
    counts: Sequence[Any]


class _RunRows(NamedTuple):
    """What the tables hold of one run's steps.

    `unrecorded` has the step and the body of each message from before the first recorded step.
    """

    calls: list[_CallRow]
    unrecorded: list[tuple[int, bytes]]
    sub_agents: list[tuple[int, str, str]]


def select_runs(
    tx: Transaction, conversation: str, limit: int
) -> list[tuple[str, float, str | None, int]]:
    """The newest runs, each with its start, the agent of its last call, and its count of steps."""
    calls = "FROM model_calls WHERE conversation = r.conversation AND run = r.run"
    return tx.execute(
        f"""
        SELECT run, began_at, (SELECT agent {calls} ORDER BY started_at DESC LIMIT 1),
            (SELECT COUNT(DISTINCT step) {calls})
        FROM runs r WHERE conversation = ? ORDER BY first_offset DESC LIMIT ?
        """,
        *(conversation, limit),
    )


async def read_steps(
    database: Database, bodies: Bodies, prefix: str, conversation: str, run: str, after: int = 0
) -> AsyncGenerator[Step, None]:
    """Yield a run's steps past this many, each with its sub-agents'.

    A conversation is `prefix` and a workflow id. Answers and sub-agents are read as their steps
    come up, so a page of steps doesn't pay for those of the other pages.
    """
    rows = await database.read(partial(_select_run_rows, conversation=conversation, run=run))
    run_id = conversation.removeprefix(prefix)
    unrecorded: list[Step] = []
    async for number, body in paced(rows.unrecorded):
        message = await bodies.load(Message, body, with_files=False)
        if message.role == "assistant" and not message.input_id:
            step = Step(run_id=run_id, step=number, agent=message.author_name)
            unrecorded.append(_with_answer(step, message))
    unrecorded.sort(key=lambda step: step.step)
    attempts: dict[tuple[int, bool], list[_CallRow]] = defaultdict(list)
    for call in rows.calls:
        attempts[call.step, not call.is_summary].append(call)
    recorded = [attempts[key] for key in sorted(attempts)]
    # Sub-agents belong to the last step with their caller's number, and so not to its summary.
    numbers = [*(step.step for step in unrecorded), *(calls[0].step for calls in recorded)]
    positions = {number: position for position, number in enumerate(numbers)}
    children: dict[int | None, list[tuple[str, str]]] = defaultdict(list)
    for number, child, child_run in rows.sub_agents:
        children[positions.get(number)].append((child, child_run))

    for start in range(after, len(numbers), SLICE):
        first, end = (max(at - len(unrecorded), 0) for at in (start, start + SLICE))
        steps = unrecorded[start : start + SLICE]
        answers = await _read_answers(database, bodies, conversation, recorded[first:end])
        for calls, answer in zip(recorded[first:end], answers, strict=True):
            step = _step_of(run_id, calls, may_run=calls[-1] is rows.calls[-1])
            steps.append(_with_answer(step, answer) if answer else step)
        for position, step in enumerate(steps, start):
            for where in children.get(position, ()):
                step.sub_agents += [s async for s in read_steps(database, bodies, prefix, *where)]
            yield step


async def _read_answers(
    database: Database, bodies: Bodies, conversation: str, steps: Sequence[list[_CallRow]]
) -> list[Message | None]:
    """Return each step's latest answer, if it has one. A reset can make a step answer twice."""
    ids = [next((c.id for c in reversed(calls) if c.has_answer), None) for calls in steps]
    select = "SELECT id, body FROM messages WHERE conversation = ? AND id IN ({})"
    among = list(filter(None, ids))
    found = dict(await database.read(lambda tx: execute_in(tx, select, conversation, among=among)))
    return [
        await bodies.load(Message, found[id], with_files=False) if id in found else None
        for id in ids
    ]


def _step_of(run_id: str, calls: list[_CallRow], *, may_run: bool) -> Step:
    """Add up a step's attempts. One without an outcome was lost, unless the last `may_run`."""
    last = calls[-1]
    ended = calls[:-1] if may_run and last.outcome is None else calls
    known_cost = sum(call.known_cost for call in calls)
    return Step(
        run_id=run_id,
        step=last.step,
        agent=last.agent,
        version=last.version,
        model=last.model,
        is_summary=last.is_summary,
        started_at=datetime.fromtimestamp(calls[0].started_at, UTC),
        seconds=sum(call.seconds for call in calls),
        attempts=sum(call.outcome != BATCHED for call in calls) or 1,
        errors=[c.outcome or "worker_lost" for c in ended if c.outcome not in (ANSWERED, BATCHED)],
        usage=sum((usage_of(*call.counts) for call in calls), Usage()),
        cost=None if any(call.is_unpriced for call in calls) else known_cost,
        known_cost=known_cost,
    )


def _with_answer(step: Step, answer: Message) -> Step:
    return step.model_copy(update={"message_id": answer.message_id, "tool_calls": answer.calls})


def _select_run_rows(tx: Transaction, conversation: str, run: str) -> _RunRows:
    found = tx.execute(
        f"""
        SELECT m.id, m.step, agent, version, model, is_summary, started_at, seconds, outcome,
            {KNOWN_COST}, {UNPRICED}, a.id IS NOT NULL, other_counts, {", ".join(COUNTS)}
        FROM model_calls m LEFT JOIN messages a ON a.conversation = m.conversation AND a.id = m.id
        WHERE m.conversation = ? AND m.run = ? ORDER BY started_at
        """,
        *(conversation, run),
    )
    calls = [_CallRow._make([*row[:12], row[12:]]) for row in found]
    unrecorded = tx.execute(
        "SELECT step, body FROM messages WHERE conversation = ? AND run = ? AND step < ? "
        "ORDER BY depth",
        *(conversation, run, min((call.step for call in calls), default=2**62)),
    )
    return _RunRows(calls, unrecorded, select_sub_agents(tx, conversation, run))


def select_sub_agents(tx: Transaction, conversation: str, run: str) -> list[tuple[int, str, str]]:
    """List a run's sub-agents, each with the step that called it, its conversation and its run."""
    # Of a sub-agent's conversation, only the first run was its caller's.
    return tx.execute(
        """
        SELECT c.owner_step, c.id, r.run FROM conversations c JOIN runs r ON r.conversation = c.id
        WHERE c.owner = ? AND c.owner_run = ? AND NOT EXISTS (
            SELECT 1 FROM runs e WHERE e.conversation = c.id AND e.began_at < r.began_at
        )
        ORDER BY r.began_at
        """,
        *(conversation, run),
    )
