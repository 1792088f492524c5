"""Plays a scripted reply to a client: its pace, its pauses and its faults."""

import asyncio
import json

from perdure.testing.connection import HttpResponse
from perdure.testing.script import Fault, Raw, StreamFault
from perdure.testing.wire import Wire, sse

PING_INTERVAL = 0.05
BURST = 64
"""Chunks per write when there is no delay, so that a long reply lets other streams through."""


def play_fault(fault: Fault, wire: type[Wire], response: HttpResponse) -> None:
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


async def play_stream(wire: Wire, response: HttpResponse) -> None:
    reply, chunks = wire.reply, wire.chunks
    response.start_stream()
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


async def play_whole(wire: Wire, response: HttpResponse) -> None:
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
