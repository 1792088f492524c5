"""A run's updates as server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from perdure.client.run import Run
from perdure.client.sessions import updates_of
from perdure.gateway.bodies import EVENT_STREAM, EventStream, data_event
from perdure.gateway.routing import Endpoint
from perdure.gateway.scope import RequestScope, is_permitted
from perdure.protocol.errors import PerdureError, RunError, failure_of, invalid_input
from perdure.protocol.state_changes import without_changes
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import Wire
from perdure.temporal.executions import is_open


class _UpdatesQuery(Wire):
    """Which updates a reader asks for."""

    after: int | None = Field(None, ge=0, lt=10**18)
    sub_agents: bool = False
    follow: bool = False


async def updates(call: RequestScope, query: _UpdatesQuery) -> Response:
    """Stream a run's updates, from its start or past the offset in `Last-Event-ID` or `after`.

    Each event's id is its offset. The last has an `event` of type `end`; past it comes a 204.
    With `sub_agents=true` their updates come too, in events that have no id.
    With `follow=true` the stream never ends, and goes on with each later run of this id.
    """
    after = query.after
    # An EventSource reconnects to the same URL, so its header is newer than the query.
    if last_seen := call.request.headers.get("last-event-id"):
        with invalid_input("Last-Event-ID"):
            after = _UpdatesQuery.model_validate({"after": last_seen}).after
    run_id = call.request.path_params["id"]
    if query.follow:
        if query.sub_agents:
            raise PerdureError("invalid_input", "query: ask for `follow` or `sub_agents`, not both")
        await call.find(run_id)
        return EventStream(_followed_events(call, run_id, after))
    run = await call.run(run_id)
    if after and await _has_seen_end(call, run, after):
        return Response(status_code=204)  # The one answer that stops an EventSource quietly.
    return EventStream(_events(call, run, after or 0, sub_agents=query.sub_agents))


async def _has_seen_end(call: RequestScope, run: Run, after: int) -> bool:
    inspector = await call.inspector()
    if is_open(await inspector.describe(run)):
        return False
    async with run.stream(after - 1) as source:
        return _is(await anext(source), "end")


async def _events(
    call: RequestScope, run: Run, after: int, *, sub_agents: bool
) -> AsyncGenerator[bytes, None]:
    permitted: dict[str, bool] = {}
    try:
        with suppress(RunError):  # The `end` event has already reported it.
            async with run.stream(max(after - 1, 0), sub_agents=sub_agents) as source:
                async for update in source:
                    if sub_agent := _sub_agent_of(update):
                        if sub_agent not in permitted:
                            permitted[sub_agent] = await _may_read(call, sub_agent)
                        if permitted[sub_agent]:
                            # The stream began one update early, but the reader is past that.
                            update.offset = max(update.offset or 0, after)
                            yield _event(update)
                    elif _is_news(update, after):
                        yield _numbered(update)
    except PerdureError as error:
        yield _error(error)


async def _followed_events(
    call: RequestScope, run_id: str, after: int | None
) -> AsyncGenerator[bytes, None]:
    inspector = await call.inspector()
    try:
        async with aclosing(inspector.runs_of(run_id, after)) as runs:
            async for run in runs:
                await call.authorize_run(run)  # Each run of an id can have another agent.
                async with aclosing(updates_of(run, after or 0)) as source:
                    async for update in source:
                        yield _numbered(update)
                after = 0
    except PerdureError as error:
        yield _error(error)
    except HTTPException as error:  # A hook can also refuse with a status of its own.
        yield _error(PerdureError("forbidden", error.detail))


def _sub_agent_of(update: AgentResponseUpdate) -> str | None:
    return update.event.run_id if update.event and update.event.update else None


async def _may_read(call: RequestScope, sub_agent: str) -> bool:
    """Ask the `authorize` hook about a sub-agent, which is a run of another agent."""
    return not call.gateway.access.authorize or await is_permitted(call.find(sub_agent))


def _is_news(update: AgentResponseUpdate, after: int) -> bool:
    """Whether a reader at the offset `after` needs this update.

    An `end` is in no log, so a session's next `start` has the same offset.
    A reader at that offset may have seen either, and a second `start` does no harm.
    """
    return (
        (update.offset or 0) > after or _is(update, "end") or (after > 1 and _is(update, "start"))
    )


def _is(update: AgentResponseUpdate, event: str) -> bool:
    return update.event is not None and update.event.type == event


def _numbered(update: AgentResponseUpdate) -> bytes:
    return b"id: %d\n%b" % (update.offset or 0, _event(update))


def _event(update: AgentResponseUpdate) -> bytes:
    return data_event(without_changes(update.to_dict()))


def _error(error: PerdureError) -> bytes:
    return b"event: error\ndata: %b\n\n" % failure_of(error).to_json()


routes = [
    Endpoint("GET", "/runs/{id:path}/updates", updates, responses={200: EVENT_STREAM, 204: None})
]
