"""Checking a job's inputs and storing them, for a client with the store or else for a worker."""

import asyncio
import hashlib
import json
import os
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from perdure.pacing import paced
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.jobs import JobInput, JobRequest
from perdure.protocol.requests import MAX_SETTINGS_BYTES, RunRequest, parse
from perdure.protocol.sent_files import SentFile, SentFiles, with_sent_files
from perdure.protocol.values import clean_text, preview
from perdure.store.database import Transaction
from perdure.store.job_inputs import InputUpload, ItemInput, NewInput
from perdure.store.jobs import JobRow, StoredJob

if TYPE_CHECKING:
    from perdure.snapshots.snapshots import FileSource

Sources = Mapping[str, "FileSource"]

ROWS_AT_ONCE = 500
BYTES_AT_ONCE = 4_000_000
MAX_KEY_LENGTH = 2000
_FIELDS = {"input", "key", "files", "context"}


class CheckedInput(NamedTuple):
    """An input that a run would accept."""

    key: str | int
    item: ItemInput
    files: Sources | None


async def keyed_inputs(inputs: object) -> AsyncIterator[JobInput]:
    """Yield each of a caller's inputs with its key, holding one at a time."""
    if isinstance(inputs, Mapping):
        async for key, value in paced(inputs.items()):
            yield replace(_as_job_input(value, key), key=key)
        return
    is_single = isinstance(inputs, str | bytes | BaseModel | set | frozenset)
    if is_single or not isinstance(inputs, Iterable | AsyncIterable):
        expected = "a list, an iterator or a mapping from key to input"
        raise PerdureError("invalid_input", f"inputs: give {expected}, not {type(inputs).__name__}")
    position = 0
    async for value in inputs if isinstance(inputs, AsyncIterable) else paced(inputs):
        given = _as_job_input(value, position)
        yield replace(given, key=position) if given.key is None else given
        position += 1


def _as_job_input(value: Any, key: object) -> JobInput:
    if isinstance(value, JobInput):
        return value
    is_object = isinstance(value, Mapping) and not value.keys() & {"role", "type"}
    if not is_object:
        return JobInput(value)
    if unknown := value.keys() - _FIELDS:
        with naming(key):
            expected = "text, messages, or an object with `input`, `key`, `files` and `context`"
            problem = f"unknown field {preview(min(map(str, unknown)))!r}; an input is {expected}"
            raise PerdureError("invalid_input", problem)
    return JobInput(**value)


@contextmanager
def naming(key: object) -> Iterator[None]:
    """Say in an error which input it is about."""
    try:
        yield
    except PerdureError as error:
        if error.kind != "invalid_input":
            raise
        problem = error.message.removeprefix("request: ")
        shown = preview(key) if isinstance(key, str) else key
        raise PerdureError(error.kind, f"the input {shown!r}: {problem}") from None


def check_input(given: JobInput, files: Sources | None = None) -> CheckedInput:
    """Check an input as a run would. Unless its `files` have been found, they must be JSON."""
    key, inline = given.key, given.files if files is None else None
    with naming(key):
        is_text = isinstance(key, str) and len(key) <= MAX_KEY_LENGTH and clean_text(key) == key
        if key is None or not (is_text or type(key) is int):
            rule = f"a whole number, or text of at most {MAX_KEY_LENGTH:,} characters"
            raise PerdureError("invalid_input", f"a key must be {rule}")
        fields = {"agent": "any", "input": given.input, "context": given.context, "files": inline}
        request = parse(RunRequest, fields)
        if isinstance(request.input, Stored):
            raise PerdureError("invalid_input", "a job stores its inputs itself")
        files = files or request.files
        if not (files or (request.input and given.input != "")):
            raise PerdureError("invalid_input", "it is empty")
    item = ItemInput.model_construct(input=request.input, context=request.context)
    return CheckedInput(key, item, files or None)


class Staging:
    """One caller's pass over a job's inputs. It makes the job, or checks that they are the job's.

    `files` are those that each item gets.
    """

    def __init__(self, job: StoredJob, request: JobRequest, files: Sources | None) -> None:
        from perdure.snapshots.snapshots import Snapshots  # Most clients start no job.

        self._job, self._request, self._files = job, request, files
        self._snapshots = Snapshots(job.store, job.key)
        self._root: str | None = None
        self._shared: set[str] = set()
        """The blobs of the files that each item gets."""
        self._room = MAX_SETTINGS_BYTES - len(request.settings.to_json())
        self._digest = hashlib.sha256()
        self._total = 0

    async def send(
        self, inputs: AsyncIterable[CheckedInput], *, is_screened: bool, has_secret: bool
    ) -> str | None:
        """Take all the inputs, and return a new secret if they have been stored under a mask.

        A job that exists gets them again only if it has lost its secret.
        """
        settings = json.dumps(self._request.identity, sort_keys=True).encode()
        settings_hash = hashlib.sha256(settings + await _fingerprint(self._files)).hexdigest()
        if row := await self._job.find():
            self._compare("settings", row.settings_hash, settings_hash)
            if has_secret or not row.is_masked or row.completed == row.total:
                async for each in inputs:
                    await self._count(each)
                self._compare("inputs", row.inputs_hash, self._digest.hexdigest())
                await self._job.change(self._set_pace)
                return None
        upload = InputUpload(self._job, is_masked=bool(row or is_screened))
        await upload.begin(self._request.labels)
        try:
            await self._store(inputs, upload)
            hashes = settings_hash, self._digest.hexdigest()
            row = await upload.finish(self._request, hashes, self._total)
            self._compare("settings", row.settings_hash, settings_hash)
            self._compare("inputs", row.inputs_hash, self._digest.hexdigest())
        except BaseException:
            with suppress(PerdureError):  # The next caller drops it too.
                await asyncio.shield(upload.discard())
            raise
        await self._job.change(self._set_pace)
        return await upload.keep_for(row)

    async def _store(self, inputs: AsyncIterable[CheckedInput], upload: InputUpload) -> None:
        if self._files:
            self._root = await self._snapshots.save(self._files)
            self._shared = await self._blobs_of(self._root)
        rows: list[NewInput] = []
        size = 0
        async for each in inputs:
            position = self._total
            key, body = await self._count(each)
            with naming(each.key):
                root, blobs = await self._save_files(each.files)
                if root:
                    messages = with_sent_files(each.item.input, SentFiles(root=root))
                    body = each.item.model_copy(update={"input": messages}).to_json()
            rows.append(NewInput(position, key, body, blobs))
            if (size := size + len(body)) >= BYTES_AT_ONCE or len(rows) >= ROWS_AT_ONCE:
                await upload.add(rows)
                rows, size = [], 0
        if rows:
            await upload.add(rows)

    async def _count(self, each: CheckedInput) -> tuple[bytes, bytes]:
        """Add an input to the digest, and return its key and itself as JSON."""
        key, body = to_json(each.key), each.item.to_json()
        with naming(each.key):
            if each.item.context and len(to_json(each.item.context)) > self._room:
                limit = f"the limit is {MAX_SETTINGS_BYTES:,} bytes"
                problem = f"its context and the job's settings are too large; {limit}"
                raise PerdureError("invalid_input", problem)
            files = await _fingerprint(each.files)
        for part in (key, body, files):
            self._digest.update(b"%d:" % len(part))
            self._digest.update(part)
        self._total += 1
        return key, body

    async def _save_files(self, files: Sources | None) -> tuple[str | None, set[str]]:
        """Return the root of an item's workspace, and the blobs that are stored for it alone."""
        if not files:
            return self._root, set()
        own = await self._snapshots.save(files)
        root = await self._snapshots.overlay(self._root, own)
        return root, await self._blobs_of(own, root) - self._shared

    async def _blobs_of(self, *roots: str) -> set[str]:
        return set(await self._job.store.trees.needed(self._job.key, set(roots)))

    def _compare(self, what: str, stored: str, sent: str) -> None:
        if stored != sent:
            problem = f"the job {self._job.id!r} exists with other {what}"
            raise PerdureError("invalid_input", f"{problem}; choose another id, or delete that job")

    def _set_pace(self, tx: Transaction, row: JobRow) -> None:
        """Apply what may differ when a caller attaches. A repeated limit undoes no `resume`."""
        row.concurrency = self._request.concurrency or row.concurrency
        if (max_cost := self._request.max_cost) not in (None, row.asked_cost):
            row.max_cost = row.asked_cost = max_cost


async def _fingerprint(files: Sources | None) -> bytes:
    """Hash the names and the contents of files, and nothing that a copy of them would change."""
    return await asyncio.to_thread(_hash_files, files) if files else b""


def _hash_files(files: Sources) -> bytes:
    digest = hashlib.sha256()
    waiting = sorted(files.items(), key=lambda pair: pair[0])
    while waiting:
        path, source = waiting.pop()
        try:
            digest.update(os.fsencode(path) + b"\0" + _hash_source(source))
            if isinstance(source, Path) and source.is_dir() and not source.is_symlink():
                waiting += [(f"{path}/{each.name}", each) for each in sorted(source.iterdir())]
        except OSError as error:
            problem = f"files: can't read {preview(str(source), 1000)!r}: {error.strerror}"
            raise PerdureError("invalid_input", problem) from None
    return digest.digest()


def _hash_source(source: "FileSource") -> bytes:
    if not isinstance(source, Path):
        return hashlib.sha256(source.data if isinstance(source, SentFile) else source).digest()
    if source.is_symlink():
        return os.fsencode(os.readlink(source))
    if not source.is_file():
        return b""
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
