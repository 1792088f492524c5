"""Reading a provider's answer: from bytes to events, and from events to updates."""

import asyncio
import json
import secrets
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, Protocol

import httpx2
from pydantic_core import from_json

from perdure.protocol import marks
from perdure.protocol.content import AnyContent, TextContent
from perdure.protocol.errors import explain
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import preview
from perdure.providers.bodies import Object
from perdure.providers.crowding import paced
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, StreamError
from perdure.timings import TIMINGS

CONNECT_TIMEOUT = 10.0
DEFAULT_IDLE_TIMEOUT = 300.0
# Reading an event of the wrong shape raises one of these. Validating each event first would add
# work for every token.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

KEEP_DELTAS = "perdure-keep-deltas"
"""With this header no deltas are joined, so that a scripted test's updates never vary."""
MAX_EVENT_BYTES = 256 * 2**20
_EVENT_STREAM = {"content-type": "text/event-stream"}
_BLANK_LINES = (b"\n\n", b"\r\n\r\n")
_END_OF_READ = "end-of-read"
_END_OF_READ_EVENT = f"event:{_END_OF_READ}\n\n".encode()

AsEvent = Callable[[Any], object]
"""Turns an answer that came as JSON, and not as a stream, into an event for the API's parser."""


class Parser(Protocol):
    """One API's events, turned into the fragments of one message. It does no I/O."""

    done: bool
    """Whether the terminal event has come."""

    def feed(self, data: str) -> Sequence[AnyContent] | AgentResponseUpdate:
        """The fragments in one event, or a whole update. Raises StreamError for an error."""

    def finish(self) -> AgentResponseUpdate | None:
        """The last update, or None if the answer isn't complete."""


TextDelta = tuple[object, Object, str]
"""What an event adds text to, the object in the event that has the text, and its key there."""


class JoiningParser(ABC):
    """A parser that takes neighbouring deltas of one text as a single event.

    Each update costs far more than an event, in the worker, in the store and in every subscriber.
    """

    @abstractmethod
    def feed(self, data: str | Object) -> Sequence[AnyContent]:
        """The fragments in one event, which may have been decoded already."""

    @abstractmethod
    def text_delta(self, event: Object) -> TextDelta | None:
        """Where the event has its text, or None unless adding that text is all that it does."""

    def joined(self, read: list[str]) -> Iterator[str | Object]:
        """The events of one read. The first delta of each series gets the text of the whole."""
        first: Object = {}
        series: TextDelta | None = None
        for data in read:
            try:
                event = from_json(data)
                delta = None if event.get("error") else self.text_delta(event)
                text = delta[1][delta[2]] if delta else None
            except MALFORMED:  # `feed` is more lenient, and says what is wrong.
                event, delta, text = data, None, None
            if type(text) is not str:
                delta = None
            if series and delta and series[0] == delta[0]:
                series[1][series[2]] += text
                continue
            if series:
                yield first
            first, series = event, delta
            if not series:
                yield event
        if series:
            yield first


async def read_updates(
    response: httpx2.Response,
    parser: Parser,
    classifier: ErrorClassifier,
    idle_timeout: float,
    as_event: AsEvent | None = None,
) -> AsyncGenerator[AgentResponseUpdate, None]:
    """Yield the updates in a response's body. Every failure is a ModelError."""
    join: Callable[[list[str]], Iterator[Any]] = iter
    if isinstance(parser, JoiningParser) and KEEP_DELTAS not in response.headers:
        join = parser.joined
    async with aclosing(_reads(response, classifier, idle_timeout, as_event)) as reads:
        try:
            async for events in reads:
                for data in join(events):
                    parsed = parser.feed(data)
                    if isinstance(parsed, AgentResponseUpdate):
                        yield parsed
                    elif parsed:
                        yield AgentResponseUpdate(role="assistant", contents=list(parsed))
                    if parser.done:
                        break
                if parser.done:
                    break
            last = parser.finish()
        except StreamError as error:
            raise classifier.refused(error.body) from None
        except MALFORMED as error:
            raise classifier.broke("network", f"an event was garbled ({explain(error)})") from None
        if last is None:
            raise classifier.broke("network", "the stream ended before the answer was complete")
        # A connection can be reused only after its response has been read to the end.
        with suppress(ModelError, TimeoutError):
            async with asyncio.timeout(TIMINGS.response_drain):
                async for _ in reads:
                    pass
    yield last


async def _reads(
    response: httpx2.Response,
    classifier: ErrorClassifier,
    idle_timeout: float,
    as_event: AsEvent | None,
) -> AsyncGenerator[list[str], None]:
    """Yield the data of a response's events, with those that arrived together in one list.

    The body's first character tells its format. The vendors' SDKs ignore `Content-Type`, so
    compatible servers label streams as JSON or as plain text, and JSON errors as streams.
    """
    chunks, opening, is_marked = response.aiter_bytes(), b"", False

    async def marked(pace: Callable[[bytes], None]) -> AsyncIterator[bytes]:
        """The body, with an event of our own after the whole events of a read that has several."""
        nonlocal is_marked
        chunk: bytes | None = opening
        while chunk is not None:
            pace(chunk)
            end = _end_of_events(chunk)
            is_marked = end > 0
            yield b"".join((chunk[:end], _END_OF_READ_EVENT, chunk[end:])) if end else chunk
            chunk = await anext(chunks, None)
        is_marked = False
        yield b"\n\n"  # Some servers leave out the blank line after their last event.

    try:
        async for chunk in chunks:
            opening = (opening + chunk).removeprefix(BOM_UTF8).lstrip()
            if not BOM_UTF8.startswith(opening):
                break
        if not opening.startswith((b"{", b"[", b"<")):
            with paced(response) as pace:
                body = httpx2.Response(200, headers=_EVENT_STREAM, content=marked(pace))
                body.request, events = response.request, []
                async for event in httpx2.EventSource(body, MAX_EVENT_BYTES):
                    if event.data:
                        events.append(event.data)
                    is_marked = is_marked and event.event != _END_OF_READ
                    if events and not is_marked:
                        yield events
                        events = []
            return
        whole = bytearray(opening)
        while len(whole) <= MAX_EVENT_BYTES and (more := await anext(chunks, None)) is not None:
            whole += more
    except Exception as error:
        raise classifier.disconnected(cause_of(error), idle_timeout) from None
    yield _unstreamed(whole, classifier, as_event)


def cause_of(error: Exception) -> BaseException:
    """The HTTP library's error, which says what happened. Anthropic's SDK wraps it."""
    is_wrapped = type(error).__name__ in ("APIConnectionError", "APITimeoutError")
    return (error.__cause__ if is_wrapped else None) or error


def _end_of_events(read: bytes) -> int:
    """Where the last whole event of a read ends, or 0 if the read has no more than one."""
    for blank in _BLANK_LINES:
        if (last := read.rfind(blank)) > read.find(blank):
            return last + len(blank)
    return 0


def _unstreamed(
    body: bytearray, classifier: ErrorClassifier, as_event: AsEvent | None
) -> list[str]:
    """The events that stand for a body of JSON, or of lines of JSON. An error in it is raised."""
    with suppress(*MALFORMED):
        try:
            values = [json.loads(body)]
        except ValueError:
            values = [json.loads(line) for line in body.splitlines() if line.strip()]
        first = values[0][0] if isinstance(values[0], list) else values[0]
        if first.get("error") or "error" in (first.get("type"), first.get("object")):
            raise classifier.refused(first)
        if as_event:
            return [json.dumps(as_event(value)) for value in values]
    raise classifier.broke(
        "provider", "the answer is not an event stream; check the base URL, and that it can stream"
    )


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
