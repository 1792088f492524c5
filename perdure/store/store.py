"""The store, as workers and clients use it."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_core import from_json
from temporalio.converter import PayloadCodec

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
from perdure.store.callers import with_callers
from perdure.store.conversations import Conversation
from perdure.store.database import Database, Transaction
from perdure.store.forks import Source
from perdure.store.labels import add_labels, labels_of
from perdure.store.locations import open_database
from perdure.store.log import (
    WHOLE_MESSAGE,
    DeltaStream,
    DeltaWriter,
    Tails,
    UpdateRow,
    select_next_run,
)
from perdure.store.requests import read_request
from perdure.store.runs import Link, Occupied, Opening, select_delivered, select_link
from perdure.store.steps import read_steps
from perdure.store.transcripts import Transcripts
from perdure.store.uploads import Uploads

NEXT_RUN_SECONDS = 5.0

_START = AgentResponseUpdate(event=RunEvent(type="start")).to_json()


class Store:
    """Holds conversations: their transcripts, their update logs, and their steps' results."""

    def __init__(self, database: Database, identity: str, codec: PayloadCodec | None) -> None:
        self.database = database
        self.identity = identity
        self._bodies = Bodies(database, codec)
        self._deltas = DeltaWriter(database, self._bodies)
        self._tails = Tails(database)
        self.transcripts = Transcripts(database, self._bodies)
        self.uploads = Uploads(database, self._bodies)

    @classmethod
    async def open(
        cls, url: str, codec: PayloadCodec | None = None, *, upgrade: bool = True
    ) -> "Store":
        """Only a worker may `upgrade`: a newer client would lock the workers out."""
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
        encode = partial(self._bodies.encode, conversation=writer.conversation)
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
        request = request or RunRequest.model_validate_json(
            await self._bodies.decode(begun.request)
        )
        transcript = await self.transcripts.load(writer.conversation, begun.conversation.head)
        await self.transcripts.save_checkpoint(writer.conversation, transcript)
        return Attempt(
            writer,
            begun.attempts,
            begun.past,
            await self._bodies.decode(begun.result) if begun.result else None,
            request.model_copy(update={"labels": from_json(begun.conversation.labels)}),
            transcript,
            begun.conversation.continuation,
            begun.conversation.draft,
            begun.conversation.context_tokens,
            begun.replaced,
            begun.conversation.published,
            begun.first_offset,
            self.database,
            self._bodies,
            self.transcripts,
            self._deltas,
            DeltaStream(
                writer.conversation, writer.run if writer.background else begun.conversation.token
            ),
            callers=from_json(begun.conversation.callers),
        )

    async def check_no_session(self, conversation: str) -> None:
        """Refuse to let a run take the place of a session's turns."""
        if (latest := await self.latest_request(conversation)) and latest.session:
            raise PerdureError(
                "invalid_input",
                "this id names a session, whose turns the run would drop; continue it with "
                "`session`, wind it back with `session` and `fork_from`, or choose another id",
            )

    async def run_of_input(self, conversation: str, input_id: str) -> str | None:
        """The run that took this input, if the transcript has it."""
        select = partial(select_delivered, conversation=conversation, ids=[input_id])
        return (await self.database.read(select)).get(input_id)

    async def first_run_of(self, conversation: str, input_id: str, fork_from: object) -> str | None:
        """The run of which a turn with this input and this fork point is a resend.

        A turn with another fork point may wind that run back, and so is no resend.
        """
        run = await self.run_of_input(conversation, input_id)
        first = await self.settings_of(conversation, run) if run else None
        return run if first and fork_from in (None, first.fork_from) else None

    async def link(self, conversation: str, run: str, link: Link) -> str | None:
        """The run or the execution that this run `follows`, `repeats`, or was `reset_into`."""
        select = partial(select_link, conversation=conversation, run=run, link=link)
        return await self.database.read(select)

    async def settings_of(self, conversation: str, run: str) -> RunRequest | None:
        """The run's request, without its input."""
        return await self._request_where("conversation = ? AND run = ?", conversation, run)

    async def adopt(
        self, owner: transactions.Writer, conversation: str, callers: Chain | None = None
    ) -> None:
        """Note which step called a sub-agent, whose conversation is deleted with its caller's."""

        def note(tx: Transaction) -> None:
            adopted = Conversation.lock(tx, conversation)
            adopted.callers = with_callers(adopted.callers, callers or {})
            adopted.save(tx)
            add_labels(tx, adopted, labels_of(tx, owner.conversation))
            tx.execute(
                "UPDATE conversations SET owner = ?, owner_run = ?, owner_step = ? WHERE id = ?",
                *(owner.conversation, owner.run, owner.step, conversation),
            )

        await self.database.write(note)

    async def labels(self, conversation: str) -> dict[str, str]:
        return await self.database.read(partial(labels_of, key=conversation))

    async def label(self, conversation: str, labels: Mapping[str, str]) -> None:
        """Give a conversation more labels. Raises LabelConflict if that would change one."""

        def add(tx: Transaction) -> None:
            (locked := Conversation.lock(tx, conversation)).save(tx)
            add_labels(tx, locked, labels)

        await self.database.write(add)

    async def has_run(self, conversation: str, run: str) -> bool:
        select = "SELECT 1 FROM runs WHERE conversation = ? AND run = ?"
        return bool(await self.database.read(lambda tx: tx.execute(select, conversation, run)))

    async def has_any_run(self, conversation: str) -> bool:
        select = "SELECT 1 FROM runs WHERE conversation = ? LIMIT 1"
        return bool(await self.database.read(lambda tx: tx.execute(select, conversation)))

    async def latest_request(self, conversation: str) -> RunRequest | None:
        return await self._request_where("conversation = ?", conversation)

    async def _request_where(self, condition: str, *parameters: str) -> RunRequest | None:
        select = f"SELECT settings FROM runs WHERE {condition} ORDER BY first_offset DESC LIMIT 1"
        if not (rows := await self.database.read(lambda tx: tx.execute(select, *parameters))):
            return None
        return RunRequest.model_validate_json(await self._bodies.decode(rows[0][0]))

    async def transcript(self, conversation: str) -> list[Message]:
        select = "SELECT head FROM conversations WHERE id = ?"
        rows = await self.database.read(lambda tx: tx.execute(select, conversation))
        transcript = await self.transcripts.load(
            conversation, rows[0][0] if rows else None, whole=True
        )
        return list(transcript.messages)

    async def steps(self, namespace: str, run_id: str, run: str) -> list[Step]:
        prefix, key = conversation_key(namespace, ""), conversation_key(namespace, run_id)
        return await read_steps(self.database, self._bodies, prefix, key, run)

    async def request(self, conversation: str, run: str, step: int) -> SentRequest | None:
        return await read_request(self.database, self._bodies, conversation, run, step)

    def follow(
        self, conversation: str, run: str, after: int, until: asyncio.Future[Any]
    ) -> AsyncGenerator[list[UpdateRow], None]:
        """A run's log, in batches. It ends when `until` is done and all has been read."""
        return self._tails.follow(conversation, run, after, until)

    async def next_run(self, conversation: str, previous: str, offset: int) -> str | None:
        """The run after `previous`, or without one, the run that the log has at `offset`.

        If there is none, it waits a few seconds for the log to grow, and looks once more.
        """
        select = partial(
            select_next_run, conversation=conversation, previous=previous, offset=offset
        )
        run, end = await self.database.read(select)
        if run is None:
            until = asyncio.ensure_future(asyncio.sleep(NEXT_RUN_SECONDS))
            try:
                async with aclosing(self._tails.follow(conversation, None, end, until)) as log:
                    await anext(log, None)
            finally:
                until.cancel()
            run, _ = await self.database.read(select)
        return run

    async def update(self, row: UpdateRow) -> AgentResponseUpdate:
        json = await self._bodies.decode(row.body.removeprefix(WHOLE_MESSAGE))
        update = AgentResponseUpdate.model_validate_json(json)
        if row.body.startswith(WHOLE_MESSAGE):
            update.merge_mode = "replace"
        update.offset = row.offset
        update.response_id = row.run
        return update
