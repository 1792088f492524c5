"""Starlette responses. FastAPI takes them too."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from io import StringIO

import anyio
from pydantic_core import to_json
from sse_starlette import EventSourceResponse
from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from perdure.gateway.ui.chunks import translate
from perdure.gateway.ui.reader import Pending, Reader, Updates
from perdure.gateway.ui.tools import Chunk
from perdure.gateway.ui.translator import Retries, Translator
from perdure.protocol.errors import PerdureError
from perdure.timings import TIMINGS

STOPPING = "the server is stopping; the run goes on"

_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}
_DONE = b"data: [DONE]\n\n"
_STOPPING = {"type": "error", "errorText": f"unavailable: {STOPPING}"}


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
    reader = Reader(stream)
    chunks = translate(reader, Translator(retries), message_id, answered, pending)
    response = UIResponse(reader, chunks, status)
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
    reader = Reader(stream)
    response = _TextResponse(reader, _text(reader, Translator("reset" if live else "hold")), status)
    response.headers.update({**_HEADERS, **(headers or {})})
    return response


class EventResponse(EventSourceResponse):
    """Sends `events`, which come from `reader`, and `stopping` if the server cuts them short."""

    def __init__(
        self,
        reader: Reader,
        events: AsyncGenerator[bytes, None],
        stopping: bytes,
        status: int = 200,
    ) -> None:
        super().__init__(self._watch(events), status, ping=TIMINGS.keep_alive, sep="\n")
        self.headers.update(_HEADERS)
        self._reader = reader
        self._stopping = stopping
        self._is_whole = False

    async def _watch(self, events: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
        async with aclosing(events):
            async for event in events:
                yield event
        self._is_whole = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_honestly(message: Message) -> None:
            """A shutdown ends the body cleanly, which a client takes for a whole answer."""
            if message.get("more_body") is False and not self._is_whole:
                message = {**message, "body": self._stopping}
            await send(message)

        try:
            await super().__call__(scope, receive, send_honestly)
        finally:
            await _close(self._reader)


class UIResponse(EventResponse):
    """Sends UI message chunks."""

    def __init__(
        self, reader: Reader, chunks: AsyncGenerator[Chunk, None], status: int = 200
    ) -> None:
        super().__init__(reader, _events(chunks), _event(_STOPPING), status)
        self.headers["x-vercel-ai-ui-message-stream"] = "v1"


class _TextResponse(StreamingResponse):
    def __init__(self, reader: Reader, text: AsyncGenerator[str, None], status: int) -> None:
        super().__init__(text, status, media_type="text/plain")
        self._reader = reader

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            # From ASGI 2.4 on, Starlette notices a disconnect only when it has something to send.
            await super().__call__({**scope, "asgi": {"spec_version": "2.3"}}, receive, send)
        finally:
            await _close(self._reader)


async def _close(reader: Reader) -> None:
    with anyio.CancelScope(shield=True):
        await reader.aclose()


async def _events(chunks: AsyncGenerator[Chunk, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(chunks):
        async for chunk in chunks:
            yield _event(chunk)
    yield _DONE


def _event(chunk: Chunk) -> bytes:
    return b"data: %b\n\n" % to_json(chunk, inf_nan_mode="null")


async def _text(reader: Reader, translator: Translator) -> AsyncGenerator[str, None]:
    step = _StepText()
    async for update in reader:
        if text := step.add(translator.add(update)):
            yield text
    if text := step.add(translator.complete()):
        yield text


class _StepText:
    """The text that has been sent of the current step."""

    def __init__(self) -> None:
        self._sent = StringIO()

    def add(self, chunks: Iterable[Chunk]) -> str:
        """The new text in one update's chunks. Raises if they take sent text back.

        An update can write a step anew with the same text, as when it only adds citations.
        """
        news, withdrawn = [], ""
        for chunk in chunks:
            if chunk["type"] == "reset-step":
                withdrawn = self._sent.getvalue()
            elif chunk["type"] == "text-delta":
                delta = chunk["delta"]
                if not withdrawn.startswith(delta[: len(withdrawn)]):
                    break
                news.append(delta[len(withdrawn) :])
                self._sent.write(news[-1])
                withdrawn = withdrawn[len(delta) :]
            elif chunk["type"] == "finish-step":
                if withdrawn:
                    break
                self._sent = StringIO()
        if withdrawn:
            raise PerdureError("stream_rewritten", "the run has withdrawn text that was sent")
        return "".join(news)
