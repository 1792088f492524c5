"""Reading a run: from the store, or through Temporal and a worker that has the store.

`Connection.reader` chooses between the two. A worker answers a `RelayReader` from a `StoreReader`,
in `activities/read_page.py`, so both give the same answers.
"""

import asyncio
import base64
import json
import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from temporalio.client import Client as TemporalClient
from temporalio.client import WithStartWorkflowOperation
from temporalio.common import RawValue, WorkflowIDConflictPolicy

from perdure.pacing import paced
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.jobs import JobItem, JobView, job_conversation
from perdure.protocol.messages import Message
from perdure.protocol.pages import Page, PagePart, PageRequest, RunRecord
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.steps import SentRequest, Step
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import Wire
from perdure.protocol.workspace_entries import ListedEntry, WorkspaceEntry, WorkspaceState, escape
from perdure.store.endings import read_record
from perdure.store.log import NextRun
from perdure.store.store import Store
from perdure.temporal.executions import Ending, RunAddress, is_polled
from perdure.temporal.failures import EXECUTION_GONE, gone, translated, until_answered
from perdure.temporal.internals import collect_failure
from perdure.timings import TIMINGS

if TYPE_CHECKING:
    from perdure.snapshots.reading import StoredWorkspace

W = TypeVar("W", bound=Wire)

PAST_ALL_OFFSETS = 2**61
MAX_HELD_READS = 32
"""How many of a client's reads a worker may hold until there is news. Each is a long poll."""
MAX_QUIET_HELD_READS = 16
"""A reader whose last page was empty leaves the rest to those that have news."""
LOOKS_AT_ONCE = 8
"""The other followers take turns at reads that don't wait."""
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 5.0


class RunReader(Protocol):
    """What the store has of one run, and of its conversation."""

    async def is_served(self) -> bool:
        """Whether anything is there to answer. Otherwise a read waits, and then fails."""

    async def has_run(self) -> bool:
        """Whether the run has begun, and has been neither pruned nor deleted."""

    def updates(self, after: int, ending: Ending) -> AsyncGenerator[AgentResponseUpdate, None]:
        """Follow the run's log past an offset, until the run has ended and all has been read."""

    async def transcript(self) -> list[Message]:
        """The conversation as it stands."""

    async def messages(self, after: int = 0) -> AsyncGenerator[Message, None]:
        """Yield the messages past this many. A store loads only the files of one at a time."""
        for message in (await self.transcript())[after:]:
            yield message

    async def steps(self) -> list[Step]:
        """The run's model calls so far."""

    async def request(self, step: int) -> SentRequest | None:
        """What this step last sent to the model."""

    async def record(self) -> RunRecord | None:
        """How the run ended, or the latest run if none was named. It must be known to be over."""

    async def next_run(self, previous: str, after: int) -> NextRun | None:
        """The run after `previous`, whose cursor is `after`, or else the run at that offset.

        It waits a few seconds for one.
        """

    async def run_of_input(self, input_id: str) -> str | None:
        """The conversation's run that took this input."""

    async def workspace(self, step: int | None, since: int | None) -> WorkspaceState | None:
        """The workspace after this step or all of them, or None if the store lacks the run."""

    async def entries(self, state: WorkspaceState, path: str) -> list[WorkspaceEntry]:
        """What a path leads to, unless it is the whole workspace, and then all that is in it."""

    def contents(self, state: WorkspaceState, path: str) -> AsyncGenerator[bytes, None]:
        """Yield the bytes of the files among those entries, one file after another."""

    def patch(self, state: WorkspaceState, path: str) -> AsyncGenerator[str, None]:
        """Yield a patch for each file at or under this path that differs from the base."""


class StoreReader(RunReader):
    """Reads a run from the store."""

    def __init__(self, store: Store, namespace: str, id: str, run: str) -> None:
        self._store, self._namespace, self._id, self._run = store, namespace, id, run
        self._key = names.conversation_key(namespace, id)

    async def is_served(self) -> bool:
        return True

    async def has_run(self) -> bool:
        if not self._run:
            return await self._store.has_any_run(self._key)
        return await self._store.has_run(self._key, self._run)

    async def updates(
        self, after: int, ending: Ending
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        async with aclosing(self._store.follow(self._key, self._run, after, ending)) as log:
            async for rows in log:
                async for row in paced(rows):
                    yield await self._store.update(row)
        if not await self.has_run():
            raise gone(self._id)

    async def next_updates(
        self, after: int, seconds: float, ending: Ending | None = None
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        """Yield one batch of updates. Wait for it this long at most, and not past the run's end."""
        wait = asyncio.wait([ending], timeout=seconds) if ending else asyncio.sleep(seconds)
        until = asyncio.ensure_future(wait)
        try:
            async with aclosing(self._store.follow(self._key, self._run, after, until)) as log:
                rows = await anext(log, None)
        finally:
            until.cancel()
        async for row in paced(rows or ()):
            yield await self._store.update(row)

    async def transcript(self) -> list[Message]:
        return await self._store.transcript(self._key)

    async def messages(self, after: int = 0) -> AsyncGenerator[Message, None]:
        for message in (await self._store.transcript_without_files(self._key))[after:]:
            yield await self._store.bodies.with_files(message)

    async def steps(self) -> list[Step]:
        return await self._store.steps(self._namespace, self._id, self._run)

    def steps_after(self, after: int) -> AsyncGenerator[Step, None]:
        """Yield the steps past this many."""
        return self._store.steps_after(self._namespace, self._id, self._run, after)

    async def request(self, step: int) -> SentRequest | None:
        return await self._store.request(self._key, self._run, step)

    async def record(self) -> RunRecord | None:
        return await read_record(self._store, self._key, self._run)

    async def next_run(self, previous: str, after: int, *, wait: bool = True) -> NextRun | None:
        return await self._store.next_run(self._key, previous, after, wait=wait)

    async def run_of_input(self, input_id: str) -> str | None:
        return await self._store.run_of_input(self._key, input_id)

    async def workspace(self, step: int | None, since: int | None) -> WorkspaceState | None:
        from perdure.snapshots.reading import state_of  # Most clients never read a workspace.

        if not await self.has_run():
            return None
        return await state_of(self._store, self._key, self._run, step, since)

    async def entries(self, state: WorkspaceState, path: str) -> list[WorkspaceEntry]:
        return await self._files(state).entries(path)

    def contents(
        self, state: WorkspaceState, path: str, after: int = 0
    ) -> AsyncGenerator[bytes, None]:
        return self._files(state).contents(path, after)

    def patch(self, state: WorkspaceState, path: str, after: int = 0) -> AsyncGenerator[str, None]:
        return self._files(state).patch(path, after)

    def _files(self, state: WorkspaceState) -> "StoredWorkspace":
        from perdure.snapshots.reading import StoredWorkspace

        return StoredWorkspace(self._store, self._key, state)


@dataclass
class Relay:
    """What a client's readers share of the workers on one task queue."""

    held_reads: int = 0
    looking: asyncio.Semaphore = field(default_factory=partial(asyncio.Semaphore, LOOKS_AT_ONCE))
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while the workers are asked for their store."""
    store: str = ""
    store_known_until: float = 0


class RelayReader(RunReader):
    """Reads a run page by page, through an `AgentRunReader` workflow of its own."""

    def __init__(self, temporal: TemporalClient, address: RunAddress, relay: Relay) -> None:
        self._temporal, self._address, self._relay = temporal, address, relay
        self._pause = 0.0
        """How long it waits before its next look. It grows with each page that is empty."""
        self._workflow_id = f"{names.reader_prefix(address.id)}{uuid.uuid4()}"
        self._task_queue = names.reader_queue(address.task_queue)
        self._request = partial(PageRequest, id=address.id, run=address.run, after=0)

    async def is_served(self) -> bool:
        return await is_polled(self._temporal, self._task_queue)

    async def has_run(self) -> bool:
        return not (await self._page(self._empty_request(), None, self._ask)).missing

    async def store_identity(self, ending: Ending) -> str:
        """Which store the workers have. One answer serves all readers for a while."""
        relay = self._relay

        async def ask(request: PageRequest) -> Page:
            async with relay.asking:
                if time.monotonic() >= relay.store_known_until:
                    relay.store = (await self._ask(request)).store
                    relay.store_known_until = time.monotonic() + TIMINGS.pairing_check
            return Page(store=relay.store)

        return (await self._page(self._empty_request(), ending, ask)).store

    async def updates(
        self, after: int, ending: Ending
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        while True:
            is_over = ending.done()
            items = await self._items(self._request(after=after, wait=not is_over), ending)
            for item in items:
                after = item["offset"]
                yield AgentResponseUpdate.model_validate(item)
            if is_over and not items:
                return

    async def transcript(self) -> list[Message]:
        return [message async for message in self._each(Message, of="transcript")]

    async def steps(self) -> list[Step]:
        return [step async for step in self._each(Step, of="steps")]

    async def request(self, step: int) -> SentRequest | None:
        items = await self._items(self._request(of="request", after=step))
        return SentRequest.model_validate(items[0]) if items else None

    async def record(self) -> RunRecord | None:
        items = await self._items(self._request(of="record"))
        return RunRecord.model_validate(items[0]) if items else None

    async def next_run(self, previous: str, after: int) -> NextRun | None:
        items = await self._items(self._request(of="next_run", run=previous, after=after))
        return NextRun.model_validate(items[0]) if items else None

    async def run_of_input(self, input_id: str) -> str | None:
        items = await self._items(self._request(of="run_of_input", run=input_id))
        return items[0]["run"] if items else None

    async def workspace(self, step: int | None, since: int | None) -> WorkspaceState | None:
        items = await self._items(self._request(of="workspace", step=step, since=since))
        return WorkspaceState.model_validate(items[0]) if items else None

    async def entries(self, state: WorkspaceState, path: str) -> list[WorkspaceEntry]:
        listed = self._each(ListedEntry, of="entries", state=state, path=escape(path))
        return [each.entry() async for each in listed]

    async def contents(self, state: WorkspaceState, path: str) -> AsyncGenerator[bytes, None]:
        async for piece in self._each(PagePart, of="contents", state=state, path=escape(path)):
            yield base64.b64decode(piece.base64 or "")

    async def patch(self, state: WorkspaceState, path: str) -> AsyncGenerator[str, None]:
        async for piece in self._each(PagePart, of="patch", state=state, path=escape(path)):
            yield piece.text or ""

    async def _each(self, kind: type[W], **wanted: Any) -> AsyncGenerator[W, None]:
        """Yield all the items of something that is read by their count."""
        count = 0
        while items := await self._items(self._request(after=count, **wanted)):
            count += len(items)
            for item in items:
                yield kind.model_validate(item)

    async def _items(
        self, request: PageRequest, ending: Ending | None = None
    ) -> list[dict[str, Any]]:
        """Read a page's items, or else put one large item together from several pages."""
        fragments: list[str] = []
        is_following = request.wait and request.of in ("updates", "next_run")
        ask = self._ask_for_news if is_following else self._ask
        while (page := await self._page(request, ending, ask)).fragment is not None:
            fragments.append(page.fragment)
            request.skip += len(page.fragment)
            if not page.more:
                return [json.loads("".join(fragments))]
        if page.error:
            raise PerdureError(page.error.kind, page.error.message)
        if page.missing:
            raise gone(self._address.id)
        return page.items

    def _empty_request(self) -> PageRequest:
        return self._request(after=PAST_ALL_OFFSETS, wait=False)

    async def _page(
        self,
        request: PageRequest,
        ending: Ending | None,
        ask: Callable[[PageRequest], Awaitable[Page]],
    ) -> Page:
        """Read one page. The time limit for a worker's answer begins only when the run ends."""
        reading = asyncio.create_task(until_answered(partial(ask, request), *EXECUTION_GONE))
        try:
            if ending and not ending.done():
                waits: list[asyncio.Future[Any]] = [reading, ending]
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                if request.wait and not reading.done() and not request.skip:
                    return Page(store="")
            return await asyncio.wait_for(reading, TIMINGS.relay_patience)
        except TimeoutError:
            raise PerdureError(
                "unavailable",
                f"reading {request.id!r} needs its store, or a worker on task queue "
                f"{self._address.task_queue!r}",
            ) from None
        finally:
            reading.cancel()

    async def _ask_for_news(self, request: PageRequest) -> Page:
        """Let the worker hold the read, or if too many are held, pause and then only look."""
        relay = self._relay
        if relay.held_reads < (MAX_QUIET_HELD_READS if self._pause else MAX_HELD_READS):
            relay.held_reads += 1
            try:
                page = await self._ask(request)
            finally:
                relay.held_reads -= 1
        else:
            await asyncio.sleep(self._pause)
            async with relay.looking:
                page = await self._ask(request.model_copy(update={"wait": False}))
            page.missing = False  # The run may have yet to begin.
        has_news = page.items or page.fragment is not None
        self._pause = 0 if has_news else min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
        return page

    async def _ask(self, request: PageRequest) -> Page:
        start: WithStartWorkflowOperation[Any, Any] = WithStartWorkflowOperation(
            names.READER_WORKFLOW,
            id=self._workflow_id,
            task_queue=self._task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            execution_timeout=timedelta(days=1),
        )
        try:
            with translated(self._address.id):
                raw = await self._temporal.execute_update_with_start_workflow(
                    "read", pack(request), start_workflow_operation=start, result_type=RawValue
                )
        finally:
            collect_failure(start)
        return unpack(raw, Page)


class JobReader(Protocol):
    """What the store has of one job. A `StoredJob` reads it there."""

    async def view(self) -> JobView:
        """The job's status. Raises `not_found` if there is no such job."""

    def results(
        self, after: int, *, ordered: bool = False, skips: bool = False
    ) -> AsyncGenerator[JobItem, None]:
        """Yield the results that there are past a cursor."""


class RelayJobReader(RelayReader):
    """Reads a job through a worker."""

    def __init__(self, temporal: TemporalClient, id: str, task_queue: str) -> None:
        super().__init__(temporal, RunAddress(job_conversation(id), "", "", task_queue), Relay())

    async def view(self) -> JobView:
        [view] = await self._items(self._request(of="job"))
        return JobView.model_validate(view)

    async def results(
        self, after: int, *, ordered: bool = False, skips: bool = False
    ) -> AsyncGenerator[JobItem, None]:
        request = partial(self._request, of="results", ordered=ordered, skips=skips)
        while items := await self._items(request(after=after)):
            after = items[-1]["cursor"]
            for item in items:
                yield JobItem.model_validate(item)
