"""A model request as it is stored, in a size that doesn't grow with the transcript.

Its messages are ranges of the transcript's window. Its other settings, and each message that the
window lacks, are parts that a conversation stores once, by hash. An edited message usually stays in
later requests, so these go on from the request before them. Settings that change are stored in
pieces, so that a new line in the instructions or a new tool costs only its own piece.
"""

import json
import re
import zlib
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from functools import partial
from itertools import count, takewhile
from typing import Any, NamedTuple

from pydantic import Field

from perdure.pacing import paced
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.steps import SentRequest
from perdure.protocol.values import Wire
from perdure.store.bodies import Bodies, Body, Span, hashes_in
from perdure.store.database import Database, query
from perdure.store.model_calls import CallRecord, StoredRequest
from perdure.store.transcript_cache import Transcripts
from perdure.store.transcripts import LastRequest, Transcript

Piece = tuple[int, int] | str
"""A range of the window, or the hash of a message."""
MIN_SPAN = 512
MEAN_SPAN = 8192
"""Settings of at most this many bytes are stored whole."""
_BREAK = re.compile(rb'\\n|\. |\}, |, "(tools|options)": ')
_REQUESTS = "FROM model_calls WHERE conversation = ? AND run = ? AND request IS NOT NULL"
_HAS_PART = "SELECT 1 FROM request_parts WHERE conversation = ? AND hash = ?"


class RequestLayout(Wire):
    """The messages are the first `kept` of the call `base`, and then `pieces`.

    The window is that of the transcript at `head`, and `settings` is a hash.
    """

    head: str | None = None
    settings: str
    base: str | None = None
    kept: int = 0
    pieces: list[Piece] = Field(default_factory=list)


async def encode_request(
    database: Database,
    bodies: Bodies,
    transcript: Transcript,
    call: CallRecord,
    settings: bytes,
    messages: Sequence[Message],
) -> tuple[StoredRequest, LastRequest]:
    """What to store, and what the next request can build on once that is stored."""
    window, sent = transcript.window, list(messages)
    encode = partial(bodies.encode, conversation=call.conversation)
    last = transcript.last_request
    if last and last.run != call.run:
        last = None
    layout = RequestLayout(head=transcript.head, settings=bodies.hash(settings))
    parts: dict[str, Body] = {}
    blobs = last.blobs if last else ()
    if not last or last.settings != layout.settings:
        # Most conversations keep their first settings, and one row is the cheapest to write.
        is_first = call.step <= 1 and not transcript.start_of(call.run).position
        if is_first or len(settings) <= MEAN_SPAN:
            parts[layout.settings] = await encode(settings)
        elif not await query(database, _HAS_PART, call.conversation, layout.settings):
            part = await bodies.encode_spans(settings, call.conversation, spans_of(settings), blobs)
            parts[layout.settings], blobs = part, hashes_in(await bodies.unseal(part.data))
    # Lists compare their items by identity first, so this reads no message that is unchanged.
    if is_plain := sent == window:
        layout.pieces = [(0, len(window))]
    else:
        if last and (kept := _shared_start(last.edited, sent)):
            layout.base, layout.kept = last.call, kept
        rest = sent[layout.kept :]
        start = max(len(window) - 2 * len(rest), 0)
        positions = dict(zip(map(id, window[start:]), count(start)))
        for message in rest:
            if (position := positions.get(id(message))) is None:
                text = message.to_json()
                layout.pieces.append(key := bodies.hash(text))
                parts[key] = await encode(text)
            else:
                _add_position(layout.pieces, position)
    stored = StoredRequest(await encode(layout.to_json()), parts)
    return stored, LastRequest(call.run, call.id, layout.settings, [] if is_plain else sent, blobs)


def spans_of(settings: bytes) -> Iterator[Span]:
    """Divide settings into spans to share, most of which a change leaves as they were.

    A span ends with its field, or after a line, a sentence or an object if the checksum of its
    latest bytes is low. So where it ends depends on the text there, and not on its position.
    """
    start = position = 0
    for found in _BREAK.finditer(settings):
        distance, position = found.end() - position, found.end()
        is_long, latest = position - start >= MIN_SPAN, settings[position - MIN_SPAN : position]
        if found[1] or (is_long and zlib.crc32(latest) % MEAN_SPAN < distance):
            if is_long:
                yield start, position
            start = position
    if len(settings) - start >= MIN_SPAN:
        yield start, len(settings)


def _shared_start(earlier: list[Message], later: list[Message]) -> int:
    if later[: len(earlier)] == earlier:
        return len(earlier)
    pairs = zip(earlier, later, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] is pair[1] or pair[0] == pair[1], pairs))


def _add_position(pieces: list[Piece], position: int) -> None:
    if pieces and isinstance(last := pieces[-1], tuple) and last[1] == position:
        pieces[-1] = (last[0], position + 1)
    else:
        pieces.append((position, position + 1))


class _Unfolded(NamedTuple):
    """A layout, together with those that it builds on."""

    layout: RequestLayout
    pieces: dict[int, Piece]
    """By the position at which each begins. A range ends early where the next piece begins."""
    length: int


async def _unfold(bodies: Bodies, layouts: Mapping[str, bytes], call: str) -> _Unfolded:
    """Decode a call's layout, and its bases as far as they are among the `layouts`."""
    chain = [await bodies.load(RequestLayout, layouts[call])]
    while (base := chain[-1].base) and base in layouts:
        chain.append(await bodies.load(RequestLayout, layouts[base]))
    pieces: dict[int, Piece] = {}
    for layout in reversed(chain):
        length = layout.kept
        while pieces and next(reversed(pieces)) >= length:
            pieces.popitem()
        for piece in layout.pieces:
            pieces[length] = piece
            length += 1 if isinstance(piece, str) else len(range(*piece))
    return _Unfolded(chain[0], pieces, length)


async def read_request(
    database: Database, bodies: Bodies, conversation: str, run: str, step: int
) -> SentRequest | None:
    """Return the latest request that this step sent, if the store has one."""
    select = f"SELECT id, step, request {_REQUESTS} AND step <= ? ORDER BY step, started_at"
    rows = await query(database, select, conversation, run, step)
    if not rows or rows[-1][1] != step:
        return None
    layouts = {id: body for id, _, body in rows}
    layout, pieces, length = await _unfold(bodies, layouts, rows[-1][0])
    part = partial(read_part, database, bodies, conversation)
    # An earlier head must not displace the transcript that a worker has cached for the next step.
    window = (await Transcripts(database, bodies).load(conversation, layout.head)).window
    sent = await _messages_of(pieces, window, part, {})
    messages = [await bodies.with_files(message) async for message in paced(sent[:length])]
    return SentRequest(**json.loads(await part(layout.settings)), messages=messages)


async def _messages_of(
    pieces: Mapping[int, Piece],
    window: Sequence[Message],
    part: Callable[[str], Awaitable[bytes]],
    known: dict[str, Message],
) -> list[Message]:
    """Put a request's messages together. `known` keeps those that have been read, by hash."""
    messages: list[Message] = []
    for position, piece in pieces.items():
        if not isinstance(piece, str):
            messages[position:] = window[slice(*piece)]
            continue
        if piece not in known:
            known[piece] = Message.model_validate_json(await part(piece))
        messages[position:] = [known[piece]]
    return messages


async def read_shown(
    database: Database, bodies: Bodies, conversation: str, run: str
) -> AsyncIterator[tuple[str, list[Message], list[Message]]]:
    """Yield the agent, the window and the messages that were sent, for each request of a run.

    A message that was sent as it is in the window is the same object in both.
    """
    select = f"SELECT id, agent, request {_REQUESTS} ORDER BY step, started_at"
    rows = await query(database, select, conversation, run)
    layouts = {id: body for id, _, body in rows}
    part = partial(read_part, database, bodies, conversation)
    transcripts = Transcripts(database, bodies)
    known: dict[str, Message] = {}
    for call, agent, _ in rows:
        layout, pieces, length = await _unfold(bodies, layouts, call)
        window = (await transcripts.load(conversation, layout.head)).window
        yield agent, list(window), (await _messages_of(pieces, window, part, known))[:length]


class Edits(NamedTuple):
    """A call's request: its `settings`, its `length` in messages, and those the window lacked."""

    call: str
    settings: dict[str, Any]
    length: int
    edited: list[Message]


async def read_edits(
    database: Database, bodies: Bodies, conversation: str, run: str, calls: Iterable[str]
) -> AsyncIterator[Edits]:
    """Yield the requests of these calls, without the messages that they kept from one another.

    Unlike `read_request` at each step, it takes time in proportion to the length of the run.
    """
    unread = dict(await query(database, f"SELECT id, request {_REQUESTS}", conversation, run))
    part = partial(read_part, database, bodies, conversation)
    for call in filter(unread.__contains__, calls):
        layout, pieces, length = await _unfold(bodies, unread, call)
        del unread[call]
        hashes = (piece for piece in pieces.values() if isinstance(piece, str))
        edited = [Message.model_validate_json(await part(key)) for key in hashes]
        yield Edits(call, json.loads(await part(layout.settings)), length, edited)


async def read_part(database: Database, bodies: Bodies, conversation: str, key: str) -> bytes:
    select = "SELECT body FROM request_parts WHERE conversation = ? AND hash = ?"
    if not (found := await query(database, select, conversation, key)):
        raise PerdureError("not_found", "this conversation has been deleted from the store")
    return await bodies.decode(found[0][0])
