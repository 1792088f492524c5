"""Folders on a disk: finding what has changed in one, saving it, and writing a snapshot to one.

All of it blocks. Each name is opened relative to its folder's descriptor and without following a
link, so nothing outside the top folder is read or written, and no path gets too long.
"""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import NamedTuple

from perdure.protocol.errors import PerdureError
from perdure.snapshots.limits import MAX_DEPTH, SnapshotLimits
from perdure.store.trees import (
    EMPTY,
    PIECE_BYTES,
    Listing,
    Packs,
    PackWriter,
    Piece,
    TreeEntry,
    TreeWork,
)

Progress = Callable[[int, int], object]
"""Is told how many bytes are done, and of how many."""
Stamp = tuple[int, int, int, int, int]
"""What shows that a file has changed. No program can set the last part, its ctime."""

PERMISSIONS = 0o777
"""The bits of a mode that are kept. Set-uid, set-gid and sticky bits are not."""
_stamp: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_mode", "st_size", "st_ino", "st_mtime_ns", "st_ctime_ns"
)
# Windows lacks these flags, and must still be able to import a client.
_NO_LINK = getattr(os, "O_NOFOLLOW", 0)
_FOLDER = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)
_READ = os.O_RDONLY | _NO_LINK | getattr(os, "O_NONBLOCK", 0)
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


@dataclass(slots=True)
class FolderIndex:
    """What a folder on the disk held when it was last saved or written."""

    entry: TreeEntry | None = None
    listing: Listing = field(default_factory=dict)
    stamps: dict[str, Stamp] = field(default_factory=dict)
    """Those of its files and links."""
    folders: dict[str, "FolderIndex"] = field(default_factory=dict)

    def pieces(self) -> Iterator[Piece]:
        waiting = [self]
        while waiting:
            waiting += (index := waiting.pop()).folders.values()
            for entry in index.listing.values():
                yield from entry.pieces


class FolderChange(NamedTuple):
    """How a folder differs from its index. It names only the `folders` that differ too."""

    mode: int
    files: dict[str, Stamp]
    folders: dict[str, "FolderChange"]
    gone: set[str]


class Tally:
    """Counts bytes, and tells a progress callback on the event loop about once per megabyte."""

    def __init__(self, job: TreeWork, progress: Progress | None) -> None:
        self.total = 0
        self._job, self._progress = job, progress
        self._done = self._told = 0

    def add(self, size: int) -> None:
        self._done += size
        if self._done - self._told >= PIECE_BYTES:
            self.tell()

    def tell(self) -> None:
        self._told = self._done
        if self._progress:
            total = max(self._done, self.total)
            self._job.loop.call_soon_threadsafe(self._progress, self._done, total)


@contextmanager
def _closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def opened(folder: Path, *, follow: bool) -> Iterator[int]:
    """Open a top folder. Only one that a user has named may be a link to `follow`."""
    with _closing(os.open(folder, _FOLDER if follow else _FOLDER | _NO_LINK)) as fd:
        yield fd


@contextmanager
def _entered(parent: int | None, name: str, mode: int, *, unlock: bool) -> Iterator[int]:
    """Open a folder of this mode. If it may `unlock` it, its owner has all rights meanwhile."""
    is_locked = unlock and mode & stat.S_IRWXU != stat.S_IRWXU
    if is_locked:
        os.chmod(name, mode | stat.S_IRWXU, dir_fd=parent)
    fd = os.open(name, _FOLDER | _NO_LINK, dir_fd=parent)
    try:
        yield fd
    except OSError as error:
        if isinstance(error.filename, str):
            error.filename = f"{name}/{error.filename}"
        raise
    finally:
        if is_locked:
            os.fchmod(fd, mode)
        os.close(fd)


class Scanner:
    """Saves folders in two passes, so that a limit is noticed before any file is read.

    A folder that it `owns` is also made equal to what another worker would restore: pipes and
    sockets are removed, hard links become copies, and the bits that are not kept are cleared.
    """

    def __init__(
        self, job: TreeWork, limits: SnapshotLimits, progress: Progress | None = None, *, owns: bool
    ) -> None:
        self.tally = Tally(job, progress)
        self._job, self._limits, self._owns = job, limits, owns
        self._files = self._size = 0

    def count(self, files: int, size: int, depth: int) -> None:
        self._files += files
        self._size += size
        self._limits.check(self._files, self._size, depth)

    def compare(
        self, fd: int, index: FolderIndex, mode: int, depth: int = 0
    ) -> FolderChange | None:
        """Find how a folder differs from its index, without reading a file."""
        self._job.check()
        names = os.listdir(fd)
        self.count(len(names), 0, depth)
        # This is most of a step's cost, so its loop runs in C.
        found = list(map(_stamp, map(partial(os.lstat, dir_fd=fd), names)))
        known, size = index.stamps.get, sum(map(itemgetter(1), found))
        files, folders = {}, {}
        for name, stamp in [(n, s) for n, s in zip(names, found, strict=True) if known(n) != s]:
            if stat.S_ISDIR(stamp[0]):
                size -= stamp[1]
                inner, bits = index.folders.get(name) or FolderIndex(), stat.S_IMODE(stamp[0])
                with _entered(fd, name, bits, unlock=self._owns) as child:
                    if difference := self.compare(child, inner, bits, depth + 1):
                        folders[name] = difference
            else:
                files[name] = stamp
                self.tally.total += stamp[1] if stat.S_ISREG(stamp[0]) else 0
        self.count(0, size, depth)
        is_same = index.entry and index.entry.mode == mode and len(names) == len(index.listing)
        if is_same and not (files or folders):
            return None
        return FolderChange(mode, files, folders, index.listing.keys() - names)

    def save(
        self, fd: int, index: FolderIndex, difference: FolderChange, writer: PackWriter
    ) -> FolderIndex:
        """Store what differs, and return the folder's new index."""
        new = FolderIndex(None, dict(index.listing), dict(index.stamps), dict(index.folders))
        for name in (*difference.gone, *difference.files, *difference.folders):
            _forget(new, name)
        for name, stamp in sorted(difference.files.items()):
            writer.reuse(index.listing.get(name))
            if stat.S_ISREG(stamp[0]):
                new.listing[name], new.stamps[name] = self.file(fd, name, writer)
            elif stat.S_ISLNK(stamp[0]):
                target = os.readlink(name, dir_fd=fd)
                new.listing[name] = TreeEntry("link", PERMISSIONS, stamp[1], target=target)
                new.stamps[name] = stamp
            elif self._owns:
                os.unlink(name, dir_fd=fd)
        for name, inner in sorted(difference.folders.items()):
            with _entered(fd, name, inner.mode & PERMISSIONS, unlock=self._owns) as child:
                if self._owns and inner.mode & ~PERMISSIONS:
                    os.fchmod(child, inner.mode & PERMISSIONS | stat.S_IRWXU)
                saved = self.save(child, index.folders.get(name) or FolderIndex(), inner, writer)
            new.folders[name], new.listing[name] = saved, saved.entry or EMPTY
        new.entry = writer.folder(difference.mode & PERMISSIONS, new.listing, index.entry)
        return new

    def file(self, folder: int | None, name: str, writer: PackWriter) -> tuple[TreeEntry, Stamp]:
        """Store a file's content."""
        with _closing(self._open(folder, name)) as fd:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise PerdureError("invalid_input", f"{name!r} is not a regular file")
            pieces, left = [], status.st_size
            while left and (data := os.read(fd, min(left, PIECE_BYTES))):
                pieces.append(writer.content(data))
                self.tally.add(len(data))
                left -= len(data)
            mode, size = status.st_mode & PERMISSIONS, status.st_size - left
            entry = TreeEntry("file", mode, size, tuple(pieces), status.st_mtime_ns)
            if self._owns and (status.st_nlink > 1 or stat.S_IMODE(status.st_mode) != mode):
                status = _replace_with_copy(folder, name, fd, entry)
        return entry, _stamp(status)

    def _open(self, folder: int | None, name: str) -> int:
        try:
            return os.open(name, _READ, dir_fd=folder)
        except PermissionError:
            if not self._owns:
                raise
        mode = stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode)
        os.chmod(name, mode | stat.S_IRUSR, dir_fd=folder)
        os.fchmod(fd := os.open(name, _READ, dir_fd=folder), mode)
        return fd


def _forget(index: FolderIndex, name: str) -> None:
    index.listing.pop(name, None)
    index.stamps.pop(name, None)
    index.folders.pop(name, None)


def _replace_with_copy(
    folder: int | None, name: str, source: int, entry: TreeEntry
) -> os.stat_result:
    """Give an open file's name to a new file with its content."""
    os.unlink(name, dir_fd=folder)
    os.lseek(source, 0, os.SEEK_SET)
    with _closing(os.open(name, _CREATE, 0o600, dir_fd=folder)) as fd:
        with open(source, "rb", closefd=False) as old, open(fd, "wb", closefd=False) as new:
            shutil.copyfileobj(old, new, PIECE_BYTES)
        return _finish_file(fd, entry)


def _finish_file(fd: int, entry: TreeEntry) -> os.stat_result:
    if entry.modified:
        os.utime(fd, ns=(entry.modified, entry.modified))
    if (status := os.fstat(fd)).st_mode & 0o7777 == entry.mode:
        return status
    os.fchmod(fd, entry.mode)
    return os.fstat(fd)


class _Wanted(NamedTuple):
    """A file that is to be written into the folder at `path`, whose index this is."""

    path: tuple[str, ...]
    name: str
    entry: TreeEntry
    folder: FolderIndex


class Restorer:
    """Makes a folder hold a snapshot, and brings its index up to date.

    It removes only what the index lists. Anything else stays, unless the snapshot has its name.
    """

    def __init__(self, packs: Packs, top: int) -> None:
        self._packs, self._top = packs, top
        self._files: list[_Wanted] = []
        self._locked: list[tuple[tuple[str, ...], int]] = []

    def restore(self, index: FolderIndex, top: TreeEntry) -> None:
        self._arrange(self._top, (), index, top)
        # In this order each pack is read once, however the steps have scattered the files.
        self._files.sort(key=lambda file: file.entry.pieces[0][1:3] if file.entry.pieces else ())
        self._packs.expect(piece for file in self._files for piece in file.entry.pieces)
        for path, files in groupby(self._files, attrgetter("path")):
            with self._folder_at(path) as fd:
                for _, name, entry, folder in files:
                    folder.stamps[name] = _stamp(self._write(fd, name, entry))
        for path, mode in self._locked:
            with self._folder_at(path) as fd:
                os.fchmod(fd, mode)

    def _arrange(
        self, fd: int, path: tuple[str, ...], index: FolderIndex, folder: TreeEntry
    ) -> None:
        """Remove what must go, make folders and links, and note which files are to be written."""
        listing = self._packs.listing(folder)
        for name, old in list(index.listing.items()):
            if not _can_stay(old, listing.get(name)):
                remove(name, fd)
                _forget(index, name)
        for name, entry in listing.items():
            if entry.kind == "folder":
                if entry != index.listing.get(name):
                    self._arrange_folder(fd, (*path, name), index, entry)
            elif name in index.listing:
                continue
            elif entry.kind == "link":
                _replacing(fd, name, partial(os.symlink, entry.target, name, dir_fd=fd))
                index.stamps[name] = _stamp(os.lstat(name, dir_fd=fd))
            else:
                self._files.append(_Wanted(path, name, entry, index))
        index.entry, index.listing = folder, listing

    def _arrange_folder(
        self, parent: int, path: tuple[str, ...], index: FolderIndex, entry: TreeEntry
    ) -> None:
        name, mode = path[-1], entry.mode | stat.S_IRWXU
        make = partial(os.mkdir, name, mode, dir_fd=parent)
        try:
            make()
        except FileExistsError:
            if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
                os.chmod(name, mode, dir_fd=parent)
            else:
                _replacing(parent, name, make)
        with _entered(parent, name, mode, unlock=False) as fd:
            os.fchmod(fd, mode)
            self._arrange(fd, path, index.folders.setdefault(name, FolderIndex()), entry)
        if mode != entry.mode:
            self._locked.append((path, entry.mode))

    @contextmanager
    def _folder_at(self, path: tuple[str, ...]) -> Iterator[int]:
        with ExitStack() as stack:
            fd = self._top
            for name in path:
                fd = stack.enter_context(_entered(fd, name, 0, unlock=False))
            yield fd

    def _write(self, folder: int, name: str, entry: TreeEntry) -> os.stat_result:
        try:
            fd = os.open(name, _CREATE, entry.mode, dir_fd=folder)
        except FileExistsError:
            os.unlink(name, dir_fd=folder)
            fd = os.open(name, _CREATE, entry.mode, dir_fd=folder)
        try:
            for piece in entry.pieces:
                self._packs.job.check()
                if piece.pack:
                    data = self._packs.read(piece)
                    while data:
                        data = data[os.write(fd, data) :]
                else:
                    os.ftruncate(fd, os.lseek(fd, piece.length, os.SEEK_CUR))
            return _finish_file(fd, entry)
        finally:
            os.close(fd)


def _can_stay(old: TreeEntry, new: TreeEntry | None) -> bool:
    if new is None or old.kind != new.kind:
        return False
    if old.kind == "folder" or old == new:
        return True
    return (old.mode, old.modified) == (new.mode, new.modified) and old.has_content_of(new)


def _replacing(folder: int, name: str, make: Callable[[], None]) -> None:
    """Make something, in the place of any file or link that has its name."""
    try:
        make()
    except FileExistsError:
        os.unlink(name, dir_fd=folder)
        make()


def remove(name: str, parent: int | None = None) -> None:
    """Remove a file or a folder, whatever its modes and its depth, if it is there."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            os.unlink(name, dir_fd=parent)
            return
        with _entered(parent, name, 0, unlock=True) as top:
            while _clear(top, top, 0):
                pass
        os.rmdir(name, dir_fd=parent)


def _clear(top: int, fd: int, depth: int) -> bool:
    """Empty a folder, but move what is too deep to the `top`. Return whether it held anything."""
    with os.scandir(fd) as entries:
        found = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
    for name, is_folder in found:
        with suppress(FileNotFoundError):
            if not is_folder:
                os.unlink(name, dir_fd=fd)
            elif depth < MAX_DEPTH // 2:
                with _entered(fd, name, 0, unlock=True) as child:
                    _clear(top, child, depth + 1)
                os.rmdir(name, dir_fd=fd)
            else:
                os.chmod(name, stat.S_IRWXU, dir_fd=fd)
                os.rename(name, secrets.token_hex(8), src_dir_fd=fd, dst_dir_fd=top)
    return bool(found)
