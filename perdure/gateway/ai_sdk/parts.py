"""The chunks of a UI message's parts, and of one step that is sent whole or as it grows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pydantic_core import to_json

from perdure.gateway.threads.events import ShownCall, as_data, call_of, with_calls
from perdure.protocol import content as c
from perdure.protocol.messages import Message

Chunk: TypeAlias = dict[str, Any]

# The browser knows none of these tools, and must not run them.
_FLAGS = {"dynamic": True, "providerExecuted": True}
_FORBIDDEN_KEY = re.compile(rb'"(__proto__|constructor)":')
_ANY_FILE = "application/octet-stream"
_REFUSAL = {"providerMetadata": {"perdure": {"refusal": True}}}


def readable(value: object) -> object:
    """Return data that the client can parse. It gives up the stream over certain keys."""
    json = to_json(value)
    return json.decode() if _FORBIDDEN_KEY.search(json) else value


def input_start(call: ShownCall) -> Chunk:
    return {"type": "tool-input-start", "toolCallId": call.id, "toolName": call.name, **_FLAGS}


def input_available(call: ShownCall) -> Chunk:
    given = call.arguments
    value = as_data(given.strip() or "{}") if isinstance(given, str) else given
    return {**input_start(call), "type": "tool-input-available", "input": readable(value)}


@dataclass
class Part:
    """The chunk that opens a part, and the text or the call that follows it."""

    opening: Chunk
    text: list[str] = field(default_factory=list)
    call: ShownCall | None = None


def _parts_of(message: Message) -> list[Part]:
    return [part for content, call in with_calls(message) for part in _parts(content, call)]


def _parts(content: c.Content, call: ShownCall | None = None) -> Iterator[Part]:
    if call:
        yield Part(input_start(call), call=call)
    match content:
        case c.TextContent() if content.text:
            yield Part(
                {"type": "text-start", **(_REFUSAL if content.is_refusal else {})}, [content.text]
            )
        case c.TextReasoningContent() if content.text:
            yield Part({"type": "reasoning-start"}, [content.text])
        case c.DataContent() | c.UriContent():
            yield Part(
                {"type": "file", "url": content.uri, "mediaType": content.media_type or _ANY_FILE}
            )
        case c.HostedFileContent():
            yield Part(_document(content.file_id, content.name, content.media_type))
        case c.ErrorContent():
            yield Part({"type": "data-error", "data": {"message": content.message}})
        case c.ImageGenerationToolResultContent():
            for output in content.outputs:
                yield from () if isinstance(output, c.ErrorContent) else _parts(output)


def _sources(message: Message) -> list[Chunk]:
    """Return what the message cites, once each."""
    found: dict[str, Chunk] = {}
    for note in (note for content in message.contents for note in content.annotations):
        # A page makes a link of a source-url, so a `javascript:` URL must not become one.
        if note.url and note.url.lower().startswith(("http://", "https://")):
            title = {"title": note.title} if note.title else {}
            link = {"type": "source-url", "sourceId": note.url, "url": note.url, **title}
            found.setdefault(note.url, link)
        elif name := note.file_id or note.url or note.title:
            found.setdefault(name, _document(name, note.title))
    return list(found.values())


def _document(id: str, title: str | None, media_type: str | None = None) -> Chunk:
    about = {"title": title or id, "mediaType": media_type or _ANY_FILE}
    return {"type": "source-document", "sourceId": id, **about}


class ShownStep:
    """What the client has of a step.

    `extend` only guesses how fragments join. The fold decides, and `show` corrects a wrong guess.
    """

    def __init__(self, number: int) -> None:
        self._number = number
        self._is_started = False
        self._shown: list[Part] = []
        self._calls: set[str] = set()
        self._open: Part | None = None
        self._previous: c.Content | None = None

    def extend(self, fragment: c.Content) -> Iterator[Chunk]:
        previous, self._previous = self._previous, fragment
        for part in _parts(fragment, call_of(fragment)):
            if part.call:
                if part.call.id not in self._calls:
                    yield from self._add(part)
                if isinstance(delta := part.call.arguments, str) and delta:
                    yield {
                        "type": "tool-input-delta",
                        "toolCallId": part.call.id,
                        "inputTextDelta": delta,
                    }
            elif self._open and self._open.opening == part.opening and _joins(previous, fragment):
                yield self._write(self._open, part.text[0])
            else:
                yield from self._add(part)

    def show(self, message: Message) -> Iterator[Chunk]:
        """Send what the client lacks of the message, after taking back what is not in it."""
        parts = _parts_of(message)
        if len(parts) < len(self._shown) or not all(map(self._leads_to, self._shown, parts)):
            self._shown, self._calls, self._open = [], set(), None
            yield {"type": "reset-step"}
        if self._open:
            sent, whole = "".join(self._open.text), parts[len(self._shown) - 1].text[0]
            if rest := whole[len(sent) :]:
                yield self._write(self._open, rest)
        for part in parts[len(self._shown) :]:
            yield from self._add(part)

    def finish(self, message: Message) -> Iterator[Chunk]:
        yield from self.show(message)
        yield from self._start()
        yield from self._close_text()
        yield from (input_available(call) for _, call in with_calls(message) if call)
        yield from _sources(message)
        yield {"type": "finish-step"}

    def _leads_to(self, shown: Part, part: Part) -> bool:
        sent, whole = "".join(shown.text), "".join(part.text)
        fits = whole.startswith(sent) if shown is self._open else whole == sent
        return fits and shown.opening == part.opening

    def _start(self) -> Iterator[Chunk]:
        # A retry goes on in the same step: a second marker would stay on the page.
        if not self._is_started:
            self._is_started = True
            yield {"type": "start-step"}

    def _add(self, part: Part) -> Iterator[Chunk]:
        yield from self._start()
        yield from self._close_text()
        self._shown.append(shown := Part(part.opening))
        if part.call:
            self._calls.add(part.call.id)
        if part.text:
            self._open = shown
            yield {**part.opening, "id": self._text_id}
            yield self._write(shown, part.text[0])
        else:
            yield dict(part.opening)

    def _write(self, part: Part, text: str) -> Chunk:
        part.text.append(text)
        return {**self._about(part, "delta"), "delta": text}

    def _close_text(self) -> Iterator[Chunk]:
        if part := self._open:
            self._open = None
            yield self._about(part, "end")

    def _about(self, part: Part, event: str) -> Chunk:
        return {"type": part.opening["type"].replace("start", event), "id": self._text_id}

    @property
    def _text_id(self) -> str:
        return f"{self._number}.{len(self._shown)}"


def _joins(previous: c.Content | None, fragment: c.Content) -> bool:
    ids = {getattr(content, "id", None) for content in (previous, fragment)} - {None}
    return previous is not None and previous.type == fragment.type and len(ids) < 2
