"""A job's two activities: one carries out an order, and one starts items and records their ends.

The second works for a few seconds at a time, and returns early once all running items wait. So a
job's history grows with its time and not with its items, and a job that waits holds no worker.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import Priority, RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from perdure.activities.runtime import Runtime
from perdure.protocol import names
from perdure.protocol.errors import Failure, PerdureError, RunError, failure_of
from perdure.protocol.inputs import Stored
from perdure.protocol.jobs import JobCall, JobOrder, JobProgress, JobRequest, check_job_id
from perdure.protocol.payloads import INLINE_BYTES, pack
from perdure.protocol.requests import Resume, RunRequest, parse, priority_of
from perdure.protocol.response import AgentResponse, Fold
from perdure.protocol.sent_files import SENT_FILES
from perdure.protocol.values import code_span
from perdure.readers import StoreReader
from perdure.staging import CheckedInput, Staging, check_input, keyed_inputs
from perdure.store.catalog import check_job
from perdure.store.database import Transaction
from perdure.store.endings import read_record
from perdure.store.job_inputs import ItemInput, adopt_upload, read_input, unlocks
from perdure.store.job_items import (
    EndedItem,
    Round,
    RunningItem,
    advance,
    is_any_at_work,
    running_items,
)
from perdure.store.jobs import ItemResult, JobRow, StoredJob
from perdure.store.log import SECONDS_PER_QUIET_LOG
from perdure.store.progress import Position, looks_final, recent_positions
from perdure.store.uploads import Batch
from perdure.temporal import closings
from perdure.temporal.executions import RunAddress, address_of, already_over, follow_to_end
from perdure.temporal.failures import translated, unless_not_found
from perdure.temporal.indexing import attribute_choices, start_with_attributes
from perdure.timings import TIMINGS

CALLS_AT_ONCE = 16
GATHER_SECONDS = 0.01
"""How long each running item makes a result wait, so that several share a transaction."""

_LOST = Failure(kind="end_unknown", message="neither Temporal nor the store has the item's run")
_NO_INPUT = Failure(kind="pruned", message="the item's input is no longer in the store")


async def order_job(runtime: Runtime, call: JobCall) -> JobProgress:
    """Carry out an order of a caller who has only Temporal."""
    job, order = _job_of(runtime), call.order or JobOrder(action="wake")
    secret, retried = None, 0
    if order.action == "open":
        has_secret = await unlocks(job, call.secret)
        secret = await _open(runtime, job, order.argument, has_secret=has_secret)
    else:
        retried = await job.obey(order)
    progress = await _progress(runtime, job)
    return progress.model_copy(update={"secret": secret, "retried": retried})


async def run_job(runtime: Runtime, call: JobCall) -> JobProgress:
    job = _job_of(runtime)
    try:
        shift = await _Shift.begin(runtime, job, call.secret)
        is_idle = await shift.work()
    except PerdureError as error:
        if error.kind in ("unavailable", "temporal"):
            raise ApplicationError(error.message, type=error.kind) from None
        raise
    progress = await _progress(runtime, job)
    return progress.model_copy(update={"is_idle": is_idle, "has_moved": shift.has_moved})


def _job_of(runtime: Runtime) -> StoredJob:
    info = activity.info()
    return StoredJob(runtime.store, info.namespace, check_job_id(info.workflow_id))


async def _open(runtime: Runtime, job: StoredJob, sent: object, *, has_secret: bool) -> str | None:
    request = parse(JobRequest, sent)
    priority_of({"priority": request.priority, "fairness_key": request.fairness_key})
    check_job(runtime.entries, request)

    async def inputs() -> AsyncIterator[CheckedInput]:
        async for given in keyed_inputs(request.inputs):
            yield check_input(given)

    is_screened = _may_be_screened(runtime, request.agent)
    staging = Staging(job, request, request.files)
    return await staging.send(inputs(), is_screened=is_screened, has_secret=has_secret)


def _may_be_screened(runtime: Runtime, agent: str) -> bool:
    return runtime.screens_input(agent) if runtime.serves(agent) else runtime.screens_any_input


async def _progress(runtime: Runtime, job: StoredJob) -> JobProgress:
    row, view = await job.row(), await job.view()
    event = f"{row.upload}-{row.events}" if row.state == view.status.state else ""
    is_indexed = runtime.searchable and runtime.indexes_labels
    return JobProgress(
        status=view.status, event=event, is_indexed=is_indexed, notifies=runtime.notifies
    )


class _Shift:
    """One activity's work on a job. All that it knows is in the store, so it can stop anywhere."""

    def __init__(
        self, runtime: Runtime, job: StoredJob, row: JobRow, request: JobRequest, secret: str | None
    ) -> None:
        self._runtime, self._job, self._row = runtime, job, row
        self._request, self._secret = request, secret
        self._temporal, self._store = activity.client(), runtime.store
        self._starter: _Starter | None = None
        self._first_resumes = row.resumes
        self._resumes = -1
        """How many resumes the starter knows of."""
        self._running: dict[str, RunningItem] = {}
        self._watchers: dict[str, asyncio.Task[EndedItem]] = {}
        self._done: list[asyncio.Task[EndedItem]] = []
        self._has_news = asyncio.Event()
        self._news = Round()
        self._seen: set[Position] = set()
        self._cancelled: set[str] = set()
        self._moved_at = self._looked_at = time.monotonic()
        self.has_moved = False

    @classmethod
    async def begin(cls, runtime: Runtime, job: StoredJob, secret: str | None) -> "_Shift":
        row, request = await job.row(), JobRequest.model_validate_json(await job.body("settings"))
        if not (secret and row.is_masked and await unlocks(job, secret)):
            secret = None
        elif not secret.startswith(row.upload):
            await adopt_upload(job, secret)
        return cls(runtime, job, row, request, secret)

    async def work(self) -> bool:
        """Move the job on for a while. Return whether all of its running items wait."""
        deadline = time.monotonic() + TIMINGS.job_shift
        try:
            await self._take_up()
            while True:
                claimed = await self._save()
                await self._pass_orders_on()
                await self._start(claimed)
                if self._row.is_over:
                    return False
                is_idle = not claimed and await self._is_idle()
                if is_idle or time.monotonic() > deadline:
                    break
                if not self._news.room(self._row):
                    await self._await_news()
            await self._note_waits(is_idle=is_idle)
            return is_idle
        finally:
            for watcher in self._watchers.values():
                watcher.cancel()
            await asyncio.gather(*self._watchers.values(), return_exceptions=True)

    async def _take_up(self) -> None:
        """Find the items that are running, and those among them that have ended meanwhile."""
        items = await running_items(self._job)
        started = [item for item in items if item.run]
        self._running = {item.run_key: item for item in started}
        await self._start([item for item in items if not item.run], may_have_started=True)
        if len(started) <= TIMINGS.long_polls:
            self._watch(started)
            return
        by_run = {item.run or "": item for item in started}
        closed = await closings.maybe_closed(self._temporal, list(by_run))
        # One more is looked at in any case, so that not even a stuck index hides an end forever.
        self._watch([*(by_run[run] for run in closed), random.choice(started)])

    async def _save(self) -> list[RunningItem]:
        """Store what has happened, and return the items that are to start."""
        done, self._done = self._done, []
        self._has_news.clear()
        news = Round(self._news.started, [watcher.result() for watcher in done])
        row = await self._job.row()
        news.can_read_inputs = bool(self._secret) or not row.is_masked
        # After a resume the workflow may have a secret, which the next activity will bring.
        news.lacks_secret = not news.can_read_inputs and row.resumes == self._first_resumes
        if row.max_cost:
            await self._check_budget(row.max_cost, news)
        claimed: list[RunningItem] = []
        if news.changes(row):
            # A resume that comes during the write has its turn in the next round.
            resumes = row.resumes
            row, claimed = await advance(self._job, news)
            row.resumes, news.started = resumes, []
        for ended in news.ended:
            del self._running[ended.item.run_key], self._watchers[ended.item.run_key]
        if news.ended or claimed:
            self.has_moved, self._moved_at = True, time.monotonic()
        news.ended = []
        self._row, self._news = row, news
        return claimed

    async def _check_budget(self, max_cost: float, news: Round) -> None:
        budgets, whose = self._store.budgets, (self._job.prefix, self._job.own_label)
        budget = await budgets.get(*whose)
        if budget is None or budget.max_cost != max_cost:
            budget = await budgets.set(*whose, max_cost, pauses=True)
        news.spent_limit = max_cost if budget.is_spent else None
        news.has_room = budget.spent + budget.reserved < max_cost

    async def _start(self, items: list[RunningItem], *, may_have_started: bool = False) -> None:
        if not items:
            return
        if self._starter is None or self._resumes != self._row.resumes:
            request = self._request.for_item(self._job.id, await self._changes())
            self._starter = _Starter(self._runtime, self._job, self._request, request)
            self._resumes = self._row.resumes
        starter = self._starter

        async def start(item: RunningItem) -> None:
            # Temporal may have dropped the run by now, and would then start it again.
            if may_have_started and (runs := await self._store.runs(item.run_key, 1)):
                item.run = runs[0][0]
            elif given := await read_input(self._job, self._row, self._secret, item.position):
                item.run = await starter.start(item.run_key, given, is_private=self._row.is_masked)
            self._running[item.run_key] = item
            self._news.started.append(item)
            if not item.run or may_have_started or len(self._running) <= TIMINGS.long_polls:
                self._watch([item])

        await _for_each(start, items)

    async def _changes(self) -> Resume:
        return Resume.model_validate_json(await self._job.body("changes"))

    async def _pass_orders_on(self) -> None:
        """Cancel the running items of a job that is cancelled, and resume those of one resumed."""
        row = self._row
        if row.state == "cancelling":
            keys = self._running.keys() - self._cancelled
            await self._tell(keys, lambda handle: handle.cancel())
            self._cancelled |= keys
            self._watch(self._running[key] for key in keys)
        elif row.resumes > row.resumes_sent:
            argument = pack(await self._changes())
            await self._tell(self._running, lambda handle: handle.signal("resume", argument))
            self._moved_at = time.monotonic()

            def note(tx: Transaction, stored: JobRow) -> None:
                stored.resumes_sent = max(stored.resumes_sent, row.resumes)

            await self._job.change(note)

    async def _tell(self, keys: Iterable[str], send: Callable[[Any], Awaitable[None]]) -> None:
        async def tell(item: RunningItem) -> None:
            with unless_not_found():
                await send(self._temporal.get_workflow_handle(self._id_of(item)))

        await _for_each(tell, [self._running[key] for key in keys])

    async def _is_idle(self) -> bool:
        if self._done:
            return False
        if not self._running:
            return not self._news.room(self._row)
        # Beyond the long polls, only a sweep finds that a watched run has closed.
        sweep = TIMINGS.closing_sweep if len(self._watchers) > TIMINGS.long_polls else 0
        if time.monotonic() < self._moved_at + TIMINGS.job_linger + sweep:
            return False
        if await is_any_at_work(self._job):
            self._moved_at = time.monotonic()
            return False
        return True

    async def _await_news(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMINGS.job_look):
                await self._has_news.wait()
        await asyncio.sleep(min(GATHER_SECONDS * len(self._running), TIMINGS.job_look))
        if len(self._running) <= TIMINGS.long_polls:
            self._watch(self._running.values())
            return
        pause = max(TIMINGS.job_look, len(self._running) * SECONDS_PER_QUIET_LOG)
        if time.monotonic() >= self._looked_at + pause:
            await self._watch_final()
            self._looked_at = time.monotonic()

    async def _watch_final(self) -> None:
        """Among many items, watch those that the store shows to be about to end."""
        found = await recent_positions(self._store, list(self._running.keys() - self._watchers))
        news, self._seen = found - self._seen, found
        for position in news:
            if position.run and await looks_final(self._store, position):
                self._watch([self._running[position.conversation]])

    def _watch(self, items: Iterable[RunningItem]) -> None:
        for item in items:
            if item.run_key not in self._watchers:
                self._watchers[item.run_key] = watcher = asyncio.create_task(self._end_of(item))
                watcher.add_done_callback(self._take_end)

    def _take_end(self, watcher: asyncio.Task[EndedItem]) -> None:
        self._done.append(watcher)
        self._has_news.set()

    async def _end_of(self, item: RunningItem) -> EndedItem:
        end = await self._await_end(item, item.run) if item.run else _NO_INPUT
        if isinstance(end, Failure):
            result = ItemResult(error=end)
        else:
            result = await self._whole(item, end)
        body = await self._store.bodies.encode(result.to_json(), item.run_key)
        return EndedItem(item, body, result.error.kind if result.error else None)

    async def _await_end(self, item: RunningItem, run: str) -> dict[str, Any] | Failure:
        async def result_of(id: str, execution: str) -> RawValue:
            with translated(id):
                return await closings.result_of(self._temporal, id, execution) or pack({})

        address = RunAddress(self._id_of(item), run, run, "")
        end = await follow_to_end(self._temporal, address, result_of)
        if end is not None:
            return failure_of(end) if isinstance(end, RunError) else end
        if not (record := await read_record(self._store, item.run_key, run)):
            return _LOST
        return record.status.error or record.result or _LOST

    async def _whole(self, item: RunningItem, result: dict[str, Any]) -> ItemResult:
        """Make a response of a workflow's result, with what was too large for that."""
        if not result.get("truncated"):
            return ItemResult(response=AgentResponse.model_validate(result))
        namespace, fold = self._temporal.namespace, Fold()
        reader = StoreReader(self._store, namespace, self._id_of(item), item.run or "")
        try:
            async for update in reader.updates(0, already_over()):
                fold.add(update)
        except PerdureError as error:
            if error.kind not in ("pruned", "not_found"):
                raise
            return ItemResult(error=failure_of(error))
        return ItemResult(response=fold.response().model_copy(update={"head": result.get("head")}))

    async def _note_waits(self, *, is_idle: bool) -> None:
        """Store what is still unsaved, and how many items wait for a person."""
        waiting, seen = 0, self._row
        if self._running and self._runtime.searchable:
            query = (
                f"WorkflowId STARTS_WITH '{self._job.run_prefix(seen)}' AND ExecutionStatus = "
                f"'Running' AND {names.STATE_ATTRIBUTE.name} IN ('waiting', 'paused') "
                "AND ParentWorkflowId IS NULL"
            )
            with suppress(RPCError):
                counted = self._temporal.count_workflows(query, rpc_timeout=closings.RPC_TIMEOUT)
                waiting = (await counted).count
        if self._news.started:
            await advance(self._job, Round(self._news.started, has_room=False))

        def note(tx: Transaction, row: JobRow) -> None:
            row.waiting, row.is_still = waiting, is_idle and row.events == seen.events

        await self._job.change(note)

    def _id_of(self, item: RunningItem) -> str:
        return item.run_key.removeprefix(self._job.prefix)


class _Starter:
    """Starts a job's items as a client starts runs. A second start of one finds the first."""

    def __init__(
        self, runtime: Runtime, job: StoredJob, settings: JobRequest, request: RunRequest
    ) -> None:
        info = activity.info()
        self._job, self._store, self._request = job, job.store, request
        self._is_screened = _may_be_screened(runtime, request.agent)
        labels = request.labels if runtime.indexes_labels else {}
        choices = attribute_choices(request.agent, labels, is_running=True)
        self._attributes = choices if runtime.searchable else []
        self._temporal = activity.client()
        self._start = partial(
            self._temporal.start_workflow,
            names.RUN_WORKFLOW,
            task_queue=info.task_queue.removesuffix(names.reader_queue("")),
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            static_summary=code_span(request.agent),
            priority=Priority(
                priority_key=settings.priority or info.priority.priority_key,
                fairness_key=settings.fairness_key or info.priority.fairness_key,
            ),
        )

    async def start(self, key: str, given: ItemInput, *, is_private: bool) -> str:
        """Start the run of the conversation `key`, and return its first Temporal run id."""
        context = {**self._request.context, **given.context}
        request = self._request.model_copy(update={"input": given.input, "context": context})
        argument, is_private = pack(request), is_private or self._is_screened
        sent = SENT_FILES.of(given.input[-1])
        is_uploaded = is_private or len(argument.payload.data) > INLINE_BYTES
        if is_uploaded or sent:
            await self._store.label(key, request.labels)
        if sent and sent.root:
            await self._store.trees.lend(self._job.key, sent.root, key)
        if is_uploaded:
            json = await Batch.of(given.input).paced_json()
            upload = await self._store.uploads.save_json(key, json, private=is_private)
            request.input = Stored(stored=upload)
            argument = pack(request)
        id = key.removeprefix(self._job.prefix)
        start = partial(self._start, argument, id=id)
        try:
            handle, _ = await start_with_attributes(start, self._attributes)
        except WorkflowAlreadyStartedError:
            if is_private and isinstance(request.input, Stored):
                await self._store.uploads.discard(key, request.input.stored)
            return address_of(await self._temporal.get_workflow_handle(id).describe()).run
        return handle.first_execution_run_id or ""


async def _for_each(
    work: Callable[[RunningItem], Awaitable[None]], items: list[RunningItem]
) -> None:
    """Do work for each item, for a few at a time. The first error ends it all."""
    remaining = iter(items)

    async def take_turns() -> None:
        for item in remaining:
            await work(item)

    tasks = [asyncio.create_task(take_turns()) for _ in items[:CALLS_AT_ONCE]]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
