"""Reading a provider's answer off the wire."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import suppress
from typing import Protocol

from perdure.protocol.content import AnyContent
from perdure.protocol.errors import explain
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, StreamError
from perdure.providers.sse import EventSplitter

CONNECT_TIMEOUT = 10.0
DEFAULT_IDLE_TIMEOUT = 300.0
_DRAIN_SECONDS = 0.5
_OPENING_BYTES = 65_536
# What reading an event of the wrong shape raises. Checking each shape first would cost every token.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Parser(Protocol):
    """One API's events, turned into the fragments of one message. It does no I/O."""

    done: bool
    """Whether the terminal event has come."""

    def feed(self, data: str) -> Sequence[AnyContent] | AgentResponseUpdate:
        """The fragments in one event, or a whole update. Raises StreamError for an error."""

    def finish(self) -> AgentResponseUpdate | None:
        """The last update, or None if the answer isn't complete."""


async def read_updates(
    chunks: AsyncIterator[bytes], parser: Parser, attempt: ErrorClassifier, idle_timeout: float
) -> AsyncGenerator[AgentResponseUpdate, None]:
    """Yield the updates in a response's body. Every failure is a ModelError."""
    splitter, opening, ended = EventSplitter(), b"", False
    try:
        while not (parser.done or ended):
            try:
                chunk = await anext(chunks, None)
            except Exception as error:
                # Anthropic's SDK wraps the HTTP library's error, which says what happened.
                wrapped = type(error).__name__ in ("APIConnectionError", "APITimeoutError")
                cause = error.__cause__ if wrapped else None
                raise attempt.disconnected(cause or error, idle_timeout) from None
            ended = chunk is None
            if chunk and len(opening) < _OPENING_BYTES:
                opening += chunk[:_OPENING_BYTES]
            for data in splitter.close() if chunk is None else splitter.feed(chunk):
                parsed = parser.feed(data)
                if isinstance(parsed, AgentResponseUpdate):
                    yield parsed
                elif parsed:
                    yield AgentResponseUpdate(role="assistant", contents=list(parsed))
                if parser.done:
                    break
        last = parser.finish()
    except StreamError as error:
        raise attempt.refused(error.body) from None
    except MALFORMED as error:
        if not ended:
            raise attempt.broke("network", f"an event was garbled ({explain(error)})") from None
        last = None
    if last is None:
        raise _unfinished(opening, attempt) from None
    await _drain(chunks)
    yield last


def _unfinished(opening: bytes, attempt: ErrorClassifier) -> ModelError:
    if not opening.lstrip().startswith((b"{", b"[", b"<")):
        return attempt.broke("network", "the stream ended before the answer was complete")
    with suppress(*MALFORMED):
        body = json.loads(opening)
        first = body[0] if isinstance(body, list) else body
        if first.get("error") or "error" in (first.get("type"), first.get("object")):
            return attempt.refused(body)
    return attempt.broke(
        "provider", "the answer is not an event stream; check the base URL, and that it can stream"
    )


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Only a response that was read to its end leaves its connection fit for another request."""
    with suppress(Exception):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in chunks:
                pass
