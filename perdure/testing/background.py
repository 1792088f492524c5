"""A background response: it is generated whether or not a client is connected."""

import asyncio
import json
from collections.abc import Callable, Iterable

from perdure.testing.playback import HttpResponse, play_stream_fault
from perdure.testing.responses import ResponsesWire
from perdure.testing.script import Fault
from perdure.testing.wire import Json, Rejected


class Generation:
    """One background response of a `ScriptedProvider`.

    Public members: `id`, `status`, `cursors`, `polls`, `expired`, `outage`, `drop`.

    Attributes:
        status: `in_progress`, `completed`, `incomplete`, `failed` or `cancelled`.
        cursors: The `starting_after` of each request to stream it again, or None if it had none.
        polls: How often it was retrieved without streaming.
        expired: Set it to refuse streaming again, as OpenAI does after five minutes.
        outage: Set it to answer every later request about this response with that fault.
    """

    def __init__(self, wire: ResponsesWire, on_change: Callable[[], None]) -> None:
        self.id = wire.id
        self.status = "in_progress"
        self.cursors: list[int | None] = []
        self.polls = 0
        self.expired = False
        self.outage: Fault | None = None
        self._wire, self._on_change = wire, on_change
        self._events: list[bytes] = []  # An event's sequence number is its index.
        self._text_end: int | None = None
        self._changed = asyncio.Event()
        self._drops = 0
        self._task = asyncio.create_task(self._generate())

    def drop(self) -> None:
        """Cut the connections that are streaming it now."""
        self._drops += 1
        self._add()

    async def _generate(self) -> None:
        wire, reply = self._wire, self._wire.reply
        self._add([*wire.opening(), *map(wire.delta, wire.chunks[:1])])
        if reply.hold:
            await reply.hold.wait()
        for chunk in wire.chunks[1:]:
            await asyncio.sleep(reply.delay)
            self._add([wire.delta(chunk)])
        self._text_end = len(self._events)
        if isinstance(reply.fault, Fault):
            self.status = "failed"
            self._add(wire.failure(reply.fault))
        else:
            self.status = wire.whole()["status"]
            self._add([*wire.rest(), *wire.ending()])

    def _add(self, events: Iterable[bytes] = ()) -> None:
        self._events += events
        self._changed.set()
        self._changed.clear()
        self._on_change()

    async def play_creation(self, response: HttpResponse) -> None:
        """A reply's stream fault befalls only this first connection."""
        fault = self._wire.reply.fault
        if not self._wire.request.body.get("stream"):
            self._play_state(response)
        elif await self._stream(response, 0, only_text=isinstance(fault, str)):
            await play_stream_fault(fault if isinstance(fault, str) else "truncate", response)

    async def play_retrieval(self, query: dict[str, str], response: HttpResponse) -> None:
        if query.get("stream") != "true":
            self.polls += 1
            self._play_state(response)
            return
        cursor = int(query["starting_after"]) if "starting_after" in query else None
        self.cursors.append(cursor)
        if self.expired:
            raise Rejected("This response is more than 5 minutes old and can't be streamed.")
        if await self._stream(response, 0 if cursor is None else cursor + 1):
            response.end_stream()

    def play_cancel(self, response: HttpResponse) -> None:
        if self.status not in ("in_progress", "cancelled"):
            raise Rejected(f"Cannot cancel a {self.status} response.")
        self._task.cancel()
        self.status = "cancelled"
        self._add()
        self._play_state(response)

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.result()

    async def _stream(self, response: HttpResponse, start: int, only_text: bool = False) -> bool:
        """Send events as they come. False if the connection was dropped."""
        drops = self._drops
        response.start_stream()
        while drops == self._drops:
            if events := self._events[start : self._text_end if only_text else None]:
                start += len(events)
                await response.send(events)
            elif self.status == "in_progress":
                await self._changed.wait()
            else:
                return True
        response.cut()
        return False

    def _play_state(self, response: HttpResponse) -> None:
        response.whole(200, json.dumps(self._state()).encode())

    def _state(self) -> Json:
        wire = self._wire
        if self.status == "failed" and isinstance(wire.reply.fault, Fault):
            return wire.failed(wire.reply.fault)
        if self.status in ("completed", "incomplete"):
            return wire.whole()
        return wire.envelope(self.status)
