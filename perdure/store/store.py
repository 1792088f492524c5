"""The store, as workers and clients use it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from temporalio.converter import PayloadCodec

from perdure.pacing import paced
from perdure.protocol.chains import Chain
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.names import conversation_key
from perdure.protocol.requests import FROM_START, RunRequest
from perdure.protocol.steps import SentRequest, Step
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.store import schema, transactions
from perdure.store.attempts import Attempt
from perdure.store.bodies import Bodies
from perdure.store.budgets import Ledger
from perdure.store.calls import claim_calls
from perdure.store.conversations import ConversationRow, callers_of, select_opening
from perdure.store.database import Database, Transaction, query
from perdure.store.forks import Source
from perdure.store.labels import (
    Found,
    Selection,
    Total,
    add_labels,
    labels_of,
    select_page,
    select_totals,
)
from perdure.store.locations import open_database
from perdure.store.log import (
    WHOLE_MESSAGE,
    DeltaWriter,
    NextRun,
    Tails,
    UpdateRow,
    select_next_run,
)
from perdure.store.model_calls import read_steps, select_runs
from perdure.store.pairings import Pairings
from perdure.store.rate_limits import RateLimiter
from perdure.store.removal import Removal
from perdure.store.requests import Edits, read_edits, read_request
from perdure.store.runs import Link, Occupied, Opening, select_delivered
from perdure.store.transcript_cache import Transcripts
from perdure.store.trees import Trees
from perdure.store.uploads import Uploads

NEXT_RUN_SECONDS = 5.0
OPENING_MESSAGES = 8
"""How many messages are read at first in search of a user's."""

_START = AgentResponseUpdate(event=RunEvent(type="start")).to_json()


class Store:
    """Holds conversations: their transcripts, their update logs, and their steps' results."""

    def __init__(self, database: Database, identity: str, codec: PayloadCodec | None) -> None:
        self.database = database
        self.identity = identity
        self.bodies = Bodies(database, codec)
        self.deltas = DeltaWriter(database, self.bodies)
        self._tails = Tails(database)
        self.transcripts = Transcripts(database, self.bodies)
        self.uploads = Uploads(database, self.bodies)
        self.trees = Trees(database, self.bodies)
        self.rate_limiter = RateLimiter(database)
        self.budgets = Ledger(database)
        self.removal = Removal(database, self.bodies, self.trees)
        self.pairings = Pairings(database)

    @classmethod
    async def open(
        cls, url: str, codec: PayloadCodec | None = None, *, upgrade: bool = True
    ) -> "Store":
        """Open the store. Only a worker may `upgrade` it: a newer client would lock them out."""
        database = open_database(url)
        try:
            identity = await schema.prepare(database, upgrade=upgrade)
        except BaseException:
            await database.close()
            raise
        return cls(database, identity, codec)

    async def close(self) -> None:
        self._tails.close()
        await self.database.close()

    async def begin(
        self,
        writer: transactions.Writer,
        request: RunRequest | None = None,
        *,
        source: Source | None = None,
        resume_with: Sequence[AgentResponseUpdate] = (),
        durable: bool = False,
    ) -> Attempt:
        """Begin an attempt at a step. A run's first step brings its `request` and `source`.

        If the workflow was reset, its stream starts over: its messages, then `resume_with`.
        Raises Claimed while an earlier attempt holds the step's lease.
        """
        encode = partial(self.bodies.encode, conversation=writer.conversation)
        opening = Opening(
            request=await encode(request.to_json()) if request else None,
            session=bool(request and request.session),
            source=source,
            starts_over=bool(request and request.fork_from == FROM_START),
            labels=request.labels if request else {},
            before=[await encode(_START)],
            after=[await encode(update.to_json()) for update in resume_with],
        )
        work = partial(transactions.begin, writer=writer, opening=opening)
        try:
            begun = await self.database.write(work, durable=durable)
        except Occupied:
            await self.check_no_session(writer.conversation)
            work = partial(work, opening=replace(opening, may_replace=True))
            begun = await self.database.write(work, durable=durable)
        request = request or await self.bodies.load(RunRequest, begun.request)
        transcript = await self.transcripts.load(writer.conversation, begun.conversation.head)
        await self.transcripts.save_checkpoint(writer.conversation, transcript)
        result = await self.bodies.decode(begun.result, with_files=False) if begun.result else None
        return Attempt(self, writer, begun, request=request, transcript=transcript, result=result)

    async def check_no_session(self, conversation: str) -> None:
        """Refuse to let a run take the place of a session's turns."""
        if (latest := await self.latest_request(conversation)) and latest.session:
            raise PerdureError(
                "invalid_input",
                "this id names a session, whose turns the run would drop; continue it with "
                "`session`, wind it back with `session` and `fork_from`, or choose another id",
            )

    async def delivered(self, conversation: str, input_ids: Sequence[str]) -> dict[str, str]:
        """Return those of the inputs that the transcript holds, each with the run that took it."""
        return await self.database.read(lambda tx: select_delivered(tx, conversation, input_ids))

    async def taken(self, conversation: str, run: str) -> set[str]:
        """Return the ids of the inputs that this run has delivered, whatever became of them."""
        select = "SELECT id FROM inputs WHERE conversation = ? AND run = ?"
        return {id for (id,) in await query(self.database, select, conversation, run)}

    async def run_of_input(self, conversation: str, input_id: str) -> str | None:
        """The run that took this input, if the transcript has it."""
        return (await self.delivered(conversation, [input_id])).get(input_id)

    async def first_run_of(self, conversation: str, input_id: str, fork_from: object) -> str | None:
        """The run of which a turn with this input and this fork point is a resend.

        A turn with another fork point may wind that run back, and so is no resend.
        """
        run = await self.run_of_input(conversation, input_id)
        first = await self.settings_of(conversation, run) if run else None
        return run if first and fork_from in (None, first.fork_from) else None

    async def link(self, conversation: str, run: str, link: Link) -> str | None:
        """The run or the execution that this run `follows`, `repeats`, or was `reset_into`."""
        select = f"SELECT {link} FROM runs WHERE conversation = ? AND run = ?"
        return next((id for (id,) in await query(self.database, select, conversation, run)), None)

    async def settings_of(self, conversation: str, run: str) -> RunRequest | None:
        """The run's request, without its input."""
        return await self._request_where("conversation = ? AND run = ?", conversation, run)

    async def adopt(
        self, owner: transactions.Writer, conversation: str, callers: Chain | None = None
    ) -> None:
        """Note which step called a sub-agent, whose conversation is deleted with its caller's."""

        def note(tx: Transaction) -> None:
            adopted = ConversationRow.lock(tx, conversation)
            adopted.add_callers(callers or {})
            adopted.save(tx)
            add_labels(tx, adopted, labels_of(tx, owner.conversation))
            tx.execute(
                "UPDATE conversations SET owner = ?, owner_run = ?, owner_step = ? WHERE id = ?",
                *(owner.conversation, owner.run, owner.step, conversation),
            )

        await self.database.write(note)

    async def callers(self, conversation: str) -> Chain:
        """Return the agents that led to a sub-agent's conversation."""
        return await self.database.read(partial(callers_of, conversation=conversation))

    async def add_callers(self, conversation: str, callers: Chain) -> None:
        def add(tx: Transaction) -> None:
            (locked := ConversationRow.lock(tx, conversation)).add_callers(callers)
            locked.save(tx)

        await self.database.write(add)

    async def claim_calls(self, conversation: str, calls: Iterable[tuple[str, str]]) -> list[str]:
        """Note that a page gets these calls, and return the ids of those that none had before."""
        return await claim_calls(self.database, conversation, calls)

    async def conversations(
        self, selection: Selection, after: tuple[float, str] | None, limit: int
    ) -> list[Found]:
        """List the most recently touched conversations that come `after` this time and id."""
        select = partial(select_page, selection=selection, after=after, limit=limit)
        return await self.database.read(select, long=True)

    async def totals(
        self, selection: Selection, period: tuple[float, float], by: Sequence[str]
    ) -> list[Total]:
        """Add up the model calls of a period, grouped `by` labels and by names from GROUPS."""
        select = partial(select_totals, selection=selection, period=period, by=by)
        return await self.database.read(select, long=True)

    async def runs(self, conversation: str, limit: int) -> list[tuple[str, float, str | None, int]]:
        """List the newest runs, each with its start, its last agent, and its count of steps."""
        return await self.database.read(lambda tx: select_runs(tx, conversation, limit))

    async def labels(self, conversation: str) -> dict[str, str]:
        return await self.database.read(partial(labels_of, key=conversation))

    async def label(self, conversation: str, labels: Mapping[str, str]) -> None:
        """Give a conversation more labels. Raises LabelConflict if that would change one."""

        def add(tx: Transaction) -> None:
            (locked := ConversationRow.lock(tx, conversation)).save(tx)
            add_labels(tx, locked, labels)

        await self.database.write(add)

    async def has_run(self, conversation: str, run: str) -> bool:
        select = "SELECT 1 FROM runs WHERE conversation = ? AND run = ?"
        return bool(await query(self.database, select, conversation, run))

    async def has_any_run(self, conversation: str) -> bool:
        select = "SELECT 1 FROM runs WHERE conversation = ? LIMIT 1"
        return bool(await query(self.database, select, conversation))

    async def latest_request(self, conversation: str) -> RunRequest | None:
        return await self._request_where("conversation = ?", conversation)

    async def _request_where(self, condition: str, *parameters: str) -> RunRequest | None:
        select = f"SELECT settings FROM runs WHERE {condition} ORDER BY first_offset DESC LIMIT 1"
        if not (rows := await query(self.database, select, *parameters)):
            return None
        return await self.bodies.load(RunRequest, rows[0][0])

    async def transcript(self, conversation: str) -> list[Message]:
        outline = await self.transcript_without_files(conversation)
        return [await self.bodies.with_files(message) async for message in paced(outline)]

    async def transcript_without_files(self, conversation: str) -> list[Message]:
        """The conversation as it stands, with references that `bodies.with_files` follows."""
        select = "SELECT head FROM conversations WHERE id = ?"
        rows = await query(self.database, select, conversation)
        transcript = await self.transcripts.load(
            conversation, rows[0][0] if rows else None, whole=True
        )
        return list(transcript.messages)

    async def first_user_message(self, conversation: str) -> Message | None:
        """Find the message that opens a conversation. Its files stay in the store."""
        seen, count = 0, OPENING_MESSAGES
        while True:
            select = partial(select_opening, conversation=conversation, count=count)
            bodies = await self.database.read(select)
            async for body in paced(bodies[seen:]):
                message = await self.bodies.load(Message, body, with_files=False)
                if message.role == "user":
                    return message
            if len(bodies) < count:
                return None
            seen, count = count, count * OPENING_MESSAGES

    async def steps(self, namespace: str, run_id: str, run: str) -> list[Step]:
        return [step async for step in self.steps_after(namespace, run_id, run, 0)]

    def steps_after(
        self, namespace: str, run_id: str, run: str, after: int
    ) -> AsyncGenerator[Step, None]:
        """Yield a run's steps past this many."""
        prefix, key = conversation_key(namespace, ""), conversation_key(namespace, run_id)
        return read_steps(self.database, self.bodies, prefix, key, run, after)

    async def request(self, conversation: str, run: str, step: int) -> SentRequest | None:
        return await read_request(self.database, self.bodies, conversation, run, step)

    def edits(self, conversation: str, run: str, calls: Iterable[str]) -> AsyncIterator[Edits]:
        """Yield what each of these model calls has changed in its request."""
        return read_edits(self.database, self.bodies, conversation, run, calls)

    def follow(
        self, conversation: str, run: str, after: int, until: asyncio.Future[Any]
    ) -> AsyncGenerator[list[UpdateRow], None]:
        """A run's log, in batches. It ends when `until` is done and all has been read."""
        return self._tails.follow(conversation, run, after, until)

    async def next_run(
        self, conversation: str, previous: str, after: int, *, wait: bool = True
    ) -> NextRun | None:
        """The run after `previous`, whose cursor is `after`, or else the run at that offset.

        If there is none, it may `wait` a few seconds for the log to grow, and look once more.
        """
        select = partial(select_next_run, conversation=conversation, previous=previous, after=after)
        run, end = await self.database.read(select)
        if run is None and wait:
            until = asyncio.ensure_future(asyncio.sleep(NEXT_RUN_SECONDS))
            try:
                async with aclosing(self._tails.follow(conversation, None, end, until)) as log:
                    await anext(log, None)
            finally:
                until.cancel()
            run, _ = await self.database.read(select)
        return run

    async def update(self, row: UpdateRow) -> AgentResponseUpdate:
        json = await self.bodies.decode(row.body.removeprefix(WHOLE_MESSAGE))
        update = AgentResponseUpdate.model_validate_json(json)
        if row.body.startswith(WHOLE_MESSAGE):
            update.merge_mode = "replace"
        update.offset = row.offset
        update.response_id = row.run
        return update
