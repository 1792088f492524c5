"""JSON as it is stored.

Each long string is cut out, stored once under its hash, and leaves that hash between NUL bytes,
which JSON never holds. So a file costs its size once, however many messages and updates show it.
The hash covers the conversation's id, so no other tenant or encryption key comes to depend on it.

A body can be decoded without its files. Each then has a reference in place of its URI, which
`Bodies.with_files` follows, and which `Bodies.encode` turns into the hash again. A reference is
valid only in this process, and only for the conversation that it was read from.
"""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import from_json
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from perdure.pacing import off_loop
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import Wire, get_namespaced_value
from perdure.store.database import Database, StoreError, Transaction, batches, execute_in, insert
from perdure.timings import TIMINGS

M = TypeVar("M", bound=BaseModel)
W = TypeVar("W", bound=Wire)
Span = tuple[int, int]
"""Where a part of a text starts and ends."""

LONG_STRING_BYTES = 16_384
STATEMENT_BYTES = 1_000_000
CODEC_DELAYS = (0.1, 0.5)
"""Seconds before each repeat of a call that failed."""
# The random part keeps a caller from writing a reference.
_REFERENCE_START = b'"data:;stored-%s,' % secrets.token_hex(16).encode()
_REFERENCE = re.compile(_REFERENCE_START + rb'(\w+)"')
_FILE_LISTS = {
    "function_result": "items",
    "code_interpreter_tool_result": "outputs",
    "image_generation_tool_result": "outputs",
}
"""The types of content that can hold files, with the field that lists them."""
_ENCODED = b"\x01"


@dataclass(frozen=True)
class Body:
    """Stored JSON, with the long strings that were cut out of it."""

    data: bytes
    blobs: dict[str, bytes] = field(default_factory=dict)


class Bodies:
    """Encodes and decodes bodies, through the Temporal client's payload codec if it has one."""

    def __init__(self, database: Database, codec: PayloadCodec | None) -> None:
        self._database = database
        self._codec = codec

    @property
    def has_codec(self) -> bool:
        return self._codec is not None

    def hash(self, *pieces: bytes) -> str:
        digest = hashlib.sha256()
        for piece in pieces:
            digest.update(piece)
        # The mark keeps a store that has gained a codec from reusing a blob in the clear.
        return digest.hexdigest() + ("e" if self._codec else "")

    async def encode(self, json: bytes, conversation: str) -> Body:
        """Prepare JSON for this conversation's rows."""
        if len(json) <= LONG_STRING_BYTES:
            return Body(await self.seal(_with_hashes(json)))
        cut = partial(self._cut, json, conversation, long_strings(json))
        return await self._sealed(await off_loop(cut, size=len(json)))

    async def encode_spans(
        self, json: bytes, conversation: str, spans: Iterable[Span], stored: Collection[str]
    ) -> Body:
        """Like `encode`, but cut out these spans, and leave out the blobs that are `stored`."""
        cut = self._cut(json, conversation, spans)
        new = {key: blob for key, blob in cut.blobs.items() if key not in stored}
        return await self._sealed(Body(cut.data, new))

    def _cut(self, json: bytes, conversation: str, spans: Iterable[Span]) -> Body:
        blobs: dict[str, bytes] = {}
        pieces, position = [], 0
        for start, end in spans:
            blob = json[start:end]
            blobs[key := self.hash(conversation.encode(), b"\0", blob)] = blob
            pieces += [json[position:start], key.encode()]
            position = end
        return Body(_with_hashes(b"\0".join([*pieces, json[position:]])), blobs)

    async def _sealed(self, body: Body) -> Body:
        blobs = {key: await self.seal(blob) for key, blob in body.blobs.items()}
        return Body(await self.seal(body.data), blobs)

    async def decode(
        self, data: bytes, *, with_files: bool = True, blobs: Mapping[str, bytes] | None = None
    ) -> bytes:
        """Return a body's JSON. The store is asked for the long strings that `blobs` lacks.

        The files of a message or of a checkpoint's window can be left in the store.
        """
        pieces = (await self.unseal(data)).split(b"\0")
        if len(pieces) == 1:
            return pieces[0]
        return await self._joined(pieces, () if with_files else _file_positions(pieces), blobs)

    async def _joined(
        self, pieces: list[bytes], left: Collection[int], known: Mapping[str, bytes] | None = None
    ) -> bytes:
        """Join pieces, of which every second is a hash. Those that are `left` become references."""
        keys = {at: pieces[at].decode() for at in range(1, len(pieces), 2) if at not in left}
        blobs = dict(known or {})
        if missing := set(keys.values()) - blobs.keys():
            blobs |= await self._select("body", missing)
        for position, key in keys.items():
            pieces[position] = await self.unseal(blobs[key])
        for position in left:
            pieces[position] = b'%s%s"' % (_REFERENCE_START, pieces[position])
        return await off_loop(partial(b"".join, pieces), size=sum(map(len, pieces)))

    async def _select(self, column: str, keys: Collection[str]) -> dict[str, Any]:
        select = f"SELECT hash, {column} FROM blobs WHERE hash IN ({{}})"
        rows = await self._database.read(lambda tx: execute_in(tx, select, among=list(keys)))
        if len(rows) < len(keys):
            raise PerdureError("not_found", "this conversation has been deleted from the store")
        return dict(rows)

    async def load(self, model: type[M], data: bytes, *, with_files: bool = True) -> M:
        """Decode a stored body as an instance of `model`."""
        json = await self.decode(data, with_files=with_files)
        return await off_loop(partial(model.model_validate_json, json), size=len(json))

    async def with_files(self, value: W) -> W:
        """Return the value with the files that it refers to."""
        if not has_references(json := value.to_json()):
            return value
        return value.model_validate_json(await self._joined(_REFERENCE.split(json), ()))

    async def size_of_files(self, values: Iterable[Wire]) -> int:
        """How many bytes the store has of the files that these values refer to."""
        keys = [key.decode() for value in values for key in _REFERENCE.findall(value.to_json())]
        sizes = await self._select("length(body)", set(keys)) if keys else {}
        return sum(sizes[key] for key in keys)

    async def seal(self, data: bytes) -> bytes:
        """Pass JSON through the codec, with no string cut out. `decode` reads the result."""
        if self._codec is None:
            return data
        plain = Payload(metadata={"encoding": b"binary/plain"}, data=data)
        return _ENCODED + (await _call_codec(self._codec.encode, plain)).SerializeToString()

    async def unseal(self, data: bytes) -> bytes:
        """Undo `seal`."""
        if not data.startswith(_ENCODED):
            return data
        if self._codec is None:
            raise PerdureError(
                "codec_missing",
                "the store was written through a payload codec; connect with the same codec",
            )
        return (await _call_codec(self._codec.decode, Payload.FromString(data[1:]))).data


def hashes_in(data: bytes) -> set[str]:
    """The hashes of the long strings that were cut out of a body, which is not sealed."""
    return {key.decode() for key in data.split(b"\0")[1::2]}


def has_references(json: bytes) -> bool:
    """Whether a file of this JSON was left in the store."""
    return _REFERENCE_START in json


def _with_hashes(json: bytes) -> bytes:
    return b"\0".join(_REFERENCE.split(json)) if has_references(json) else json


def long_strings(json: bytes) -> Iterator[Span]:
    """Find the long strings of JSON, with their quotes.

    It leaps from quote to quote, because a regular expression would hold the GIL for a whole file.
    """
    if b"\\" in json:
        json = json.replace(b"\\\\", b"..").replace(b'\\"', b"..")
    start, outside = json.find(b'"'), 0
    while start >= 0:
        if (near := json.rfind(b'"', start + 1, start + LONG_STRING_BYTES - 1)) >= 0:
            start = near
            continue
        end = json.find(b'"', start + 1)
        if json.count(b'"', outside, start) % 2:  # The quote ends a string.
            outside = start + 1
        else:
            yield start, end + 1
            outside = end + 1
            end = json.find(b'"', outside)
        start = end


def _file_positions(pieces: Sequence[bytes]) -> set[int]:
    """Find the hashes that stand for the files of a message, or of a checkpoint's window."""
    if not any(piece.endswith(b'"uri":') for piece in pieces):
        return set()
    names = {at: b'%s%d"' % (_REFERENCE_START, at) for at in range(1, len(pieces), 2)}
    body = from_json(b"".join(names.get(at, piece) for at, piece in enumerate(pieces)))
    positions = {name[1:-1].decode(): at for at, name in names.items()}
    uris = (uri for message in body.get("window", [body]) for uri in _uris_in(message))
    return {positions[uri] for uri in uris if isinstance(uri, str) and uri in positions}


def _uris_in(message: Mapping[str, Any]) -> Iterator[object]:
    """The URIs of the files among a message's contents, and of those that a tool has attached."""
    properties = message.get("additional_properties")
    attached = get_namespaced_value(properties, "core", "files")
    found = [*attached] if isinstance(attached, list) else []
    for content in message.get("contents", ()):
        found += [content, *content.get(_FILE_LISTS.get(content["type"]), ())]
    return (one.get("uri") for one in found if isinstance(one, dict) and one.get("type") == "data")


async def _call_codec(
    method: Callable[[Sequence[Payload]], Awaitable[list[Payload]]], payload: Payload
) -> Payload:
    """A codec may be a remote service, so its failure counts as an unavailable store."""
    seconds = TIMINGS.codec_call + len(payload.data) // 1_000_000
    for delay in (0, *CODEC_DELAYS):
        if delay:
            await asyncio.sleep(delay)
        try:
            async with asyncio.timeout(seconds) as deadline:
                return (await method([payload]))[0]
        except (Exception, asyncio.CancelledError) as error:
            # A codec can also raise the cancellation of something that it waited for.
            if isinstance(error, asyncio.CancelledError) and _is_cancelled():
                raise
            failure = f"failed with {type(error).__name__}: {error}"
            reason = f"gave no answer in {seconds:g} s" if deadline.expired() else failure
    raise StoreError("store_unavailable", f"the payload codec {reason}")


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def save_blobs(tx: Transaction, conversation: str, bodies: Iterable[Body]) -> None:
    """Store the long strings that the conversation doesn't have yet."""
    blobs = {key: blob for body in bodies for key, blob in body.blobs.items()}
    for keys in batches(sorted(blobs)):
        values = ", ".join(["(?, ?)"] * len(keys))
        use = (
            f"INSERT INTO blob_uses (conversation, hash) VALUES {values} "
            "ON CONFLICT DO NOTHING RETURNING hash"
        )
        new = tx.execute(use, *(value for key in keys for value in (conversation, key)))
        # A fork can keep the blob of a deleted conversation with this id, under an older key.
        upsert = "ON CONFLICT (hash) DO UPDATE SET body = excluded.body"
        rows = [(key, blobs[key]) for (key,) in sorted(new)]
        # Large blobs go one by one, since PostgreSQL limits a statement to 1 GB.
        is_small = sum(len(blob) for _, blob in rows) <= STATEMENT_BYTES
        for together in [rows] if is_small else ([row] for row in rows):
            insert(tx, "blobs (hash, body)", together, upsert)


def drop_unused_blobs(tx: Transaction, hashes: Iterable[str]) -> None:
    """Delete those of the blobs that no conversation uses any more."""
    ordered, these = sorted(hashes), "FROM blobs WHERE hash IN ({})"
    # The lock waits for those who are saving the same blob, so the next statement sees them.
    execute_in(tx, f"SELECT 1 {these} ORDER BY hash {tx.for_update}", among=ordered)
    unused = "NOT EXISTS (SELECT 1 FROM blob_uses u WHERE u.hash = blobs.hash)"
    execute_in(tx, f"DELETE {these} AND {unused}", among=ordered)
