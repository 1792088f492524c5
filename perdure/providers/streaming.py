"""Reading a provider's answer: from bytes to events, and from events to updates."""

import asyncio
import json
import secrets
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

from perdure.protocol import marks
from perdure.protocol.content import AnyContent, TextContent
from perdure.protocol.errors import explain
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, StreamError
from perdure.timings import TIMINGS

CONNECT_TIMEOUT = 10.0
DEFAULT_IDLE_TIMEOUT = 300.0
_OPENING_BYTES = 65_536
# Reading an event of the wrong shape raises one of these. Validating each event first would add
# work for every token.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

MAX_EVENT_BYTES = 256 * 2**20


class Parser(Protocol):
    """One API's events, turned into the fragments of one message. It does no I/O."""

    done: bool
    """Whether the terminal event has come."""

    def feed(self, data: str) -> Sequence[AnyContent] | AgentResponseUpdate:
        """The fragments in one event, or a whole update. Raises StreamError for an error."""

    def finish(self) -> AgentResponseUpdate | None:
        """The last update, or None if the answer isn't complete."""


async def read_updates(
    chunks: AsyncIterator[bytes], parser: Parser, classifier: ErrorClassifier, idle_timeout: float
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
                raise classifier.disconnected(cause or error, idle_timeout) from None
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
        raise classifier.refused(error.body) from None
    except MALFORMED as error:
        if not ended:
            raise classifier.broke("network", f"an event was garbled ({explain(error)})") from None
        last = None
    if last is None:
        raise _unfinished(opening, classifier) from None
    await _drain(chunks)
    yield last


def _unfinished(opening: bytes, classifier: ErrorClassifier) -> ModelError:
    if not opening.lstrip().startswith((b"{", b"[", b"<")):
        return classifier.broke("network", "the stream ended before the answer was complete")
    with suppress(*MALFORMED):
        body = json.loads(opening)
        first = body[0] if isinstance(body, list) else body
        if first.get("error") or "error" in (first.get("type"), first.get("object")):
            return classifier.refused(body)
    return classifier.broke(
        "provider", "the answer is not an event stream; check the base URL, and that it can stream"
    )


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Read the response to its end, because only then can its connection be reused."""
    with suppress(Exception):
        async with asyncio.timeout(TIMINGS.response_drain):
            async for _ in chunks:
                pass


async def streamed(
    chunks: AsyncIterator[bytes], to_event: Callable[[Any], object]
) -> AsyncGenerator[bytes, None]:
    """An event stream passes as it is. A whole answer, or lines of JSON, become events."""
    opening = b""
    async for chunk in chunks:
        opening = (opening + chunk).lstrip()
        if not BOM_UTF8.startswith(opening):
            break
    if not opening.removeprefix(BOM_UTF8).startswith(b"{"):
        yield opening
    else:
        body = bytearray(opening)
        while len(body) <= MAX_EVENT_BYTES and (more := await anext(chunks, None)) is not None:
            body += more
        yield _reframed(bytes(body), to_event)
    async for chunk in chunks:
        yield chunk


def _reframed(body: bytes, to_event: Callable[[Any], object]) -> bytes:
    """Turn a JSON body into events. Any other body is unchanged, and the reader reports it."""
    with suppress(*MALFORMED):
        try:
            values = [json.loads(body)]
        except ValueError:
            values = [json.loads(line) for line in body.splitlines() if line.strip()]
        return b"".join(b"data: %b\n\n" % json.dumps(to_event(value)).encode() for value in values)
    return body


class EventSplitter:
    """Splits the bytes of a server-sent event stream into each event's data.

    The SDKs' decoders are not used, for three reasons. One reader serves every provider, including
    those below the AI SDK. It accepts what compatible servers send, such as an `error:` field or
    a last event with no blank line after it. And it limits the size of an event.

    Event names are ignored, because every provider repeats them in the data.
    """

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        """The events that this chunk completes. Raises ValueError if one outgrows the limit."""
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest

        events = []
        for line in lines:
            if line.startswith((b"data:", BOM_UTF8 + b"data:")):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
                self._size += len(line)
            elif line.startswith(b"error:"):  # llama.cpp's server sends errors this way.
                self._data.append(b'{"error":%s}' % line.partition(b":")[2])
                self._size += len(line)
            elif not line and self._data:
                if data := b"\n".join(self._data):
                    events.append(data.decode(errors="replace"))
                self._data, self._size = [], 0
        if self._size + len(self._line) > MAX_EVENT_BYTES:
            raise ValueError(f"an event is larger than {MAX_EVENT_BYTES // 2**20} MiB")
        return events

    def close(self) -> list[str]:
        """The last event, if no blank line ended it. It may have been cut short."""
        return self.feed(b"\n\n\n")


class Growing:
    """A string that arrives in deltas, which may split a surrogate pair."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._held = ""

    def add(self, delta: str) -> str:
        """Add a delta, and return the text that is ready to pass on."""
        text, self._held = self._held + delta, ""
        if text and "\ud800" <= text[-1] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        if text:
            self.pieces.append(text)
        return text

    def flush(self) -> str:
        """Return the first half of a surrogate pair whose second half never came."""
        held, self._held = self._held, ""
        return held

    def rest(self, whole: str) -> str | None:
        """What `whole` adds to the text passed on, or None if it contradicts that text."""
        sent, final = (
            s.encode("utf-16-le", "surrogatepass") for s in ("".join(self.pieces), whole)
        )
        if not final.startswith(sent):
            return None
        return final[len(sent) :].decode("utf-16-le", "replace")


class CallIds:
    """Gives each call of a message a unique id, which is the provider's if that is usable."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._taken)

    def claim(self, given: object) -> str:
        call_id = str(given or "")
        if not call_id.strip() or call_id in self._taken:
            call_id = f"call_{secrets.token_hex(12)}"
        self._taken.add(call_id)
        return call_id


def arguments_text(arguments: object) -> str:
    """Arguments as JSON text. Some servers send an object, or null."""
    if isinstance(arguments, str | None):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def name_in(fields: Mapping[str, Any], key: str) -> str | None:
    """An id or a name that only describes the answer, so one that isn't text is ignored."""
    name = fields.get(key)
    return preview(name, 200) if name and isinstance(name, str) else None


def refusal(text: str) -> TextContent:
    return TextContent(text=text, additional_properties=marks.OUTPUT_KIND.properties("refusal"))
