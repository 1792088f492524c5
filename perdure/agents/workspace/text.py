"""Text files: their encodings, a page of numbered lines, and the replacement of a passage."""

import io
import re
from bisect import bisect_left
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO, TextIO

from perdure.protocol.tool_errors import ToolError

HEAD_BYTES = 8192
"""The start of a file, which says what kind it is."""
PAGE_CHARACTERS = 50_000
LINE_CHARACTERS = 2000
CHUNK = 1_000_000
MAX_EDITED_BYTES = 20_000_000
QUOTED_LINES = 20
COMPARED_LINES = 50_000
_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)


def encoding_of(head: bytes) -> str | None:
    """The encoding of a file that starts with these bytes, or None if it is binary."""
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and head[2:4] != b"\0\0":
        return "utf-16-le" if head.startswith(BOM_UTF16_LE) else "utf-16-be"
    return None if b"\0" in head else "utf-8"


def as_text(file: BinaryIO, encoding: str) -> TextIO:
    """Read a file from its start, without its byte order mark. Only a line feed ends a line."""
    file.seek(0)
    unmarked = "utf-8-sig" if encoding == "utf-8" else "utf-16"
    return io.TextIOWrapper(file, unmarked, errors="backslashreplace", newline="\n")


def page(text: TextIO, offset: int, limit: int, column: int) -> str:
    """Number the lines from `offset` on, as many as fit, and say how to read the rest."""
    total = _count_lines(text)
    if not total:
        return "[The file is empty.]"
    if offset > total:
        raise ToolError(f"The offset is past the end: the file has {total} lines.")
    first = max(total + 1 + offset if offset < 0 else offset, 1)
    last = min(first + limit - 1, total)
    width = PAGE_CHARACTERS if first == last else LINE_CHARACTERS
    text.seek(0)
    for _ in range(first - 1):
        while (piece := text.readline(CHUNK)) and piece[-1] != "\n":
            pass
    rows: list[str] = []
    room = PAGE_CHARACTERS
    for number in range(first, last + 1):
        row = _row(text, number, column - 1 if number == first else 0, width)
        room -= len(row) + 1
        if rows and room < 0:
            break
        rows.append(row)
    last = first + len(rows) - 1
    if len(rows) < total:
        onward = f" Read on with offset={last + 1}." if last < total else ""
        rows.append(f"[Lines {first} to {last} of {total}.{onward}]")
    return "\n".join(rows)


def _count_lines(text: TextIO) -> int:
    count, end = 0, "\n"
    while chunk := text.read(CHUNK):
        count, end = count + chunk.count("\n"), chunk[-1]
    return count + (end != "\n")


def _row(text: TextIO, number: int, start: int, width: int) -> str:
    """Read the next line in bounded memory, and show `width` characters of it from `start`."""
    shown, length, end = "", 0, ""
    while not end.endswith("\n") and (piece := text.readline(CHUNK)):
        shown += piece[max(start - length, 0) : max(start + width - length, 0)]
        length, end = length + len(piece), (end + piece[-2:])[-2:]
    length -= 2 if end == "\r\n" else end.endswith("\n")
    row = f"{number:>6}\t{shown[: max(length - start, 0)]}"
    if length <= start + width:
        return row
    onward = f"offset={number}, limit=1, column={start + width + 1}"
    return f"{row}… [The line has {length} characters. Read on with {onward}.]"


def replaced(text: str, old: str, new: str, *, everywhere: bool) -> tuple[str, str]:
    """Return the edited text and a report, or raise an error that says why `old` doesn't fit.

    A model sees no carriage returns, so either line ending matches, and the file keeps its own.
    """
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    if not old and text:
        raise ToolError("`old` is empty. Quote the text to replace, or use write_file.")
    if "\r" in old and old in text:
        flat, returns = text, []
    else:
        flat, old = text.replace("\r\n", "\n"), old.replace("\r\n", "\n")
        returns = [found.start() - n for n, found in enumerate(re.finditer("\r\n", text))]
    # A model could otherwise ask for a text that doesn't fit into the worker's memory.
    if everywhere and (many := flat.count(old)) * (len(new) + 100) > MAX_EDITED_BYTES:
        raise ToolError(f"`old` matches {many} times, which is too many. Use a command.")
    starts = list(_places(flat, old, len(old) or 1) if everywhere else _only_place(flat, old))
    if not starts:
        raise ToolError(_mismatch(flat, old, new))
    pieces, done, line_end = [], 0, -1
    with_returns = new.replace("\r\n", "\n").replace("\n", "\r\n")
    for start in starts:
        begin, end = (at + bisect_left(returns, at) for at in (start, start + len(old)))
        if line_end < begin:  # A last line without an ending goes by the line before it.
            line_end = found if (found := text.find("\n", begin)) >= 0 else len(text)
            ending = found if found >= 0 else text.rfind("\n")
        has_return = bool(returns) and ending > 0 and text[ending - 1] == "\r"
        pieces += [text[done:begin], with_returns if has_return else new]
        done = end
    edited = "".join([*pieces, text[done:]])
    line = flat.count("\n", 0, starts[0])
    lines = edited.replace("\r\n", "\n").removesuffix("\n").split("\n")
    count = "1 match" if len(starts) == 1 else f"{len(starts)} matches"
    around = _quote(lines, max(line - 2, 0), line + new.count("\n") + 3)
    return edited, f"Replaced {count}. The file now reads:\n{around}"


def _places(text: str, old: str, step: int) -> Iterator[int]:
    start = text.find(old)
    while start >= 0:
        yield start
        start = text.find(old, start + step)


def _only_place(text: str, old: str) -> list[int]:
    """The one match, if there is any. Matches that overlap are ambiguous too."""
    starts = list(islice(_places(text, old, 1), 10))
    if len(starts) > 1:
        count = max(text.count(old), len(starts))
        lines = dict.fromkeys(str(text.count("\n", 0, start) + 1) for start in starts)
        more = " and later" if count > len(starts) else ""
        raise ToolError(
            f"`old` matches {count} times, at line {', '.join(lines)}{more}, so nothing was "
            "changed. Add lines around it to make it unique, or set replace_all."
        )
    return starts


def _mismatch(text: str, old: str, new: str) -> str:
    """Say why `old` is not in the text, with the lines that come nearest to it."""
    opening = "`old` was not found, so nothing was changed."
    if (bare := _LINE_NUMBER.sub("", old)).strip() and bare != old and bare in text:
        return f"{opening} It includes the line numbers that read_file adds. Leave them out."
    lines, wanted = text.removesuffix("\n").split("\n"), old.strip("\n").split("\n")
    if len(new.strip()) > 10 and new not in old and (start := text.find(new)) >= 0:
        line = text.count("\n", 0, start) + 1
        opening += f" `new` is already at line {line}, so the edit may have been made before."
    if (first := _spaced_differently(lines, old)) is not None:
        reason = "It differs only in whitespace (indentation, tabs or line breaks) from these lines"
    elif (first := _nearest(lines[:COMPARED_LINES], wanted)) is not None:
        reason = "These lines come nearest"
    else:
        return f"{opening} Nothing in the file is like it. Read the file again."
    report = f"{opening} {reason}:\n{_quote(lines, first, first + len(wanted))}"
    for number, (has, given) in enumerate(zip(lines[first:], wanted, strict=False), first + 1):
        if has != given and (len(wanted) > 1 or len(has) < 300):
            return f"{report}\nLine {number} is {has[:300]!r}, but `old` has {given[:300]!r}."
    return report


def _spaced_differently(lines: Sequence[str], old: str) -> int | None:
    """The index of the line at which `old` begins if whitespace doesn't count."""
    squeezed = ["".join(line.split()) for line in lines]
    if old.strip() and (start := "".join(squeezed).find("".join(old.split()))) >= 0:
        for index, line in enumerate(squeezed):
            if (start := start - len(line)) < 0:
                return index
    return None


def _nearest(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The index of the line at which the most similar passage begins, found in linear time."""
    places = {line.strip(): index for index, line in enumerate(wanted) if len(line.strip()) > 3}
    votes = Counter(
        index - places[bare] for index, line in enumerate(lines) if (bare := line.strip()) in places
    )
    if votes:
        return max(votes.most_common(1)[0][0], 0)
    if not places:
        return None
    longest = max(places, key=len)
    triples = {longest[at : at + 3] for at in range(min(len(longest) - 2, 60))}
    scores = [sum(triple in line for triple in triples) for line in (one[:500] for one in lines)]
    if (best := max(scores)) < len(triples) * 0.4:
        return None
    return max(scores.index(best) - places[longest], 0)


def _quote(lines: Sequence[str], start: int, end: int) -> str:
    """Number a few lines. An edit keeps the bytes that aren't text, but they can't be shown."""
    chosen = enumerate(lines[start : min(end, start + QUOTED_LINES)], start + 1)
    rows = (f"{number:>6}\t{line[:300]}{'…' * (len(line) > 300)}" for number, line in chosen)
    return "\n".join(rows).encode(errors="replace").decode()
