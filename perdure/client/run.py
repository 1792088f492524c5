"""A handle on one run."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from temporalio.client import WorkflowExecutionDescription, WorkflowHandle
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue

from perdure.client.connection import Connection, RunAddress, gone
from perdure.client.failures import ForeignWorkflow, translated
from perdure.client.listing import agent_at_start
from perdure.client.relay import Relay
from perdure.client.stream import ResponseStream
from perdure.client.subscription import subscribe
from perdure.protocol import names
from perdure.protocol.controls import Decision, Pause, Resume
from perdure.protocol.errors import Failure, RunError
from perdure.protocol.fold import Fold
from perdure.protocol.inputs import Input
from perdure.protocol.messages import Message
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.requests import Injection, Mode, Receipt, parse
from perdure.protocol.response import AgentResponse
from perdure.protocol.settings import typed_value
from perdure.protocol.status import RunStatus
from perdure.protocol.updates import AgentResponseUpdate

ANSWER_TIMEOUT = timedelta(seconds=20)
"""For calls that only a worker can answer."""
FIRST_QUERY_SECONDS = 3
_ENDED_FROM_OUTSIDE = {Status.TERMINATED: "terminated", Status.TIMED_OUT: "timed_out"}


class Run:
    """A run, across its rollovers.

    `id` is its workflow id. `joined` is true if `start` found the session busy, and added its
    input to the run that was going. That run keeps its own instructions, tools and options.
    """

    def __init__(
        self,
        connection: Connection,
        id: str,
        address: RunAddress | None = None,
        *,
        joined: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.id = id
        self.joined = joined
        self._connection = connection
        self._address = address
        self._options = options

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    async def result(self, *, response_format: type[BaseModel] | None = None) -> AgentResponse:
        """Wait for the response. Raises RunError if the run ends without one.

        Its `value` is an instance of `response_format`, or of the class that `start` was given.
        """
        options = {"response_format": response_format} if response_format else self._options
        return typed_value(await self._response(), options)

    async def _response(self) -> AgentResponse:
        with self._connection.ending(await self._locate()) as ending:
            end = await asyncio.shield(ending)
        if isinstance(end, RunError):
            raise RunError(end.kind, end.message)
        if not end.get("truncated"):
            return AgentResponse.model_validate(end)
        fold = Fold()
        async for update in self._updates(0):
            fold.add(update)
        return fold.response().model_copy(update={"head": end.get("head")})

    def stream(self, after: int = 0) -> ResponseStream:
        """The run's updates from its start, or those past the offset `after`."""
        return ResponseStream(self._updates(after), self.result)

    async def inject(self, input: Input, *, mode: Mode = "steer", id: str | None = None) -> None:
        """Send input by signal, which needs no worker to be up. An `id` makes a resend harmless."""
        await self._signal("inject", await self._injection(input, mode, id))

    async def send(self, input: Input, *, mode: Mode = "steer", id: str | None = None) -> Receipt:
        """As `inject`, but wait until the run has accepted the input."""
        return unpack(await self._update("send", await self._injection(input, mode, id)), Receipt)

    async def approve(
        self,
        call_id: str,
        *,
        arguments: Mapping[str, Any] | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> None:
        """Let a call run, perhaps with other `arguments`. Raises unless the call is waiting."""
        await self._decide(
            call_id=call_id, approved=True, arguments=arguments, by=by, reason=reason
        )

    async def deny(self, call_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        """Refuse a call. The model is told the `reason`."""
        await self._decide(call_id=call_id, approved=False, by=by, reason=reason)

    async def pause(self) -> None:
        """Park the run, and its sub-agents, once the calls under way have finished."""
        await self._signal("pause", pack(Pause()))

    async def resume(
        self, *, options: Mapping[str, Any] | None = None, limits: Mapping[str, Any] | None = None
    ) -> None:
        """Continue a paused run, perhaps with another `model` in `options`, or higher limits."""
        changes = parse(Resume, {"options": options or {}, "limits": limits})
        await self._signal("resume", pack(changes))

    async def cancel(self) -> None:
        """Ask the run to stop. Input that it has accepted still reaches the transcript."""
        first = (await self._locate()).run
        handle = self._connection.temporal.get_workflow_handle(
            self.id, first_execution_run_id=first
        )
        with translated(self.id):
            await handle.cancel()

    async def status(self) -> RunStatus:
        """Needs a worker. Raises `unavailable` if none answers."""
        # A query that meets a rollover may never be answered, while the next is at once.
        try:
            async with asyncio.timeout(FIRST_QUERY_SECONDS):
                return await self._status()
        except TimeoutError:
            return await self._status()

    async def _status(self) -> RunStatus:
        description = await self._describe()
        handle = self._connection.temporal.get_workflow_handle(self.id, run_id=description.run_id)
        with translated(self.id):
            raw = await handle.query("status", result_type=RawValue, rpc_timeout=ANSWER_TIMEOUT)
        status = unpack(raw, RunStatus)
        if kind := _ENDED_FROM_OUTSIDE.get(description.status or Status.RUNNING):
            error = Failure(kind=kind, message=f"Temporal ended the run: {kind}")
            over: dict[str, Any] = {"waiting_for": None, "pending_approvals": []}
            return status.model_copy(update={"state": kind, "error": error, **over})
        return status

    async def transcript(self) -> list[Message]:
        """The conversation under this id as it stands, with input and a session's earlier runs."""
        address, conversation = await self._locate(), self._connection.conversation(self.id)
        store = await self._connection.store()
        if store and await store.has_run(conversation, address.run):
            return await store.transcript(conversation)
        messages = await Relay(self._connection.temporal, address).transcript()
        if not messages and (await self._describe()).status == Status.COMPLETED:
            raise gone(address)
        return messages

    async def _agent(self) -> str | None:
        address = await self._locate()
        return await agent_at_start(self._connection.temporal, self.id, address.execution)

    async def _updates(self, after: int) -> AsyncGenerator[AgentResponseUpdate, None]:
        async with aclosing(subscribe(self._connection, await self._locate(), after)) as updates:
            async for update in updates:
                yield update

    async def _injection(self, input: Input, mode: Mode, id: str | None) -> RawValue:
        injection = parse(Injection, {"input": input, "mode": mode, "id": id})
        await self._connection.lighten(self.id, injection)
        return pack(injection)

    async def _decide(self, **fields: object) -> None:
        await self._update("decide", pack(parse(Decision, fields)))

    async def _signal(self, name: str, argument: RawValue) -> None:
        with translated(self.id):
            await (await self._handle()).signal(name, argument)

    async def _update(self, name: str, argument: RawValue) -> RawValue:
        with translated(self.id):
            raw: RawValue = await (await self._handle()).execute_update(
                name, argument, result_type=RawValue, rpc_timeout=ANSWER_TIMEOUT
            )
        return raw

    async def _handle(self) -> WorkflowHandle[Any, Any]:
        """Messages go to whichever run has the id now."""
        await self._locate()
        return self._connection.temporal.get_workflow_handle(self.id)

    async def _locate(self) -> RunAddress:
        if self._address is None:
            self._address = address_of(await self._describe())
        return self._address

    async def _describe(self) -> WorkflowExecutionDescription:
        with translated(self.id):
            latest = await self._connection.temporal.get_workflow_handle(self.id).describe()
        if latest.workflow_type != names.RUN_WORKFLOW:
            raise ForeignWorkflow("not_found", f"the workflow {self.id!r} is not a Perdure run")
        return latest


def address_of(description: WorkflowExecutionDescription) -> RunAddress:
    first = description.raw_description.workflow_execution_info.first_run_id
    return RunAddress(description.id, first, description.run_id, description.task_queue)
