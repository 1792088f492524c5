"""A job's inputs, from the time at which a caller sends them until their items have completed.

Each caller stores a whole upload of its own, and the first to finish makes the job. So a caller
that is killed, or two that send at once, leave no job with a part or a mixture of inputs.

Inputs that an `input` hook may redact are masked like a private upload. Their secret names the
upload and the seed, and is kept only in Temporal.
"""

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple
from typing import Annotated, NamedTuple

from pydantic import Field

from perdure.protocol.errors import PerdureError
from perdure.protocol.jobs import BATCH_CONCURRENCY, CONCURRENCY, JobRequest, no_job
from perdure.protocol.labels import LabelConflict
from perdure.protocol.messages import Message
from perdure.protocol.values import SPARSE, JsonObject, Wire, preview
from perdure.store.conversations import ConversationRow
from perdure.store.database import Transaction, execute_in, insert, query
from perdure.store.jobs import COLUMNS, JobRow, StoredJob
from perdure.store.removal import POSITION_KEY, Listed
from perdure.store.uploads import toggle_mask

_UPLOAD = "job_inputs WHERE conversation = ? AND upload = ?"


class ItemInput(Wire):
    """What an item's run gets beside the job's settings."""

    input: list[Message]
    context: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)


class NewInput(NamedTuple):
    """An input on its way to the store. Its `key` and its `body` are JSON."""

    position: int
    key: bytes
    body: bytes
    blobs: Collection[str]
    """Those that hold its own files, and no other input's."""


class InputUpload:
    """One caller's copy of a job's inputs."""

    def __init__(self, job: StoredJob, *, is_masked: bool) -> None:
        self._job, self._store = job, job.store
        self._id = secrets.token_hex(4)
        self._seed = secrets.token_hex(16) if is_masked else None

    async def begin(self, labels: Mapping[str, str]) -> None:
        """Label the job's conversation, so that erasing its tenant finds even half an upload."""
        try:
            await self._store.label(self._job.key, {**labels, **self._job.own_label})
        except LabelConflict:
            problem = f"the job {self._job.id!r} has other labels; choose another id, or delete it"
            raise PerdureError("invalid_input", problem) from None

    async def add(self, inputs: Sequence[NewInput]) -> None:
        """Store some inputs, and refuse a key that has come before."""
        bodies, key = self._store.bodies, self._job.key
        rows, shown = [], {}
        for position, item_key, body, _ in inputs:
            # The keys 1 and "1" would be the same cell in a table of results.
            text = str(json.loads(item_key))
            shown[position] = text
            key_hash = bodies.hash(f"{key}\0{self._id}\0{text}".encode())[:32]
            sealed = _masked(await bodies.seal(body), self._seed, position)
            stored = POSITION_KEY if item_key == b"%d" % position else await bodies.seal(item_key)
            rows.append((key, self._id, position, key_hash, stored, sealed))
        files = [(key, each.position, hash) for each in inputs for hash in each.blobs]

        def write(tx: Transaction) -> None:
            if not ConversationRow.is_locked(tx, key):
                raise no_job(self._job.id)
            into = "job_inputs (conversation, upload, position, key_hash, item_key, body)"
            insert(tx, into, rows, "ON CONFLICT DO NOTHING")
            insert(tx, "job_files (conversation, position, hash)", files)
            select = f"SELECT position FROM {_UPLOAD} AND position >= ?"
            stored = {at for (at,) in tx.execute(select, key, self._id, inputs[0].position)}
            if repeated := shown.keys() - stored:
                problem = f"the key {preview(shown[min(repeated)])!r} is given twice"
                raise PerdureError("invalid_input", f"inputs: {problem}")
            tx.defer(f"UPDATE conversations SET touched_at = {tx.now} WHERE id = ?", key)

        await self._store.database.write(write, durable=False)

    async def finish(self, request: JobRequest, hashes: tuple[str, str], total: int) -> JobRow:
        """Make the job from this upload, unless another has made it. Return its row."""
        settings, key = await self._store.bodies.seal(request.settings.to_json()), self._job.key
        concurrency = request.concurrency or (BATCH_CONCURRENCY if request.batch else CONCURRENCY)

        def seal(tx: Transaction) -> JobRow:
            if not ConversationRow.is_locked(tx, key):
                raise no_job(self._job.id)
            if row := JobRow.find(tx, key):
                return row
            if self._count(tx) != total:
                raise no_job(self._job.id)
            [(now,)] = tx.execute(f"SELECT {tx.now}")
            is_masked, cost = bool(self._seed), request.max_cost
            row = JobRow(
                key,
                request.agent,
                self._id,
                is_masked,
                *hashes,
                total,
                concurrency,
                cost,
                cost,
                float(now),
            )
            if not total:
                row.enter("completed")
            insert(tx, f"jobs ({', '.join(COLUMNS)}, settings)", [(*astuple(row), settings)])
            tx.execute(
                "INSERT INTO job_items (conversation, position, item_key) "
                f"SELECT conversation, position, item_key FROM {_UPLOAD}",
                *(key, self._id),
            )
            _drop_others(tx, key, self._id)
            return row

        return await self._store.database.write(seal, long=True)

    async def keep_for(self, row: JobRow) -> str | None:
        """Return the secret of this upload if the job can use it. Drop an upload that it can't."""
        is_whole = row.upload == self._id
        fits = self._seed and row.is_masked
        if fits and (is_whole or await self._store.database.read(self._count) == row.total):
            return f"{self._id}/{self._seed}"
        if not is_whole:
            await self.discard()
        return None

    async def discard(self) -> None:
        """Delete this upload, and the job's conversation if nothing else is in it."""
        key = self._job.key

        def delete(tx: Transaction) -> list[Listed]:
            ConversationRow.is_locked(tx, key)
            if (row := JobRow.find(tx, key)) is None or row.upload != self._id:
                tx.execute(f"DELETE FROM {_UPLOAD}", key, self._id)
            if row or tx.execute("SELECT 1 FROM job_inputs WHERE conversation = ? LIMIT 1", key):
                return []
            select = "SELECT id, touched_at FROM conversations WHERE id = ?"
            return list(map(Listed._make, tx.execute(select, key)))

        for empty in await self._store.database.write(delete, long=True):
            await self._store.removal.delete(empty)

    def _count(self, tx: Transaction) -> int:
        return int(tx.execute(f"SELECT COUNT(*) FROM {_UPLOAD}", self._job.key, self._id)[0][0])


async def read_input(
    job: StoredJob, row: JobRow, secret: str | None, position: int
) -> ItemInput | None:
    """Read an item's input, or return None if that has been erased."""
    upload, _, seed = (secret or "").partition("/") if row.is_masked else (row.upload, "", "")
    select = f"SELECT body FROM {_UPLOAD} AND position = ?"
    for (body,) in await query(job.store.database, select, job.key, upload, position):
        return await job.store.bodies.load(ItemInput, _masked(body, seed, position))
    return None


async def unlocks(job: StoredJob, secret: str | None) -> bool:
    """Whether the store has the masked inputs that this secret is for."""
    select, upload = f"SELECT 1 FROM {_UPLOAD} LIMIT 1", (secret or "").partition("/")[0]
    return bool(upload and await query(job.store.database, select, job.key, upload))


async def adopt_upload(job: StoredJob, secret: str) -> None:
    """Keep of the masked inputs only those that this secret unlocks and that are still needed."""
    upload = secret.partition("/")[0]

    def adopt(tx: Transaction, row: JobRow) -> None:
        _drop_others(tx, job.key, upload)
        tx.execute(
            f"DELETE FROM {_UPLOAD} AND position IN "
            "(SELECT position FROM job_items WHERE conversation = ? AND state = 'completed')",
            *(job.key, upload, job.key),
        )

    select = "SELECT 1 FROM job_inputs WHERE conversation = ? AND upload <> ? LIMIT 1"
    if await query(job.store.database, select, job.key, upload):
        await job.change(adopt, long=True)


def drop_inputs(tx: Transaction, key: str, positions: Sequence[int]) -> None:
    delete = "DELETE FROM job_inputs WHERE conversation = ? AND position IN ({})"
    execute_in(tx, delete, key, among=positions)


def _drop_others(tx: Transaction, key: str, upload: str) -> None:
    tx.execute("DELETE FROM job_inputs WHERE conversation = ? AND upload <> ?", key, upload)


def _masked(data: bytes, seed: str | None, position: int) -> bytes:
    """Put an input's mask on, or take it off."""
    return toggle_mask(data, f"{seed}/{position}") if seed else data
