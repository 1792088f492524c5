"""Answering one request for a chat completion. This module imports OpenAI's SDK."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from openai.types.chat import ChatCompletionChunk
from starlette.responses import Response

from perdure.gateway.bodies import EventStream, data_event
from perdure.gateway.openai.completion_encoder import CompletionEncoder
from perdure.gateway.openai.completion_request import CompletionRequest
from perdure.gateway.openai.continuing import run_for
from perdure.gateway.openai.errors import error_fields
from perdure.gateway.openai.following import (
    check_not_paused,
    file_url,
    updates_of,
)
from perdure.gateway.openai.starting import answering
from perdure.gateway.openai.tally import RunTally
from perdure.gateway.replies import Replies
from perdure.gateway.routing import json_response
from perdure.gateway.scope import RequestScope
from perdure.gateway.threads.events import Noticed, TakesBack
from perdure.gateway.threads.follow import (
    STOPPING,
    GatewayCaller,
    is_live,
    reportable,
    turn_events,
    unless_disconnected,
)
from perdure.protocol.errors import PerdureError


async def complete(call: RequestScope, body: CompletionRequest) -> Response:
    body.check()
    wants_drafts = is_live(call) and body.stream and not body.is_structured
    run, shown, is_behind = await run_for(call, body)
    totals = RunTally()
    encoder = CompletionEncoder(
        run_id=run.id,
        model=body.model,
        created=int(time.time()),
        totals=totals,
        url_of=partial(file_url, call, run.id),
        shown=shown,
        is_structured=body.is_structured,
    )
    # A run that is ahead may have drafts in its log that it withdrew long ago.
    takes_back: TakesBack = "drafts" if wants_drafts and not is_behind else "nothing"
    chunks = _chunks(Replies(call, run), encoder, totals, takes_back)
    if not body.stream:
        await unless_disconnected(call, _drain(chunks))
        return json_response(encoder.completion().to_dict())
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    events = _events(chunks, encoder, with_usage=with_usage)
    stopping = _error_event(PerdureError("unavailable", STOPPING))
    return EventStream(events, stopping=stopping, close=events.aclose)


async def _chunks(
    replies: Replies, encoder: CompletionEncoder, totals: RunTally, takes_back: TakesBack
) -> AsyncGenerator[ChatCompletionChunk, None]:
    yield encoder.start()
    updates = updates_of(replies.run, totals.add)
    events = turn_events(updates, takes_back, GatewayCaller(replies, tools=None))
    async with answering(replies.call, replies.run), aclosing(events):
        async for event in events:
            if isinstance(event, Noticed) and event.event.type == "paused":
                await check_not_paused(replies.run)
            for chunk in encoder.encode(event):
                yield chunk


async def _drain(chunks: AsyncGenerator[ChatCompletionChunk, None]) -> None:
    async with aclosing(chunks):
        async for _ in chunks:
            pass


async def _events(
    chunks: AsyncGenerator[ChatCompletionChunk, None],
    encoder: CompletionEncoder,
    *,
    with_usage: bool,
) -> AsyncGenerator[bytes, None]:
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield data_event({**chunk.to_dict(), **({"usage": None} if with_usage else {})})
    except Exception as error:
        yield _error_event(reportable(error))
        return
    if with_usage:
        yield data_event(encoder.usage_chunk().to_dict())
    yield b"data: [DONE]\n\n"


def _error_event(error: PerdureError) -> bytes:
    return data_event({"error": error_fields(error)})
