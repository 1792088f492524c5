"""Showing a model only the start and the end of a large result, and the tool that reads the rest.

The transcript keeps the whole result, and `read_result` reads in it. A message's limit is the
number of characters that the model is shown of its result. A mark in the transcript records it, so
later steps, turns and forks show the same excerpt, and the provider's prompt cache stays valid.
"""

import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

import regex
from pydantic import Field

from perdure.activities.tools.results import InvalidArguments
from perdure.agents.patterns import MAX_PATTERN_LENGTH, search_pattern
from perdure.agents.tool import Tool
from perdure.calling import call_user
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
)
from perdure.protocol.messages import Message, results_in
from perdure.protocol.values import get_namespaced_value, preview
from perdure.store.transcripts import Outline, Transcript

READER = "read_result"
AFTER_OVERFLOW = (8000, 2000)
"""The limits that are tried in turn when the provider reports an overflow."""
MAX_LIMIT = 8000
MIN_LIMIT = 600
ROOM_PER_TOKEN = 2.4
"""New results may take 80% of the free tokens, and a token of data has about three characters."""
HUGE = 1_000_000
"""A provider may refuse a result of this many characters without calling it an overflow."""

LimitsById = Mapping[str, int]

MIN_PAGE = 1000
NOTE_LENGTH = 250
"""The part of a page that is kept for the remarks around its text."""
SEARCH_SECONDS = 5.0
STRIDE = 100_000
OVERLAP = 20_000
"""A search reads a stride at a time, which bounds its memory. A longer match can be missed."""
AROUND_MATCH = 200


class Shortened(NamedTuple):
    """A result of which the model is shown `limit` characters."""

    message_id: str
    result: Outline
    limit: int


def to_fit(window: Sequence[Message], known: LimitsById, free_tokens: float) -> dict[str, int]:
    """Limits that make room for the results that the model has not seen. The largest go first."""
    answers = (i for i in reversed(range(len(window))) if is_answer(window[i]))
    sizes = _sizes(window[next(answers, 0) :], known)
    room = int(free_tokens * ROOM_PER_TOKEN)
    excess = sum(sizes.values()) - room
    if excess <= 0 or not sizes:
        return {}
    limit = min(max(room // (2 * len(sizes)), MIN_LIMIT), MAX_LIMIT)
    limits = {}
    for message_id, size in sorted(sizes.items(), key=lambda item: -item[1]):
        if excess > 0 and size > limit:
            limits[message_id] = limit
            excess -= size - limit
    return limits


def after_overflow(window: Sequence[Message], known: LimitsById, level: int) -> dict[str, int]:
    """The limits of a `level`, from 1, for each result that they would at least halve."""
    limits: dict[str, int] = {}
    for limit in AFTER_OVERFLOW[:level]:
        sizes = _sizes(window, {**known, **limits})
        limits |= {message_id: limit for message_id, size in sizes.items() if size >= 2 * limit}
    return limits


def shows_huge_result(window: Sequence[Message], limits: LimitsById) -> bool:
    return any(size > HUGE for size in _sizes(window, limits).values())


def is_answer(message: Message) -> bool:
    return message.role == "assistant" and not message.input_id


def _sizes(messages: Sequence[Message], limits: LimitsById) -> dict[str, int]:
    """How many characters of results each message shows the model.

    A result that goes to the model's program takes no room, and the program needs all of it.
    """
    sizes = {}
    by_program: set[str] = set()
    for message in messages:
        if message.role == "assistant":
            by_program = {call.call_id for call in message.calls if _is_by_program(call)}
        results = [result for result in results_in(message) if result.call_id not in by_program]
        if message.message_id and results:
            limit = limits.get(message.message_id)
            lengths = (len(result.text) for result in results)
            sizes[message.message_id] = sum(min(length, limit or length) for length in lengths)
    return sizes


def _is_by_program(call: FunctionCallContent) -> bool:
    match get_namespaced_value(call.additional_properties, "openai", "item"):
        case {"caller": {"type": "program"}}:
            return True
    return False


def shortened(transcript: Transcript, limits: LimitsById) -> dict[str, Shortened]:
    """The results that exceed their limits, by the id that the model reads them with.

    That is the call's id. Some servers use one again, so a repeated id gets a number.
    """
    found: dict[str, Shortened] = {}
    for message_id, limit in limits.items():
        for result in transcript.state.outlines.get(message_id, ()):
            if result.length > limit:
                is_repeated = result.call_id in found
                name = f"{result.call_id}#{len(found) + 1}" if is_repeated else result.call_id
                found[name] = Shortened(message_id, result, limit)
    return found


def shown(transcript: Transcript, limits: LimitsById, reader_name: str) -> list[Message]:
    """The window with excerpts in place of large results. The named tool reads on.

    An excerpt whose limit is recorded is made once, so the conversion cache recognizes it too.
    """
    if not limits:
        return list(transcript.window)
    every = cache(lambda: shortened(transcript, limits))

    def show(message: Message) -> Message:
        message_id = message.message_id or ""
        if message_id not in limits:
            return message
        key = (message_id, limits[message_id], reader_name)
        if known := transcript.excerpts.get(key):
            return known
        own = {name: item for name, item in every().items() if item.message_id == message_id}
        short = _with_excerpts(message, own, reader_name)
        if transcript.state.shortened.get(message_id) == limits[message_id]:
            transcript.excerpts[key] = short
        return short

    return list(map(show, transcript.window))


def _with_excerpts(message: Message, results: Mapping[str, Shortened], reader_name: str) -> Message:
    contents: list[Content] = list(message.contents)
    for name, (_, result, limit) in results.items():
        whole = text_in(message, result)
        text = excerpt(whole, limit, name, reader_name)
        if result.place is None:
            contents = _with_text(contents, message.text.removesuffix(whole) + text)
            continue
        content = contents[result.place]
        assert isinstance(content, FunctionResultContent)
        items = _with_text(content.items, text) if content.items else []
        contents[result.place] = content.model_copy(update={"result": text, "items": items})
    return message.model_copy(update={"contents": contents})


def text_in(message: Message, outline: Outline) -> str:
    """The whole text of one of the message's results."""
    text = next(result.text for result in results_in(message) if result.place == outline.place)
    return text.removeprefix(introduction(outline.call_id)) if outline.place is None else text


def introduction(call_id: str) -> str:
    """What precedes a background call's result. Offsets and line numbers don't count it."""
    return f"The background call {call_id} has ended. Its result follows.\n\n"


def _with_text(contents: Sequence[Content], text: str) -> list[Content]:
    return [TextContent(text=text), *(c for c in contents if not isinstance(c, TextContent))]


def excerpt(text: str, limit: int, call_id: str, reader_name: str) -> str:
    """The start, a note and the end. Only a limit too small for the note is exceeded."""
    lines = text.count("\n") + (not text.endswith("\n"))

    def note(offset: int) -> str:
        return (
            f"\n[The middle is left out. The whole result has {len(text)} characters in {lines} "
            f'lines. Call {reader_name}(call_id="{call_id}", offset={offset}) to read on, or '
            "give it a pattern to search.]\n"
        )

    half = max(limit - len(note(limit)), limit // 2) // 2
    return f"{text[:half]}{note(half)}{text[len(text) - half :]}"


def reader(
    transcript: Transcript, fetch: Callable[[str], Awaitable[Message]], taken: Collection[str]
) -> Tool[..., Any]:
    """The tool for one conversation. It gives way to a user's tool whose name is `taken`."""

    async def read_result(
        call_id: str,
        offset: Annotated[int, Field(ge=0)] = 0,
        pattern: Annotated[str, Field(max_length=MAX_PATTERN_LENGTH)] = "",
    ) -> str:
        """Read or search a tool's result of which you were shown only a part.

        Args:
            call_id: The id that the shortened result names.
            offset: The character at which to start reading or searching.
            pattern: A regular expression, to list the lines that match. Begin it with (?i) to
                ignore case. Leave it out to read a page.
        """
        readable = shortened(transcript, transcript.state.shortened)
        if not (found := readable.get(call_id.strip())):
            latest = ", ".join(list(readable)[-20:]) or "none"
            reason = f"No shortened result has the id {preview(call_id)!r}"
            raise InvalidArguments(f"{reason}. The latest are: {latest}.")
        text = text_in(await fetch(found.result.id), found.result)
        size = max(found.limit, MIN_PAGE) - NOTE_LENGTH
        if offset >= len(text):
            raise InvalidArguments(f"The offset is past the result's {len(text)} characters.")
        # Either takes long on a large text, and `call_user` gives it a thread.
        read = partial(search, text, pattern) if pattern else partial(page, text)
        return str(await call_user(read, offset, size, name=name))

    name = READER
    while name in taken:
        name = f"perdure_{name}"
    return Tool(read_result, name=name, retry_safe=True)


def page(text: str, offset: int, size: int) -> str:
    end = min(offset + size, len(text))
    line = text.count("\n", 0, offset) + 1
    onward = f"Read on with offset={end}." if end < len(text) else "This is the end."
    heading = f"[Characters {offset} to {end} of {len(text)}, from line {line}. {onward}]"
    return f"{heading}\n{text[offset:end]}"


class _OutOfTime(Exception):
    """A search has used up its time, and has found every match before `offset`."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


def search(text: str, pattern: str, offset: int, size: int, seconds: float = SEARCH_SECONDS) -> str:
    """The matching lines from `offset` on, as many as fit in `size` characters."""
    compiled, note = search_pattern(pattern)
    rows = [note] if note else []
    line, counted, ending = 1, 0, "[No matches.]"
    try:
        for start, end in _matches(text, compiled, offset, time.monotonic() + seconds):
            line += text.count("\n", counted, start)
            counted = start
            row = f"line {line}, offset {start}: {text[start:end]}"
            size -= len(row) + 1
            if size < 0:
                ending = f"[There are more matches. Search on with offset={start}.]"
                break
            rows.append(row)
            ending = "[No more matches.]"
    except _OutOfTime as stop:
        ending = f"[The search ran out of time at offset={stop.offset}. Try a simpler pattern.]"
    return "\n".join([*rows, ending])


def _matches(
    text: str, pattern: regex.Pattern[str], position: int, deadline: float
) -> Iterator[tuple[int, int]]:
    """The span of each matching line. Of a long line, it is only the part around the match."""
    earliest = position
    while position < len(text):
        stride_end = position + STRIDE
        seconds = max(deadline - time.monotonic(), 0)
        try:
            match = pattern.search(
                text, position, stride_end + OVERLAP, concurrent=True, timeout=seconds
            )
        except (TimeoutError, MemoryError):
            raise _OutOfTime(position) from None
        if match is None or match.start() >= stride_end:
            position = stride_end
        else:
            first = max(match.start() - AROUND_MATCH, earliest)
            last = min(match.start() + 2 * AROUND_MATCH, len(text))
            start = max(text.rfind("\n", first, match.start()) + 1, first)
            line_end = text.find("\n", match.start(), last)
            yield start, last if line_end < 0 else line_end
            # A match that the end of the span has cut is found again, in the next span.
            position = line_end + 1 if line_end >= 0 else match.start() + AROUND_MATCH
            earliest = position
        if position < len(text) and time.monotonic() >= deadline:
            raise _OutOfTime(position)
