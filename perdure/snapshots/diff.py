"""Patches in git's format. A patch is always UTF-8, since other content is written as binary."""

import base64
import hashlib
import re
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

FILE, EXECUTABLE, LINK = "100644", "100755", "120000"
CONTEXT_LINES = 3
STEPS_PER_LINE, SPARE_STEPS = 8, 4000
"""What the search for the shortest edit may spend. Beyond that the lines count as replaced."""

_NO_BLOB = "0" * 40
_BINARY_LINE_BYTES = 52
_BINARY_LENGTHS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*([/\\:]|\Z)", re.IGNORECASE)
_GIT_MODULES = re.compile(r"(^|[/\\])(\.gitmodules|gitmod~[1-4])[. ]*([/:]|\Z)", re.IGNORECASE)
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')

Lines = Sequence[str]
Pairs = list[tuple[int, int]]
"""The numbers of lines that are the same in the old and the new text, in rising order."""


class Version(NamedTuple):
    """A file before or after a change. The `data` of a link is its target."""

    mode: str
    data: bytes


def git_mode(mode: int, *, is_link: bool) -> str:
    """Reduce permissions to the three modes that git knows."""
    return LINK if is_link else EXECUTABLE if mode & 0o100 else FILE


def can_patch(path: str, *, is_link: bool) -> bool:
    """Whether git takes this path. One that it doesn't would make it refuse the whole patch."""
    return not (_GIT_FOLDER.search(path) or (is_link and _GIT_MODULES.search(path)))


def file_patch(path: str, old: Version | None, new: Version | None) -> str:
    """Return the part of a patch that changes, adds or deletes one file."""
    if old == new:
        return ""
    if old and new and (old.mode == LINK) != (new.mode == LINK):
        return file_patch(path, old, None) + file_patch(path, None, new)
    names = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    head = f"diff --git {names[0]} {names[1]}\n{_mode_lines(old, new)}"
    before, after = old.data if old else b"", new.data if new else b""
    if old and new and before == after:
        return head
    same_mode = f" {old.mode}" if old and new and old.mode == new.mode else ""
    head += f"index {_blob_id(old)}..{_blob_id(new)}{same_mode}\n"
    if before == after:
        return head
    old_lines, new_lines = _lines(before), _lines(after)
    if old_lines is None or new_lines is None:
        return f"{head}GIT binary patch\n{_literal(after)}\n{_literal(before)}\n"
    end = "\t\n" if " " in path else "\n"
    head += "--- " + (names[0] + end if old else "/dev/null\n")
    head += "+++ " + (names[1] + end if new else "/dev/null\n")
    return head + "".join(_hunks(old_lines, new_lines))


def _quoted(name: str) -> str:
    raw = name.encode(errors="surrogateescape")
    escaped = _NEEDS_ESCAPE.sub(lambda found: b"\\%03o" % found[0][0], raw).decode()
    return name if escaped == name and not name.endswith(" ") else f'"{escaped}"'


def _mode_lines(old: Version | None, new: Version | None) -> str:
    if old and new:
        return "" if old.mode == new.mode else f"old mode {old.mode}\nnew mode {new.mode}\n"
    return f"deleted file mode {old.mode}\n" if old else f"new file mode {new and new.mode}\n"


def _blob_id(version: Version | None) -> str:
    """Return git's name for the content. It applies a binary patch only to that very content."""
    if version is None:
        return _NO_BLOB
    digest = hashlib.sha1(b"blob %d\0" % len(version.data), usedforsecurity=False)
    digest.update(version.data)
    return digest.hexdigest()


def _literal(data: bytes) -> str:
    packed, lines = zlib.compress(data), [f"literal {len(data)}\n"]
    for start in range(0, len(packed), _BINARY_LINE_BYTES):
        part = packed[start : start + _BINARY_LINE_BYTES]
        lines.append(f"{_BINARY_LENGTHS[len(part) - 1]}{base64.b85encode(part, True).decode()}\n")
    return "".join(lines)


def _lines(data: bytes) -> Lines | None:
    """Split text into the lines that a patch shows, or return None if it is binary."""
    if b"\0" in data:
        return None
    try:
        *whole, last = data.decode().split("\n")
    except UnicodeDecodeError:
        return None
    unfinished = [f"{last}\n\\ No newline at end of file\n"] if last else []
    return [f"{line}\n" for line in whole] + unfinished


class _Edit(NamedTuple):
    """The old lines from `start` to `end` become the new ones from `new_start` to `new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


def _gaps(pairs: Pairs, old: Lines, new: Lines) -> Iterator[_Edit]:
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
        if next_i > i + 1 or next_j > j + 1:
            yield _Edit(i + 1, next_i, j + 1, next_j)


def _hunks(old: Lines, new: Lines) -> Iterator[str]:
    groups: list[list[_Edit]] = []
    for edit in _gaps(_common_lines(old, new), old, new):
        if not groups or edit.start - groups[-1][-1].end > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append(edit)
    for edits in groups:
        first, last = edits[0], edits[-1]
        lead, trail = min(CONTEXT_LINES, first.start), min(CONTEXT_LINES, len(old) - last.end)
        old_range = _range(position := first.start - lead, last.end + trail)
        yield f"@@ -{old_range} +{_range(first.new_start - lead, last.new_end + trail)} @@\n"
        for edit in edits:
            yield from (f" {line}" for line in old[position : edit.start])
            yield from (f"-{line}" for line in old[edit.start : edit.end])
            yield from (f"+{line}" for line in new[edit.new_start : edit.new_end])
            position = edit.end
        yield from (f" {line}" for line in old[position : position + trail])


def _range(start: int, end: int) -> str:
    return f"{start + 1}" if end == start + 1 else f"{start + (end > start)},{end - start}"


def _common_lines(old: Lines, new: Lines) -> Pairs:
    """Pair the lines that are unique in both texts, and then search between those.

    The time is about linear, where `difflib` takes minutes for a large file of similar lines.
    """
    pairs = _unique_lines(old, new)
    for gap in list(_gaps(pairs, old, new)):
        found = _search(old[gap.start : gap.end], new[gap.new_start : gap.new_end])
        pairs += [(gap.start + i, gap.new_start + j) for i, j in found]
    return sorted(pairs)


def _unique_lines(old: Lines, new: Lines) -> Pairs:
    """Find the longest series of lines that each text has once, and both have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    ends: list[int] = []  # For each length, the earliest new line that ends such a series.
    earlier: dict[int, tuple[int, int]] = {}
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            length = bisect_left(ends, j)
            ends[length : length + 1] = [j]
            earlier[j] = (i, ends[length - 1] if length else -1)
    pairs, last = [], ends[-1] if ends else -1
    while last >= 0:
        i, before = earlier[last]
        pairs.append((i, last))
        last = before
    return pairs[::-1]


def _search(old: Lines, new: Lines) -> Pairs:
    """Pair the common beginning and end, and what the shortest edit keeps between them."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    middle = _shortest_edit(old[head : len(old) - tail], new[head : len(new) - tail])
    pairs = [(n, n) for n in range(head)] + [(head + i, head + j) for i, j in middle]
    return pairs + [(len(old) - n, len(new) - n) for n in range(1, tail + 1)]


def _common_length(old: Lines, new: Lines) -> int:
    differences = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))


class _Path(NamedTuple):
    """A way through both texts. Its last edit is followed by the equal lines `start` to `end`."""

    start: int
    end: int
    diagonal: int
    before: "_Path | None"


def _shortest_edit(old: Lines, new: Lines) -> Pairs:
    """Run Myers' search, and pair nothing if that takes too many steps."""
    if set(old).isdisjoint(new):
        return []
    steps = STEPS_PER_LINE * (len(old) + len(new)) + SPARE_STEPS
    furthest, edits = {1: _Path(0, 0, 1, None)}, 0
    while steps > 0:
        for diagonal in range(-edits, edits + 1, 2):
            adds, deletes = furthest.get(diagonal + 1), furthest.get(diagonal - 1)
            start = end = max(adds.end if adds else 0, deletes.end + 1 if deletes else 0)
            stop = min(len(old), len(new) + diagonal)
            while end < stop and old[end] == new[end - diagonal]:
                end += 1
            before = adds if adds and adds.end == start else deletes
            furthest[diagonal] = path = _Path(start, end, diagonal, before)
            if end >= len(old) and end - diagonal >= len(new):
                return _pairs_of(path)
            if (steps := steps - 1 - (end - start)) <= 0:
                break
        edits += 1
    return []


def _pairs_of(path: _Path | None) -> Pairs:
    pairs = []
    while path:
        pairs += [(i, i - path.diagonal) for i in range(path.start, path.end)]
        path = path.before
    return pairs
