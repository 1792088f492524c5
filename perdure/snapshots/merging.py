"""Comparing and combining stored trees. Equal folders are skipped unread. All of it blocks."""

from collections.abc import Iterator
from typing import NamedTuple

from perdure.store.trees import EMPTY, Listing, Packs, PackWriter, Piece, TreeEntry


class FileChange(NamedTuple):
    """An entry that was added, removed or changed. A new modification time alone is no change."""

    path: str
    old: TreeEntry | None
    new: TreeEntry | None


def walk(packs: Packs, folder: TreeEntry, path: str) -> Iterator[tuple[str, TreeEntry]]:
    """Yield all that is below a folder, each folder before what it holds."""
    for name, entry in packs.listing(folder).items():
        yield (inner := join(path, name)), entry
        if entry.kind == "folder":
            yield from walk(packs, entry, inner)


def join(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def changes(
    packs: Packs,
    old: TreeEntry | None,
    new: TreeEntry | None,
    path: str = "",
    source: Packs | None = None,
) -> Iterator[FileChange]:
    """Yield the changes at and below a path. `new` is read from the `source`, if there is one."""
    if old == new:
        return
    if not (old and new and _is_alike(old, new)):
        yield FileChange(path, old, new)
    before, after = packs.listing(old), (source or packs).listing(new)
    for name in sorted(before.keys() | after.keys()):
        yield from changes(packs, before.get(name), after.get(name), join(path, name), source)


def _is_alike(old: TreeEntry, new: TreeEntry) -> bool:
    return old.mode == new.mode and (old.kind == new.kind == "folder" or old.has_content_of(new))


def overlay(
    packs: Packs, writer: PackWriter, under: TreeEntry | None, over: TreeEntry
) -> TreeEntry:
    """Lay one entry over another. Two folders are joined, and otherwise the upper one wins."""
    if not (under and under.kind == over.kind == "folder"):
        return over
    listing = packs.listing(under)
    for name, entry in packs.listing(over).items():
        listing[name] = overlay(packs, writer, listing.get(name), entry)
    return writer.folder(under.mode, listing, under)


class Merger:
    """Applies to our tree what theirs has changed since the base. In a conflict ours stays.

    What comes from another conversation is copied. Its packs also hold files that it has not
    handed over, which must not outlive it in ours.
    """

    def __init__(self, packs: Packs, source: Packs, writer: PackWriter) -> None:
        self.conflicts: list[str] = []
        self._packs, self._source, self._writer = packs, source, writer

    def merge(
        self,
        base: TreeEntry | None,
        ours: TreeEntry | None,
        theirs: TreeEntry | None,
        path: str = "",
    ) -> TreeEntry | None:
        if theirs in (base, ours):
            return ours
        if all(entry.kind == "folder" for entry in (ours, theirs) if entry) and (
            (ours and theirs) or (base and base.kind == "folder")
        ):
            return self._merge_folders(base, ours, theirs, path)
        if self._is_same(base, theirs, self._source) or self._is_same(ours, theirs, self._source):
            return ours
        if self._is_same(base, ours, self._packs):
            self._writer.reuse(ours)
            return theirs and self._take(theirs)
        self.conflicts.append(path)
        return ours

    def _is_same(self, old: TreeEntry | None, new: TreeEntry | None, source: Packs) -> bool:
        return not any(changes(self._packs, old, new, source=source))

    def _merge_folders(
        self, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None, path: str
    ) -> TreeEntry | None:
        before, own = self._packs.listing(base), self._packs.listing(ours)
        other = self._source.listing(theirs)
        listing: Listing = {}
        for name in sorted(own.keys() | other.keys()):
            versions = before.get(name), own.get(name), other.get(name)
            if merged := self.merge(*versions, join(path, name)):
                listing[name] = merged
        if not (listing or (ours and theirs)):
            return None  # One side has removed the folder, and the other has added nothing.
        is_mode_ours = ours and not (base and theirs and ours.mode == base.mode)
        mode = ((ours if is_mode_ours else theirs) or EMPTY).mode
        if ours and (mode, listing) == (ours.mode, own):
            return ours
        return self._writer.folder(mode, listing, ours)

    def _take(self, entry: TreeEntry) -> TreeEntry:
        if self._source is self._packs:
            return entry
        if entry.kind != "folder":
            return entry._replace(pieces=tuple(map(self._copy, entry.pieces)))
        listing = {name: self._take(inner) for name, inner in self._source.listing(entry).items()}
        return self._writer.folder(entry.mode, listing)

    def _copy(self, piece: Piece) -> Piece:
        return self._writer.content(self._source.read(piece))
