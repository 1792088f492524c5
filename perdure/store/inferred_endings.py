"""Working out how a run ended when the store has no ending for it.

A run that completes with its first answer has no closing activity, and format 1 stored no endings.
These are read from the run's last turn, or from the log once a session's next run has overwritten
that turn.
"""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from perdure.protocol import marks
from perdure.protocol.activity_io import Outcome
from perdure.protocol.content import UserInputRequest
from perdure.protocol.errors import Failure
from perdure.protocol.moves import Fail, move_of
from perdure.protocol.pages import RunRecord
from perdure.protocol.requests import RunRequest
from perdure.protocol.response import AgentResponse, Fold, to_result
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.database import Transaction
from perdure.store.store import Store

_UNSEEN = Failure(
    kind="end_unknown",
    message="Temporal no longer has the run, and the store did not see it complete",
)
_CLOSED = Failure(
    kind="end_unknown",
    message="the run failed or was cancelled, and Temporal no longer has the reason",
)
_PRUNED = Failure(kind="pruned", message="the updates that told how the run ended were pruned")


async def infer_record(store: Store, conversation: str, run: str) -> RunRecord | None:
    """Make the record of a run that is known to be over. Return None if the store lacks the run."""
    rows = await store.database.read(partial(_select, conversation=conversation, run=run))
    if rows is None:
        return None
    turns = [await store.bodies.load(Outcome, body) for body in rows.turns]
    end: dict[str, Any] | Failure
    if turns and turns[0].result:
        end = turns[0].result
        response = AgentResponse.model_validate(end)
    else:
        log = await _read_log(store, conversation, run)
        end, response = _end_of(log, turns, rows), log.fold.response()
    named = (await store.bodies.load(RunRequest, rows.request)).agent
    agent = (await store.transcripts.load(conversation, rows.head)).agent_for(named)
    record = RunRecord.of(run, end, agent, rows.step, response.usage, response.known_cost)
    # The log of a run that did not complete has no word of the calls after its last answer.
    record.status.cost = None if isinstance(end, Failure) else response.cost
    if end in (_UNSEEN, _CLOSED, _PRUNED):
        record.status.state = "unknown"
    return record


class _Remains(NamedTuple):
    """What the tables hold of one run."""

    request: bytes
    head: str | None
    """Its deepest message, which is of the step `step`."""
    step: int
    is_latest: bool
    turns: list[bytes]
    """The outcomes of its last turn and of the one before, unless a step or a run has followed."""


def _select(tx: Transaction, conversation: str, run: str) -> _Remains | None:
    found = tx.execute(
        "SELECT r.settings, r.base, c.run, c.turn FROM conversations c "
        "JOIN runs r ON r.conversation = c.id WHERE c.id = ? AND r.run = ?",
        *(conversation, run),
    )
    if not found:
        return None
    [(request, base, latest, turn)] = found
    [(head, step)] = tx.execute(
        "SELECT id, step FROM messages WHERE conversation = ? AND run = ? "
        "ORDER BY depth DESC LIMIT 1",
        *(conversation, run),
    ) or [(base, 0)]
    outcomes = tx.execute(
        """
        SELECT s.result FROM conversations c
        JOIN steps newest ON newest.conversation = c.id AND newest.name = ?
        JOIN steps s ON s.conversation = c.id AND s.execution = c.execution AND s.name IN (?, ?)
        WHERE c.id = ? AND c.run = ? AND newest.execution = c.execution
            AND newest.result IS NOT NULL AND s.result IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM steps later
                WHERE later.conversation = c.id AND later.result_offset > newest.result_offset
            )
        ORDER BY s.started_at DESC
        """,
        *(f"turn-{turn}", f"turn-{turn}", f"turn-{turn - 1}", conversation, run),
    )
    return _Remains(request, head, step, run == latest, [body for (body,) in outcomes])


@dataclass
class _Log:
    """A run's log, folded."""

    fold: Fold = field(default_factory=Fold)
    last: AgentResponseUpdate = field(default_factory=AgentResponseUpdate)
    finished: set[str | None] = field(default_factory=set)
    """The ids of the model's whole messages, without those that it had to resume or repair."""
    is_pruned: bool = False
    is_paused: bool = False
    is_repairing: bool = False
    """Whether the latest input asked for a repair."""

    def add(self, update: AgentResponseUpdate) -> None:
        self.fold.add(update)
        if event := update.event:
            self.is_pruned |= event.type == "pruned"
            if event.type in ("paused", "resumed"):
                self.is_paused = event.type == "paused"
        elif update.input_id:
            self.is_repairing = marks.is_repair_id(update.input_id)
            if self.is_repairing:
                self.finished.discard(self.last.message_id)
        elif _has_total(update) and update.finish_reason != "pause":
            self.finished.add(update.message_id)
        self.last = update

    @property
    def is_complete(self) -> bool:
        """Whether it ends as a closing activity ends it, or else with the run's first answer."""
        if not _has_total(self.last):
            return False
        if self.last.message_id is None:
            return True
        answers = [
            message.message_id
            for message in self.fold.response().messages
            if message.message_id in self.finished
            and not message.calls
            and not any(isinstance(content, UserInputRequest) for content in message.contents)
        ]
        is_invalid = self.is_repairing and self.last.value is None
        return answers == [self.last.message_id] and not is_invalid


def _has_total(update: AgentResponseUpdate) -> bool:
    """Only the commit of a whole message, or of a result, publishes the run's usage."""
    return any(content.type == "usage" for content in update.contents)


async def _read_log(store: Store, conversation: str, run: str) -> _Log:
    log, now = _Log(), asyncio.get_running_loop().create_future()
    now.set_result(None)
    async with aclosing(store.follow(conversation, run, 0, now)) as batches:
        async for rows in batches:
            for row in rows:
                log.add(await store.update(row))
    return log


def _end_of(log: _Log, turns: list[Outcome], rows: _Remains) -> dict[str, Any] | Failure:
    """Judge a run of which the store has neither an ending nor a result."""
    if log.is_pruned:
        return _PRUNED
    if not rows.is_latest and log.is_complete:
        head = log.last.message_id or rows.head
        return to_result(log.fold.response().model_copy(update={"head": head}))
    if not (turns and turns[0].is_closing):
        return _UNSEEN
    # The run was closed after a model call that could not be tried again.
    if len(turns) == 2 and isinstance(move := move_of(turns[1]), Fail) and not log.is_paused:
        return move.failure
    return _CLOSED
