"""A run's stream as chunks, and as Starlette responses. FastAPI takes those too."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeAlias

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from perdure.gateway.ai_sdk.encoder import TAKES_BACK, ChunkEncoder
from perdure.gateway.ai_sdk.parts import Chunk
from perdure.gateway.bodies import EventStream, data_event
from perdure.gateway.threads.events import Ask, Asked, Retries, TurnEvent, Waiting
from perdure.gateway.threads.follow import STOPPING, Updates, Waits, turn_events
from perdure.gateway.threads.projection import PlainText
from perdure.protocol.status import PendingApproval, PendingCall

Pending: TypeAlias = Callable[[], Awaitable[Collection[str]]]

_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}


def ui_message_chunks(
    stream: Updates,
    *,
    message_id: str | None = None,
    retries: Retries = "hold",
    answered: Mapping[str, bool] | None = None,
    pending: Pending | None = None,
) -> AsyncGenerator[Chunk, None]:
    """A run as one assistant message. It ends with the run, or when the run asks for approval.

    A request's `toolCallId` is the id to pass to `run.approve` or `run.deny`.

    Args:
        stream: The run's updates from its start. It is closed at the end; the run goes on.
        message_id: The id of the UI message. Keep it the same in every response about a run.
        retries: `hold` sends each step once it is final, and suits every client. `reset` sends
            tokens as they come, and takes them back with `reset-step` (ai 7.0.70 and later).
        answered: For the request that brings decisions: each `approval.id`, and whether it was
            approved. Only what follows the response that asked for them is sent.
        pending: For a replay: an async function that returns the call ids in the run's
            `status().pending_approvals`. Requests that have been decided then don't end it.
            If it also returns the ids of the questions in `pending_calls`, those end it too.
    """
    if retries not in TAKES_BACK:
        raise ValueError(f"retries is 'hold' or 'reset', not {retries!r}")
    encoder = ChunkEncoder(answered)
    events = turn_events(stream, TAKES_BACK[retries], _OwnRoute(pending) if pending else None)
    return encoded(events if pending else _until_asked(events, encoder), encoder, message_id)


def ui_message_stream_response(
    stream: Updates,
    *,
    message_id: str | None = None,
    retries: Retries = "hold",
    answered: Mapping[str, bool] | None = None,
    pending: Pending | None = None,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """`ui_message_chunks` as server-sent events, with keep-alives. Your `headers` win."""
    chunks = ui_message_chunks(
        stream, message_id=message_id, retries=retries, answered=answered, pending=pending
    )
    response = chunk_response(chunks, status)
    response.headers.update(headers or {})
    return response


def text_stream_response(
    stream: Updates,
    *,
    live: bool = False,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """The run's text: token by token if `live`, and else each step once it is final.

    It waits through approvals. Plain text can't report an error or take text back. So the
    connection breaks if the run doesn't complete, or withdraws text that has been sent.
    """
    response = _TextResponse(_text(turn_events(stream, "drafts" if live else "nothing")), status)
    response.headers.update({**_HEADERS, **(headers or {})})
    return response


async def encoded(
    events: AsyncGenerator[TurnEvent, None], encoder: ChunkEncoder, message_id: str | None
) -> AsyncGenerator[Chunk, None]:
    async with aclosing(events):
        yield {"type": "start", **({"messageId": message_id} if message_id else {})}
        async for event in events:
            for chunk in encoder.encode(event):
                yield chunk


def chunk_response(chunks: AsyncGenerator[Chunk, None], status: int = 200) -> Response:
    async def body() -> AsyncGenerator[bytes, None]:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield data_event(chunk)
        yield b"data: [DONE]\n\n"

    return EventStream(
        body(),
        stopping=data_event({"type": "error", "errorText": f"unavailable: {STOPPING}"}),
        close=chunks.aclose,
        status=status,
        headers={**_HEADERS, "x-vercel-ai-ui-message-stream": "v1"},
    )


@dataclass(frozen=True)
class _OwnRoute:
    """The audience of an application's own route, whose function names the requests that wait."""

    pending: Pending

    async def waits(self, asked: Mapping[str, Ask]) -> Waits:
        ids = await self.pending()
        calls = [each for each in asked.values() if isinstance(each, PendingCall)]
        approvals = [each for each in asked.values() if isinstance(each, PendingApproval)]
        questions = [call for call in calls if call.is_question]
        for_people: list[Ask] = [*approvals, *questions]
        return Waits([each for each in for_people if each.call_id in ids], [], [*calls])

    async def end_at(self, waits: Waits, made_in: Mapping[str, str]) -> Waiting:
        return Waiting(waits.for_people)


async def _until_asked(
    events: AsyncGenerator[TurnEvent, None], encoder: ChunkEncoder
) -> AsyncGenerator[TurnEvent, None]:
    """End at the first new request for approval, since nobody can say whether it still waits."""
    async with aclosing(events):
        async for event in events:
            asked = (
                event.requests if isinstance(event, Asked) and not encoder.is_catching_up else []
            )
            yield event
            if any(isinstance(each, PendingApproval) for each in asked):
                yield Waiting(asked)
                return


class _TextResponse(StreamingResponse):
    """Sends text, and closes its source when the client leaves."""

    def __init__(self, text: AsyncGenerator[str, None], status: int) -> None:
        super().__init__(text, status, media_type="text/plain")
        self._text = text

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._text):
            # From ASGI 2.4 on, Starlette notices a disconnect only when it has something to send.
            await super().__call__({**scope, "asgi": {"spec_version": "2.3"}}, receive, send)


async def _text(events: AsyncGenerator[TurnEvent, None]) -> AsyncGenerator[str, None]:
    plain = PlainText()
    async with aclosing(events):
        async for event in events:
            if text := plain.add(event):
                yield text
