"""Starting runs of one agent."""

import uuid
from collections.abc import AsyncGenerator, Coroutine, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Literal, TypedDict, Unpack, overload

from temporalio.common import WorkflowIDConflictPolicy

from perdure.client.connection import Connection, RunAddress
from perdure.client.failures import translated
from perdure.client.run import Run, address_of
from perdure.client.stream import ResponseStream
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.output import output_class
from perdure.protocol.payloads import pack
from perdure.protocol.requests import Injection, Input, RunRequest, parse
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import code_span


class RunSettings(TypedDict, total=False):
    id: str | None
    """The workflow id. A new one by default."""
    session: str | None
    """Continue the conversation of this name, which is then the workflow id too."""
    instructions: str | None
    tools: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
    options: Mapping[str, Any] | None
    context: Mapping[str, Any] | None
    """For tools to read. The model doesn't see it."""
    limits: Mapping[str, Any] | None
    fork_from: str | Mapping[str, Any] | None
    """A response's `head`, or `{"id": run id, "step": number}`, to go on from."""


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
            started.extend([] if started else [await self._start(input, dict(settings))])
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

    async def start(self, input: Input = None, **settings: Unpack[RunSettings]) -> Run:
        """Start a run, or join the one that `session` has going, and return at once."""
        run, _ = await self._start(input, dict(settings))
        return run

    async def _start(self, input: Input, settings: dict[str, Any]) -> tuple[Run, str]:
        """Return the run, and the id under which it delivers `input`."""
        session = settings.pop("session", None)
        run_id = _workflow_id(self.name, settings.pop("id", None), session)
        fields = {**settings, "agent": self.name, "input": input, "session": bool(session)}
        options = settings.get("options")
        response_format = options.get("response_format") if isinstance(options, Mapping) else None
        if options and (model := output_class(response_format)):
            fields["options"] = {**options, "response_format": model.model_json_schema()}
        request = parse(RunRequest, fields)
        await self._connection.lighten(run_id, request)
        # Temporal drops the start argument of a caller who joins, so a session's turn is a signal.
        turn = Injection(input=request.input, id=str(uuid.uuid4()))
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
            response_format=response_format,
        )
        return run, (turn.id if signal else None) or address.run


def _workflow_id(agent: str, id: object, session: object) -> str:
    for name, value in (("id", id), ("session", session)):
        if value is not None and not (isinstance(value, str) and value and value.isprintable()):
            raise PerdureError("invalid_input", f"{name} must be printable text, not {value!r}")
    if id and session and id != session:
        raise PerdureError("invalid_input", "a session's name is its id: pass only `session`")
    return str(session or id or f"{agent}-{uuid.uuid4().hex[:12]}")
