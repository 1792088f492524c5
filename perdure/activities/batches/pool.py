"""The activity of a pool: it polls and collects batches, submits what has gathered, and wakes runs.

A batch's row is written before each step that the vendor can see. So whatever a crash cuts short,
the next look knows whether the batch may exist, and looks for it before it sends anything again.
"""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import aclosing, suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.batches import pace
from perdure.activities.batches.keys import Vendor, vendor_of
from perdure.activities.model.meter import spending_of
from perdure.activities.runtime import Runtime
from perdure.agents.prices import Prices
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.payloads import pack
from perdure.protocol.pools import PoolState, pool_id
from perdure.protocol.usage import Spent
from perdure.protocol.values import preview
from perdure.providers.batching import RefusedRequest, failed_result, is_answer
from perdure.providers.errors import ModelError
from perdure.providers.model import BatchResult
from perdure.store.batch_requests import PoolKey
from perdure.store.database import StoreError
from perdure.store.pools import (
    PAGE,
    PAGE_BYTES,
    BatchRow,
    PoolRows,
    PoolView,
    Unsendable,
    pools_with_work,
)
from perdure.store.store import Store
from perdure.temporal.executions import describe, is_open
from perdure.timings import TIMINGS

RPC_TIMEOUT = timedelta(seconds=10)
SIGNALS_AT_ONCE = 20
BATCH_LIFE = 25 * 3600.0
"""By this age a batch has ended, since the vendors let it expire after a day."""
MAX_NAMED_REFUSALS = 3
"""After this many in a row, batches get smaller, so that each refusal costs a smaller upload."""
_NO_KEY = "no worker has the address and key for which this batch request was made any more"


async def notify_pool(client: Client, task_queue: str, store: Store, pool: str) -> None:
    """Tell a pool's workflow of a request, and start it unless it is running."""
    await client.start_workflow(
        names.POOL_WORKFLOW,
        pack(PoolState(pool=pool, store=store.identity)),
        id=pool_id(task_queue, store.identity, pool),
        task_queue=task_queue,
        start_signal=names.BATCH_SIGNAL,
        rpc_timeout=RPC_TIMEOUT,
    )


async def revive_pools(client: Client, task_queue: str, store: Store) -> None:
    """Keep starting the pools that have work and no workflow, as when one was terminated."""
    queue = names.conversation_key(client.namespace, task_queue)
    while True:
        await asyncio.sleep(TIMINGS.pool_check)
        try:
            for _, pool in await pools_with_work(store.database, queue):
                if not is_open(await describe(client, pool_id(task_queue, store.identity, pool))):
                    await notify_pool(client, task_queue, store, pool)
        except Exception as error:
            log.warning("could not check the pools of batch requests", error=str(error))


async def tend_pool(runtime: Runtime, state: PoolState) -> PoolState:
    await _Pool(runtime, state).tend()
    return state


class _Pool:
    """One look at a pool. It changes the `state`, which the workflow passes to the next look."""

    def __init__(self, runtime: Runtime, state: PoolState) -> None:
        info, store = activity.info(), runtime.store_of(state.store)
        key = PoolKey(names.conversation_key(info.namespace, info.task_queue), state.pool)
        self._runtime, self._state, self._bodies = runtime, state, store.bodies
        self._rows = PoolRows(store.database, store.bodies, key)
        self._problem = ""

    async def tend(self) -> None:
        """Do all that is due, and note when there will be more."""
        view = await self._rows.view()
        for batch in view.batches:
            if batch.due <= view.now:
                await self._look_after(batch, view)
        await self._wake_runs()
        view = await self._rows.view()
        submit_at = await self._submit_if_due(view) if view.queued else None
        if submit_at == view.now:
            view = await self._rows.view()
        times = [batch.due for batch in view.batches]
        times += [submit_at or view.now] if view.queued else []
        times += [view.now + TIMINGS.batch_poll] if view.has_untold else []
        self._state.next_look = max(min(times) - view.now, 0) if times else None
        counts = f"{len(view.running):,} batches running, {view.queued:,} requests queued"
        self._state.summary = "; ".join(filter(None, [counts, self._problem]))

    async def _submit_if_due(self, view: PoolView) -> float:
        """Submit one batch if it is time. Return when to look at the queue again."""
        state = self._state
        vendor = await vendor_of(self._runtime, state.pool, self._rows)
        if not (vendor and vendor.is_own):
            # Another worker may have the key. After a retry, the runs use the key of today.
            self._problem, state.keyless_since = _NO_KEY, state.keyless_since or view.now
            if (waited := view.now - state.keyless_since) >= TIMINGS.lost_key:
                await self._fail(None, _retryable(_NO_KEY))
            return view.now + pace.poll_pause(waited)
        state.keyless_since, api = None, vendor.api
        is_full = view.queued >= api.max_requests or view.size >= api.max_bytes
        if (due := max(pace.submit_time(view, is_full=is_full), state.held_until)) > view.now:
            return due
        tag, most = secrets.token_hex(16), min(api.max_requests, state.max_requests or view.queued)
        if count := await self._rows.claim(tag, most, api.max_bytes):
            await self._submit(vendor, tag, count, view)
        return view.now

    async def _submit(self, vendor: Vendor, tag: str, count: int, view: PoolView) -> None:
        unreadable = failed_result(_retryable("the payload codec could not decode this request"))
        renewing = asyncio.create_task(self._show_life(tag))
        try:
            id = await vendor.api.submit(tag, self._rows.bodies(tag, unreadable))
        except Unsendable:
            await self._rows.drop(tag)
        except ModelError as error:
            log.warning("could not submit a batch", kind=error.kind, error=error.message)
            self._note(error)
            await self._after_failed_submit(error, tag, count, view)
        else:
            log.info("submitted a batch", batch=id, requests=count)
            if self._state.refusals:
                self._state.refusals, self._state.max_requests = 0, None
            if not await self._rows.update(tag, id=id, due_in=TIMINGS.batch_poll):
                # This worker was taken for dead, and the requests are in another batch by now.
                with suppress(ModelError):
                    await vendor.api.cancel(id)
        finally:
            renewing.cancel()

    async def _show_life(self, tag: str) -> None:
        """Keep a later attempt from deciding that a batch which is being sent will never come."""
        while True:
            await asyncio.sleep(TIMINGS.lost_batch / 3)
            with suppress(StoreError):
                await self._rows.update(tag, is_alive=True)

    async def _after_failed_submit(
        self, error: ModelError, tag: str, count: int, view: PoolView
    ) -> None:
        state = self._state
        if error.replay_safety != "safe":  # The batch may exist, so the next look searches for it.
            error.replay_safety = "safe"
            result = await self._bodies.seal(failed_result(error))
            await self._rows.update(tag, is_alive=True, error=result)
            return
        if isinstance(error, RefusedRequest):
            await self._rows.answer(tag, {error.id: (error.result, Spent())})
            state.refusals += 1
            if state.refusals >= MAX_NAMED_REFUSALS:
                state.max_requests = max(count // 2, 1)
        elif error.kind == "rate_limit":
            result, pause = failed_result(error), error.retry_after or 0
            await self._after_congestion(tag, count, result, view, pause)
        elif count > 1 and error.status in (400, 413, 422) and error.kind != "quota":
            # Halving finds the request that is to blame, and lets the others through.
            state.refusals, state.max_requests = state.refusals + 1, count // 2
        else:
            await self._fail(tag, error)
        await self._rows.drop(tag)

    async def _after_congestion(
        self, tag: str, count: int, result: bytes, view: PoolView, pause: float = 0
    ) -> None:
        """Queue a batch's requests again, for which the vendor had no room.

        They wait for the pool's other batches, or else go in smaller ones. If not even one request
        fits, the runs' retry policies decide.
        """
        state = self._state
        await self._rows.drop(tag)
        state.congestions += 1
        pause = min(max(pause, pace.congestion_pause(state.congestions)), pace.MAX_PAUSE)
        state.held_until = view.now + pause
        if any(batch.tag != tag for batch in (await self._rows.view()).running):
            return
        state.max_requests = count // 2 or None
        if count == 1:
            state.congestions, state.held_until = 0, 0
            await self._rows.answer_rest(None, result, Spent())

    async def _look_after(self, batch: BatchRow, view: PoolView) -> None:
        """Take a batch as far as it can go. One that is out of reach is tried again later."""
        if batch.sent is None:
            await self._rows.drop(batch.tag, if_unsent=True)
            return
        failing = view.now - (batch.failing_since or view.now)
        try:
            vendor = await vendor_of(self._runtime, self._state.pool, self._rows, batch)
            # A new key reaches the batch only if it is of the same account, so it is tried last.
            if not (vendor and (vendor.is_own or failing >= TIMINGS.lost_key)):
                raise ModelError("auth", _NO_KEY)
            await self._advance(vendor, batch, view)
        except ModelError as error:
            log.warning("could not reach a batch", batch=batch.id, error=error.message)
            self._note(error)
            is_hopeless = error.kind == "auth" or view.now - batch.created_at > BATCH_LIFE
            if is_hopeless and failing >= TIMINGS.unreachable_batch:
                reason = f"the batch {batch.id or batch.tag} is out of reach: {error.message}"
                log.error("gave up a batch, whose files may remain", batch=batch.id)
                await self._fail(batch.tag, _retryable(reason), Spent.unknown())
                await self._rows.drop(batch.tag)
                return
            since, pause = view.now - failing, pace.poll_pause(failing * 5)
            await self._rows.update(batch.tag, failing_since=since, due_in=pause)
            # Each report wakes all of the batch's runs, so there is one for a whole outage.
            if failing >= TIMINGS.batch_outage and not batch.problem:
                cause = _NO_KEY if error.message == _NO_KEY else _kind_of(error)
                await self._rows.report(batch.tag, cause)
        else:
            if batch.problem:
                await self._rows.report(batch.tag, None)

    async def _advance(self, vendor: Vendor, batch: BatchRow, view: PoolView) -> None:
        api, tag, rows = vendor.api, batch.tag, self._rows
        if not (id := batch.id or await self._find(vendor, batch, view)):
            return
        if not batch.is_collected:
            found = await api.poll(id)
            if not found.is_ended:
                if not (batch.is_wanted or batch.is_cancelled):
                    await api.cancel(id)
                pause = pace.poll_pause(view.now - batch.created_at)
                unwanted = not batch.is_wanted
                await rows.update(tag, is_cancelled=unwanted, failing_since=None, due_in=pause)
                return
            await self._collect(vendor, tag, id)
            if found.is_too_large:
                await api.delete(id)
                await self._after_congestion(tag, batch.sent or 1, found.rest, view)
                return
            # Another account's key doesn't see the batch, which may be billed all the same.
            await rows.answer_rest(tag, found.rest, Spent() if vendor.is_own else Spent.unknown())
            await rows.update(tag, is_collected=True, failing_since=None)
            self._note_room()
        await api.delete(id)
        await rows.drop(tag)

    async def _find(self, vendor: Vendor, batch: BatchRow, view: PoolView) -> str | None:
        """Search for a batch whose submit has left no id. If there is none, free its requests."""
        known = [other.id for other in view.batches if other.id]
        search = await vendor.api.find(
            batch.tag, since=batch.created_at, count=batch.sent, known=known
        )
        if search.id:
            log.info("found a batch again", batch=search.id)
            await self._rows.update(batch.tag, id=search.id)
        elif search.is_certain and view.now >= batch.alive_at + pace.doubt_seconds(batch.sent or 0):
            if batch.error:
                await self._rows.answer_rest(
                    batch.tag, await self._bodies.unseal(batch.error), Spent()
                )
            await self._rows.drop(batch.tag)
        else:
            pause = pace.poll_pause(view.now - batch.created_at)
            await self._rows.update(batch.tag, failing_since=None, due_in=pause)
        return search.id

    async def _collect(self, vendor: Vendor, tag: str, id: str) -> None:
        page: dict[str, bytes] = {}
        size = 0
        async with aclosing(vendor.api.results(id)) as results:
            async for request, result in results:
                page[request], size = result, size + len(result)
                if len(page) >= PAGE or size >= PAGE_BYTES:
                    await self._store(vendor, tag, page)
                    page, size = {}, 0
        await self._store(vendor, tag, page)

    async def _store(self, vendor: Vendor, tag: str, results: Mapping[str, bytes]) -> None:
        """Price the results and store them. Those of erased runs are dropped."""
        runtime, priced = self._runtime, {}
        for call in await self._rows.unanswered(tag, list(results)):
            result, spent = results[call.id], Spent()
            if is_answer(result):
                prices = runtime.agent(call.agent).prices if runtime.serves(call.agent) else None
                answer = BatchResult(call.note, result)
                spent = await spending_of(answer, vendor.model, call.model, prices or Prices({}))
                await asyncio.sleep(0)  # Reading a stored answer waits for nothing.
            priced[call.id] = result, spent
        if priced:
            await self._rows.answer(tag, priced)

    async def _wake_runs(self) -> None:
        """Signal each run that has news. After a failure, the next look tries again."""
        client, slots = activity.client(), asyncio.Semaphore(SIGNALS_AT_ONCE)
        prefix = names.conversation_key(client.namespace, "")
        told: list[str] = []
        orphans: list[str] = []

        async def wake(id: str, conversation: str) -> None:
            run = client.get_workflow_handle(conversation.removeprefix(prefix))
            try:
                async with slots:
                    await run.signal(names.BATCH_SIGNAL, rpc_timeout=RPC_TIMEOUT)
                told.append(id)
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    orphans.append(id)

        last = ""
        while page := await self._rows.untold(last):
            await asyncio.gather(*(wake(*row) for row in page))
            await self._rows.note_told(told, orphans)
            last, told, orphans = page[-1][0], [], []

    async def _fail(self, tag: str | None, error: ModelError, spent: Spent | None = None) -> None:
        await self._rows.answer_rest(tag, failed_result(error), spent or Spent())

    def _note_room(self) -> None:
        """Let batches grow again, now that one has left the vendor's queue."""
        state = self._state
        state.congestions, state.held_until = 0, 0
        if state.max_requests and not state.refusals:
            state.max_requests = min(state.max_requests * 3 // 2 + 1, 1_000_000)

    def _note(self, error: ModelError) -> None:
        # A refusal can quote a request, and no erasure reaches the pool's history.
        self._problem = _kind_of(error) if error.status else preview(str(error), 300)
        if error.kind == "auth":  # The agent's function may have a newer key.
            self._runtime.batch_models.pop(self._state.pool, None)


def _kind_of(error: ModelError) -> str:
    return f"{error.kind} (HTTP {error.status})" if error.status else error.kind


def _retryable(reason: str) -> ModelError:
    return ModelError("provider", reason, suggested=True, replay_safety="safe")
