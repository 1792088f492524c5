"""HTTP bodies: reading JSON within limits, and sending server-sent events."""

import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing
from typing import Any, NoReturn

import anyio
from pydantic_core import to_json
from sse_starlette import EventSourceResponse
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.values import plain
from perdure.timings import TIMINGS

EVENT_STREAM = "text/event-stream"
MAX_BODY_BYTES = 32 * 2**20
"""Room for a 20 MB file in base64."""
MAX_DEPTH = 64
MAX_TOKENS = 500_000

_MARK = re.compile(r'["\[\]{},]')


async def read_body(request: Request) -> bytes:
    """Read a body that is declared as JSON. No body is an empty object."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    # A page can post a form or plain text anywhere without asking, but not JSON.
    unsupported = PerdureError("unsupported_media_type", "send Content-Type: application/json")
    if media_type not in ("application/json", ""):
        raise unsupported
    try:
        body = await request.body()
    except ClientDisconnect:
        raise PerdureError("invalid_input", "the body was cut short") from None
    if not body:
        return b"{}"
    if not media_type:
        raise unsupported
    return body


def parse_json(body: bytes) -> Any:
    """Parse a body as plain data."""
    with invalid_input("the body is not JSON"):
        text = body.decode("utf-8-sig")
        _check_shape(text)
        return plain(json.loads(text, parse_constant=_refuse_constant))


def limited(request: Request, max_bytes: int) -> Request:
    """Return the request with a body that raises `too_large` when it is read past the limit."""
    megabytes = max_bytes * 3 / 4 / 1e6  # Files travel in base64.
    too_large = PerdureError(
        "too_large",
        f"the message is too large; its files may take about {megabytes:.3g} MB in all "
        f"(the body is over the limit of {max_bytes:,} bytes)",
    )
    announced, size = int(request.headers.get("content-length", 0)), 0

    async def receive() -> Message:
        nonlocal size
        if announced > max_bytes:
            raise too_large
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > max_bytes:
            raise too_large
        return message

    return Request(request.scope, receive)


def _check_shape(text: str) -> None:
    """Refuse deep or finely divided JSON, whose parsing would cost many times its size."""
    depth = 0
    for count, mark in enumerate(_marks(text), 1):
        depth += (mark in "[{") - (mark in "]}")
        if depth > MAX_DEPTH:
            raise PerdureError("too_large", f"the body is nested over {MAX_DEPTH} levels deep")
        if count > MAX_TOKENS:
            reason = f"the body has over {MAX_TOKENS:,} strings, brackets and commas"
            raise PerdureError("too_large", reason)


def _marks(text: str) -> Iterator[str]:
    """Yield the brackets and commas of JSON, and one quote for each string.

    It leaps over strings, because a regular expression would hold the GIL for a whole file.
    """
    if "\\" in text:
        text = text.replace("\\\\", "..").replace('\\"', "..")
    position = 0
    while found := _MARK.search(text, position):
        yield found[0]
        position = found.end()
        if found[0] == '"':
            position = text.find('"', position) + 1 or len(text)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


class EventStream(EventSourceResponse):
    """A response that sends encoded events, with comments that keep its connection open.

    Args:
        stopping: The last event, if the server shuts down before `events` has ended.
        close: Releases the source of `events`, even if the first event was never asked for.
    """

    def __init__(
        self,
        events: AsyncGenerator[bytes, None],
        *,
        stopping: bytes = b"",
        close: Callable[[], Awaitable[None]] | None = None,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(self._watch(events), status, ping=TIMINGS.keep_alive, sep="\n")
        self.headers.update(headers or {})
        self._stopping = stopping
        self._close = close
        self._is_whole = False

    async def _watch(self, events: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
        async with aclosing(events):
            async for event in events:
                yield event
        self._is_whole = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_or_report_stop(message: Message) -> None:
            # A shutdown ends the body cleanly, which a client would take for a whole answer.
            if message.get("more_body") is False and not self._is_whole:
                message = {**message, "body": self._stopping}
            await send(message)

        try:
            await super().__call__(scope, receive, send_or_report_stop)
        finally:
            if self._close:
                with anyio.CancelScope(shield=True):
                    await self._close()


def data_event(data: object) -> bytes:
    """Encode an event of JSON, and escape the characters that some readers take for line ends."""
    json = to_json(data, inf_nan_mode="null")
    if not json.isascii():
        for mark in "\x85\u2028\u2029":
            json = json.replace(mark.encode(), b"\\u%04x" % ord(mark))
    return b"data: %b\n\n" % json
