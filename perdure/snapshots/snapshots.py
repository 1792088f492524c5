"""A conversation's snapshots, as clients and workers use them."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from perdure.protocol.errors import PerdureError
from perdure.protocol.sent_files import SentFile
from perdure.snapshots import merging
from perdure.snapshots.disk import (
    PERMISSIONS,
    FolderChange,
    FolderIndex,
    Progress,
    Scanner,
    opened,
)
from perdure.snapshots.limits import DEFAULT_LIMITS, SnapshotLimits
from perdure.snapshots.merging import Merger
from perdure.store.store import Store
from perdure.store.trees import (
    EMPTY,
    PIECE_BYTES,
    PackCache,
    Packs,
    PackWriter,
    TreeEntry,
)

T = TypeVar("T")
FileSource = bytes | Path | SentFile
_Names = tuple[str, ...]

MAX_NAME_BYTES = 255
MAX_PATH_SHOWN = 200


class Merged(NamedTuple):
    """The result of a merge. At the paths of the `conflicts` it has our version."""

    root: str | None
    conflicts: list[str]


class Snapshots:
    """Makes one conversation's snapshots. Each is named by its root, and None has no files.

    Paths are relative, with slashes, and as `os.fsdecode` gives them. No link is ever followed.
    A root that the conversation doesn't hold raises `not_found`. An instance keeps some of what it
    has read in memory, so it should serve one request.
    """

    def __init__(self, store: Store, conversation: str) -> None:
        self._trees = store.trees
        self._conversation = conversation
        self._cache = PackCache()

    async def save(
        self,
        files: Path | Mapping[str, FileSource],
        *,
        base: str | None = None,
        creates: bool = False,
        limits: SnapshotLimits = DEFAULT_LIMITS,
        progress: Progress | None = None,
    ) -> str:
        """Save a folder's content, or a mapping from paths to what they are to hold.

        A `Path` there is a local file or a whole folder, and is itself followed if it is a link.
        Content that the snapshot `base` has is not stored again. Only a client `creates` the
        conversation, since a worker must not bring an erased one back.
        """
        sources = {"": files} if isinstance(files, Path) else files

        def save(packs: Packs) -> str:
            scanner = Scanner(packs.job, limits, progress, owns=False)
            planned = {split_path(p): _plan(scanner, p, source) for p, source in sources.items()}
            if len(planned) < len(sources):
                raise PerdureError("invalid_input", "files: two of the paths name the same file")
            with _writer(packs, base, creates=creates) as writer:
                writer.reuse_all()
                top = _nest(writer, {names: store(writer) for names, store in planned.items()})
                limits.check(top.below, top.size)
                scanner.tally.tell()
                return writer.store(top._replace(mode=EMPTY.mode))

        return await self._run(save)

    async def overlay(
        self, under: str | None, over: str, *, limits: SnapshotLimits = DEFAULT_LIMITS
    ) -> str:
        """Lay one snapshot over another. Raises WorkspaceFull if the result is too large."""

        def lay(packs: Packs) -> str:
            with _writer(packs, under) as writer:
                lower = packs.top(under) if under else None
                top = merging.overlay(packs, writer, lower, packs.top(over))
                limits.check(top.below, top.size)
                return writer.store(top) if under else over

        return await self._run(lay)

    async def merge(
        self,
        base: str | None,
        ours: str | None,
        theirs: str | None,
        *,
        source: str | None = None,
        limits: SnapshotLimits = DEFAULT_LIMITS,
    ) -> Merged:
        """Apply to `ours` what has changed from `base` to `theirs`.

        `source` is the conversation that holds `theirs`, if this one doesn't. Raises WorkspaceFull
        if the result is too large.
        """

        def merge(packs: Packs) -> Merged:
            other, own = packs.of(source) if source else packs, packs.top(ours)
            with _writer(packs, ours) as writer:
                merger = Merger(packs, other, writer)
                top = merger.merge(packs.top(base), own, other.top(theirs)) or EMPTY
                if top == own:
                    return Merged(ours, merger.conflicts)
                limits.check(top.below, top.size)
                return Merged(writer.store(top), merger.conflicts)

        return Merged(ours, []) if base == theirs else await self._run(merge)

    async def lend(self, root: str, borrower: str) -> None:
        """Let another conversation, which must be in the store, hold a snapshot too."""
        await self._trees.lend(self._conversation, root, borrower)

    async def _run(self, work: Callable[[Packs], T]) -> T:
        return await self._trees.run(self._conversation, work, self._cache)


def split_path(path: str) -> _Names:
    """Return the names in a workspace's path. Raises `invalid_input` if it can't be one."""
    try:
        names = [name for name in os.fsencode(path).split(b"/") if name not in (b"", b".")]
    except UnicodeEncodeError:
        names = [b"\0"]
    if path.startswith("/") or b".." in names:
        problem = "must be relative to the workspace, and have no '..'"
    elif any(b"\0" in name for name in names):
        problem = "has a character that no file name can have"
    elif any(len(name) > MAX_NAME_BYTES for name in names):
        problem = f"has a name of more than {MAX_NAME_BYTES} bytes"
    else:
        return tuple(map(os.fsdecode, names))
    raise PerdureError("invalid_input", f"the path {path[:MAX_PATH_SHOWN]!r} {problem}")


def _writer(packs: Packs, base: str | None, *, creates: bool = False) -> PackWriter:
    return PackWriter(packs, lambda: packs.pieces_below([packs.top(base)]), creates=creates)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Report the disk's errors as the caller's mistake, with the name that caused them."""
    try:
        yield
    except OSError as error:
        place = path / error.filename if isinstance(error.filename, str) else path
        shown = str(path if str(path) == error.filename else place)
        raise PerdureError("invalid_input", f"can't read {shown!r}: {error.strerror}") from None


def _plan(scanner: Scanner, path: str, source: FileSource) -> Callable[[PackWriter], TreeEntry]:
    """Count a source against the limits, and return the work that stores it."""
    depth = len(split_path(path))
    if isinstance(source, Path):
        with _reading(source):
            status = source.stat()
            if stat.S_ISDIR(status.st_mode):
                with opened(source, follow=True) as fd:
                    found = scanner.compare(fd, FolderIndex(), status.st_mode & PERMISSIONS, depth)
                assert found  # Even an empty folder differs from no index.
                return partial(_store_folder, scanner, source, found)
    if not depth:
        problem = f"{str(source)!r} is not a folder" if isinstance(source, Path) else "empty path"
        raise PerdureError("invalid_input", f"files: {problem}")
    if isinstance(source, SentFile):
        return _plan_sent(scanner, path, source)
    size = status.st_size if isinstance(source, Path) else len(source)
    scanner.count(1, size, depth - 1)
    scanner.tally.total += size
    return partial(_store_file, scanner, source)


def _plan_sent(scanner: Scanner, path: str, sent: SentFile) -> Callable[[PackWriter], TreeEntry]:
    mode: dict[str, Any] = {} if sent.mode is None else {"mode": sent.mode}
    if sent.folder or sent.link:
        scanner.count(1, 0, len(split_path(path)) - bool(sent.link))
        link = TreeEntry("link", PERMISSIONS, len(sent.data), target=sent.link or "")
        return lambda _: link if sent.link else EMPTY._replace(**mode)
    store = _plan(scanner, path, sent.data)
    return lambda writer: store(writer)._replace(**mode)


def _store_folder(
    scanner: Scanner, path: Path, found: FolderChange, writer: PackWriter
) -> TreeEntry:
    with _reading(path), opened(path, follow=True) as fd:
        return scanner.save(fd, FolderIndex(), found, writer).entry or EMPTY


def _store_file(scanner: Scanner, source: bytes | Path, writer: PackWriter) -> TreeEntry:
    if isinstance(source, Path):
        with _reading(source):
            return scanner.file(None, str(source.resolve()), writer)[0]
    view, starts = memoryview(source), range(0, len(source), PIECE_BYTES)
    pieces = tuple(writer.content(view[start : start + PIECE_BYTES]) for start in starts)
    scanner.tally.add(len(source))
    return TreeEntry("file", 0o644, len(source), pieces)


def _nest(writer: PackWriter, entries: Mapping[_Names, TreeEntry], path: str = "") -> TreeEntry:
    """Return the entry that has these entries at their paths, with the folders in between."""
    if (own := entries.get((), EMPTY)).kind != "folder" or own.below:
        if len(entries) > 1:
            problem = f"{path or '.'!r} is given both whole and as the folder of other files"
            raise PerdureError("invalid_input", f"files: {problem}")
        return own
    groups: dict[str, dict[_Names, TreeEntry]] = {}
    for names, entry in entries.items():
        if names:
            groups.setdefault(names[0], {})[names[1:]] = entry
    listing = {name: _nest(writer, g, merging.join(path, name)) for name, g in groups.items()}
    return writer.folder(own.mode, listing)
