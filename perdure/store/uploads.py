"""Input that waits in the store, and travels through Temporal only as a reference.

An upload is a blob that shares its long strings with the messages that it becomes. A private upload
may hold text that an `input` hook will redact. It shares nothing, so that it can be overwritten.
A database's own log and its backups keep what was overwritten. So the text is first stored under a
mask, whose seed is a part of the reference and is never in the store.
"""

import hashlib
import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Self

from pydantic import Field
from pydantic_core import to_json

from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.messages import Message
from perdure.protocol.requests import Injection, paced_dict
from perdure.protocol.values import SPARSE, Wire
from perdure.store.bodies import Bodies, save_blobs
from perdure.store.conversations import LINEAGE, ConversationRow
from perdure.store.database import Database, Transaction, insert, query
from perdure.store.labels import add_labels
from perdure.store.removal import is_erased
from perdure.store.trees import PACK

_PRIVATE = "private-"
_MASKED = b"\x03"
_Prepared = tuple[str, Callable[[Transaction], None]]
"""An upload's key, and the work that writes it."""


class Batch(Wire):
    """Input that is kept in the store under one key."""

    injections: list[Injection]
    screened_by: str | None = None
    """The conversation whose `input` hooks have made it what it is."""
    refusals: Annotated[dict[str, str], SPARSE] = Field(default_factory=dict)
    """Why those hooks refused the inputs that are missing, by their ids."""

    @classmethod
    def of(cls, messages: list[Message]) -> Self:
        """A batch of one input, whose messages are valid already."""
        return cls(injections=[Injection(input=[]).model_copy(update={"input": messages})])

    async def paced_json(self) -> bytes:
        """Return `to_json()`, and let other tasks run while long input is converted."""
        fields = self.model_copy(update={"injections": []}).to_dict()
        return to_json(fields | {"injections": [await paced_dict(i) for i in self.injections]})


def is_private(stored: Stored) -> bool:
    return stored.stored.startswith(_PRIVATE)


class Uploads:
    """Saves and reads the uploads of a store."""

    def __init__(self, database: Database, bodies: Bodies) -> None:
        self._database = database
        self._bodies = bodies

    async def save(
        self,
        conversation: str,
        injections: list[Injection],
        *,
        private: bool = False,
        run: str | None = None,
    ) -> Stored:
        """Keep input for a conversation. With a `run`, only while that run has the conversation."""
        json = await Batch(injections=injections).paced_json()
        key = await self.save_json(conversation, json, private=private, run=run)
        return Stored(stored=key, count=sum(injection.count for injection in injections))

    async def save_json(
        self, conversation: str, json: bytes, *, private: bool = False, run: str | None = None
    ) -> str:
        """Like `save`, for the JSON of a `Batch`. Return its key."""
        key, write = await (self._private if private else self._shared)(conversation, json)

        def save(tx: Transaction) -> None:
            locked = ConversationRow.lock(tx, conversation)
            if run not in (None, locked.run):
                raise PerdureError("not_found", "the run has ended")
            locked.save(tx)
            write(tx)

        await self._database.write(save)
        return key

    async def read(self, conversation: str, stored: Stored) -> Batch:
        """Read an upload. A sub-agent can also read those of the runs that called it."""
        source = "blob_uses JOIN blobs USING (hash) WHERE hash = ?"
        select = f"""
            {LINEAGE} SELECT body FROM {"uploads WHERE id = ?" if is_private(stored) else source}
            AND conversation IN (SELECT id FROM lineage) LIMIT 1
        """
        id, seed = _parts(stored.stored)
        rows = await query(self._database, select, conversation, id)
        # A pack holds what a command wrote, which must not be decoded as a body.
        if not rows or id.startswith(PACK):
            raise PerdureError(
                "invalid_input",
                f"{self._database.location} lacks an input that was uploaded; give the client and "
                "the worker the same PERDURE_STORE, or send it again if the store was restored",
            )
        [(body,)] = rows
        if body.startswith(_MASKED):
            body = toggle_mask(body.removeprefix(_MASKED), seed)
        return await self._bodies.load(Batch, body)

    async def overwrite(self, conversation: str, key: str, batch: Batch) -> None:
        """Replace a private upload. That of another conversation stays as it is."""
        body = await self._bodies.seal(await batch.paced_json())
        id, _ = _parts(key)
        update = "UPDATE uploads SET body = ? WHERE conversation = ? AND id = ?"
        await self._database.write(lambda tx: tx.execute(update, body, conversation, id))

    async def discard(self, conversation: str, key: str) -> None:
        """Delete a private upload that no run will take."""
        id, _ = _parts(key)
        delete = "DELETE FROM uploads WHERE conversation = ? AND id = ?"
        await self._database.write(lambda tx: tx.execute(delete, conversation, id))

    async def leave(
        self,
        conversation: str,
        execution: str,
        injections: list[Injection],
        *,
        began: datetime,
        run: str,
        labels: Mapping[str, str],
    ) -> None:
        """Keep a terminated execution's input for the next run, unless its `run` was erased.

        A conversation that is new to the store gets the run's `labels`. The upload's id starts with
        the time when the execution `began`, which puts the input of several in order.
        """
        body = await self._bodies.seal(Batch(injections=injections).to_json())
        row = (conversation, f"{_PRIVATE}{began:%Y%m%d%H%M%S%f}-{execution}", body, "")

        def save(tx: Transaction) -> None:
            is_new = not ConversationRow.is_locked(tx, conversation)
            if is_erased(tx, run):  # A later turn may have begun the conversation anew.
                return
            if is_new:
                (locked := ConversationRow.lock(tx, conversation)).save(tx)
                add_labels(tx, locked, labels)
            insert(tx, "uploads (conversation, id, body, heir)", [row], "ON CONFLICT DO NOTHING")

        await self._database.write(save)

    async def inherit(self, conversation: str, run: str) -> list[Stored]:
        """Give a run what terminated executions have left, unless another run has delivered it."""
        open_to_it = """
            conversation = ? AND heir IS NOT NULL AND (heir = ? OR NOT EXISTS (
                SELECT 1 FROM messages m WHERE m.conversation = ? AND m.run = uploads.heir
            ))
        """
        who = (conversation, run, conversation)
        select = f"SELECT id FROM uploads WHERE {open_to_it}"
        if rows := await query(self._database, select, *who):
            update = f"UPDATE uploads SET heir = ? WHERE {open_to_it} RETURNING id"
            rows = await self._database.write(lambda tx: tx.execute(update, run, *who))
        return [Stored(stored=key) for (key,) in sorted(rows)]

    async def _shared(self, conversation: str, json: bytes) -> _Prepared:
        key = self._bodies.hash(conversation.encode() + b"\0" + json)
        body = await self._bodies.encode(json, conversation)
        upload = replace(body, blobs={**body.blobs, key: body.data})
        return key, lambda tx: save_blobs(tx, conversation, [upload])

    async def _private(self, conversation: str, json: bytes) -> _Prepared:
        id, seed = _PRIVATE + secrets.token_hex(8), secrets.token_hex(16)
        row = (conversation, id, _MASKED + toggle_mask(await self._bodies.seal(json), seed))
        return f"{id}/{seed}", lambda tx: insert(tx, "uploads (conversation, id, body)", [row])


def _parts(key: str) -> tuple[str, str]:
    """The id under which an upload is stored, and the seed of its mask, if it has one."""
    id, _, seed = key.partition("/")
    return id, seed


def toggle_mask(data: bytes, seed: str) -> bytes:
    """Put a mask on data, or take it off."""
    mask = hashlib.shake_256(seed.encode()).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))
