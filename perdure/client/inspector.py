"""What the gateway needs to know about runs, beyond the client's public methods."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from temporalio.client import WorkflowExecutionDescription

from perdure.client.client import Client
from perdure.client.origins import agent_of
from perdure.client.queue import QueuedRun
from perdure.client.run import Run
from perdure.client.sessions import run_named, runs_of
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.messages import Message
from perdure.protocol.pages import RunRecord
from perdure.protocol.queue import QueuedTurn, turn_id
from perdure.protocol.requests import ForkPoint, RunRequest
from perdure.protocol.updates import AgentResponseUpdate
from perdure.readers import RelayReader
from perdure.store.calls import claimed_calls
from perdure.store.catalog import Catalog
from perdure.store.database import StoreError
from perdure.store.endings import endings_at
from perdure.store.forks import find_holders, find_source, source_in
from perdure.store.transcripts import Transcript
from perdure.temporal.executions import already_over, describe, start_argument
from perdure.temporal.failures import ForeignWorkflow


class Inspector:
    """Finds runs and their agents for the gateway. It is not part of the public API.

    Its answers come from records that a caller can't choose. It needs a worker only to read
    the store of a client that has none.
    """

    def __init__(self, client: Client) -> None:
        self._connection = client._connection

    @property
    def task_queue(self) -> str:
        return self._connection.task_queue

    async def latest(self, run_id: str, *, in_store: bool) -> Run | None:
        """The latest run with this id. With `in_store`, also one that Temporal has dropped."""
        run = Run(self._connection, run_id)
        try:
            await run._locate(in_store=in_store)
        except PerdureError as error:
            if error.kind != "not_found" or isinstance(error, ForeignWorkflow):
                raise
            return None
        return run

    async def describe(self, run: Run) -> WorkflowExecutionDescription | None:
        """The run's newest execution, or None if Temporal has dropped it."""
        return await run._describe()

    async def check_labels(self, run_id: str, labels: Mapping[str, str]) -> None:
        """Raise if the conversation has another value for one of these labels."""
        await self._connection.check_labels(run_id, labels)

    async def catalog(self) -> Catalog:
        return await self._connection.catalog()

    async def request_of(self, run: Run) -> RunRequest | None:
        """What the run was started with, or will be if it is queued."""
        if run.turn_id and not run._address:
            turn = await start_argument(self._connection.temporal, QueuedTurn, run.turn_id)
            return turn.request if turn else None
        return await self._connection.request_of(await run._locate())

    async def first_sent(self, run: Run, request: RunRequest) -> Message | None:
        """The first message of a run's request, also if that waits in the store for its hooks."""
        sent = request.input
        if isinstance(sent, Stored):
            with suppress(PerdureError):
                uploads = (await self._connection.require_store()).uploads
                batch = await uploads.read(self._connection.conversation(run.id), sent)
                sent = batch.injections[0].input if batch.injections else []
        return sent[0] if isinstance(sent, list) and sent else None

    async def context_of(self, run: Run) -> Mapping[str, Any] | None:
        """The run's context, or None if that can't be read."""
        request = await self.request_of(run)
        return request.context if request else None

    async def endings_at(
        self, run_id: str, places: Sequence[tuple[str | None, str | None]]
    ) -> list[RunRecord | None]:
        """The record of the run that ended between each two messages, if the store has one."""
        if places and (store := await self._connection.store()):
            return await endings_at(store, self._connection.conversation(run_id), places)
        return [None] * len(places)

    async def claim_calls(self, run_id: str, calls: Iterable[tuple[str, str]]) -> list[str]:
        """Note that a page gets these calls, and return the ids of those that none had before."""
        try:
            store = await self._connection.require_store()
        except StoreError as error:
            reason = f"only the store can keep a page from running a call twice: {error.message}"
            raise StoreError(error.kind, reason) from None
        return await store.claim_calls(self._connection.conversation(run_id), calls)

    async def claimed_calls(self, run_id: str, message: str) -> list[str]:
        """The ids of the calls that have been claimed under this message's id."""
        store = await self._connection.require_store()
        return await claimed_calls(store.database, self._connection.conversation(run_id), message)

    async def run_of_input(self, session: str, input_id: str, latest: Run | None) -> Run | None:
        """The run that has taken this input, or that is to begin with it.

        The store is asked last, since an input moves there from the other two places.
        """
        connection, turn = self._connection, turn_id(session, input_id)
        if await describe(connection.temporal, turn):
            return QueuedRun(connection, session, turn)
        if not latest:
            return None
        if (request := await self.request_of(latest)) and request.input_id == input_id:
            return latest
        reader = await connection.reader(connection.address(session))
        run = await reader.run_of_input(input_id) if await reader.is_served() else None
        return run_named(connection, session, run) if run else None

    async def updates_so_far(self, run: Run) -> list[AgentResponseUpdate]:
        """The run's stored updates since its latest start or reset. It waits for no others."""
        reader, found = await run._reader(), list[AgentResponseUpdate]()
        if isinstance(reader, RelayReader) and await self.catalog():
            return found  # The workers' store lacks the run, so a worker knows no more.
        if await reader.is_served() and await reader.has_run():
            async for update in reader.updates(0, already_over()):
                if update.event and update.event.type == "start":
                    found.clear()
                found.append(update)
        return found

    def runs_of(self, run_id: str, after: int | None) -> AsyncGenerator[Run, None]:
        """The run at the offset `after`, or else the latest, and then each run that begins."""
        return runs_of(self._connection, run_id, after)

    async def agent_of(self, run: Run) -> str | None:
        """The agent of this very run, also if a later run has taken its id."""
        if description := await run._describe():
            return await agent_of(self._connection.temporal, description)
        return (await self._connection.record(await run._locate())).status.agent

    async def agent_of_turn(self, turn_id: str) -> str | None:
        """The agent that a queued turn names, or None if there is no such turn."""
        turn = await describe(self._connection.temporal, turn_id)
        return await agent_of(self._connection.temporal, turn) if turn else None

    async def recorded_agent(self, run_id: str, run: Run | None) -> str | None:
        """The agent of `run`, or without one, of the latest request that the store has."""
        if run is None:
            store = await self._connection.store()
            request = store and await store.latest_request(self._connection.conversation(run_id))
            return request.agent if request else None
        if latest := await describe(self._connection.temporal, run_id):
            return await agent_of(self._connection.temporal, latest)
        return await self.agent_of(run)

    async def owners(self, run_id: str, agents: list[str]) -> list[str]:
        """The agents that serve callers who name these, after the conversation's handoffs."""
        messages: list[Message] = []
        with suppress(StoreError):  # Temporal's record has to do, as for a client without a store.
            store = await self._connection.require_store()
            messages = await store.transcript_without_files(self._connection.conversation(run_id))
        return [Transcript().agent_for(agent, messages) for agent in agents]

    async def owner_at(self, point: str | ForkPoint, agent: str) -> str:
        """The agent that serves a caller who names `agent` and forks from this point."""
        if not (store := await self._connection.store()):
            return agent
        namespace = self._connection.temporal.namespace
        try:
            source = await find_source(store.database, store.transcripts, namespace, point)
        except PerdureError as error:
            if error.kind not in ("not_found", "invalid_input"):
                raise
            return agent  # The run will fail with this error, before any agent answers.
        return (await store.transcripts.load(*source)).agent_for(agent)

    async def stored_transcript(self, session: str) -> list[Message]:
        """A session's transcript, also after Temporal has dropped its runs."""
        reader = await self._connection.reader(self._connection.address(session))
        return await reader.transcript()

    async def first_user_message(self, session: str) -> Message | None:
        store = await self._connection.require_store()
        return await store.first_user_message(self._connection.conversation(session))

    async def permitted_point(
        self, message: str, authorize: Callable[[str], Awaitable[object]]
    ) -> str:
        """The message to fork from, for a caller who may read some run that holds this one.

        `authorize` takes a run's id, and raises `forbidden`. The message's tool results are taken
        from that same run, because another may have results that the caller hasn't seen.
        """
        if not (store := await self._connection.store()):
            raise PerdureError("invalid_input", 'fork_from: without a store, send {"id": run id}')
        for holder in await find_holders(
            store.database, self._connection.temporal.namespace, message
        ):
            try:
                await authorize(holder.conversation.removeprefix(self._connection.conversation("")))
            except PerdureError as error:
                # Another caller's run can have an id that the gateway refuses as invalid.
                if error.kind not in ("forbidden", "invalid_input"):
                    raise
            else:
                return (await source_in(store.transcripts, holder, message)).head
        raise PerdureError("forbidden", f"you have no access to the message {message!r}")
