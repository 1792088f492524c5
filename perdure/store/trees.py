"""Trees of files as they are stored.

A file's content and a folder's listing are both cut into pieces, which are known by their hashes.
The new pieces of one save are joined into packs, so that rows, reads and calls to the codec are
few. A pack is a blob with a random key, and so is the root, which holds the top folder's entry.
Names, hashes and contents are all inside those blobs, where the codec covers them.

Work on trees is plain blocking code. `Trees.run` gives it a thread, and `Packs` to reach the store.
"""

import asyncio
import contextvars
import hashlib
import json
import re
import secrets
import zlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from perdure.protocol.errors import PerdureError
from perdure.store.bodies import Bodies, Body, drop_unused_blobs, save_blobs
from perdure.store.conversations import ConversationRow
from perdure.store.database import Database, Transaction, execute_in

T = TypeVar("T")

PIECE_BYTES = 1 << 20
"""The size of a large file's pieces, and the most that a pack holds."""
NAMES_PER_PIECE = 64
"""A listing is cut after about one name in this many, so a change rewrites little of a long one."""
PACKS_AT_ONCE = 4
"""How many packs one statement reads. A save with fewer goes into its result's transaction."""
KEPT_BYTES = 24 << 20
"""How much of the packs that it has read a reader keeps in memory."""
SMALL_SAVE_BYTES = 1 << 16
"""Up to this size, a save doesn't search the whole earlier snapshot for content that has moved."""
PACK = "pack-"
ROOT = re.compile(r"snapshot-[0-9a-f]{24}")
# A blob's first byte says whether a codec has sealed it, so it can't be a file's.
_PLAIN = b"\x04"


class Piece(NamedTuple):
    """Where some bytes are stored. A piece without a `pack` is all zeros."""

    hash: str
    pack: str
    offset: int
    length: int


class TreeEntry(NamedTuple):
    """A file, a folder or a symbolic link. A folder's `size` covers all that is below it."""

    kind: Literal["file", "folder", "link"]
    mode: int
    size: int = 0
    pieces: tuple[Piece, ...] = ()
    modified: int = 0
    """A file's modification time in nanoseconds, which build tools rely on. 0 if it has none."""
    below: int = 0
    """How many entries a folder has at any depth."""
    target: str = ""
    """Where a link points."""

    def has_content_of(self, other: "TreeEntry") -> bool:
        """Whether two files have the same bytes, or two links the same target."""
        ours, theirs = ([piece.hash for piece in each.pieces] for each in (self, other))
        return (self.kind, self.target, ours) == (other.kind, other.target, theirs)


EMPTY = TreeEntry("folder", 0o755)
Listing = dict[str, TreeEntry]


class Saved(NamedTuple):
    """A snapshot that exists once its `blobs` are written, as `Attempt.commit` does."""

    root: str
    blobs: Body


class PackCache:
    """The packs that were read last, for one conversation. Only the event loop adds to it."""

    def __init__(self) -> None:
        self.packs: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0

    def add(self, packs: Mapping[str, bytes]) -> None:
        for key, pack in packs.items():
            self._size += len(pack) - len(self.packs.get(key, b""))
            self.packs[key] = pack
        while self._size > KEPT_BYTES:
            self._size -= len(self.packs.popitem(last=False)[1])


class Trees:
    """Reads and writes the blobs of snapshots. A conversation reads only those that it holds."""

    def __init__(self, database: Database, bodies: Bodies) -> None:
        self._database = database
        self._bodies = bodies

    async def run(
        self, conversation: str, work: Callable[["Packs"], T], cache: PackCache | None = None
    ) -> T:
        """Do work in a thread of its own. A cancel stops the work, and waits until it has ended."""
        packs = Packs(self, conversation, cache or PackCache(), TreeWork())
        thread = ThreadPoolExecutor(1, thread_name_prefix="perdure-files")
        ended = asyncio.wrap_future(thread.submit(contextvars.copy_context().run, work, packs))
        thread.shutdown(wait=False)
        try:
            return await asyncio.shield(ended)
        finally:
            packs.job.stop()
            while not ended.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([ended])
            if not ended.cancelled():
                ended.exception()  # Nobody needs the error of work that was stopped.

    async def read(self, conversation: str, keys: Collection[str]) -> dict[str, bytes]:
        select = (
            "SELECT hash, body FROM blob_uses JOIN blobs USING (hash) "
            "WHERE conversation = ? AND hash IN ({})"
        )
        rows = await self._database.read(
            lambda tx: execute_in(tx, select, conversation, among=list(keys))
        )
        if len(rows) < len(keys):
            raise _missing()
        return {key: await self._bodies.unseal(body) for key, body in rows}

    async def seal(self, blobs: Mapping[str, bytes]) -> Body:
        return Body(b"", {key: await self._bodies.seal(blob) for key, blob in blobs.items()})

    async def write(
        self, conversation: str, blobs: Body, *, creates: bool = False, durable: bool = True
    ) -> None:
        """Store blobs. Unless it `creates` the conversation, it can't bring an erased one back."""

        def save(tx: Transaction) -> None:
            if not (creates or ConversationRow.is_locked(tx, conversation)):
                raise _missing()
            ConversationRow.lock(tx, conversation).save(tx)
            save_blobs(tx, conversation, [blobs])

        await self._database.write(save, durable=durable)

    async def discard(self, conversation: str, keys: Sequence[str]) -> None:
        """Delete the packs of a save that has failed."""

        def delete(tx: Transaction) -> None:
            these = "FROM blob_uses WHERE conversation = ? AND hash IN ({})"
            execute_in(tx, f"DELETE {these}", conversation, among=keys)
            drop_unused_blobs(tx, keys)

        await self._database.write(delete, durable=False, long=True)

    async def held(self, roots: Collection[str]) -> set[tuple[str, str]]:
        """Return each conversation that holds one of these roots, with that root."""
        select = "SELECT conversation, hash FROM blob_uses WHERE hash IN ({})"
        rows = await self._database.read(lambda tx: execute_in(tx, select, among=list(roots)))
        return {(conversation, root) for conversation, root in rows}

    async def needed(self, conversation: str, roots: Collection[str]) -> dict[str, set[Piece]]:
        """Return the blobs of those of the roots that it holds, each with the pieces in use."""
        held = [root for holder, root in await self.held(roots) if holder == conversation]

        def collect(packs: Packs) -> dict[str, set[Piece]]:
            blobs: dict[str, set[Piece]] = {root: set() for root in held}
            for piece in packs.pieces_below(map(packs.top, held)):
                if piece.pack:
                    blobs.setdefault(piece.pack, set()).add(piece)
            return blobs

        return await self.run(conversation, collect) if held else {}

    async def blanked(self, conversation: str, key: str, kept: Collection[Piece]) -> bytes | None:
        """Return a pack's blob with zeros in place of all other pieces, if it has any."""
        pack = (await self.read(conversation, [key]))[key]
        if len(_PLAIN) + sum(piece.length for piece in kept) == len(pack):
            return None
        blank = bytearray(_PLAIN.ljust(len(pack), b"\0"))
        for _, _, offset, length in kept:
            blank[offset : offset + length] = pack[offset : offset + length]
        return None if blank == pack else await self._bodies.seal(bytes(blank))

    async def lend(self, conversation: str, root: str, borrower: str) -> None:
        """Let another conversation, which must be in the store, hold a snapshot too."""
        if not (keys := sorted(await self.needed(conversation, [root]))):
            raise _missing()
        copy = (
            "INSERT INTO blob_uses (conversation, hash) SELECT ?, hash FROM blob_uses "
            "WHERE conversation = ? AND hash IN ({}) ON CONFLICT DO NOTHING"
        )

        def share(tx: Transaction) -> None:
            if not ConversationRow.is_locked(tx, borrower):
                raise _missing()
            execute_in(tx, copy, borrower, conversation, among=keys)

        await self._database.write(share)


class TreeWork:
    """Work in a thread, as it calls back into the event loop and learns that it is to stop."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._is_stopped = False
        self._calls: set[Future[Any]] = set()

    def start(self, call: Coroutine[Any, Any, T]) -> Future[T]:
        self._calls.add(future := asyncio.run_coroutine_threadsafe(call, self.loop))
        future.add_done_callback(self._calls.discard)
        if self._is_stopped:
            future.cancel()
        return future

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        return self.start(call).result()

    def check(self) -> None:
        """Raise if nobody waits for the work any more."""
        if self._is_stopped:
            raise PerdureError("cancelled", "the work on the files was cancelled")

    def stop(self) -> None:
        self._is_stopped = True
        for call in self._calls.copy():
            call.cancel()


class Packs:
    """One conversation's snapshots, for the thread of a job."""

    def __init__(self, trees: Trees, conversation: str, cache: PackCache, job: TreeWork) -> None:
        self.trees, self.conversation, self.job = trees, conversation, job
        self._cache = cache
        self._expected: dict[str, None] = {}
        self._ahead: dict[str, Future[dict[str, bytes]]] = {}

    def of(self, conversation: str) -> "Packs":
        """Return another conversation's snapshots, for the same job."""
        return Packs(self.trees, conversation, PackCache(), self.job)

    def top(self, root: str | None) -> TreeEntry:
        """Return a snapshot's top folder. No root stands for no files."""
        if root is None:
            return EMPTY
        if not ROOT.fullmatch(root):
            raise _missing()
        return _entry(json.loads(self._blob(root)[len(_PLAIN) :]))

    def listing(self, folder: TreeEntry | None) -> Listing:
        """Return what is in a folder, in the order of the names. Anything else holds nothing."""
        self.job.check()
        if not folder or folder.kind != "folder":
            return {}
        return {name: entry for piece in folder.pieces for name, entry in self._names(piece)}

    def read(self, piece: Piece) -> memoryview:
        if not piece.pack:
            return memoryview(bytes(piece.length))
        return memoryview(self._blob(piece.pack))[piece.offset : piece.offset + piece.length]

    def expect(self, pieces: Iterable[Piece]) -> None:
        """Say which pieces will be read next, so that their packs are fetched ahead of time."""
        keys = dict.fromkeys(piece.pack for piece in pieces)
        self._expected = {key: None for key in keys if key and key not in self._cache.packs}

    def pieces_below(self, folders: Iterable[TreeEntry]) -> Iterator[Piece]:
        """Yield the pieces of these folders and of all in them. A shared part is visited once."""
        waiting, seen = list(folders), set()
        while waiting:
            self.job.check()
            for piece in (entry := waiting.pop()).pieces:
                yield piece
                if entry.kind == "folder" and piece not in seen:
                    seen.add(piece)
                    waiting += (inner for _, inner in self._names(piece))

    def _names(self, piece: Piece) -> list[tuple[str, TreeEntry]]:
        return [(name, _entry(row)) for name, row in json.loads(zlib.decompress(self.read(piece)))]

    def _blob(self, key: str) -> bytes:
        if (blob := self._cache.packs.get(key)) is not None:
            return blob
        if key in self._expected:
            self._read_ahead()
        fetch = self._ahead.get(key) or self.job.start(self._fetch([key]))
        blobs = fetch.result()
        self._ahead = {k: call for k, call in self._ahead.items() if not call.done()}
        return blobs[key]

    def _read_ahead(self) -> None:
        """Fetch the next packs in two calls, so that the second overlaps the use of the first."""
        for _ in range(2):
            keys = [key for key, _ in zip(self._expected, range(PACKS_AT_ONCE), strict=False)]
            for key in keys:
                del self._expected[key]
            if keys:
                self._ahead |= dict.fromkeys(keys, self.job.start(self._fetch(keys)))

    async def _fetch(self, keys: Collection[str]) -> dict[str, bytes]:
        self._cache.add(blobs := await self.trees.read(self.conversation, keys))
        return blobs


class _OpenPack:
    """A pack that is being filled."""

    def __init__(self) -> None:
        self.key = PACK + secrets.token_hex(12)
        self.data = bytearray(_PLAIN)


class PackWriter:
    """Makes one new snapshot, in bounded memory. A piece that is known is not stored again.

    `earlier` yields the pieces of the snapshot that it starts from. As a context manager, it
    deletes what it has written ahead if the save fails.
    """

    def __init__(
        self, packs: Packs, earlier: Callable[[], Iterable[Piece]], *, creates: bool = False
    ) -> None:
        self._packs = packs
        self._earlier: Callable[[], Iterable[Piece]] | None = earlier
        self._write = partial(packs.trees.write, packs.conversation, creates=creates)
        self._known: dict[str, Piece] = {}
        # Listings have packs of their own, so that a walk reads no content.
        self._open = {"content": _OpenPack(), "listing": _OpenPack()}
        self._full: dict[str, bytes] = {}
        self._written: list[str] = []
        self._size = 0

    def __enter__(self) -> "PackWriter":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and self._written:
            with suppress(Exception):  # They are deleted with the conversation in any case.
                packs = self._packs
                packs.job.wait(packs.trees.discard(packs.conversation, self._written))

    def reuse(self, entry: TreeEntry | None) -> None:
        """Note the pieces of an entry's earlier version."""
        self._known.update((piece.hash, piece) for piece in (entry.pieces if entry else ()))

    def reuse_all(self) -> None:
        """Note all pieces of the earlier snapshot."""
        if self._earlier:
            self._known = {piece.hash: piece for piece in self._earlier()} | self._known
            self._earlier = None

    def content(self, data: bytes | memoryview) -> Piece:
        """Store a piece of a file."""
        self._packs.job.check()
        hash = hashlib.sha256(data).hexdigest()[:40]
        if hash not in self._known:
            self._size += len(data)
            if self._size > SMALL_SAVE_BYTES:
                self.reuse_all()
        if known := self._known.get(hash):
            return known
        if not data[0] and bytes(data) == bytes(len(data)):
            return Piece(hash, "", 0, len(data))
        return self._add("content", hash, data)

    def folder(self, mode: int, listing: Listing, earlier: TreeEntry | None = None) -> TreeEntry:
        """Store a folder's listing, and return its entry."""
        self.reuse(earlier)
        groups: list[list[tuple[str, TreeEntry]]] = [[]]
        for name in sorted(listing):
            groups[-1].append((name, listing[name]))
            if not zlib.crc32(name.encode(errors="surrogatepass")) % NAMES_PER_PIECE:
                groups.append([])
        pieces = tuple(self._names(group) for group in groups if group)
        size = sum(entry.size for entry in listing.values())
        below = sum(entry.below + 1 for entry in listing.values())
        return TreeEntry("folder", mode, size, pieces, below=below)

    def finish(self, top: TreeEntry) -> Saved:
        """Return the snapshot, with the blobs that are still to be written."""
        root = f"snapshot-{secrets.token_hex(12)}"
        used = (pack for pack in self._open.values() if len(pack.data) > len(_PLAIN))
        blobs = self._full | {pack.key: bytes(pack.data) for pack in used}
        blobs[root] = _PLAIN + _to_json(top)
        return Saved(root, self._packs.job.wait(self._packs.trees.seal(blobs)))

    def store(self, top: TreeEntry) -> str:
        """Write the rest of the snapshot, and return its root."""
        saved = self.finish(top)
        self._packs.job.wait(self._write(saved.blobs))
        return saved.root

    def _names(self, group: list[tuple[str, TreeEntry]]) -> Piece:
        data = _to_json(group)
        # The letter keeps a listing apart from a file with the same bytes.
        hash = "n" + hashlib.sha256(data).hexdigest()[:40]
        return self._known.get(hash) or self._add("listing", hash, zlib.compress(data, 1))

    def _add(self, kind: str, hash: str, data: bytes | memoryview) -> Piece:
        pack = self._open[kind]
        if len(pack.data) + len(data) > PIECE_BYTES and len(pack.data) > len(_PLAIN):
            self._full[pack.key] = bytes(pack.data)
            pack = self._open[kind] = _OpenPack()
        if len(self._full) >= PACKS_AT_ONCE:
            full, self._full, job = self._full, {}, self._packs.job
            self._written += full
            # This write is durable, since the root's may come after the database has restarted.
            job.wait(self._write(job.wait(self._packs.trees.seal(full))))
        piece = self._known[hash] = Piece(hash, pack.key, len(pack.data), len(data))
        pack.data += data
        return piece


def _to_json(value: object) -> bytes:
    # Unlike pydantic, `json` keeps the lone surrogates of names that are not UTF-8.
    return json.dumps(value, separators=(",", ":")).encode()


def _entry(row: list[Any]) -> TreeEntry:
    row[3] = tuple(map(Piece._make, row[3]))
    return TreeEntry._make(row)


def _missing() -> PerdureError:
    reason = "it has been deleted, or was saved for another run or in another store"
    return PerdureError("not_found", f"the store lacks this snapshot of the workspace: {reason}")
