"""How a store and a Temporal namespace know each other.

The store records the namespace's id, which no other cluster has. Temporal records each task
queue's store in the memo of a marker: a workflow whose start is delayed for a century. A marker is
open, so retention spares it, and it needs no right beyond starting a workflow.
"""

import hashlib
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import NamedTuple

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import WorkflowIdConflictPolicy
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    DescribeWorkflowExecutionRequest,
    ListNamespacesRequest,
    StartWorkflowExecutionRequest,
)
from temporalio.client import Client as TemporalClient
from temporalio.converter import PayloadConverter
from temporalio.service import RPCError, RPCStatusCode

from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.store import catalog
from perdure.store.database import Database, StoreError
from perdure.store.pairings import Renaming
from perdure.store.store import Store
from perdure.temporal.executions import describe
from perdure.temporal.failures import translated

MARKER_WORKFLOW = "AgentStore"
MARKER_DELAY = timedelta(days=36_500)
RPC_TIMEOUT = timedelta(seconds=30)
_REFUSED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED)


class Partner(NamedTuple):
    """A store or a namespace, as the other one remembers it. Only the `id` is compared."""

    id: str
    place: str


class Refusal(StoreError):
    """A worker may not use this store for this task queue."""


class OtherStore(Refusal):
    """The task queue is paired with another store."""

    def __init__(self, task_queue: str, theirs: Partner, ours: Partner) -> None:
        super().__init__(
            "store_mismatch",
            f"the task queue {task_queue!r} keeps its conversations in store {theirs.id} "
            f"({theirs.place}), but this worker has store {ours.id} ({ours.place}). Give all its "
            "workers one PERDURE_STORE, which must be PostgreSQL if they are on several hosts, or "
            "use another task queue. To leave those conversations behind, run `perdure pair`.",
        )


class OtherNamespace(Refusal):
    """The store is paired with a namespace of the same name on another Temporal server."""

    def __init__(self, store: Store, namespace: str, theirs: Partner, ours: Partner) -> None:
        super().__init__(
            "store_mismatch",
            f"{store.database.location} belongs to the namespace {namespace!r} of another Temporal "
            f"server (id {theirs.id}, paired at {theirs.place}) than this one (id {ours.id}, at "
            f"{ours.place}). Set TEMPORAL_ADDRESS to that server, or give this one its own "
            "PERDURE_STORE. If that server is gone or has lost its state, run `perdure pair`.",
        )


async def check_namespace(temporal: TemporalClient, store: Store) -> None:
    """Refuse a Temporal server that can't tell which of the store's runs are still going."""
    if theirs := await _namespace_in(store, temporal.namespace):
        _compare_namespaces(store, temporal.namespace, theirs, await _namespace_of(temporal))
        return
    if await store.pairings.has_runs(temporal.namespace):
        raise StoreError(
            "store_mismatch",
            f"{store.database.location} doesn't know which Temporal server has the runs of its "
            f"namespace {temporal.namespace!r}. Start one of their workers, or run `perdure pair`.",
        )


async def is_paired(temporal: TemporalClient, task_queue: str) -> bool:
    """Whether the task queue has a store, as far as this client may know."""
    return await _Marker(temporal, task_queue).read() is not None


async def check_store(temporal: TemporalClient, task_queue: str, store: Store) -> None:
    """Refuse a store that the task queue's workers are known not to read."""
    marked, ours = await _Marker(temporal, task_queue).read(), _as_partner(store)
    if marked and marked.id != ours.id:
        raise StoreError(
            "store_mismatch",
            f"the workers of the task queue {task_queue!r} use store {marked.id} ({marked.place}), "
            f"but this client has store {ours.id} ({ours.place}); set PERDURE_STORE to theirs",
        )


async def pair(
    temporal: TemporalClient,
    task_queue: str,
    store: Store,
    agents: Sequence[catalog.AgentEntry] = (),
) -> bool:
    """Pair the store with the namespace and the task queue, unless either has another partner.

    A worker's `agents` are published before the marker, so whoever sees that can read them.
    Return False if Temporal doesn't let this client keep a marker. The store's side holds anyway.
    """
    name, namespace, ours = temporal.namespace, await _namespace_of(temporal), _as_partner(store)
    marker = _Marker(temporal, task_queue)
    # Both sides are checked before either is written, so a refused worker leaves no claim.
    if (marked := await marker.read()) and marked.id != ours.id:
        raise OtherStore(task_queue, marked, ours)
    recorded = await _namespace_in(store, name)
    recorded = recorded or Partner(*await store.pairings.record(name, namespace))
    _compare_namespaces(store, name, recorded, namespace)
    await _keep_codec(temporal, task_queue, store)
    if agents:
        await catalog.publish(store.database, name, task_queue, agents)
    if marked is None:
        await marker.write(ours)
        if (marked := await marker.read()) and marked.id != ours.id:
            raise OtherStore(task_queue, marked, ours)
    return marked is not None


async def move(temporal: TemporalClient, task_queue: str, store: Store) -> list[str]:
    """Pair them in place of their earlier partners, and return a sentence on each of those."""
    name, namespace, ours = temporal.namespace, await _namespace_of(temporal), _as_partner(store)
    marker, left = _Marker(temporal, task_queue), []
    if (marked := await marker.read()) and marked.id != ours.id:
        await marker.write(ours, replace=True)
        left.append(f"The task queue has left store {marked.id} ({marked.place}).")
    if (recorded := await _namespace_in(store, name)) and recorded.id != namespace.id:
        await store.pairings.record(name, namespace, replace=True)
        left.append(f"The store has left the namespace {recorded.id} at {recorded.place}.")
    has_codec = temporal.data_converter.payload_codec
    if not has_codec and await store.pairings.waive_codec(name, task_queue):
        left.append("The task queue's workers no longer need a codec.")
    await pair(temporal, task_queue, store)
    return left


async def release(temporal: TemporalClient, task_queue: str) -> None:
    """End the marker of a task queue that will not be used again."""
    with suppress(RPCError):
        await temporal.get_workflow_handle(marker_id(task_queue)).terminate()


def marker_id(task_queue: str) -> str:
    """A hash stands for the task queue, whose name may be as long as an id can be."""
    return f"perdure-store-{hashlib.sha256(task_queue.encode()).hexdigest()[:16]}"


def _as_partner(store: Store) -> Partner:
    place = store.database.location
    is_file = place.startswith("sqlite")
    return Partner(store.identity, f"{place} on {socket.gethostname()}" if is_file else place)


def _compare_namespaces(store: Store, name: str, theirs: Partner, ours: Partner) -> None:
    if theirs.id != ours.id:
        raise OtherNamespace(store, name, theirs, ours)


async def _keep_codec(temporal: TemporalClient, task_queue: str, store: Store) -> None:
    """Once one worker of a task queue has had a codec, refuse any that has none."""
    key, has_codec = (temporal.namespace, task_queue), bool(temporal.data_converter.payload_codec)
    is_encoded = await store.pairings.needs_codec(*key)
    if is_encoded and not has_codec:
        raise Refusal(
            "codec_missing",
            f"the workers of the task queue {task_queue!r} use a payload codec, and this one has "
            "none. Set PERDURE_CODEC. To do without what they have encoded, run `perdure pair`.",
        )
    if has_codec and not is_encoded:
        await store.pairings.require_codec(*key)


async def _namespace_of(temporal: TemporalClient) -> Partner:
    # Temporal's own worker makes this call when it starts, so Temporal Cloud allows it.
    request = DescribeNamespaceRequest(namespace=temporal.namespace)
    with _asking_temporal():
        found = await temporal.workflow_service.describe_namespace(
            request, retry=True, timeout=RPC_TIMEOUT
        )
    return Partner(found.namespace_info.id, temporal.service_client.config.target_host)


async def _namespace_in(store: Store, name: str) -> Partner | None:
    found = await store.pairings.namespace(name)
    return Partner(*found) if found else None


class _Marker:
    """A task queue's marker. It bypasses the codec, so that a worker with any key can read it."""

    def __init__(self, temporal: TemporalClient, task_queue: str) -> None:
        self._temporal, self._task_queue, self._id = temporal, task_queue, marker_id(task_queue)

    async def read(self) -> Partner | None:
        request = DescribeWorkflowExecutionRequest(
            namespace=self._temporal.namespace, execution=WorkflowExecution(workflow_id=self._id)
        )
        with _asking_temporal(RPCStatusCode.NOT_FOUND, RPCStatusCode.PERMISSION_DENIED):
            found = await self._temporal.workflow_service.describe_workflow_execution(
                request, retry=True, timeout=RPC_TIMEOUT
            )
            info = found.workflow_execution_info
            if info.type.name == MARKER_WORKFLOW and not info.HasField("close_time"):
                payloads = [info.memo.fields[key] for key in ("store", "location")]
                return Partner(*PayloadConverter.default.from_payloads(payloads))
        return None

    async def write(self, store: Partner, *, replace: bool = False) -> None:
        """Of several workers that write at once, Temporal keeps the first one's marker."""
        request = StartWorkflowExecutionRequest(
            namespace=self._temporal.namespace,
            workflow_id=self._id,
            identity=self._temporal.identity,
            request_id=str(uuid.uuid4()),
            workflow_id_conflict_policy=(
                WorkflowIdConflictPolicy.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING
                if replace
                else WorkflowIdConflictPolicy.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING
            ),
        )
        request.workflow_type.name = MARKER_WORKFLOW
        request.task_queue.name = self._id  # No worker polls this one.
        request.workflow_start_delay.FromTimedelta(MARKER_DELAY)
        to_payload = PayloadConverter.default.to_payload
        memo = {"task_queue": self._task_queue, "store": store.id, "location": store.place}
        for key, value in memo.items():
            request.memo.fields[key].CopyFrom(to_payload(value))
        # This attribute keeps a workflow out of listings, as it does for those behind schedules.
        division = request.search_attributes.indexed_fields["TemporalNamespaceDivision"]
        division.CopyFrom(to_payload("Perdure"))
        start = self._temporal.workflow_service.start_workflow_execution
        with _asking_temporal(RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.PERMISSION_DENIED):
            await start(request, retry=True, timeout=RPC_TIMEOUT)
            return
        # A server may keep the attribute for itself, and a listed marker is better than none.
        request.ClearField("search_attributes")
        with _asking_temporal(*(() if replace else (RPCStatusCode.PERMISSION_DENIED,))):
            await start(request, retry=True, timeout=RPC_TIMEOUT)


@contextmanager
def _asking_temporal(*tolerated: RPCStatusCode) -> Iterator[None]:
    """Leave the block quietly at a tolerated status, and raise any other as `unavailable`."""
    try:
        yield
    except RPCError as error:
        if error.status not in tolerated:
            problem = f"could not check that Temporal and the store are paired: {error.message}"
            raise PerdureError("unavailable", problem) from None


async def separate_namespaces(temporal: TemporalClient, database: Database) -> None:
    """Give new ids to the conversations that an earlier format stored under ambiguous ones.

    There, `team/prod/x` was the id `x` in the namespace `team/prod`, and `prod/x` in `team` too.
    Once they have been moved, this costs one query.
    """
    renaming = Renaming(database)
    if not await renaming.is_due():
        return
    with translated(temporal.namespace):
        listed = await _namespaces(temporal)
    namespaces = sorted(listed or [temporal.namespace], key=len, reverse=True)
    for namespace in (name for name in namespaces if "/" in name):
        for key, execution in await renaming.ambiguous(namespace):
            candidates = [name for name in namespaces if key.startswith(f"{name}/")]
            owner = await _owner(temporal, candidates, key, execution)
            if (new := names.conversation_key(owner, key.removeprefix(f"{owner}/"))) != key:
                await renaming.rename(key, new)
    if listed:
        await renaming.finish()


async def _namespaces(temporal: TemporalClient) -> list[str]:
    """The server's namespaces, or none if this caller may not list them."""
    found: list[str] = []
    request = ListNamespacesRequest(page_size=100)
    try:
        while True:
            page = await temporal.workflow_service.list_namespaces(request, retry=True)
            found += [namespace.namespace_info.name for namespace in page.namespaces]
            if not page.next_page_token:
                return found
            request.next_page_token = page.next_page_token
    except RPCError as error:
        if error.status not in _REFUSED:
            raise
        return []


async def _owner(temporal: TemporalClient, candidates: list[str], key: str, execution: str) -> str:
    """The namespace that has the execution. If Temporal has forgotten it, the longest name."""
    for namespace in candidates[1:]:
        other = TemporalClient(temporal.service_client, namespace=namespace)
        if await describe(other, key.removeprefix(f"{namespace}/"), execution or None):
            return namespace
    return candidates[0]
