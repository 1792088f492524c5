"""Finding a response with the caller's rights, and reading it from its run's log."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from perdure.client.run import Run
from perdure.gateway.openai.errors import Refused
from perdure.gateway.openai.following import check_not_paused, file_url, updates_of
from perdure.gateway.openai.response_parts import (
    CallerAsk,
    PartCutter,
    PartEvent,
    Requested,
    ResponseId,
    ResponseNotes,
)
from perdure.gateway.replies import Replies
from perdure.gateway.scope import RequestScope
from perdure.gateway.threads.events import Ended, Noticed
from perdure.gateway.threads.follow import turn_events
from perdure.pacing import LazyImport, paced
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.requests import CallerFunction, RunRequest
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import preview
from perdure.temporal.executions import is_open

if TYPE_CHECKING:
    from perdure.gateway.openai.response_encoder import ResponseEncoder

_SO_FAR = "still_running"
"""The kind of error that ends a look at a run that goes on, so that no draft passes for final."""


@dataclass
class Snapshot:
    """A response as far as the log has it."""

    cutter: PartCutter
    events: list[PartEvent]
    is_running: bool
    """Whether its run is open. That can be so after the response has ended."""

    @property
    def has_ended(self) -> bool:
        return bool(self.events) and isinstance(self.events[-1], Requested | Ended)

    @property
    def requests(self) -> list[CallerAsk]:
        last = self.events[-1] if self.events else None
        return last.requests if isinstance(last, Requested) else []


@dataclass(frozen=True)
class FoundResponse:
    """A response whose run the caller may read. `request` is the run's, if that is still known."""

    call: RequestScope
    id: ResponseId
    run: Run
    request: RunRequest | None = field(repr=False)

    @classmethod
    async def find(cls, call: RequestScope, id: ResponseId) -> Self:
        run = await call.run(id.run)
        if not await Replies(call, run).are_allowed():
            raise PerdureError("forbidden", f"the response {preview(str(id))!r} is someone else's")
        return cls(call, id, run, await (await call.inspector()).request_of(run))

    @property
    def next(self) -> "FoundResponse":
        return FoundResponse(self.call, self.id.next, self.run, self.request)

    async def sent_notes(self) -> ResponseNotes:
        """Read the notes from the run's request, which has them before the log does."""
        inspector = await self.call.inspector()
        first = await inspector.first_sent(self.run, self.request) if self.request else None
        return ResponseNotes.of(first) if first else ResponseNotes()

    async def follow(
        self, cutter: PartCutter, *, is_live: bool = False, waits_out_pauses: bool = True
    ) -> AsyncGenerator[PartEvent, None]:
        """Yield the response's events, from its start to its end."""
        async with aclosing(_events(cutter, updates_of(self.run), is_live)) as events:
            async for event in events:
                if isinstance(event, Noticed) and not waits_out_pauses:
                    await check_not_paused(self.run)
                yield event

    async def look(self) -> Snapshot:
        """Read the response without waiting for its run."""
        inspector, cutter = await self.call.inspector(), PartCutter(self.id)
        if self.run.turn_id and (await self.run.status()).state == "queued":
            return Snapshot(cutter, [], is_running=True)
        described = await inspector.describe(self.run)
        is_running = is_open(described)

        async def so_far() -> AsyncGenerator[AgentResponseUpdate, None]:
            async for update in paced(await inspector.updates_so_far(self.run)):
                yield update
            raise PerdureError(_SO_FAR, "the run goes on")

        updates = so_far() if is_running else updates_of(self.run)
        events = [event async for event in _events(cutter, updates, is_live=False)]
        match events[-1:]:
            case [Ended(error=PerdureError() as error)] if not isinstance(error, RunError):
                if error.kind != _SO_FAR:
                    raise no_response(self.id) if error.kind == "pruned" else error
                events.pop()
        if not cutter.has_begun:
            cutter.notes = await self.sent_notes()
        if described and not cutter.notes.created_at:
            cutter.notes.created_at = int(described.start_time.timestamp())
        return Snapshot(cutter, events, is_running)

    async def encoder(self, cutter: PartCutter) -> "ResponseEncoder":
        kind = await _encoder_class()
        return kind(cutter, await _settings(self), partial(file_url, self.call, self.run.id))

    async def as_it_stands(self, seen: Snapshot) -> dict[str, Any]:
        """Return the response, as far as it has been seen, in OpenAI's JSON."""
        encoder = await self.encoder(seen.cutter)
        async for event in paced(seen.events):
            list(encoder.encode(event))
        response = encoder.response("in_progress" if seen.cutter.has_begun else "queued")
        return response.to_dict(mode="json")


def no_response(id: ResponseId) -> PerdureError:
    return Refused("not_found", f"there is no response {preview(str(id))!r}")


@LazyImport
def _encoder_class() -> "type[ResponseEncoder]":
    """Load the encoder and OpenAI's types, which takes about a second."""
    from perdure.gateway.openai.response_encoder import ResponseEncoder, build_types

    build_types()
    return ResponseEncoder


async def _settings(found: FoundResponse) -> dict[str, Any]:
    """Return the fields that repeat the request. Those of another caller's request stay hidden."""
    request = found.request
    agent = request.agent if request else await (await found.call.inspector()).agent_of(found.run)
    own = request if found.id.is_own else None
    tools = (tool for tool in (own.tools if own else ()) if isinstance(tool, dict))
    options = own.options if own else {}
    choice = options.get("tool_choice", "auto")
    if isinstance(choice, dict):
        choice = {"type": "function", "name": choice["required_function_name"]}
    return {
        "model": agent or "",
        "instructions": own and own.instructions,
        "tools": [
            CallerFunction.of(t).model_dump(exclude={"timeout"})
            for t in tools
            if t["type"] == "function"
        ],
        "tool_choice": choice,
        "parallel_tool_calls": options.get("parallel_tool_calls", True),
        "temperature": options.get("temperature"),
        "top_p": options.get("top_p"),
        "max_output_tokens": options.get("max_tokens"),
    }


async def _events(
    cutter: PartCutter, updates: AsyncGenerator[AgentResponseUpdate, None], is_live: bool
) -> AsyncGenerator[PartEvent, None]:
    """Yield one response's events. The last is `Requested` or `Ended`."""

    async def observed() -> AsyncGenerator[AgentResponseUpdate, None]:
        async with aclosing(updates):
            async for update in updates:
                cutter.observe(update)
                yield update

    async with aclosing(turn_events(observed(), "drafts" if is_live else "nothing")) as events:
        async for event in events:
            for each in cutter.add(event):
                yield each
                if isinstance(each, Requested):
                    return
            if isinstance(event, Ended) and not cutter.is_inside:
                error = event.error
                is_unread = error and not isinstance(error, RunError) and error.kind != _SO_FAR
                yield event if is_unread else Ended(None, no_response(cutter.id))
