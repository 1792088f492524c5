"""The built-in tool with which a model pages and searches in a result that was shortened."""

import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import partial
from typing import Annotated, Any

import regex
from pydantic import Field

from perdure.activities.tools import excerpts
from perdure.activities.tools.results import InvalidArguments
from perdure.agents.tool import Tool
from perdure.calling import call_user
from perdure.protocol.messages import Message
from perdure.protocol.values import preview
from perdure.store.transcripts import Transcript

MIN_PAGE = 1000
NOTE_LENGTH = 250
"""The part of a page that is kept for the remarks around its text."""
SEARCH_SECONDS = 5.0
MAX_PATTERN_LENGTH = 1000
MAX_UNROLLED = 200_000
"""The `regex` package unrolls counted repeats when it compiles, and that has no timeout."""
STRIDE = 100_000
OVERLAP = 20_000
"""A search reads a stride at a time, which bounds its memory. A longer match can be missed."""
AROUND_MATCH = 200

_COUNT = regex.compile(r"(\)?)\{(\d+)")
_VERBOSE_FLAG = regex.compile(r"\(\?[a-zA-Z01]*x")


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
        readable = excerpts.shortened(transcript, transcript.shortened)
        if not (found := readable.get(call_id.strip())):
            latest = ", ".join(list(readable)[-20:])
            reason = f"No shortened result has the id {preview(call_id)!r}"
            raise InvalidArguments(f"{reason}. The latest are: {latest}.")
        text = excerpts.text_in(await fetch(found.result.id), found.result)
        size = max(found.limit, MIN_PAGE) - NOTE_LENGTH
        if offset >= len(text):
            raise InvalidArguments(f"The offset is past the result's {len(text)} characters.")
        # Either takes long on a large text, and `call_user` gives it a thread.
        read = partial(search, text, pattern) if pattern else partial(page, text)
        return str(await call_user(read, offset, size, name=name))

    name = excerpts.READER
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
    rows = []
    try:
        compiled = _compile(pattern)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        compiled = regex.compile(regex.escape(pattern), cache_pattern=False)
        rows.append(f"[The pattern was searched as plain text: {preview(str(error), 60)}]")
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


def _compile(pattern: str) -> regex.Pattern[str]:
    """Only the counts of groups can nest. In verbose mode, spaces could hide a count."""
    counts = [(group, max(int(digits), 1)) for group, digits in _COUNT.findall(pattern)]
    flat = len(pattern) + sum(count for group, count in counts if not group)
    if flat * math.prod(count for group, count in counts if group) > MAX_UNROLLED:
        raise ValueError("its repeat counts are too large")
    if _VERBOSE_FLAG.search(pattern):
        raise ValueError("the flag x is not supported")
    compiled = regex.compile(pattern, regex.MULTILINE, cache_pattern=False)
    if compiled.flags & regex.REVERSE:
        raise ValueError("the flag r is not supported")
    return compiled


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
