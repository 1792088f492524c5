"""Jobs: starting one, and the handle that follows and steers it."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import aclosing
from datetime import timedelta
from functools import partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json
from temporalio.client import WithStartWorkflowOperation
from temporalio.client import WorkflowExecutionDescription as Description
from temporalio.common import Priority, RawValue, WorkflowIDConflictPolicy

from perdure.client import retention
from perdure.client.connection import Connection
from perdure.client.delivery import Lane
from perdure.client.local_files import LocalFiles, find_files
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, RunError, failure_of
from perdure.protocol.inputs import Input
from perdure.protocol.jobs import (
    JOB_LABEL,
    OPEN_JOB_STATES,
    SECRET_MEMO,
    JobInput,
    JobItem,
    JobOrder,
    JobReceipt,
    JobRequest,
    JobStatus,
    JobView,
    check_job_id,
    job_conversation,
    no_job,
)
from perdure.protocol.labels import check_labels
from perdure.protocol.payloads import MAX_PAYLOAD_BYTES, pack, unpack
from perdure.protocol.queue import is_reserved
from perdure.protocol.requests import (
    Resume,
    RunSettings,
    parse,
    priority_of,
    request_of,
    typed_value,
)
from perdure.protocol.values import code_span
from perdure.readers import JobReader, RelayJobReader
from perdure.staging import CheckedInput, Staging, check_input, keyed_inputs, naming
from perdure.store.catalog import check_job
from perdure.store.database import StoreError
from perdure.store.job_inputs import unlocks
from perdure.store.jobs import StoredJob
from perdure.temporal.executions import describe, is_open
from perdure.temporal.failures import until_answered
from perdure.temporal.internals import collect_failure
from perdure.timings import TIMINGS

JobInputs = (
    Iterable[Input | JobInput] | AsyncIterable[Input | JobInput] | Mapping[Any, Input | JobInput]
)

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
_ADVICE = "set PERDURE_STORE to the workers' store"


class Job:
    """An agent's runs over many inputs. It goes on without its caller.

    `id` is also the id of its workflow. Each item's run has the label `perdure.job` with that id.
    """

    def __init__(
        self, connection: Connection, id: str, options: Mapping[str, Any] | None = None
    ) -> None:
        self.id = check_job_id(id)
        self._connection, self._temporal = connection, connection.temporal
        self._options = options
        self._relay: RelayJobReader | None = None

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    async def status(self) -> JobStatus:
        """The job's state, counts and cost. With the store it needs no worker."""
        return (await self._view()).status

    async def results(
        self,
        after: int = 0,
        *,
        ordered: bool = False,
        response_format: type[BaseModel] | None = None,
    ) -> AsyncGenerator[JobItem, None]:
        """Yield one result for each item as it ends, or else `ordered` like the inputs.

        To go on where you have stopped, pass the last item's `cursor` as `after`. An item that is
        retried has a new result in place of its error. If the job stops before each item has a
        result, this yields what there is, and raises `paused`, `terminated` or `not_found`.
        """
        if type(after) is not int or not 0 <= after < 2**62:
            raise PerdureError("invalid_input", f"after must be an item's cursor, not {after!r}")
        options = {"response_format": response_format} if response_format else self._options
        pause = FIRST_PAUSE
        while True:
            began = time.monotonic()
            # The status is read first, so that all results which it counts are then found.
            view = await self._patient_view(asks_temporal=pause >= LONGEST_PAUSE / 4)
            stop, before = _stop_of(view), after
            # The status of thousands of running items is work for the store, which needs a rest.
            rest = min(4 * (time.monotonic() - began), LONGEST_PAUSE)
            reader = await self._reader()
            try:
                async with aclosing(
                    reader.results(after, ordered=ordered, skips=bool(stop))
                ) as new:
                    async for item in new:
                        after = item.cursor
                        yield _typed(item, options)
            except StoreError as error:
                if error.kind != "store_unavailable":
                    raise
                await asyncio.sleep(TIMINGS.store_retry)
                continue
            if stop:
                raise stop
            # A retry or an erasure during the read would have hidden some results.
            if view.status.state not in OPEN_JOB_STATES and view == await self._patient_view():
                return
            pause = FIRST_PAUSE if after != before else min(2 * pause, LONGEST_PAUSE)
            await asyncio.sleep(max(pause, rest))

    async def wait(self) -> JobStatus:
        """Wait until each item has completed or failed.

        Raises `paused`, `cancelled`, `terminated` or `not_found` if the job stops before that.
        """
        began = time.monotonic()
        while (view := await self._patient_view()).status.state != "completed":
            if view.status.state == "cancelled":
                raise RunError("cancelled", f"the job {self.id!r} was cancelled")
            if stop := _stop_of(view):
                raise stop
            pause = (time.monotonic() - began) / 10
            await asyncio.sleep(min(max(pause, FIRST_PAUSE), LONGEST_PAUSE))
        return view.status

    async def pause(self) -> None:
        """Start no more items. Those that are running go on to their end."""
        await self._order(JobOrder(action="pause"))

    async def resume(
        self, *, options: Mapping[str, Any] | None = None, limits: Mapping[str, Any] | None = None
    ) -> None:
        """Go on with a job that was paused, cancelled or terminated, and with its paused items.

        A `max_cost` is the job's new limit. Other limits and the options apply to each item from
        now on. If the job has paused because its first items failed, those are tried again.
        """
        changes = parse(Resume, {"options": options or {}, "limits": limits})
        await self._order(JobOrder(action="resume", argument=changes.to_dict()))

    async def cancel(self) -> None:
        """Ask the running items to stop, and start no more. Those get the error `cancelled`."""
        await self.status()
        if is_open(execution := await self._execution()):
            assert execution
            first = execution.raw_info.first_run_id
            handle = self._temporal.get_workflow_handle(self.id, first_execution_run_id=first)

            async def goes_on() -> bool:
                return is_open(await self._execution())

            try:
                await Lane(self.id).deliver(lambda limit: handle.cancel(rpc_timeout=limit), goes_on)
            except PerdureError as error:
                if error.kind != "run_ended":
                    raise
        await self._order(JobOrder(action="cancel"))

    async def retry_failed(self) -> int:
        """Give each item that has failed a new run, and return their number.

        A job that has ended goes on, but its cancelled items stay cancelled. A job that was paused
        by a caller or at its limit stays so.
        """
        return await self._order(JobOrder(action="retry_failed"))

    async def delete(self, *, histories: bool = True) -> None:
        """Erase the job with its inputs, its results and its items' conversations.

        None of its items may be running. `histories` is as in `Client.delete`.
        """
        await retention.delete(self._connection, job_conversation(self.id), None, histories)

    async def _stored(self) -> StoredJob | None:
        """The job in this client's store, if that has it or is the workers' store."""
        if store := await self._connection.store():
            job = StoredJob(store, self._temporal.namespace, self.id)
            if await job.find() or await self._connection.catalog():
                return job
        return None

    async def _reader(self) -> JobReader:
        if stored := await self._stored():
            return stored
        if self._relay is None:
            execution = await self._execution()
            queue = execution.task_queue if execution else self._connection.task_queue
            relay = RelayJobReader(self._temporal, self.id, queue)
            if not (execution or await relay.is_served()):
                raise no_job(self.id)
            self._relay = relay
        return self._relay

    async def _view(self, *, asks_temporal: bool = True) -> JobView:
        """Read the status, and unless the job has ended, check that its workflow is there."""
        reader = await self._reader()
        try:
            view = await reader.view()
        except PerdureError as error:
            if error.kind != "not_found" or not is_open(await self._execution()):
                raise
            # It was started with plain JSON, and no worker has stored its inputs yet.
            deadline = time.monotonic() + TIMINGS.run_answer
            view = await self._first_view(reader, deadline)
        if not asks_temporal or view.status.state not in OPEN_JOB_STATES:
            return view
        # A caller changes the store just before it starts the workflow again.
        for pause in (0, TIMINGS.job_look):
            await asyncio.sleep(pause)
            if is_open(await self._execution()):
                return view
            if (view := await reader.view()).status.state not in OPEN_JOB_STATES:
                return view
        view.status.state = "terminated"
        return view

    async def _first_view(self, reader: JobReader, deadline: float) -> JobView:
        while is_open(await self._execution()):
            if time.monotonic() > deadline:
                problem = f"no worker has taken up the job {self.id!r} yet"
                raise PerdureError("unavailable", problem)
            await asyncio.sleep(TIMINGS.job_look)
            try:
                return await reader.view()
            except PerdureError as error:
                if error.kind != "not_found":
                    raise
        return await reader.view()

    async def _patient_view(self, *, asks_temporal: bool = True) -> JobView:
        """Read the status, and wait out an outage of Temporal, the workers or the store."""
        view = partial(self._view, asks_temporal=asks_temporal)
        return await until_answered(view, "store_unavailable")

    async def _execution(self) -> Description | None:
        """The latest execution of the job's workflow, if Temporal still has it."""
        latest = await describe(self._temporal, self.id)
        return latest if latest and latest.workflow_type == names.JOB_WORKFLOW else None

    async def _order(self, order: JobOrder) -> int:
        """Have an order carried out, and return how many items it has queued again."""
        status = (await self._view(asks_temporal=False)).status
        if not (stored := await self._stored()):
            return await self._send(status.agent, status.labels, order, waits=True)
        retried = await stored.obey(order)
        if not (await stored.row()).is_over:
            await self._send(status.agent, status.labels, JobOrder(action="wake"))
        return retried

    async def _send(
        self,
        agent: str,
        labels: Mapping[str, str],
        order: JobOrder,
        *,
        waits: bool = False,
        priority: Priority = Priority.default,
    ) -> int:
        """Give the workflow an order, and start it if it isn't running."""
        latest = await self._check_id_is_free()
        secret = order.secret or await _secret_of(latest)
        is_ours = latest and latest.workflow_type == names.JOB_WORKFLOW
        start: dict[str, Any] = {
            "id": self.id,
            "task_queue": latest.task_queue if latest and is_ours else self._connection.task_queue,
            "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
            "static_summary": code_span(agent),
            "memo": {SECRET_MEMO: secret} if secret else None,
            "priority": priority,
        }
        whose, update_id = pack({"agent": agent, "labels": labels}), str(uuid.uuid4())

        async def signal(timeout: timedelta, **indexed: Any) -> JobReceipt:
            sent = {"start_signal": names.JOB_ORDER, "start_signal_args": [pack(order)]}
            options: dict[str, Any] = {**start, **sent, **indexed, "rpc_timeout": timeout}
            await self._temporal.start_workflow(names.JOB_WORKFLOW, whose, **options)
            return JobReceipt()

        async def update(timeout: timedelta, **indexed: Any) -> JobReceipt:
            operation: WithStartWorkflowOperation[Any, Any] = WithStartWorkflowOperation(
                names.JOB_WORKFLOW, whose, **start, **indexed
            )
            try:
                raw = await self._temporal.execute_update_with_start_workflow(
                    names.JOB_ORDER,
                    pack(order),
                    start_workflow_operation=operation,
                    id=update_id,
                    result_type=RawValue,
                    rpc_timeout=timeout,
                )
            finally:
                collect_failure(operation)
            return unpack(raw, JobReceipt)

        async def send(timeout: timedelta) -> JobReceipt:
            call = partial(update if waits else signal, timeout)
            return await self._connection.start_indexed(call, agent, labels)

        receipt = await Lane(self.id).deliver(send)
        if receipt.error:
            raise PerdureError(receipt.error.kind, receipt.error.message)
        return receipt.retried

    async def _check_id_is_free(self) -> Description | None:
        """Refuse the id of another open workflow. Return the latest execution with the id."""
        latest = await describe(self._temporal, self.id)
        if latest and is_open(latest) and latest.workflow_type != names.JOB_WORKFLOW:
            raise PerdureError("already_running", f"the workflow {self.id!r} is not a job")
        return latest


async def start_job(
    connection: Connection,
    agent: str,
    inputs: JobInputs,
    settings: RunSettings,
    concurrency: int | None,
) -> Job:
    """Check and store all inputs, and then start the job, or attach to it."""
    id = settings.get("id")
    id = f"{agent[:100]}-{uuid.uuid4().hex[:12]}" if id is None else id
    job, priority = Job(connection, id, settings.get("options")), priority_of(settings)
    if is_reserved(id):
        raise PerdureError("invalid_input", f"the id {id!r} is of a kind that Perdure uses")
    _, run = request_of(agent, None, {**settings, "id": None, "files": None})
    own = {name: settings.get(name) for name in ("priority", "fairness_key")}
    request = parse(JobRequest, {**run.to_dict(), **own, "concurrency": concurrency})
    check_labels({**request.labels, JOB_LABEL: id})
    if request.batch or request.max_cost:
        check_job(await connection.catalog(), request)
    files = await find_files(settings.get("files"))
    secret = await _secret_of(await job._check_id_is_free())
    send = partial(job._send, agent, request.labels, priority=priority)
    # Without a catalog, that is true only of a store that the first worker has yet to open.
    is_screened = await connection._may_be_screened(agent)
    if not (is_screened or await connection.catalog()):
        argument = await _inline(request, _checked(inputs), files)
        await send(JobOrder(action="open", argument=argument), waits=True)
        return job

    stored = StoredJob(await connection.require_store(), connection.temporal.namespace, id)
    staging = Staging(stored, request, files)
    has_secret = await unlocks(stored, secret)
    new = await staging.send(_checked(inputs), is_screened=is_screened, has_secret=has_secret)
    if new or not (await stored.row()).is_over:
        await send(JobOrder(action="wake", secret=new))
    return job


async def _checked(inputs: JobInputs) -> AsyncIterator[CheckedInput]:
    async for given in keyed_inputs(inputs):
        with naming(given.key):
            files = await find_files(given.files)
        yield check_input(given, files)


async def _inline(
    request: JobRequest, inputs: AsyncIterable[CheckedInput], files: LocalFiles | None
) -> dict[str, Any]:
    """Put a whole job into JSON that Temporal can carry, for a client without the store."""

    async def read(files: object) -> dict[str, Any]:
        if not isinstance(files, LocalFiles):
            return {}
        return (await asyncio.to_thread(files.inline, MAX_PAYLOAD_BYTES, _ADVICE)).to_dict()

    argument: dict[str, Any] = {**request.to_dict(), **await read(files), "inputs": []}
    size = len(to_json(argument))
    async for key, item, own_files in inputs:
        argument["inputs"].append(entry := {"key": key, **item.to_dict(), **await read(own_files)})
        if (size := size + len(to_json(entry)) + 1) > MAX_PAYLOAD_BYTES - 1000:
            problem = f"without a store a job's inputs may take {MAX_PAYLOAD_BYTES:,} bytes"
            raise PerdureError("invalid_input", f"{problem}; {_ADVICE}")
    return argument


async def _secret_of(execution: Description | None) -> str | None:
    if execution is None or execution.workflow_type != names.JOB_WORKFLOW:
        return None
    secret = await execution.memo_value(SECRET_MEMO, None)
    return secret if isinstance(secret, str) else None


def _stop_of(view: JobView) -> PerdureError | None:
    """The error for a job whose other items get no result until somebody resumes it."""
    status = view.status
    left = f"with {status.pending + status.running:,} of its {status.total:,} items left"
    if status.state == "terminated":
        problem = f"the workflow of the job {status.id!r} was ended {left}; resume the job"
        return RunError("terminated", problem)
    if status.state == "paused" and view.is_still:
        reason = f": {status.error.kind}: {status.error.message}" if status.error else ""
        return PerdureError("paused", f"the job {status.id!r} is paused {left}{reason}")
    return None


def _typed(item: JobItem, options: Mapping[str, Any] | None) -> JobItem:
    """Give a response's `value` the caller's class. A misfit becomes the item's error."""
    try:
        item.response = item.response and typed_value(item.response, options)
    except RunError as error:
        item.response, item.error = None, failure_of(error)
    return item
