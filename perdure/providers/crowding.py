"""Spacing out the reads of model streams while a process has many of them open.

A read costs nearly the same whether it brings one token or several.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import aiohttp
import httpx2

from perdure.timings import TIMINGS

FULL_READ_BYTES = 8192
"""A read of this size is worth its cost, and may be part of a large event, so no pause follows."""
PAUSE_PER_STREAM = 0.0004
MAX_PAUSE = 0.1
TICK = 0.02
"""Pauses end on multiples of this, so that the loop wakes once for many streams."""

_INNER = ("_async_body", "_body", "_stream", "_aiohttp_response")
"""Where Anthropic's SDK, httpx and the aiohttp transport each keep the body that they wrap."""

_open_streams: set[httpx2.Response] = set()


@contextmanager
def paced(response: httpx2.Response) -> Iterator[Callable[[bytes], None]]:
    """Count the response as an open stream, and yield the function to call with each read."""
    _open_streams.add(response)
    try:
        yield partial(_pause_if_crowded, _aiohttp_response(response.stream))
    finally:
        _open_streams.discard(response)


def _aiohttp_response(body: object) -> aiohttp.ClientResponse | None:
    """The response below a body, if aiohttp has it. httpx's transport reads event by event."""
    while body is not None and not isinstance(body, aiohttp.ClientResponse):
        body = next((getattr(body, name) for name in _INNER if hasattr(body, name)), None)
    return body


def _pause_if_crowded(response: aiohttp.ClientResponse | None, read: bytes) -> None:
    """Leave the next tokens in the socket for a while.

    Sleeping would not do. The loop would still wake for each token, and aiohttp drops what it has
    buffered when a connection breaks, which may be the answer's end or the provider's error.
    """
    if len(_open_streams) <= TIMINGS.crowded_streams or len(read) >= FULL_READ_BYTES:
        return
    # A response that has arrived whole has given its connection back to the pool.
    transport = response and response.connection and response.connection.transport
    if transport and transport.is_reading():
        transport.pause_reading()
        loop = asyncio.get_running_loop()
        loop.call_later(pause_for(len(_open_streams), loop.time()), _resume, transport)


def pause_for(streams: int, now: float) -> float:
    """The seconds until a stream's next read. A larger crowd waits longer, up to a limit."""
    ticks = round(min(streams * PAUSE_PER_STREAM, MAX_PAUSE) / TICK)
    return max(ticks * TICK, TIMINGS.crowded_read) - now % TICK


def _resume(transport: asyncio.Transport) -> None:
    if not transport.is_closing():
        transport.resume_reading()
