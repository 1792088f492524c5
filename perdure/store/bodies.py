"""JSON as it is stored.

Each long string is cut out, stored once under its hash, and leaves that hash between NUL bytes,
which JSON never holds. So a file costs its size once, however many messages and updates show it.
The hash covers the conversation's id, so no other tenant or encryption key comes to depend on it.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from perdure.protocol.errors import PerdureError
from perdure.store.database import Database, StoreError, Transaction, execute_in, insert, query
from perdure.timings import TIMINGS

M = TypeVar("M", bound=BaseModel)

LONG_STRING_BYTES = 16_384
CODEC_DELAYS = (0.1, 0.5)
"""Seconds before each repeat of a call that failed."""
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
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

    def hash(self, data: bytes) -> str:
        # The mark keeps a store that has gained a codec from reusing a blob in the clear.
        return hashlib.sha256(data).hexdigest() + ("e" if self._codec else "")

    async def encode(self, json: bytes, conversation: str) -> Body:
        """Prepare JSON for this conversation's rows."""
        blobs: dict[str, bytes] = {}

        def cut(match: re.Match[bytes]) -> bytes:
            if len(string := match[0]) < LONG_STRING_BYTES:
                return string
            blobs[key := self.hash(b"%s\0%s" % (conversation.encode(), string))] = string
            return b"\0%s\0" % key.encode()

        if len(json) > LONG_STRING_BYTES:
            json = _STRING.sub(cut, json)
        return Body(await self.seal(json), {k: await self.seal(v) for k, v in blobs.items()})

    async def decode(self, data: bytes) -> bytes:
        pieces = (await self._unseal(data)).split(b"\0")
        for position in range(1, len(pieces), 2):
            key = pieces[position].decode()
            if not (
                rows := await query(self._database, "SELECT body FROM blobs WHERE hash = ?", key)
            ):
                raise PerdureError("not_found", "this conversation has been deleted from the store")
            pieces[position] = await self._unseal(rows[0][0])
        return b"".join(pieces)

    async def load(self, model: type[M], data: bytes) -> M:
        """Decode a stored body as an instance of `model`."""
        return model.model_validate_json(await self.decode(data))

    async def references(self, data: bytes) -> set[str]:
        """The hashes of the long strings that were cut out of a stored body."""
        return {key.decode() for key in (await self._unseal(data)).split(b"\0")[1::2]}

    async def seal(self, data: bytes) -> bytes:
        """Pass JSON through the codec, with no string cut out. `decode` reads the result."""
        if self._codec is None:
            return data
        plain = Payload(metadata={"encoding": b"binary/plain"}, data=data)
        return _ENCODED + (await _call_codec(self._codec.encode, plain)).SerializeToString()

    async def _unseal(self, data: bytes) -> bytes:
        if not data.startswith(_ENCODED):
            return data
        if self._codec is None:
            raise PerdureError(
                "codec_missing",
                "the store was written through a payload codec; connect with the same codec",
            )
        return (await _call_codec(self._codec.decode, Payload.FromString(data[1:]))).data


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
    for key in sorted(blobs):
        use = (
            "INSERT INTO blob_uses (conversation, hash) VALUES (?, ?) "
            "ON CONFLICT DO NOTHING RETURNING 1"
        )
        if tx.execute(use, conversation, key):
            # A fork can keep the blob of a deleted conversation with this id, under an older key.
            upsert = "ON CONFLICT (hash) DO UPDATE SET body = excluded.body"
            insert(tx, "blobs (hash, body)", [(key, blobs[key])], upsert)


def drop_unused_blobs(tx: Transaction, hashes: Iterable[str]) -> None:
    """Delete those of the blobs that no conversation uses any more."""
    ordered, these = sorted(hashes), "FROM blobs WHERE hash IN ({})"
    # The lock waits for those who are saving the same blob, so the next statement sees them.
    execute_in(tx, f"SELECT 1 {these} ORDER BY hash {tx.for_update}", among=ordered)
    unused = "NOT EXISTS (SELECT 1 FROM blob_uses u WHERE u.hash = blobs.hash)"
    execute_in(tx, f"DELETE {these} AND {unused}", among=ordered)
