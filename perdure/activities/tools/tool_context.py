"""What a running tool can do through its `ToolContext`."""

import asyncio
import itertools
import os
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from temporalio import activity
from temporalio.client import Client, WorkflowHandle
from tenacity import RetryCallState

from perdure.activities.runtime import Runtime
from perdure.activities.step import ResolvedAgent
from perdure.agents.context import ToolContext
from perdure.agents.middleware import Dropped, through_progress, withholder_of_progress
from perdure.log import log
from perdure.protocol.attachments import File, files_in
from perdure.protocol.content import Content, DataContent, UriContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.files import media_type_of
from perdure.protocol.messages import Message
from perdure.protocol.payloads import INLINE_BYTES, pack
from perdure.protocol.requests import Injection, parse
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import plain
from perdure.store.attempts import Attempt
from perdure.store.database import Fenced, while_store_is_away
from perdure.store.transactions import Writer
from perdure.temporal.executions import describe
from perdure.temporal.failures import translated, unless_not_found, until_answered
from perdure.timings import TIMINGS

MAX_EVENT_BYTES = 256_000
BACKLOG_BYTES = 500_000
"""With this much progress not yet in the store, `emit` waits."""
MAX_ATTACHED_BYTES = 64_000_000


def own_run() -> WorkflowHandle[Any, Any]:
    """The handle of this activity's run. It names no execution, since the run may roll over."""
    return activity.client().get_workflow_handle(activity.info().workflow_id or "")


async def announce_sub_agent(attempt: Attempt, call_id: str, run_id: str | None) -> None:
    """Publish the event by which subscribers find a sub-agent, before that starts."""
    event = RunEvent(type="sub_agent_started", call_id=call_id, run_id=run_id)
    await attempt.commit(updates=[AgentResponseUpdate(event=event)])


class UserOutput:
    """What one attempt at a call has for the user and not for the model: progress and files.

    Progress is committed in batches, and not as deltas: squashing would take those for part of the
    model's message, and after a failed delta the attempt could not commit its result.
    Leaving the `async with` writes the rest, so progress comes before the result.
    """

    def __init__(self, attempt: Attempt, call_id: str) -> None:
        self.call_id = call_id
        self.files: list[File] = []
        self._attempt = attempt
        self._attached_bytes = 0
        self._backlog: list[AgentResponseUpdate] = []
        self._backlog_bytes = 0
        self._dropped = 0
        self._in_order = asyncio.Lock()
        self._written = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None
        self._is_stalled = False
        self._is_closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        self._is_closed = True
        if self._writer is None:
            return
        try:
            if error_type is None:
                await asyncio.wait([self._writer], timeout=TIMINGS.progress_patience)
        finally:
            if self._writer.cancel():
                await asyncio.wait([self._writer])

    def attach(self, content: object) -> None:
        file = _file_of(content)
        if (size := self._attached_bytes + _size_of(file)) > MAX_ATTACHED_BYTES:
            raise _too_many_bytes(size)
        self._attached_bytes = size
        self.files.append(file)

    async def emit(self, data: object) -> None:
        await self._publish(RunEvent(type="tool_progress", call_id=self.call_id, data=data))

    async def notice(self, text: str) -> None:
        await self._publish(RunEvent(type="notice", call_id=self.call_id, message=text))

    async def sub_agent_answered(self, run_id: str, transcript: list[Message]) -> None:
        self.files += files_in(transcript)
        event = RunEvent(type="sub_agent_answered", call_id=self.call_id, run_id=run_id)
        await self._publish(event)

    async def _publish(self, event: RunEvent) -> None:
        update = AgentResponseUpdate(event=event)
        if (size := len(update.to_json())) > MAX_EVENT_BYTES:
            limit = f"the limit is {MAX_EVENT_BYTES:,}"
            raise PerdureError("too_large", f"the progress event takes {size:,} bytes; {limit}")
        async with self._in_order:
            if self._is_closed:  # A tool's thread can outlive its call.
                return
            if await self._has_room():
                self._backlog.append(update)
                self._backlog_bytes += size
            else:
                self._dropped += 1
            if not self._is_closed and (self._writer is None or self._writer.done()):
                self._writer = asyncio.create_task(self._write_all())

    async def _has_room(self) -> bool:
        """Wait for a slow store, but only once for one that has stopped."""
        if self._backlog_bytes >= BACKLOG_BYTES and not self._is_stalled:
            self._written.clear()
            try:
                await asyncio.wait_for(self._written.wait(), TIMINGS.progress_patience)
            except TimeoutError:
                self._is_stalled = True
        return self._backlog_bytes < BACKLOG_BYTES

    async def _write_all(self) -> None:
        with suppress(Fenced):  # The attempt is about to be cancelled.
            while self._backlog or self._dropped:
                await while_store_is_away(before_sleep=_log_held_progress)(self._write)

    async def _write(self) -> None:
        batch = [*self._backlog]
        size = self._backlog_bytes
        dropped = self._dropped
        text = f"{dropped:,} progress events were dropped, because the store did not take them"
        notice = RunEvent(type="notice", call_id=self.call_id, message=text)
        notices = [AgentResponseUpdate(event=notice)] if dropped else []
        await self._attempt.commit(updates=[*batch, *notices])
        del self._backlog[: len(batch)]
        self._backlog_bytes -= size
        self._dropped -= dropped
        self._is_stalled = False
        self._written.set()


class _Progress:
    """Passes what a call emits through the `progress` hooks, in order, and on to its output."""

    def __init__(self, agent: ResolvedAgent, key: str, output: UserOutput) -> None:
        self._middleware, self._output = agent.middleware, output
        # The hooks get a context that can't emit, since that would call them again.
        self._ctx = agent.tool_context(output.call_id, key)
        self._in_order = asyncio.Lock()
        self._has_withheld = False

    @cached_property
    def _withholder(self) -> str | None:
        return withholder_of_progress(self._middleware)

    async def emit(self, data: object) -> None:
        if not (name := self._withholder):
            async with self._in_order:
                with suppress(Dropped):
                    kept = await through_progress(self._middleware, self._ctx, plain(data))
                    await self._output.emit(kept)
        elif not self._has_withheld:
            self._has_withheld = True
            reason = f"{name} has a `tool` hook but no `progress` hook"
            await self._output.notice(f"progress is withheld, because {reason}")
        await asyncio.sleep(0)  # A tool that emits in a tight loop must not hold up the worker.


def _log_held_progress(state: RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    log.warning("holding progress until the store is back", error=str(error))


def _file_of(content: object) -> File:
    if isinstance(content, DataContent | UriContent):
        return content.model_copy(deep=True)
    if not isinstance(content, os.PathLike):
        raise TypeError(
            "attach takes a Path, or a file such as Content.from_data(data, media_type, name=...), "
            f"not {type(content).__name__}"
        )
    path = Path(content)
    if (size := path.stat().st_size) > MAX_ATTACHED_BYTES:
        raise _too_many_bytes(size)
    media_type = media_type_of(path.name) or "application/octet-stream"
    return Content.from_data(path.read_bytes(), media_type, name=path.name)


def _size_of(file: File) -> int:
    """The file's size in bytes. Decoding finds broken base64 while the tool can still be told."""
    return len(file.data if isinstance(file, DataContent) else file.uri)


def _too_many_bytes(size: int) -> PerdureError:
    limit = f"the limit is {MAX_ATTACHED_BYTES:,}"
    return PerdureError("too_large", f"the call's files take {size:,} bytes; {limit}")


def tool_context(
    runtime: Runtime, attempt: Attempt, agent: ResolvedAgent, output: UserOutput
) -> ToolContext:
    temporal, info, writer = activity.client(), activity.info(), attempt.writer
    numbers = itertools.count(1)

    async def inject(input: object, mode: str) -> None:
        # The id makes the message a resend if the tool runs again, or if Temporal's reply is lost.
        input_id = f"{writer.key}-{next(numbers)}"
        injection = parse(Injection, {"input": input, "mode": mode, "id": input_id})
        is_private = runtime.screens_input(agent.agent.name)
        if is_private or len(injection.to_json()) > INLINE_BYTES:
            save = partial(runtime.store.uploads.save, private=is_private, run=writer.run)
            injection.input = await while_store_is_away()(save, writer.conversation, [injection])
        await until_answered(partial(_inject, temporal, info.workflow_id or "", writer, injection))

    return agent.tool_context(
        output.call_id,
        writer.key,
        _inject=inject,
        _emit=_Progress(agent, writer.key, output).emit,
        _attach=output.attach,
        _loop=asyncio.get_running_loop(),
    )


async def _inject(temporal: Client, run_id: str, writer: Writer, injection: Injection) -> None:
    """Signal the writer's own run, in whichever execution it is by now.

    A tool's thread can outlive its run, and a signal to the id alone would reach the next one.
    """
    execution = writer.execution
    while True:
        with translated(run_id), unless_not_found():
            handle = temporal.get_workflow_handle(run_id, run_id=execution)
            return await handle.signal("inject", pack(injection))
        latest = await describe(temporal, run_id)
        is_own = latest and latest.raw_info.first_run_id == writer.run
        if not (latest and is_own) or latest.run_id == execution:
            raise PerdureError("not_found", "the run has ended, so it takes no more messages")
        execution = latest.run_id
