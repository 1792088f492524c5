"""The activity that reads a page of a conversation as text, for the Temporal UI."""

import asyncio
from collections.abc import Iterator, Sequence

from temporalio import activity

from perdure.activities.runtime import Runtime, conversation
from perdure.protocol.markdown import visible
from perdure.protocol.messages import Message
from perdure.protocol.pages import TranscriptPage
from perdure.protocol.transcript_text import MARGIN, transcript_lines
from perdure.readers import StoreReader
from perdure.temporal.failures import gone

PAGE_BYTES = 50_000
"""The UI renders a page by sending it in a URL."""
LINE_OVERHEAD = 10
LINE_LENGTH = 4000


async def read_transcript(runtime: Runtime, wanted: TranscriptPage) -> TranscriptPage:
    """Read the page with that number, or else the last one."""
    reader = StoreReader(runtime.store, activity.info().namespace, wanted.id, "")
    if not await reader.has_run():
        raise gone(wanted.id)
    messages = await runtime.store.transcript_without_files(conversation(wanted.id))
    pages = await asyncio.to_thread(pages_of, messages)
    number = min(wanted.page, len(pages))
    return TranscriptPage(id=wanted.id, page=number, pages=len(pages), lines=pages[number - 1])


def pages_of(messages: Sequence[Message]) -> list[list[str]]:
    """Split a conversation's text. A page that begins within a message repeats its heading."""
    pages: list[list[str]] = [[]]
    heading, room = "", PAGE_BYTES
    for line in _lines(messages):
        is_heading = not line.startswith(MARGIN)
        heading = line if is_heading else heading
        size = len(line.encode()) + LINE_OVERHEAD
        if size > room:
            pages.append([] if is_heading else [f"{heading.removesuffix(':')}, continued:"])
            room = PAGE_BYTES
        pages[-1].append(line)
        room -= size
    return pages


def _lines(messages: Sequence[Message]) -> Iterator[str]:
    """Printable lines that each fit a page. All but the headings begin with the margin."""
    for block in transcript_lines(messages):
        if block[:1].isalpha():
            yield block
            continue
        for line in block.splitlines():
            text = visible(line.removeprefix(MARGIN))
            for start in range(0, len(text) or 1, LINE_LENGTH):
                yield MARGIN + text[start : start + LINE_LENGTH]
