"""One message of the model as the parts of one step, sent whole or as it grows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from perdure.gateway.ui.tools import Call, Chunk, call_of
from perdure.protocol import content as c
from perdure.protocol.messages import Message

_ANY_FILE = "application/octet-stream"
_REFUSAL = {"providerMetadata": {"perdure": {"refusal": True}}}


@dataclass
class Part:
    """The chunk that opens a part, and the text or the call that follows it."""

    opening: Chunk
    text: list[str] = field(default_factory=list)
    call: Call | None = None


def parts_of(message: Message) -> list[Part]:
    parts: list[Part] = []
    index = len(message.calls)
    for content in message.contents:
        parts += _parts(content, index)
        index += isinstance(content, c.UserInputRequest)
    return parts


def _parts(content: c.Content, index: int = 0) -> Iterator[Part]:
    if call := call_of(content, index):
        yield Part(call.start(), call=call)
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


def sources(message: Message) -> list[Chunk]:
    """What the message cites, once each."""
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


class Step:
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
        for part in _parts(fragment):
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

    def show(self, parts: list[Part]) -> Iterator[Chunk]:
        """Send what the client lacks of these parts, after taking back what isn't among them."""
        if len(parts) < len(self._shown) or not all(map(self._leads_to, self._shown, parts)):
            self._shown, self._calls, self._open = [], set(), None
            yield {"type": "reset-step"}
        if self._open:
            sent, whole = "".join(self._open.text), parts[len(self._shown) - 1].text[0]
            if rest := whole[len(sent) :]:
                yield self._write(self._open, rest)
        for part in parts[len(self._shown) :]:
            yield from self._add(part)

    def finish(self, parts: list[Part], closing: Iterable[Chunk]) -> Iterator[Chunk]:
        yield from self.show(parts)
        yield from self._start()
        yield from self._close_text()
        yield from (part.call.available() for part in parts if part.call)
        yield from closing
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
    return type(previous) is type(fragment) and len(ids) < 2
