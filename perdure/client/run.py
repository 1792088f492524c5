"""A handle on one run, and the stream of its updates."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from datetime import timedelta
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel
from temporalio.client import WorkflowExecutionDescription
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue

from perdure.client.connection import Connection
from perdure.client.delivery import Lane
from perdure.client.local_files import LocalFiles, find_files
from perdure.client.schedules import delayed_status
from perdure.client.stream import UpdateStream
from perdure.client.subscription import Family, subscribe
from perdure.protocol import names
from perdure.protocol.attachments import File, files_in
from perdure.protocol.content import Scope
from perdure.protocol.errors import Failure, PerdureError, RunError
from perdure.protocol.inputs import Input
from perdure.protocol.messages import Message
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.requests import (
    Answer,
    Decision,
    Injection,
    KeepText,
    Mode,
    Pause,
    Receipt,
    Resume,
    parse,
    typed_value,
)
from perdure.protocol.response import AgentResponse, Fold
from perdure.protocol.sent_files import ANNOUNCEMENT, Files
from perdure.protocol.status import BATCH_WAIT, RunStatus
from perdure.protocol.steps import SentRequest, Step
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.readers import RunReader
from perdure.temporal.executions import (
    RunAddress,
    address_of,
    already_over,
    describe,
    has_begun,
    is_open,
    last_execution,
)
from perdure.temporal.failures import ForeignWorkflow, ended, gone

if TYPE_CHECKING:
    from perdure.client.workspace import RunWorkspace

T = TypeVar("T")

FIRST_POLL_SECONDS = 0.1

_ENDED_FROM_OUTSIDE = {Status.TERMINATED: "terminated", Status.TIMED_OUT: "timed_out"}


class Run:
    """A run, across its rollovers and resets, and after Temporal has forgotten it.

    `id` is its workflow id. `joined` is true if `start` found the session busy, and added its
    input to the run that was going, or if it was a resend to such a run.
    A turn that was queued has a `turn_id`, by which `Client.get_run` finds its run.

    Input and the transcript belong to the id, so `inject`, `send` and `transcript` reach a
    session's later runs too. The other methods concern this run only.
    """

    turn_id: str | None = None

    def __init__(
        self,
        connection: Connection,
        id: str,
        start: Callable[[], Awaitable[tuple[RunAddress, bool]]] | None = None,
        *,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.id = id
        self.joined = False
        self._connection = connection
        self._start = start
        self._starting = asyncio.Lock()
        self._address: RunAddress | None = None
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
        address = await self._locate()
        with self._connection.ending(address) as ending:
            end = await asyncio.shield(ending)
        if isinstance(end, RunError):
            raise RunError(end.kind, end.message, end.partial_text)
        if not end.get("truncated"):
            # A result that was stored long ago has no response id.
            return AgentResponse.model_validate({"response_id": address.run, **end})
        fold = Fold()
        async for update in self._updates(0):
            fold.add(update)
        return fold.response().model_copy(update={"head": end.get("head")})

    def stream(self, after: int = 0, *, sub_agents: bool = False) -> "ResponseStream":
        """The run's updates from its start, or those past the offset `after`.

        With `sub_agents`, their updates come too, each in an event of type `sub_agent_update`.
        """
        updates = self._updates(after, sub_agents=sub_agents)
        return ResponseStream(updates, self.result, self, resumed=after > 0)

    @property
    def workspace(self) -> "RunWorkspace":
        """The run's files, to list, read, diff or download."""
        from perdure.client.workspace import RunWorkspace  # Most runs have no workspace.

        return RunWorkspace(self)

    async def inject(
        self,
        input: Input = None,
        *,
        mode: Mode = "steer",
        id: str | None = None,
        files: Files | None = None,
    ) -> None:
        """Send input by signal, which needs no worker to be up. An `id` makes a resend harmless.

        The `files` are laid over the workspace when the run takes the input in.
        """
        # The input always gets an id, so that `deliver` can safely send it again.
        id = str(uuid.uuid4()) if id is None else id
        injection, found = await _injection(input, mode, id, files)
        await self._locate()
        handle = self._connection.temporal.get_workflow_handle(self.id)
        async with self._connection.sending(self.id, injection, files=found):
            argument = pack(injection)
            await Lane(self.id).deliver(
                lambda timeout: handle.signal("inject", argument, rpc_timeout=timeout),
                self._is_taken,
            )

    async def send(
        self,
        input: Input = None,
        *,
        mode: Mode = "steer",
        id: str | None = None,
        files: Files | None = None,
    ) -> Receipt:
        """As `inject`, but wait until the run has accepted the input."""
        injection, found = await _injection(input, mode, id, files)
        await self._locate()
        async with self._connection.sending(self.id, injection, files=found):
            return unpack(await self._update("send", pack(injection), any_run=True), Receipt)

    async def approve(
        self,
        call_id: str,
        *,
        arguments: Mapping[str, Any] | None = None,
        by: str | None = None,
        reason: str | None = None,
        remember: Scope | None = None,
    ) -> None:
        """Let a call run, perhaps with other `arguments`. Raises unless the call is waiting.

        With `remember`, the tool needs no more approvals in this `run`, or in this `session`.
        """
        details = {"arguments": arguments, "by": by, "reason": reason, "remember": remember}
        await self._decide(call_id=call_id, approved=True, **details)

    async def deny(self, call_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        """Refuse a call. The model is told the `reason`."""
        await self._decide(call_id=call_id, approved=False, by=by, reason=reason)

    async def respond(
        self, call_id: str, result: object = None, *, error: str | None = None
    ) -> None:
        """Answer an external call with a `result`, which may be or hold files, or with an `error`.

        Raises `invalid_input` if the call doesn't wait for an answer, or doesn't take this one.
        """
        items = result if isinstance(result, list | tuple) else [result]
        if any(isinstance(item, PurePath) for item in items):
            reason = "a Path is ambiguous; send Content.from_file(path), or str(path) for its name"
            raise PerdureError("invalid_input", reason)
        answer = parse(Answer, {"call_id": call_id, "result": result, "error": error})
        await self._connection.offload_answer(self.id, answer)
        await self._update("respond", pack(answer.to_argument()))

    async def pause(self) -> None:
        """Pause the run, and its sub-agents, once the calls in progress have finished."""
        await self._order("pause", pack(Pause()))

    async def resume(
        self, *, options: Mapping[str, Any] | None = None, limits: Mapping[str, Any] | None = None
    ) -> None:
        """Continue a paused run, perhaps with another `model` in `options`, or higher limits."""
        changes = parse(Resume, {"options": options or {}, "limits": limits})
        await self._order("resume", pack(changes))

    async def cancel(self, *, keep_text: bool = False) -> None:
        """Ask the run to stop. Input that it has accepted still reaches the transcript.

        A message that the model is writing is withdrawn. With `keep_text`, its text so far stays
        in the transcript, as a message that `is_interrupted`.
        """
        # The `temporal` CLI can send no data with a cancel, so a signal before it keeps the text.
        if keep_text:
            try:
                await self._order("keep_text", pack(KeepText()))
            except PerdureError as error:
                if error.kind != "run_ended":  # The cancel itself decides whether that is an error.
                    raise
        first = (await self._locate()).run
        handle = self._connection.temporal.get_workflow_handle(
            self.id, first_execution_run_id=first
        )
        await Lane(self.id).deliver(
            lambda timeout: handle.cancel(rpc_timeout=timeout), self._is_open
        )

    async def status(self) -> RunStatus:
        """Needs a worker while Temporal has the run. Raises `unavailable` if none answers."""
        address = await self._locate()

        async def ask(timeout: timedelta) -> RunStatus | None:
            description = await self._describe()
            if description is None:
                return None
            delayed = delayed_status(description)
            if delayed and not await has_begun(self._connection.temporal, description):
                return delayed
            return await self._query(description, timeout)

        status = await Lane(self.id).deliver(ask)
        return status or (await self._connection.record(address)).status

    async def _query(
        self, description: WorkflowExecutionDescription, timeout: timedelta
    ) -> RunStatus:
        handle = self._connection.temporal.get_workflow_handle(self.id, run_id=description.run_id)
        raw = await handle.query("status", result_type=RawValue, rpc_timeout=timeout)
        status = unpack(raw, RunStatus)
        if kind := _ENDED_FROM_OUTSIDE.get(description.status or Status.RUNNING):
            error = Failure(kind=kind, message=f"Temporal ended the run: {kind}")
            over: dict[str, Any] = {
                "waiting_for": None,
                "pending_approvals": [],
                "pending_calls": [],
            }
            is_batched = BATCH_WAIT in (status.waiting_for or "")
            if status.state in ("running", "retrying") or is_batched:
                over["cost"] = None  # A model call may have been under way.
            return status.model_copy(update={"state": kind, "error": error, **over})
        return status

    async def transcript(self) -> list[Message]:
        """The conversation under this id as it stands, with input and a session's earlier runs."""
        reader = await self._reader()
        if not (messages := await reader.transcript()):
            await self._check_kept(reader)
        return messages

    async def _messages(self) -> AsyncGenerator[Message, None]:
        """Yield the transcript's messages, for a caller that need not hold all their files."""
        reader, message = await self._reader(), None
        async for message in reader.messages():
            yield message
        if message is None:
            await self._check_kept(reader)

    async def _files(self) -> AsyncGenerator[File, None]:
        """Yield the files that tools have attached in this conversation, in order.

        The transcript gets a step's results only when the next step begins. Until then they are
        only in the run's log, from which a front end has its links.
        """
        last = None
        async for last in self._messages():
            for file in files_in([last]):
                yield file
        if last and last.calls:
            for file in files_in(await self._results_after(last)):
                yield file

    async def _results_after(self, message: Message) -> list[AgentResponseUpdate]:
        """Read the tools' results that follow a message in the log, as far as that is stored."""
        reader, is_reached = await self._reader(), False
        results: dict[str | None, AgentResponseUpdate] = {}
        if await reader.has_run():
            async for update in reader.updates(0, already_over()):
                is_reached = is_reached or update.message_id == message.message_id
                if is_reached and update.role == "tool":
                    results[update.message_id] = update
        return list(results.values())

    async def _check_kept(self, reader: RunReader) -> None:
        """Raise an error if the store no longer has the conversation."""
        if not await reader.has_run():
            last = await self._describe()
            if last is None or last.status == Status.COMPLETED:
                raise gone(self.id)

    async def steps(self) -> list[Step]:
        """This run's model calls so far, each with those of the sub-agents that it called."""
        return await (await self._reader()).steps()

    async def request(self, step: int) -> ModelRequest:
        """What this step last sent to the model, as it left the middleware, without credentials."""
        sent = await self._sent(step)
        tools = [_as_spec(tool) for tool in sent.tools]
        return ModelRequest(
            sent.messages, sent.instructions, tools, sent.options, sent.output_schema
        )

    async def _sent(self, step: int) -> SentRequest:
        if not isinstance(step, int) or not 0 < step < 2**62:
            reason = f"step must be a step's number, from 1, not {step!r}"
            raise PerdureError("invalid_input", reason)
        if sent := await (await self._reader()).request(step):
            return sent
        reason = "the run has not got that far, sent none, or is older than the record"
        raise PerdureError("not_found", f"the store has no request of step {step}: {reason}")

    async def _reader(self) -> RunReader:
        return await self._connection.reader(await self._locate())

    async def _updates(
        self, after: int, *, sub_agents: bool = False
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        address = await self._locate()
        if sub_agents:
            updates = Family(self._connection, self._locate_other).updates(address, after)
        else:
            updates = subscribe(self._connection, address, after)
        async with aclosing(updates):
            async for update in updates:
                yield update

    async def _locate_other(self, run_id: str, *, in_store: bool) -> RunAddress:
        return await Run(self._connection, run_id)._locate(in_store=in_store)

    async def _decide(self, **fields: object) -> None:
        await self._update("decide", pack(parse(Decision, fields)))

    async def _order(self, name: str, argument: RawValue) -> None:
        """Signal this run, and never a later one with its id, by naming its newest execution."""

        async def signal(timeout: timedelta) -> None:
            if (last := await self._describe()) is None:
                raise ended(self.id)
            handle = self._connection.temporal.get_workflow_handle(self.id, run_id=last.run_id)
            await handle.signal(name, argument, rpc_timeout=timeout)

        await self._locate()
        await Lane(self.id).deliver(signal, self._is_open)

    async def _update(self, name: str, argument: RawValue, *, any_run: bool = False) -> RawValue:
        first, update_id = (await self._locate()).run, str(uuid.uuid4())
        handle = self._connection.temporal.get_workflow_handle(
            self.id, first_execution_run_id=None if any_run else first
        )

        async def update(timeout: timedelta) -> RawValue:
            raw: RawValue = await handle.execute_update(
                name, argument, id=update_id, result_type=RawValue, rpc_timeout=timeout
            )
            return raw

        goes_on = self._is_taken if any_run else self._is_open
        return await self._connection.lane(self.id).deliver(update, goes_on)

    async def _is_open(self) -> bool:
        return is_open(await self._describe())

    async def _is_taken(self) -> bool:
        """Whether any run with this id is open."""
        return is_open(await describe(self._connection.temporal, self.id))

    async def _describe(self) -> WorkflowExecutionDescription | None:
        """This run's newest execution, or None if Temporal has forgotten it."""
        return await last_execution(self._connection.temporal, await self._locate())

    async def _submit(self) -> None:
        """Hand a new run to Temporal, unless that is done."""
        await self._locate()

    async def _locate(self, *, in_store: bool = True) -> RunAddress:
        """Find the run in Temporal at the handle's first use, or start it if it is a new one."""
        async with self._starting:
            if self._start is not None:
                self._address, self.joined = await self._start()
                self._start = None
        if self._address is None:
            found = await self._find(in_store)
            self._address = self._address or found  # Another call may have been first.
        return self._address

    async def _find(self, in_store: bool) -> RunAddress:
        connection = self._connection
        if latest := await describe(connection.temporal, self.id):
            if latest.workflow_type != names.RUN_WORKFLOW:
                raise ForeignWorkflow("not_found", f"the workflow {self.id!r} is not a Perdure run")
            return address_of(latest)
        if in_store and (record := await connection.latest_record(self.id)):
            return connection.address(self.id, record.run)
        raise PerdureError("not_found", f"no run {self.id!r}")


class ResponseStream(UpdateStream):
    """A run's updates, to be read once. Nothing happens until the first read.

    Gates and transforms, sync or async, run in this process and affect only this stream. A gate
    blocks by raising. A transform returns a new value, or None to keep the one that it was given.
    Once a hook or the run has failed, every read raises that error.

    A retry withdraws text that has been delivered. A loop that has read the `text` of such an
    update, and never looked at `merge_mode`, ends with the error `withdrawn`.
    """

    def __init__(
        self,
        updates: AsyncGenerator[AgentResponseUpdate, None],
        response: Callable[[], Awaitable[AgentResponse]],
        run: Run | None = None,
        *,
        resumed: bool = False,
    ) -> None:
        super().__init__(updates, response, resumed=resumed)
        self._run = run

    @property
    def run(self) -> Run:
        """The stream's run, to steer or cancel it. Its methods start it if no read has yet."""
        if self._run is None:
            raise RuntimeError("this stream was made without a run")
        return self._run


async def _injection(
    input: Input, mode: Mode, id: str | None, files: Files | None
) -> tuple[Injection, LocalFiles | None]:
    if found := await find_files(files):
        input = input or ANNOUNCEMENT
    return parse(Injection, {"input": input, "mode": mode, "id": id}), found


def _as_spec(tool: Mapping[str, Any]) -> Any:
    """A recorded tool as a request has it: a ToolSpec, or a hosted tool's own declaration."""
    if "function" not in tool:
        return tool["hosted"]
    fields = tool["function"]
    return ToolSpec(**{**fields, "allowed_callers": tuple(fields["allowed_callers"])})


def statuses(
    run: Run, *, max_pause: float = 2.0, wake: asyncio.Event | None = None
) -> AsyncGenerator[RunStatus, None]:
    """Yield the run's status again and again, as `polled` does."""
    return polled(run.status, max_pause=max_pause, wake=wake)


async def polled(
    look: Callable[[], Awaitable[T]], *, max_pause: float = 2.0, wake: asyncio.Event | None = None
) -> AsyncGenerator[T, None]:
    """Yield what each look at a run finds, for a caller who must learn when the run waits.

    A request is in the stream a moment before the run knows of it, and it can expire or be
    answered elsewhere, so one look is not enough. A look that fails, as without a worker, is
    skipped. The pause before each look doubles up to `max_pause`. Setting `wake` ends the pause,
    and the next ones are short again.
    """
    wake, pause = wake or asyncio.Event(), FIRST_POLL_SECONDS
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(wake.wait(), pause)
        pause = FIRST_POLL_SECONDS if wake.is_set() else min(2 * pause, max_pause)
        wake.clear()
        try:
            found = await look()
        except PerdureError:
            continue
        yield found
