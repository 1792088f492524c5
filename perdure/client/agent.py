"""Starting runs of one agent."""

import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from datetime import timedelta
from functools import partial
from typing import Any, Literal, TypeVar, Unpack, get_args, overload

from temporalio.client import Schedule, ScheduleHandle, SchedulePolicy, ScheduleSpec
from temporalio.common import SearchAttributePair, TypedSearchAttributes, WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from perdure.client import schedules
from perdure.client.connection import Connection
from perdure.client.executions import RunAddress, address_of
from perdure.client.failures import translated
from perdure.client.queue import QueuedRun, enqueue
from perdure.client.run import Run
from perdure.client.stream import ResponseStream
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.inputs import Input
from perdure.protocol.payloads import pack
from perdure.protocol.queue import IfBusy, QueuedTurn, is_reserved, turn_id
from perdure.protocol.requests import (
    Injection,
    Mode,
    RunRequest,
    RunSettings,
    priority_of,
    request_of,
)
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import code_span
from perdure.temporal_internals import start_of

T = TypeVar("T")

UNINDEXED_SECONDS = 60
"""How long after a refusal a client tries search attributes again. A worker may have added them."""


class AgentHandle:
    """An agent that some worker serves."""

    def __init__(self, connection: Connection, task_queue: str, name: str) -> None:
        self.name = name
        self._connection = connection
        self._task_queue = task_queue

    @overload
    def run(
        self,
        input: Input = None,
        *,
        stream: Literal[False] = False,
        if_busy: IfBusy | None = None,
        **settings: Unpack[RunSettings],
    ) -> Coroutine[Any, Any, AgentResponse]: ...
    @overload
    def run(
        self,
        input: Input = None,
        *,
        stream: Literal[True],
        sub_agents: bool = False,
        if_busy: IfBusy | None = None,
        **settings: Unpack[RunSettings],
    ) -> ResponseStream: ...
    def run(
        self,
        input: Input = None,
        *,
        stream: bool = False,
        sub_agents: bool = False,
        if_busy: IfBusy | None = None,
        **settings: Unpack[RunSettings],
    ) -> Coroutine[Any, Any, AgentResponse] | ResponseStream:
        """Run the agent, and await its response or stream it. The stream doesn't echo `input`.

        With `sub_agents`, the stream has their updates too, as in `Run.stream`. `if_busy` is as
        in `start`.
        """
        if sub_agents and not stream:
            raise PerdureError("invalid_input", "sub_agents needs stream=True")
        input_id = str(uuid.uuid4())
        run = self._unstarted(input, settings, input_id, if_busy)

        async def updates() -> AsyncGenerator[AgentResponseUpdate, None]:
            # Outside a session, the input is delivered under the run's first Temporal run id.
            own_input = input_id if settings.get("session") else (await run._locate()).run
            async with aclosing(run._updates(0, sub_agents=sub_agents)) as source:
                async for update in source:
                    if update.input_id != own_input:
                        yield update

        return ResponseStream(updates(), run.result, run) if stream else run.result()

    async def start(
        self,
        input: Input = None,
        *,
        input_id: str | None = None,
        if_busy: IfBusy | None = None,
        delay: timedelta | None = None,
        **settings: Unpack[RunSettings],
    ) -> Run:
        """Start a run, and return at once.

        If the session has a run going, `if_busy` decides. With `join`, the default, the input goes
        to that run. With `queue` it waits for a run of its own. `reject` raises `already_running`.

        A session takes input of one `input_id` only once, which makes a resend harmless.

        With a `delay`, the run begins that much later. A session's turn then queues when it is due.
        """
        if input_id is not None and not settings.get("session"):
            raise PerdureError("invalid_input", "input_id needs a session; otherwise pass `id`")
        schedules.check_delay(delay)
        if delay is not None and settings.get("session"):
            if if_busy not in (None, "queue"):
                raise PerdureError("invalid_input", "with a delay, if_busy can only be queue")
            if_busy = "queue"
        run = self._unstarted(input, settings, input_id or str(uuid.uuid4()), if_busy, delay)
        await run._submit()
        return run

    async def add_messages(
        self, input: Input, *, input_id: str | None = None, **settings: Unpack[RunSettings]
    ) -> Run:
        """Add messages to a `session` without calling the model. They may be in OpenAI's formats.

        If the session is busy, its run takes them and this returns at once. Otherwise a short run
        stores them, and this waits for it, so that the next turn doesn't join that run.
        """
        if not settings.get("session"):
            raise PerdureError("invalid_input", "add_messages needs a session")
        if not input:
            raise PerdureError("invalid_input", "there are no messages to add")
        settings["add_only"] = True
        run = await self.start(input, input_id=input_id, **settings)
        if not run.joined:
            await run.result()
        return run

    async def schedule(
        self,
        schedule_id: str,
        input: Input = None,
        *,
        cron: str | None = None,
        time_zone: str | None = None,
        every: timedelta | None = None,
        spec: ScheduleSpec | None = None,
        policy: SchedulePolicy | None = None,
        replace: bool = False,
        **settings: Unpack[RunSettings],
    ) -> ScheduleHandle:
        """Run the agent on a Temporal Schedule, at the times of `cron`, `every` or `spec`.

        With a `session`, each tick is its next turn, and waits if it is busy. By the default
        `policy`, a tick is skipped while the previous one is going. A schedule that exists raises
        `already_running`, unless you `replace` it.
        """
        schedule = Schedule(
            action=schedules.action_of(schedule_id, self.name, input, settings, self._task_queue),
            spec=schedules.spec_of(cron, every, time_zone, spec),
            policy=policy or SchedulePolicy(),
        )
        temporal = self._connection.temporal
        return await schedules.create(temporal, schedule_id, schedule, replace=replace)

    def _unstarted(
        self,
        input: Input,
        settings: RunSettings,
        input_id: str,
        if_busy: IfBusy | None,
        delay: timedelta | None = None,
    ) -> Run:
        """A handle that starts its run when it is first used."""
        run_id = settings.get("session") or settings.get("id")
        run_id = run_id or f"{self.name}-{uuid.uuid4().hex[:12]}"
        options = settings.get("options")
        _check_if_busy(if_busy, is_session=bool(settings.get("session")))
        if if_busy == "queue":
            id = turn_id(run_id, str(input_id))
            send = partial(self._enqueue, id, run_id, input, settings, input_id, delay)
            return QueuedRun(self._connection, run_id, id, send, options=options)
        joins = bool(settings.get("session")) and if_busy != "reject"
        start = partial(self._start, run_id, input, settings, input_id, delay, joins=joins)
        return Run(self._connection, run_id, start, options=options)

    async def _request(
        self, run_id: str, input: Input, settings: RunSettings, input_id: str
    ) -> RunRequest:
        _, request = request_of(self.name, input, settings)
        if is_reserved(run_id):
            raise PerdureError("invalid_input", f"the id {run_id!r} is of a kind that queues use")
        if request.session:
            with invalid_input("input_id"):
                request.input_id = Injection(input=[], id=input_id).id
        await self._connection.check_labels(run_id, request.labels)
        await self._connection.offload_input(run_id, request)
        return request

    async def _enqueue(
        self,
        id: str,
        session: str,
        input: Input,
        settings: RunSettings,
        input_id: str,
        delay: timedelta | None,
    ) -> None:
        request = await self._request(session, input, settings, input_id)
        with invalid_input("request"):
            turn = QueuedTurn(session=session, request=request).checked()
        await enqueue(self._connection, self._task_queue, id, turn, priority_of(settings), delay)

    async def _start(
        self,
        run_id: str,
        input: Input,
        settings: RunSettings,
        input_id: str,
        delay: timedelta | None,
        *,
        joins: bool,
    ) -> tuple[RunAddress, bool]:
        """Return the run's address, and whether the input joined a run that was going."""
        priority = priority_of(settings)
        request = await self._request(run_id, input, settings, input_id)
        # Temporal drops the start argument of a caller who joins, so such a turn is a signal.
        mode: Mode = "add" if request.add_only else "steer"
        turn = Injection(input=request.input, id=request.input_id, mode=mode, labels=request.labels)
        signal = bool(joins and request.input)
        conflict = WorkflowIDConflictPolicy
        temporal = self._connection.temporal
        start = partial(
            temporal.start_workflow,
            names.RUN_WORKFLOW,
            pack(request.settings if joins else request),
            id=run_id,
            task_queue=self._task_queue,
            id_conflict_policy=conflict.USE_EXISTING if joins else conflict.FAIL,
            start_signal="inject" if signal else None,
            start_signal_args=[pack(turn)] if signal else [],
            static_summary=code_span(self.name),
            priority=priority,
            start_delay=delay,
        )
        with translated(run_id):
            handle = await (start() if delay else self._start_indexed(start))
            execution, is_new = start_of(handle)
            if is_new:
                return RunAddress(run_id, execution, execution, self._task_queue), False
            joined = temporal.get_workflow_handle(run_id, run_id=execution)
            return address_of(await joined.describe()), True

    async def _start_indexed(self, start: Callable[..., Awaitable[T]]) -> T:
        """Search attributes cost nothing at a start, and spare the workflow an upsert."""
        if time.monotonic() < self._connection.unindexed_until:
            return await start()
        pairs = [
            SearchAttributePair(names.AGENT_ATTRIBUTE, self.name),
            SearchAttributePair(names.STATE_ATTRIBUTE, "running"),
        ]
        try:
            return await start(search_attributes=TypedSearchAttributes(pairs))
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
        handle = await start()
        self._connection.unindexed_until = time.monotonic() + UNINDEXED_SECONDS
        return handle


def _check_if_busy(if_busy: IfBusy | None, *, is_session: bool) -> None:
    if if_busy not in (None, *get_args(IfBusy)):
        raise PerdureError("invalid_input", f"if_busy is join, queue or reject, not {if_busy!r}")
    if if_busy in ("join", "queue") and not is_session:
        raise PerdureError("invalid_input", f"if_busy={if_busy!r} needs a session")
