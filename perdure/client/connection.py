"""What a client's runs share: Temporal, perhaps a store, and the wait for each run's end."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic_core import to_json
from temporalio.client import Client as TemporalClient
from temporalio.common import RawValue

from perdure.client import pairing
from perdure.client.delivery import EndedInDoubt, Lane
from perdure.client.endings import Lookout
from perdure.client.local_files import LocalFiles
from perdure.client.unserved import WorkerCheck
from perdure.pacing import SLICE_BYTES, rough_size
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.inputs import Stored
from perdure.protocol.labels import merge_labels
from perdure.protocol.messages import Message
from perdure.protocol.pages import RunRecord
from perdure.protocol.payloads import INLINE_BYTES, MAX_PAYLOAD_BYTES
from perdure.protocol.requests import Answer, Injection, RunRequest, add_files
from perdure.protocol.sent_files import SentFiles
from perdure.readers import Relay, RelayReader, RunReader, StoreReader
from perdure.store import catalog
from perdure.store.database import StoreError
from perdure.store.locations import default_url, sqlite_path
from perdure.store.store import Store
from perdure.store.uploads import Batch, is_private
from perdure.temporal.closings import result_of
from perdure.temporal.executions import Ending, RunAddress, follow_to_end, start_argument
from perdure.temporal.failures import gone, translated, until_answered
from perdure.temporal.indexing import attribute_choices, start_with_attributes

T = TypeVar("T")

OPENING_SECONDS = 2.0
"""How long a run may take to appear in the client's store before a worker is asked about it."""
SESSION_LABELS_SECONDS = 1
"""A turn must not wait for a store that is away only to be listed sooner."""
UNINDEXED_SECONDS = 60
"""How long after a refusal a client tries search attributes again. A worker may have added them."""

_lanes: WeakValueDictionary[tuple[object, str, str], Lane] = WeakValueDictionary()


class Connection:
    """A client's ways to its runs. `task_queue` serves those that Temporal has forgotten."""

    def __init__(self, temporal: TemporalClient, store_url: str | None, task_queue: str) -> None:
        self.temporal = temporal
        self.task_queue = task_queue
        self._unindexed_until = 0.0
        """Starts have no search attributes until this monotonic time, as Temporal lacked them."""
        self._store_url = store_url
        self._store: Store | None = None
        self._catalog: catalog.Catalog = {}
        self._reading_catalog = asyncio.Lock()
        self._reads_begun = self._last_read = 0
        """How many reads of the catalog have begun, and the number of the last that has ended."""
        self._has_other_store = False
        self._opening = asyncio.Lock()
        self._endings: dict[RunAddress, Ending] = {}
        self._waiters: Counter[RunAddress] = Counter()
        self._lookout = Lookout(temporal, self.store)
        self._worker_check = WorkerCheck(temporal)
        self._relays: defaultdict[str, Relay] = defaultdict(Relay)

    def conversation(self, run_id: str) -> str:
        return names.conversation_key(self.temporal.namespace, run_id)

    def address(self, run_id: str, run: str = "") -> RunAddress:
        """The address on this client's task queue of an id, or of one of its runs."""
        return RunAddress(run_id, run, run, self.task_queue)

    @property
    def _is_store_named(self) -> bool:
        """Whether a store was named. It is then the workers', even if none has opened it yet."""
        return self._store_url != default_url()

    async def store(self, *, create: bool = False) -> Store | None:
        """The store, if there is one within reach."""
        try:
            return await self.require_store(create=create)
        except StoreError:
            return None

    async def require_store(self, *, create: bool = False) -> Store:
        async with self._opening:
            if self._store is None:
                path = sqlite_path(url := self._store_url or "")
                if not url or (path and not (create or path.exists())):
                    where = f"there is no store at {path}" if path else "this client has no store"
                    raise StoreError("store_unavailable", f"{where}; set PERDURE_STORE")
                codec = self.temporal.data_converter.payload_codec
                self._store = await Store.open(url, codec, upgrade=False)
        return self._store

    async def used_store(self) -> Store:
        """The store, unless it has never been used and the workers are known to have another.

        A relative path in another folder names such a store. Its totals of zero would look right,
        and so would an erasure that has removed nothing.
        """
        store, namespace = await self.require_store(), self.temporal.namespace
        pairings = store.pairings
        if not (await pairings.namespace(namespace) or await pairings.has_runs(namespace)):
            await pairing.check_store(self.temporal, self.task_queue, store)
        return store

    async def workers_store(self) -> Store:
        """The store, for a setting that would silently do nothing in any but the workers' own."""
        store = await self.require_store(create=self._is_store_named)
        await pairing.check_store(self.temporal, self.task_queue, store)
        return store

    async def catalog(self) -> catalog.Catalog:
        """The agents of this client's task queue. It is empty if the client lacks their store.

        While the store is away, it is the catalog that the client saw last. Concurrent callers
        share a read, but never one that began before they asked, which could miss a new hook.
        """
        begun_before = self._reads_begun
        async with self._reading_catalog:
            if self._last_read <= begun_before:
                self._reads_begun += 1
                await self._read_catalog()
                self._last_read = self._reads_begun
        return self._catalog

    async def _read_catalog(self) -> None:
        with suppress(StoreError):
            store = await self.require_store()
            found = await catalog.read(store.database, self.temporal.namespace, self.task_queue)
            if found and not self._catalog:
                await pairing.check_namespace(self.temporal, store)
            self._catalog = found

    async def close(self) -> None:
        self._lookout.close()
        if store := self._store:
            self._store = None
            await store.close()

    async def check_labels(self, run_id: str, labels: Mapping[str, str]) -> None:
        """Refuse labels that the worker would refuse, before any text reaches Temporal."""
        if labels:
            with suppress(StoreError):
                store = await self.require_store()
                merge_labels(await store.labels(self.conversation(run_id)), labels)

    async def check_batches(self, request: RunRequest) -> None:
        """Refuse `batch` for an agent of which the catalog says that it can't use batches."""
        if request.batch:
            catalog.check_batches(await self.catalog(), request)

    async def session_labels(self, session: str) -> dict[str, str]:
        """The labels that a session has so far, or none if the store doesn't tell at once."""
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(SESSION_LABELS_SECONDS):
                return await (await self.require_store()).labels(self.conversation(session))
        return {}

    async def _offload_input(
        self, run_id: str, request: RunRequest | Injection, agent: str | None
    ) -> None:
        """Put input in the store, and leave a reference, if Temporal can't or mustn't carry it."""
        if isinstance(request.input, Stored) or not request.input:
            return
        is_screened = await self._may_be_screened(agent)
        if rough_size(request) <= SLICE_BYTES and not is_screened:
            return
        json, key = await Batch.of(request.input).paced_json(), self.conversation(run_id)
        size = len(json) + len(request.model_copy(update={"input": []}).to_json())
        if size <= MAX_PAYLOAD_BYTES - INLINE_BYTES and not is_screened:
            return
        await self._label_upload(key, request.labels)
        if is_screened:
            uploads = (await self.require_store()).uploads
            request.input = Stored(stored=await uploads.save_json(key, json, private=True))
        else:
            request.input = await self._upload(run_id, json, size) or request.input

    async def _offload_files(
        self, run_id: str, request: RunRequest | Injection, files: LocalFiles
    ) -> SentFiles:
        """Save files as a snapshot. Without the workers' store, Temporal carries what it can."""
        if not await self.catalog():
            try:
                advice = "set PERDURE_STORE to the workers' store"
                return await asyncio.to_thread(files.inline, MAX_PAYLOAD_BYTES, advice)
            except PerdureError:
                if not await self.store(create=self._is_store_named):
                    raise
        store, key = await self.require_store(), self.conversation(run_id)
        await self._label_upload(key, request.labels)
        goes_on = isinstance(request, Injection) or (request.session and not request.fork_from)
        return await files.save(store, key, goes_on=goes_on)

    async def _label_upload(self, key: str, labels: Mapping[str, str]) -> None:
        """Give an upload its owner's labels, which it must have even if no run ever takes it.

        A conversation that has a run gets them on delivery, so that a refused request leaves none.
        """
        if labels and (store := await self.store()) and not await store.has_any_run(key):
            await store.label(key, labels)

    async def discard_input(self, run_id: str, request: RunRequest | Injection) -> None:
        """Delete what `sending` has stored for the hooks, now that no run will take it."""
        if isinstance(request.input, Stored) and is_private(request.input):
            with suppress(StoreError):
                uploads = (await self.require_store()).uploads
                await uploads.discard(self.conversation(run_id), request.input.stored)

    @asynccontextmanager
    async def sending(
        self,
        run_id: str,
        request: RunRequest | Injection,
        agent: str | None = None,
        files: LocalFiles | None = None,
    ) -> AsyncIterator[None]:
        """Offload the request's files and input, and take that back if the call is refused."""
        if files:
            add_files(request, await self._offload_files(run_id, request, files))
        await self._offload_input(run_id, request, agent)
        try:
            yield
        except PerdureError as error:
            # If the call has arrived all the same, the session's next run can inherit the input.
            if error.kind != "unavailable" and not isinstance(error, EndedInDoubt):
                await self.discard_input(run_id, request)
            raise

    async def _may_be_screened(self, agent: str | None) -> bool:
        """Whether an `input` hook may see what is sent to this agent, or else to any agent."""
        if known := await self.catalog():
            entries = [known[agent]] if agent and agent in known else known.values()
            return any(entry.screens_input for entry in entries)
        # Before the first worker has started, a store that was named will be that worker's.
        if self._store_url in (None, default_url()) or self._has_other_store:
            return False
        try:
            await pairing.check_namespace(self.temporal, await self.require_store(create=True))
            if not await pairing.is_paired(self.temporal, self.task_queue):
                return True
            self._has_other_store = not await self.catalog()
        except StoreError as error:
            if error.kind == "store_unavailable":
                raise  # Nobody can say whether a hook would redact the input.
        return bool(self._catalog) and await self._may_be_screened(agent)

    async def offload_answer(self, run_id: str, answer: Answer) -> None:
        """Put an answer that Temporal can't carry in the store, and leave a reference."""
        size = len(answer.to_json())
        if size > MAX_PAYLOAD_BYTES - INLINE_BYTES and answer.error is None:
            as_input = [Message("user", to_json(answer.result).decode())]
            answer.stored = await self._upload(run_id, await Batch.of(as_input).paced_json(), size)
            answer.result = None if answer.stored else answer.result

    async def _upload(self, run_id: str, json: bytes, size: int) -> Stored | None:
        """Store a batch. Return None if there is no store, and Temporal can carry this size."""
        if store := await self.store(create=self._is_store_named):
            return Stored(stored=await store.uploads.save_json(self.conversation(run_id), json))
        if size > MAX_PAYLOAD_BYTES:
            raise PerdureError(
                "invalid_input",
                f"the input takes {size:,} bytes, and without a store the limit is "
                f"{MAX_PAYLOAD_BYTES:,}; set PERDURE_STORE to the workers' store",
            )
        return None

    async def request_of(self, address: RunAddress) -> RunRequest | None:
        """What a run was started with, or None if that is malformed or no longer known."""
        if request := await start_argument(self.temporal, RunRequest, address.id, address.run):
            return request
        with suppress(StoreError):
            store = await self.require_store()
            return await store.settings_of(self.conversation(address.id), address.run)
        return None

    async def start_indexed(
        self,
        start: Callable[..., Awaitable[T]],
        agent: str,
        labels: Mapping[str, str],
        *,
        is_running: bool = False,
    ) -> T:
        """Call `start(search_attributes=...)`, and again with fewer if Temporal doesn't know them.

        Once Temporal has refused all of them, only those with labels are tried for a while.
        """
        choices = attribute_choices(agent, labels, is_running=is_running)
        is_tried = time.monotonic() >= self._unindexed_until
        if not is_tried:
            choices.pop()
        started, is_indexed = await start_with_attributes(start, choices)
        if is_tried and not is_indexed:
            self._unindexed_until = time.monotonic() + UNINDEXED_SECONDS
        return started

    def lane(self, run_id: str) -> Lane:
        """The lane that the updates of all of this event loop's clients to one id share.

        Temporal's limit is on the run, and its SDK waits a second or more after each refusal.
        """
        server = self.temporal.service_client.config.target_host
        key = (asyncio.get_running_loop(), server, self.conversation(run_id))
        return _lanes.setdefault(key, Lane(run_id))

    async def reader(self, address: RunAddress, ending: Ending | None = None) -> RunReader:
        """Choose how to read a run: from this client's store if that has it, or else by a worker.

        A caller who follows the run passes its `ending`. Then the store also serves if it will
        have the run once that has begun, and its outage is raised, to be waited out, until the end.
        """
        relay = RelayReader(self.temporal, address, self._relays[address.task_queue])
        if not (store := await self.store()):
            return relay
        own = StoreReader(store, self.temporal.namespace, address.id, address.run)
        try:
            # If Temporal lacks the run, nothing suggests that another store has it.
            if not address.execution or await own.has_run():
                return own
            if ending:
                async with aclosing(own.next_updates(0, OPENING_SECONDS, ending)) as first:
                    if await anext(first, None):
                        return own
                if await relay.store_identity(ending) == store.identity:
                    return own
        except StoreError:
            if ending and not ending.done():
                raise
        return relay

    async def latest_record(self, run_id: str) -> RunRecord | None:
        """The stored record of an id that Temporal doesn't know, and that may never have run."""
        reader = await self.reader(self.address(run_id))
        return await reader.record() if await reader.is_served() else None

    async def record(self, address: RunAddress) -> RunRecord:
        """The stored record of a run that Temporal has forgotten."""
        if record := await (await self.reader(address)).record():
            return record
        raise gone(address.id)

    @contextmanager
    def ending(self, address: RunAddress) -> Iterator[Ending]:
        """All who wait for one run share one wait."""
        if address not in self._endings:
            self._endings[address] = asyncio.create_task(self._await_end(address))
        self._waiters[address] += 1
        try:
            yield self._endings[address]
        finally:
            self._waiters[address] -= 1
            if not self._waiters[address]:
                del self._waiters[address]
                self._endings.pop(address).cancel()

    async def result_of(self, workflow_id: str, execution: str) -> RawValue:
        """Wait for the result of a run's or a turn's workflow. Its errors are `translated`."""
        with self._lookout.watching(workflow_id), translated(workflow_id):
            result = await result_of(self.temporal, workflow_id, execution)
        assert result is not None
        return result

    async def _await_end(self, address: RunAddress) -> dict[str, Any] | RunError:
        follow = partial(follow_to_end, self.temporal, address, self.result_of)
        with self._worker_check.waiting_on(address.task_queue):
            end = await until_answered(follow)
        if end is not None:
            return end
        record = await self.record(address)
        if not (failure := record.status.error):
            return record.result or {}
        if failure.kind == "pruned":
            raise gone(address.id)
        return RunError(failure.kind, failure.message, failure.partial_text)
