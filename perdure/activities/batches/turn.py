"""A model's turn in a run that uses batches.

A call without a stored result unwinds the middleware, and is queued with the turn's commit. The
pool wakes the run when the result is there. The turn is then repeated, and this time the call reads
that result as it would read a stream.
"""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from math import inf

from temporalio import activity

from perdure.activities.batches import keys
from perdure.activities.batches.pool import notify_pool
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.step import ResolvedAgent
from perdure.agents.context import RunContext
from perdure.agents.middleware import Middleware
from perdure.calling import Unwind
from perdure.protocol import names
from perdure.protocol.moves import Later
from perdure.protocol.requests import BatchSettings
from perdure.protocol.status import BATCH_WAIT
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Spent
from perdure.providers.batching import Resubmit, batch_api_of, has_batch_api
from perdure.providers.model import BatchResult, Model, ModelRequest
from perdure.store import catalog
from perdure.store.attempts import Attempt
from perdure.store.batch_requests import (
    NewRequest,
    OpenRequest,
    RequestChanges,
    first_in_line,
    select_open,
)

LOOK_AGAIN = 6 * 3600.0
"""How often a run looks for its result by itself, in case the signal for it was lost."""
MIN_WAIT = 0.05


class Queued(Unwind):
    """The call has to wait for a batch."""


class BatchTurn:
    """The batch requests of one attempt at a turn."""

    def __init__(
        self,
        runtime: Runtime,
        attempt: Attempt,
        settings: BatchSettings,
        asked_model: str | None,
        requests: Sequence[OpenRequest],
    ) -> None:
        self._asked_model = asked_model
        self._runtime, self._attempt, self._settings = runtime, attempt, settings
        self._open = {request.id: request for request in requests}
        self._taken: set[str] = set()
        self._repeats: list[BatchResult] = []
        self._refused: list[str] = []
        """The requests that are queued again in a better form."""
        self._queued: tuple[NewRequest, bytes] | None = None
        self._unknown = Spent()
        self._ours: list[OpenRequest] = []
        self.changes = RequestChanges()
        self.is_withheld = False
        """Whether a budget has kept the step's next call from being queued."""
        self.is_direct = False
        """Whether the time for batches is over, so that a call without a result is made at once."""

    @classmethod
    async def load(
        cls, runtime: Runtime, attempt: Attempt, settings: BatchSettings, asked_model: str | None
    ) -> "BatchTurn":
        return cls(runtime, attempt, settings, asked_model, await _open_requests(runtime))

    @property
    def has_results(self) -> bool:
        return any(request.result for request in self._ours)

    @property
    def has_queued(self) -> bool:
        return self._queued is not None

    async def check_models(self, agent: ResolvedAgent) -> None:
        """Refuse a new run that could come to a model without a batch API."""
        catalog.check_batches(self._runtime.entries, self._attempt.request)
        for model in await agent.models():
            if not has_batch_api(model):
                await batch_api_of(model)  # Its error says why.

    async def begin(self, model: str, draft: str) -> Later | None:
        """Return the wait for a request that is still under way, and give up those that are late.

        A request is of no use either once an interrupt, a reset or a resume has changed the step.
        """
        attempt = self._attempt
        place = (attempt.writer.run, attempt.transcript.head, model)
        self._ours = [r for r in self._open.values() if (r.run, r.head, r.model) == place]
        pending = next((request for request in self._ours if not request.result), None)
        seconds = self._seconds_left(pending.age if pending else 0)
        self.is_direct = seconds <= 0
        kept = None if self.is_direct else pending
        late = [r for r in self._open.values() if not r.result and r is not kept]
        if self.is_direct:
            attempt.note(cost=None)  # From here on, a lost attempt may have been billed.
        if late or self.is_direct:
            await attempt.commit(draft=draft, requests=RequestChanges([r.id for r in late]))
            for request in late:
                del self._open[request.id]
                # It may be answered all the same, and only the record will hear of that.
                is_ours = request.is_sent and request.run == attempt.writer.run
                self._unknown += Spent.unknown() if is_ours else Spent()
        return self.wait(model, seconds, kept.problem) if kept else None

    def wait(self, model: str, seconds: float | None = None, problem: str | None = None) -> Later:
        seconds = self._seconds_left(0) if seconds is None else seconds
        pause = min(max(seconds, MIN_WAIT), LOOK_AGAIN)
        trouble = f", which is out of reach: {problem}" if problem else ""
        return Later(BATCH_WAIT + model + trouble, pause, is_for_batch=True)

    def link(
        self, model: Model, own: ModelRequest, as_sent: Callable[[ModelRequest], ModelRequest]
    ) -> Middleware:
        """Return the middleware that goes inside all of the users'. `own` is the step's request."""

        async def queue(request: ModelRequest, kind: str, note: str | None) -> None:
            await self._queue(model, as_sent(request), kind, _digest_of(request), note)

        return _Link(self, own, queue)

    @contextmanager
    def until_queued(self) -> Iterator[None]:
        """End the block once a request is queued, whatever middleware has made of that."""
        try:
            yield
        except (Queued, Exception):
            if not self._queued:
                raise

    def finish(self, *, is_over: bool) -> Spent:
        """Settle the turn's `changes`, and return the cost of the requests that they close.

        Unless the step's call `is_over`, the results stay for the next turn.
        """
        if self.is_withheld or not is_over:
            self.changes = RequestChanges(self._refused, *self._queued or ())
            return self._unknown
        self.changes, run = RequestChanges(list(self._open)), self._attempt.writer.run
        own = (request for request in self._open.values() if request.run == run)
        return sum((r.spent if r.result else Spent.unknown() for r in own), self._unknown)

    @property
    def keeps_requests(self) -> bool:
        """Whether a request is open after those changes."""
        return bool(self.changes.queued or self._open.keys() - self.changes.closed)

    def withhold(self) -> None:
        """Leave the new request out of the commit, and keep the results that have led to it."""
        self._queued, self._refused, self.is_withheld = None, [], True

    def is_repeat(self, request: ModelRequest) -> bool:
        """Whether an earlier turn has read this request's result, and then queued another."""
        return any(request.batch_result is result for result in self._repeats)

    def refuse(self, id: str) -> None:
        """Note that a request is made again in a better form, so that its result is of no use."""
        self._refused.append(id)

    async def take(self, kind: str, request: ModelRequest) -> tuple[str, BatchResult] | None:
        """Find a call's result and its id: the same request's, or else the next of its kind.

        A repeated request can differ from the first, as when its instructions hold the time.
        """
        left = [r for r in self._ours if r.result and r.kind == kind and r.id not in self._taken]
        if not left:
            return None
        digest = _digest_of(request)
        found = min(left, key=lambda stored: stored.digest != digest)
        self._taken.add(found.id)
        body = await self._runtime.store.bodies.unseal(found.result or b"")
        result = BatchResult(found.note, body)
        if found is not self._ours[-1]:
            self._repeats.append(result)
        return found.id, result

    async def _queue(
        self, model: Model, request: ModelRequest, kind: str, digest: str, note: str | None
    ) -> None:
        attempt, info = self._attempt, activity.info()
        encoded = await (await batch_api_of(model)).encode(request, note)
        body = await self._runtime.store.bodies.seal(encoded.body)
        keys.remember(self._runtime, encoded.pool, model)
        call = attempt.call
        assert call
        new = NewRequest(
            id=call.id,
            run=call.run,
            step=call.step,
            head=attempt.transcript.head,
            agent=call.agent,
            model=model.name,
            asked_model=self._asked_model,
            kind=kind,
            digest=digest,
            note=encoded.note,
            queue=names.conversation_key(info.namespace, info.task_queue),
            pool=encoded.pool,
            size=encoded.size,
        )
        # Of calls that middleware makes side by side, each turn queues one.
        self._queued = self._queued or (new, body)

    def _seconds_left(self, waited: float) -> float:
        deadline, max_wait = self._settings.deadline, self._settings.max_wait
        until_deadline = (deadline - datetime.now(UTC)).total_seconds() if deadline else inf
        return min(until_deadline, max_wait - waited if max_wait else inf)


class _Link(Middleware):
    """Passes each request on with its stored result, or else queues it."""

    def __init__(
        self,
        turn: BatchTurn,
        own: ModelRequest,
        queue: Callable[[ModelRequest, str, str | None], Awaitable[None]],
    ) -> None:
        self._turn, self._own, self._queue = turn, own, queue

    async def model(
        self,
        ctx: RunContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]],
    ) -> AsyncIterator[AgentResponseUpdate]:
        # Middleware may skip a request of its own next time, whose result must not fit the step's.
        kind, note = "step" if request.original is self._own.original else "side", None
        if found := await self._turn.take(kind, request):
            id, result = found
            try:
                async for update in call_next(replace(request, batch_result=result)):
                    yield update
                return
            except Resubmit as refusal:
                note = refusal.note
                self._turn.refuse(id)
        if not self._turn.is_direct:
            await self._queue(request, kind, note)
            raise Queued
        async for update in call_next(request):
            yield update


def batch_settings(
    runtime: Runtime, attempt: Attempt, seconds_left: float, seconds_spent: float
) -> BatchSettings | None:
    """Return the run's settings within its `max_seconds`, if it uses batches. A replay doesn't."""
    settings = attempt.request.batch_settings if runtime.runs_tools else None
    if settings is None or seconds_left == inf:
        return settings
    end = datetime.now(UTC) + timedelta(seconds=seconds_left)
    return settings.within(end, seconds_left + seconds_spent)


async def announce_request(runtime: Runtime) -> None:
    """Tell the pool of this run's queued request, unless an older request will."""
    store, key = runtime.store, conversation()
    if first := await store.database.read(partial(first_in_line, conversation=key)):
        await notify_pool(activity.client(), activity.info().task_queue, store, first.pool)


async def give_up_requests(runtime: Runtime) -> RequestChanges:
    """Return the changes that close all open requests of a run that ends."""
    return RequestChanges([request.id for request in await _open_requests(runtime)])


async def _open_requests(runtime: Runtime) -> list[OpenRequest]:
    return await runtime.store.database.read(partial(select_open, conversation=conversation()))


def _digest_of(request: ModelRequest) -> str:
    last = request.messages[-1].text if request.messages else ""
    facts = (request.instructions, len(request.messages), last, request.options.get("temperature"))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
