"""Starting runs of one agent."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack, get_args, overload

from temporalio.client import Schedule, ScheduleHandle, SchedulePolicy, ScheduleSpec

from perdure.client import schedules
from perdure.client.connection import Connection
from perdure.client.local_files import find_files
from perdure.client.queue import QueuedRun
from perdure.client.run import ResponseStream, Run
from perdure.client.starting import Placed, Submission
from perdure.pacing import off_loop, rough_size
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.inputs import Input
from perdure.protocol.queue import IfBusy, is_reserved, turn_id
from perdure.protocol.requests import (
    Injection,
    RunRequest,
    RunSettings,
    priority_of,
    request_of,
)
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.database import StoreError

if TYPE_CHECKING:
    from perdure.client.jobs import Job, JobInputs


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
        input_id: str | None = None,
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
        input_id: str | None = None,
        if_busy: IfBusy | None = None,
        **settings: Unpack[RunSettings],
    ) -> ResponseStream: ...
    def run(
        self,
        input: Input = None,
        *,
        stream: bool = False,
        sub_agents: bool = False,
        input_id: str | None = None,
        if_busy: IfBusy | None = None,
        **settings: Unpack[RunSettings],
    ) -> Coroutine[Any, Any, AgentResponse] | ResponseStream:
        """Run the agent, and await its response or stream it. The stream doesn't echo `input`.

        With `sub_agents`, the stream has their updates too, as in `Run.stream`. `input_id` and
        `if_busy` are as in `start`.
        """
        if sub_agents and not stream:
            raise PerdureError("invalid_input", "sub_agents needs stream=True")
        _check_input_id(input_id, settings)
        id = input_id or str(uuid.uuid4())
        run = self._unstarted(input, settings, id, if_busy, may_be_resend=bool(input_id))

        async def updates() -> AsyncGenerator[AgentResponseUpdate, None]:
            # Outside a session, the input is delivered under the run's first Temporal run id.
            own_input = id if settings.get("session") else (await run._locate()).run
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

        If the session has a run going, the input joins that run if it has the same agent, context,
        labels and settings, and otherwise waits for a run of its own. `if_busy` overrides that with
        `join`, `queue`, or `reject`, which raises `already_running`.
        A resend with the same `input_id` changes nothing, and gets the first one's answer or error.
        With a `delay`, the run begins that much later. A session's turn then queues when it is due.
        """
        _check_input_id(input_id, settings)
        schedules.check_delay(delay)
        if delay is not None and settings.get("session"):
            if if_busy not in (None, "queue"):
                raise PerdureError("invalid_input", "with a delay, if_busy can only be queue")
            if_busy = "queue"
        id = input_id or str(uuid.uuid4())
        run = self._unstarted(input, settings, id, if_busy, delay, may_be_resend=bool(input_id))
        await run._submit()
        return run

    async def map(
        self,
        inputs: "JobInputs",
        *,
        concurrency: int | None = None,
        **settings: Unpack[RunSettings],
    ) -> "Job":
        """Start a job that runs the agent on each input, and return once all of them are stored.

        The keys of a list or an iterator are its positions, unless a `JobInput` has its own.
        `concurrency` items run at a time: 20 by default, or 10,000 with `batch`. `max_cost` limits
        the whole job, and the other settings are each item's. With the `id` of a job that has the
        same inputs and settings, this attaches to that job.
        """
        from perdure.client.jobs import start_job  # Most programs start no job.

        return await start_job(self._connection, self.name, inputs, settings, concurrency)

    async def add_messages(
        self,
        input: Input,
        *,
        input_id: str | None = None,
        if_busy: IfBusy | None = None,
        **settings: Unpack[RunSettings],
    ) -> Run:
        """Add messages to a `session` without calling the model. They may be in OpenAI's formats.

        If the session is busy, they join its run or queue as in `start`, and this returns at once.
        Otherwise a short run stores them, and this waits for it, so that no turn joins that run.
        """
        if not settings.get("session"):
            raise PerdureError("invalid_input", "add_messages needs a session")
        if not (input or settings.get("files")):
            raise PerdureError("invalid_input", "there are no messages to add")
        settings["add_only"] = True
        run = await self.start(input, input_id=input_id, if_busy=if_busy, **settings)
        if not (run.joined or run.turn_id):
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
        action = partial(schedules.action_of, schedule_id, self.name, input, settings)
        schedule = Schedule(
            action=await asyncio.to_thread(action, self._task_queue),
            spec=schedules.spec_of(cron, every, time_zone, spec),
            policy=policy or SchedulePolicy(),
        )
        labels = settings.get("labels") or {}
        return await schedules.save(
            self._connection, schedule_id, schedule, self.name, labels, replace=replace
        )

    def _unstarted(
        self,
        input: Input,
        settings: RunSettings,
        input_id: str,
        if_busy: IfBusy | None,
        delay: timedelta | None = None,
        *,
        may_be_resend: bool = False,
    ) -> Run:
        """A handle that starts its run when it is first used."""
        session, options = settings.get("session"), settings.get("options")
        run_id = session or settings.get("id") or f"{self.name}-{uuid.uuid4().hex[:12]}"
        _check_if_busy(if_busy, is_session=bool(session))

        async def send() -> Placed:
            priority = priority_of(settings)
            request = await self._request(run_id, input, settings, input_id)
            files = await find_files(settings.get("files"))
            work = Submission(
                self._connection, run_id, request, priority, delay, may_be_resend, files
            )
            return await work.send(if_busy)

        known_turn = turn_id(run_id, str(input_id)) if if_busy == "queue" else None
        return QueuedRun(self._connection, run_id, known_turn, send, options=options)

    async def _request(
        self, run_id: str, input: Input, settings: RunSettings, input_id: str
    ) -> RunRequest:
        parse = partial(request_of, self.name, input, {**settings, "files": None})
        _, request = await off_loop(parse, size=rough_size(input))
        if is_reserved(run_id):
            raise PerdureError("invalid_input", f"the id {run_id!r} is of a kind that Perdure uses")
        await self._connection.check_batches(request)
        if request.session:
            with invalid_input("input_id"):
                request.input_id = Injection(input=[], id=input_id).id
        elif settings.get("id"):
            with suppress(StoreError):  # The worker would refuse it too.
                store = await self._connection.require_store()
                await store.check_no_session(self._connection.conversation(run_id))
        return request


def _check_input_id(input_id: str | None, settings: RunSettings) -> None:
    if input_id is not None and not settings.get("session"):
        raise PerdureError("invalid_input", "input_id needs a session; otherwise pass `id`")


def _check_if_busy(if_busy: IfBusy | None, *, is_session: bool) -> None:
    if if_busy not in (None, *get_args(IfBusy)):
        raise PerdureError("invalid_input", f"if_busy is join, queue or reject, not {if_busy!r}")
    if if_busy in ("join", "queue") and not is_session:
        raise PerdureError("invalid_input", f"if_busy={if_busy!r} needs a session")
