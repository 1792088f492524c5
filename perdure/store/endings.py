"""How a run ended, for those who ask after Temporal has forgotten it.

The closing activity stores an ending. A run that completes with its first answer has no such
activity, and release 0.1.0 stored no endings, so these are read from the run's last turn. Once a
session's next run has overwritten that turn, they are read from the log.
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
from perdure.protocol.pages import RunRecord
from perdure.protocol.requests import RunRequest
from perdure.protocol.response import AgentResponse, Fold, to_result
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.bodies import save_blobs
from perdure.store.conversations import Conversation
from perdure.store.database import Transaction
from perdure.store.store import Store
from perdure.store.transactions import Writer

_UNSEEN = Failure(
    kind="end_unknown",
    message="Temporal no longer has the run, and the store did not see it complete",
)
_CLOSED = Failure(
    kind="end_unknown",
    message="the run failed or was cancelled, and Temporal no longer has the reason",
)
_PRUNED = Failure(kind="pruned", message="the updates that told how the run ended were pruned")


async def save_ending(store: Store, writer: Writer, record: RunRecord) -> None:
    """Do nothing if another turn has begun since the writer's."""
    key = writer.conversation
    body = await store._bodies.encode(record.to_json(), key)

    def save(tx: Transaction) -> None:
        if Conversation.is_locked(tx, key) and tx.execute(
            """
            INSERT INTO endings (conversation, run, log_offset, body)
            SELECT id, run, last_offset, ? FROM conversations
            WHERE id = ? AND execution = ? AND turn = ?
            ON CONFLICT (conversation, run) DO UPDATE SET
                log_offset = excluded.log_offset, body = excluded.body
            RETURNING 1
            """,
            *(body.data, key, writer.execution, writer.turn),
        ):
            save_blobs(tx, key, [body])

    await store.database.write(save)


async def read_record(store: Store, conversation: str, run: str) -> RunRecord | None:
    """The record of a run that is known to be over, or of the latest run if `run` is empty."""
    rows = await store.database.read(partial(_select, conversation=conversation, run=run))
    if rows is None:
        return None
    decode = store._bodies.decode
    if rows.ending:
        return RunRecord.model_validate_json(await decode(rows.ending))
    turns = [Outcome.model_validate_json(await decode(body)) for body in rows.turns]
    end: dict[str, Any] | Failure
    if turns and turns[0].result:
        end = turns[0].result
        response = AgentResponse.model_validate(end)
    else:
        log = await _read_log(store, conversation, rows.run)
        end, response = _end_of(log, turns, rows), log.fold.response()
    named = RunRequest.model_validate_json(await decode(rows.request)).agent
    agent = (await store.transcripts.load(conversation, rows.head)).agent_for(named)
    record = RunRecord.of(rows.run, end, agent, rows.step, response.usage, response.known_cost)
    # The log of a run that did not complete has no word of the calls after its last answer.
    record.status.cost = None if isinstance(end, Failure) else response.cost
    if end in (_UNSEEN, _CLOSED, _PRUNED):
        record.status.state = "unknown"
    return record


class _Rows(NamedTuple):
    """What the tables hold of one run.

    `head` and `step` are those of its deepest message. `turns` has the outcomes of its last turn
    and of the one before, provided that no step and no other run has followed them.
    """

    run: str
    request: bytes
    ending: bytes | None
    head: str | None
    step: int
    is_latest: bool
    turns: list[bytes]


def _select(tx: Transaction, conversation: str, run: str) -> _Rows | None:
    found = tx.execute(
        """
        SELECT r.run, r.settings, r.base, c.run, c.turn, e.body
        FROM conversations c JOIN runs r ON r.conversation = c.id
        LEFT JOIN endings e ON e.conversation = c.id AND e.run = r.run AND NOT EXISTS (
            SELECT 1 FROM updates u
            WHERE u.conversation = c.id AND u.log_offset > e.log_offset AND u.run = r.run
        )
        WHERE c.id = ? AND r.run = COALESCE(?, c.run)
        """,
        *(conversation, run or None),
    )
    if not found:
        return None
    [(run, request, base, latest, turn, ending)] = found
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
    return _Rows(run, request, ending, head, step, run == latest, [body for (body,) in outcomes])


@dataclass
class _Log:
    """A run's log, folded.

    `finished` has the ids of the model's whole messages, without those that it had to resume or
    repair. `is_repairing` says that the latest input asked for a repair.
    """

    fold: Fold = field(default_factory=Fold)
    last: AgentResponseUpdate = field(default_factory=AgentResponseUpdate)
    finished: set[str | None] = field(default_factory=set)
    is_pruned: bool = False
    is_paused: bool = False
    is_repairing: bool = False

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


def _end_of(log: _Log, turns: list[Outcome], rows: _Rows) -> dict[str, Any] | Failure:
    """Judge a run of which the store has neither an ending nor a result."""
    if log.is_pruned:
        return _PRUNED
    if not rows.is_latest and log.is_complete:
        head = log.last.message_id or rows.head
        return to_result(log.fold.response().model_copy(update={"head": head}))
    # Of all turns, only a closing one has no usage.
    match turns:
        case [Outcome(failure=None, usage=None), Outcome(failure=Failure() as failure) as call]:
            # The run was closed after a model call that could not be tried again.
            goes_on = call.retry_in is not None or call.crowded or call.again == "fallback"
            return _CLOSED if goes_on or log.is_paused else failure
        case [Outcome(failure=None, usage=None), *_]:
            return _CLOSED
    return _UNSEEN
