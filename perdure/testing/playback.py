"""Plays a scripted reply, with its pace and faults, over as much HTTP/1.1 as an SDK uses."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from http.client import responses as reasons
from urllib.parse import parse_qsl

from perdure.providers.streaming import KEEP_DELTAS
from perdure.testing.script import Fault, Raw, StreamFault
from perdure.testing.wire import WireFormat, sse

PING_INTERVAL = 0.05
BURST = 64
"""Chunks per write when there is no delay, so that a long reply lets other streams through."""


@dataclass(frozen=True)
class HttpRequest:
    """One request as it arrived. Header names are in lower case."""

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes


async def read_request(reader: asyncio.StreamReader) -> HttpRequest:
    """Read a request. A hang-up is an EOFError or a ConnectionError, and nonsense a ValueError."""
    head = await reader.readuntil(b"\r\n\r\n")
    start, *lines = head.decode("latin-1").strip().split("\r\n")
    method, target, _ = start.split()
    fields = (line.split(":", 1) for line in lines)
    headers = {name.lower(): value.strip() for name, value in fields}
    if headers.get("transfer-encoding") == "chunked":
        chunks = []
        while size := int(await reader.readline(), 16):
            chunks.append(await reader.readexactly(size))
            await reader.readline()
        await reader.readline()
        body = b"".join(chunks)
    else:
        body = await reader.readexactly(int(headers.get("content-length", 0)))
    path, _, query = target.partition("?")
    return HttpRequest(method, path, dict(parse_qsl(query)), headers, body)


class HttpResponse:
    """Writes one response. asyncio sets TCP_NODELAY, so each write leaves at once."""

    def __init__(self, writer: asyncio.StreamWriter, on_write: Callable[[], None]) -> None:
        self._writer = writer
        self._on_write = on_write
        self.started = False
        self.ended = False

    def whole(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        defaults = {"content-type": "application/json", "content-length": str(len(body))}
        self.ended = True
        self._write(_head(status, defaults, headers) + body)

    def start_stream(self, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        defaults = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self._write(_head(status, defaults, headers))

    async def send(self, chunks: Iterable[bytes]) -> None:
        self._write(_chunked(chunks))
        await self._writer.drain()

    def end_stream(self, chunks: Iterable[bytes] = ()) -> None:
        # One write, so a client that hangs up on the terminal event has not left early.
        self.ended = True
        self._write(_chunked(chunks) + b"0\r\n\r\n")

    def cut(self) -> None:
        self.ended = True
        self._writer.close()

    def _write(self, data: bytes) -> None:
        self.started = True
        self._writer.write(data)
        self._on_write()


def _head(status: int, defaults: dict[str, str], extra: Mapping[str, str] | None) -> bytes:
    headers = defaults | {name.lower(): value for name, value in (extra or {}).items()}
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} {reasons.get(status, 'Error')}\r\n{fields}\r\n".encode()


def _chunked(chunks: Iterable[bytes]) -> bytes:
    return b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks if chunk)


def play_fault(fault: Fault, wire: type[WireFormat], response: HttpResponse) -> None:
    body = wire.error_body(fault) if fault.body is None else fault.body
    if not isinstance(body, str | bytes):
        body = json.dumps(body)
    response.whole(fault.status, body.encode() if isinstance(body, str) else body, fault.headers)


async def play_raw(raw: Raw, response: HttpResponse) -> None:
    chunks = [chunk if isinstance(chunk, bytes) else sse(chunk) for chunk in raw.chunks]
    response.start_stream(raw.status, raw.headers)
    for chunk in chunks[:-1]:
        await response.send([chunk])
        await asyncio.sleep(raw.delay)
    response.end_stream(chunks[-1:])


async def play_stream(wire: WireFormat, response: HttpResponse) -> None:
    reply, chunks = wire.reply, wire.chunks
    response.start_stream(headers={KEEP_DELTAS: "true"})
    await response.send([*wire.opening(), *map(wire.delta, chunks[:1])])
    if reply.hold and chunks:
        await reply.hold.wait()
    step = 1 if reply.delay else BURST
    for start in range(1, len(chunks), step):
        await asyncio.sleep(reply.delay)
        await response.send(map(wire.delta, chunks[start : start + step]))
    if reply.fault in (None, "truncate"):
        await response.send(wire.rest())
    if reply.hold and not chunks:
        await reply.hold.wait()
    match reply.fault:
        case None:
            response.end_stream(wire.ending())
        case Fault() as fault:
            response.end_stream(wire.failure(fault))
        case stream_fault:
            await play_stream_fault(stream_fault, response)


async def play_stream_fault(fault: StreamFault, response: HttpResponse) -> None:
    match fault:
        case "truncate":
            response.end_stream()
        case "cut":
            response.cut()
        case "stall":
            await asyncio.Event().wait()
        case "pings":
            while True:
                await response.send([b": ping\n\n"])
                await asyncio.sleep(PING_INTERVAL)


async def play_whole(wire: WireFormat, response: HttpResponse) -> None:
    reply = wire.reply
    if reply.hold:
        await reply.hold.wait()
    if reply.delay:
        await asyncio.sleep(reply.delay * len(wire.chunks[1:]))
    body = json.dumps(wire.whole()).encode()
    match reply.fault:
        case None:
            response.whole(200, body)
        case Fault() as fault:
            play_fault(fault, type(wire), response)
        case "truncate":
            response.whole(200, body[: len(body) // 2])
        case "cut":
            response.cut()
        case "stall" | "pings":
            await asyncio.Event().wait()
