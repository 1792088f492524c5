"""Starting runs of one agent."""

import uuid
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any, Literal, Unpack, overload

from temporalio.common import WorkflowIDConflictPolicy

from perdure.client.connection import Connection
from perdure.client.executions import RunAddress, address_of
from perdure.client.failures import translated
from perdure.client.relay import Relay
from perdure.client.run import Run
from perdure.client.stream import ResponseStream
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.inputs import Input
from perdure.protocol.messages import Message
from perdure.protocol.payloads import pack
from perdure.protocol.requests import Injection, RunSettings, request_of
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import code_span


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
        **settings: Unpack[RunSettings],
    ) -> Coroutine[Any, Any, AgentResponse]: ...
    @overload
    def run(
        self, input: Input = None, *, stream: Literal[True], **settings: Unpack[RunSettings]
    ) -> ResponseStream: ...
    def run(
        self, input: Input = None, *, stream: bool = False, **settings: Unpack[RunSettings]
    ) -> Coroutine[Any, Any, AgentResponse] | ResponseStream:
        """Run the agent, and await its response or stream it. The stream doesn't echo `input`."""
        started: list[tuple[Run, str]] = []

        async def start() -> tuple[Run, str]:
            started.extend([] if started else [await self._start(input, settings)])
            return started[0]

        async def result() -> AgentResponse:
            run, _ = await start()
            return await run.result()

        async def updates() -> AsyncGenerator[AgentResponseUpdate, None]:
            run, input_id = await start()
            async with aclosing(run._updates(0)) as source:
                async for update in source:
                    if update.input_id != input_id:
                        yield update

        return ResponseStream(updates(), result) if stream else result()

    async def start(
        self, input: Input = None, *, input_id: str | None = None, **settings: Unpack[RunSettings]
    ) -> Run:
        """Start a run, or join the one that `session` has going, and return at once.

        A session takes input of one `input_id` only once, which makes a resend harmless.
        """
        if input_id is not None and not settings.get("session"):
            raise PerdureError("invalid_input", "input_id needs a session; otherwise pass `id`")
        run, _ = await self._start(input, settings, input_id)
        return run

    async def _stored(self, session: str) -> list[Message]:
        """A session's transcript, which outlasts Temporal's memory of its runs."""
        if store := await self._connection.store():
            return await store.transcript(self._connection.conversation(session))
        address = RunAddress(session, "", "", self._task_queue)
        return await Relay(self._connection.temporal, address).transcript()

    async def _start(
        self, input: Input, settings: RunSettings, input_id: str | None = None
    ) -> tuple[Run, str]:
        """Return the run, and the id under which it delivers `input`."""
        run_id, request = request_of(self.name, input, settings)
        run_id, session = run_id or f"{self.name}-{uuid.uuid4().hex[:12]}", request.session
        await self._connection.offload_input(run_id, request)
        # Temporal drops the start argument of a caller who joins, so a session's turn is a signal.
        with invalid_input("input_id"):
            turn = Injection(input=request.input, id=input_id or str(uuid.uuid4()))
        signal = bool(session and request.input)
        conflict = WorkflowIDConflictPolicy
        with translated(run_id):
            handle = await self._connection.temporal.start_workflow(
                names.RUN_WORKFLOW,
                pack(request.settings if signal else request),
                id=run_id,
                task_queue=self._task_queue,
                id_conflict_policy=conflict.USE_EXISTING if session else conflict.FAIL,
                start_signal="inject" if signal else None,
                start_signal_args=[pack(turn)] if signal else [],
                static_summary=code_span(self.name),
            )
            started = handle._start_workflow_response
            assert started is not None
            address = RunAddress(run_id, started.run_id, started.run_id, self._task_queue)
            if not started.started:
                going = self._connection.temporal.get_workflow_handle(run_id, run_id=started.run_id)
                address = address_of(await going.describe())
        run = Run(
            self._connection,
            run_id,
            address,
            joined=not started.started,
            options=settings.get("options"),
        )
        return run, (turn.id if signal else None) or address.run
