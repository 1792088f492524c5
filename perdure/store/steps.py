"""Reading a conversation's runs and their steps from the rows of its model calls."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from perdure.protocol.messages import Message
from perdure.protocol.steps import Step
from perdure.protocol.usage import Usage
from perdure.store.bodies import Bodies
from perdure.store.database import Database, Transaction
from perdure.store.model_calls import ANSWERED, COUNTS, KNOWN_COST, UNPRICED, usage_of


class _Call(NamedTuple):
    """A row of `model_calls`, with the stored `answer` if it brought one."""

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
    answer: bytes | None
    usage: Usage


class _Rows(NamedTuple):
    """What the tables hold of one run's steps.

    `unrecorded` has the step and the body of each message from before the first recorded step.
    `sub_agents` has the step that called each, its conversation and its run.
    """

    calls: list[_Call]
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
    database: Database, bodies: Bodies, prefix: str, conversation: str, run: str
) -> list[Step]:
    """The conversations' keys are workflow ids after a `prefix`."""
    rows = await database.read(partial(_select, conversation=conversation, run=run))
    run_id = conversation.removeprefix(prefix)
    steps: list[Step] = []
    for number, body in rows.unrecorded:
        message = Message.model_validate_json(await bodies.decode(body))
        if message.role == "assistant" and not message.input_id:
            step = Step(run_id=run_id, step=number, agent=message.author_name)
            steps.append(_with_answer(step, message))
    attempts: dict[tuple[int, bool], list[_Call]] = defaultdict(list)
    for call in rows.calls:
        attempts[call.step, call.is_summary].append(call)
    for calls in attempts.values():
        step = _step_of(run_id, calls, may_run=calls[-1] is rows.calls[-1])
        # A reset can make a step answer twice.
        if answers := [call.answer for call in calls if call.answer]:
            step = _with_answer(step, Message.model_validate_json(await bodies.decode(answers[-1])))
        steps.append(step)
    steps.sort(key=lambda step: (step.step, not step.is_summary))
    callers = {step.step: step for step in steps}
    for number, child, child_run in rows.sub_agents:
        if caller := callers.get(number):
            caller.sub_agents += await read_steps(database, bodies, prefix, child, child_run)
    return steps


def _step_of(run_id: str, calls: list[_Call], *, may_run: bool) -> Step:
    """An attempt without an outcome was lost, unless it is the run's latest, which `may_run`."""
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
        attempts=len(calls),
        errors=[call.outcome or "worker_lost" for call in ended if call.outcome != ANSWERED],
        usage=sum((call.usage for call in calls), Usage()),
        cost=None if any(call.is_unpriced for call in calls) else known_cost,
        known_cost=known_cost,
    )


def _with_answer(step: Step, answer: Message) -> Step:
    return step.model_copy(update={"message_id": answer.message_id, "tool_calls": answer.calls})


def _select(tx: Transaction, conversation: str, run: str) -> _Rows:
    found = tx.execute(
        f"""
        SELECT m.id, m.step, agent, version, model, is_summary, started_at, seconds, outcome,
            {KNOWN_COST}, {UNPRICED}, a.body, other_counts, {", ".join(COUNTS)}
        FROM model_calls m LEFT JOIN messages a ON a.conversation = m.conversation AND a.id = m.id
        WHERE m.conversation = ? AND m.run = ? ORDER BY started_at
        """,
        *(conversation, run),
    )
    calls = [_Call._make([*row[:12], usage_of(*row[12:])]) for row in found]
    unrecorded = tx.execute(
        "SELECT step, body FROM messages WHERE conversation = ? AND run = ? AND step < ? "
        "ORDER BY depth",
        *(conversation, run, min((call.step for call in calls), default=2**62)),
    )
    # Of a sub-agent's conversation, only the first run was its caller's.
    sub_agents = tx.execute(
        """
        SELECT c.owner_step, c.id, r.run FROM conversations c JOIN runs r ON r.conversation = c.id
        WHERE c.owner = ? AND c.owner_run = ? AND NOT EXISTS (
            SELECT 1 FROM runs e WHERE e.conversation = c.id AND e.began_at < r.began_at
        )
        ORDER BY r.began_at
        """,
        *(conversation, run),
    )
    return _Rows(calls, unrecorded, sub_agents)
