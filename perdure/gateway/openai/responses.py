"""The routes of OpenAI's Responses API."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any

from starlette.responses import Response

from perdure.gateway.bodies import EventStream, data_event
from perdure.gateway.openai.errors import Refused, error_fields
from perdure.gateway.openai.response_input import PostedResponse
from perdure.gateway.openai.response_parts import PartCutter, PartEvent, ResponseId
from perdure.gateway.openai.response_reading import FoundResponse, Snapshot, no_response
from perdure.gateway.openai.response_references import resolve_references
from perdure.gateway.openai.response_starting import ResponseStart, stop_waiting
from perdure.gateway.openai.starting import answering, check_model
from perdure.gateway.routing import Endpoint, json_response
from perdure.gateway.scope import RequestScope
from perdure.gateway.threads.events import Ended
from perdure.gateway.threads.follow import STOPPING, reportable, unless_disconnected
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.values import Wire
from perdure.timings import TIMINGS

if TYPE_CHECKING:
    from perdure.gateway.openai.response_encoder import ResponseEncoder


class _RetrievalQuery(Wire):
    """Whether to stream a response, and after which of its events."""

    stream: bool = False
    starting_after: int | None = None


async def create_response(call: RequestScope, body: PostedResponse) -> Response:
    """Answer a request to OpenAI's Responses API, in which `model` is an agent's name."""
    body.check()
    await check_model(call, body.model)
    if isinstance(body.input, list):
        body.input = await resolve_references(call, body.input)
    start = ResponseStart(call, body)
    is_live = start.is_live
    found = await start.begin()
    notes = (await found.look()).cutter.notes if found.id.part else await found.sent_notes()
    cutter = PartCutter(found.id, notes)
    encoder = await found.encoder(cutter)
    if body.stream:
        events = found.follow(
            cutter, is_live=is_live and notes.is_live, waits_out_pauses=bool(body.background)
        )
        return _stream(_as_answer(found, events), encoder)
    if body.background:
        async with answering(call, found.run):
            return json_response(encoder.response("queued").to_dict(mode="json"))
    async with answering(call, found.run):
        return await unless_disconnected(call, _whole(found, cutter, encoder))


async def _as_answer(
    found: FoundResponse, events: AsyncGenerator[PartEvent, None]
) -> AsyncGenerator[PartEvent, None]:
    async with answering(found.call, found.run), aclosing(events):
        async for event in events:
            yield event


async def retrieve_response(call: RequestScope, query: _RetrievalQuery) -> Response:
    """Read a response as it stands, or stream its events. Any run's id names a response."""
    found, seen = await _stored(call)
    if not query.stream:
        return json_response(await found.as_it_stands(seen))
    cutter = PartCutter(found.id, seen.cutter.notes)
    if query.starting_after is not None and cutter.notes.is_live:
        reason = "a live stream can't be resumed; stream the response from its start"
        raise Refused("invalid_input", reason, param="starting_after")
    return _stream(found.follow(cutter), await found.encoder(cutter), query.starting_after)


async def cancel_response(call: RequestScope) -> Response:
    """Stop a response, or the run that waits for replies to it, and return the response."""
    found, seen = await _stored(call)
    if await stop_waiting(found, seen):
        await _await_end(found)
    return json_response(await found.as_it_stands(await found.look()))


async def delete_response(call: RequestScope) -> Response:
    """Erase a response's run, from the store and from Temporal."""
    found = await FoundResponse.find(call, ResponseId.parse(call.request.path_params["id"]))
    if not found.id.is_own:
        raise PerdureError("forbidden", "only what this API has created can be deleted through it")
    try:
        seen = await found.look()
    except PerdureError as error:
        if error.kind != "not_found" or found.id.part:  # A run outlasts its pruned updates.
            raise
    else:
        await _end_for_erasure(found, seen)
    await (await call.gateway.connected()).delete(found.id.run)
    return json_response({"id": str(found.id), "object": "response", "deleted": True})


async def _end_for_erasure(found: FoundResponse, seen: Snapshot) -> None:
    """End the response's run, unless a later response would be erased with it."""
    if await stop_waiting(found, seen):
        await _await_end(found)
    elif seen.requests:
        later = await found.next.look()
        if later.is_running:
            # A run that a fork has taken over is being cancelled.
            await _await_end(found, only_if_cancelled=True)
            later = await found.next.look()
        if later.is_running or later.cutter.step is not later.cutter.resumed:
            reason = f"{later.cutter.id} goes on in the same run; deleting that one erases both"
            raise PerdureError("has_follow_up", reason)


async def _await_end(found: FoundResponse, *, only_if_cancelled: bool = False) -> None:
    """Wait for a cancelled run to end, unless no worker is there to end it."""
    if only_if_cancelled:
        described = await (await found.call.inspector()).describe(found.run)
        if not (described and described.raw_description.workflow_extended_info.cancel_requested):
            return
    with suppress(RunError, TimeoutError):
        async with asyncio.timeout(TIMINGS.run_answer):
            await found.run.result()


async def _stored(call: RequestScope) -> tuple[FoundResponse, Snapshot]:
    found = await FoundResponse.find(call, ResponseId.parse(call.request.path_params["id"]))
    seen = await found.look()
    if not seen.cutter.notes.store:
        raise no_response(found.id)
    return found, seen


async def _whole(found: FoundResponse, cutter: PartCutter, encoder: "ResponseEncoder") -> Response:
    """Wait for the response. A failure is an error, or a caller would read it as empty text."""
    async with aclosing(found.follow(cutter, waits_out_pauses=False)) as events:
        async for event in events:
            list(encoder.encode(event))
    response = encoder.response()
    if response.status in ("failed", "cancelled") and isinstance(event, Ended) and event.error:
        raise event.error
    return json_response(response.to_dict(mode="json"))


def _stream(
    events: AsyncGenerator[PartEvent, None], encoder: "ResponseEncoder", after: int | None = None
) -> Response:
    async def encoded() -> AsyncGenerator[bytes, None]:
        first = 0 if after is None else after + 1
        try:
            for each in encoder.start():
                if each["sequence_number"] >= first:
                    yield _sent(each)
            async with aclosing(events):
                async for event in events:
                    for each in encoder.encode(event):
                        if each["sequence_number"] >= first:
                            yield _sent(each)
        except Exception as error:
            yield _sent(encoder.error(reportable(error)))

    stopping = {"type": "error", "error": error_fields(PerdureError("unavailable", STOPPING), 503)}
    body = encoded()
    return EventStream(body, stopping=_sent(stopping), close=body.aclose)


def _sent(event: dict[str, Any]) -> bytes:
    return b"event: %b\n%b" % (event["type"].encode(), data_event(event))


_ONE = "/v1/responses/{id:path}"

routes = [
    Endpoint("POST", "/v1/responses", create_response, responses={200: dict[str, Any]}),
    Endpoint("POST", f"{_ONE}/cancel", cancel_response, responses={200: dict[str, Any]}),
    Endpoint("GET", _ONE, retrieve_response, responses={200: dict[str, Any]}),
    Endpoint("DELETE", _ONE, delete_response, responses={200: dict[str, Any]}),
]
