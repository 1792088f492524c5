"""Listing and searching a folder, with bounds on time and output, and without what git ignores."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TextIO

import regex

from perdure.agents.patterns import search_pattern
from perdure.agents.workspace.paths import ROOT, Location, open_file, printable
from perdure.agents.workspace.text import CHUNK, HEAD_BYTES, as_text, encoding_of
from perdure.protocol.tool_errors import ToolError

SEARCH_SECONDS = 10.0
MAX_ROWS = 500
MAX_CHARACTERS = 30_000
AROUND_MATCH = 150
MAX_IGNORE_BYTES = 100_000
SKIPPED = frozenset(
    {
        *(".git", ".hg", ".svn", ".jj", "node_modules", ".venv", "__pycache__", ".tox", ".nox"),
        *(".mypy_cache", ".pytest_cache", ".ruff_cache"),
    }
)
_WILDCARD = re.compile(
    r"(?<![^/])\*\*(?:/|$)|(?<![^/])\*(?![^/])|\*+|\[[!^]?+\]?+[^\]]*\]|\\.|.", re.DOTALL
)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class Globs:
    """Patterns as in a .gitignore file: the last one that matches decides, and `!` negates."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._verdicts: list[bool] = []
        by_name: list[str] = []
        by_path: list[str] = []
        for pattern in patterns:
            glob = pattern.removeprefix("!")
            body = _WILDCARD.sub(_translated, glob.strip("/")) + ("/" if glob[-1:] == "/" else "/?")
            with suppress(regex.error):  # Git also passes over a pattern such as [z-a].
                if "[" in glob:
                    regex.compile(body, cache_pattern=False)
                group = by_path if "/" in glob.rstrip("/") else by_name
                group.append(f"(?P<n{len(self._verdicts)}>{body})")
                self._verdicts.append(glob == pattern)
        self._by_name, self._by_path = (
            regex.compile("|".join(reversed(group)) or "(?!)", regex.DOTALL, cache_pattern=False)
            for group in (by_name, by_path)
        )

    def verdict(self, path: str, seconds: float) -> bool | None:
        """Whether the patterns take the path, or None if none matches. A folder's ends in `/`."""
        name = path[path.rfind("/", 0, -1) + 1 :]
        matches = (
            self._by_name.fullmatch(name, timeout=seconds),
            self._by_path.fullmatch(path, timeout=seconds),
        )
        numbers = [int(match.lastgroup[1:]) for match in matches if match and match.lastgroup]
        return self._verdicts[max(numbers)] if numbers else None


def _translated(found: re.Match[str]) -> str:
    token, text = found[0], found.string
    is_whole_name = text[: found.start()][-1:] in "/" and text[found.end() :][:1] in "/"
    if token == "**/":
        return "(?:.*/)?"
    if token[0] == "*":
        return (".+" if token == "**" else "[^/]+") if is_whole_name else "[^/]*"
    if token[0] == "[" and len(token) > 2:
        is_negated = token[1] in "!^"
        members = "-".join(map(regex.escape, token[1 + is_negated : -1].split("-")))
        return f"(?!/)[{'^' * is_negated}{members}]"
    return "[^/]" if token == "?" else regex.escape(token[-1])


def _chosen(glob: str) -> Globs:
    """A model's glob, which may have alternatives in braces, or begin with `!` to exclude."""
    pending, plain = [glob.removeprefix("./").removeprefix(f"{ROOT}/")], []
    while pending:
        if found := _BRACES.search(one := pending.pop()):
            pending += [one[: found.start()] + x + one[found.end() :] for x in found[1].split(",")]
        else:
            plain.append(one)
        if len(pending) + len(plain) > 100:
            raise ToolError("The glob has too many alternatives.")
    return Globs(["*", *plain] if glob.startswith("!") else plain)


class Visited(NamedTuple):
    """An entry that a walk has found."""

    path: str
    """From the top of the workspace or the skill. A folder's ends in a slash."""
    entry: os.DirEntry[str]
    is_ignored: bool


_Rules = tuple[tuple[str, Globs], ...]
"""The .gitignore files that apply in a folder, each with the path of its own, nearest first."""


class Walk:
    """One visit of a folder, level by level, which follows no link and has a deadline."""

    def __init__(self, start: Location, glob: str | None, *, include_ignored: bool) -> None:
        self.start, self._include_ignored = start, include_ignored
        self.glob = _chosen(glob) if glob else None
        self.has_skipped = False
        self._base = "".join(f"{name}/" for name in start.parts)
        self._deadline = time.monotonic() + SEARCH_SECONDS

    @property
    def seconds(self) -> float:
        """The time that is left. Raises TimeoutError if there is none."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def shown(self, path: str) -> str:
        return printable(self.start.prefix + path)

    def entries(self, depth: int | None = None) -> Iterator[Visited]:
        """What the glob takes, or all without one. Ignored folders are not entered."""
        folders = deque([(self._base, self._rules_above(), 1)])
        while folders:
            folder, rules, level = folders.popleft()
            rules = self._with_own(folder, rules)
            for entry in self._scan(folder):
                is_folder = entry.is_dir(follow_symlinks=False)
                path = folder + entry.name + "/" * is_folder
                is_ignored = self._is_ignored(path, entry, rules)
                self.has_skipped |= is_ignored
                if is_folder and not is_ignored and level != depth:
                    folders.append((path, rules, level + 1))
                if self._is_chosen(path):
                    yield Visited(path, entry, is_ignored)

    def _scan(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.start.top / folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError:
            if folder == self._base:
                raise
            return []

    def _is_chosen(self, path: str) -> bool:
        """Models write a glob from the folder that they search, or from the workspace's top."""
        seconds = self.seconds
        if self.glob is None:
            return True
        spellings = {path, path.removeprefix(self._base)}
        verdicts = {self.glob.verdict(spelling, seconds) for spelling in spellings}
        return True in verdicts and False not in verdicts

    def _is_ignored(self, path: str, entry: os.DirEntry[str], rules: _Rules) -> bool:
        if self._include_ignored:
            return False
        if entry.name in SKIPPED or (
            path[-1] == "/" and os.path.lexists(f"{entry.path}/pyvenv.cfg")
        ):
            return True
        for folder, globs in rules:
            if (verdict := globs.verdict(path[len(folder) :], self.seconds)) is not None:
                return verdict
        return False

    def _rules_above(self) -> _Rules:
        """The rules of the start's parents. They don't apply in an ignored folder that is named."""
        rules: _Rules = ()
        path = ""
        for name in self.start.parts:
            rules = self._with_own(path, rules)
            path += f"{name}/"
            inside = (path, f"{path}\0")  # The second finds a rule such as `build/*`.
            if any(g.verdict(p[len(at) :], self.seconds) for at, g in rules for p in inside):
                rules = ()
        return rules

    def _with_own(self, folder: str, rules: _Rules) -> _Rules:
        if self._include_ignored:
            return rules
        try:
            with open_file(f"{self.start.top}/{folder}.gitignore") as file:
                text = os.fsdecode(file.read(MAX_IGNORE_BYTES) or b"").removeprefix("\ufeff")
        except OSError:
            return rules
        lines = (line.rstrip() for line in text.split("\n"))
        globs = Globs(line for line in lines if 0 < len(line) < 1000 and line[0] != "#")
        return ((folder, globs), *rules)


def _bounded(rows: Iterable[str]) -> tuple[list[str], str | None]:
    """Take the rows that fit into a result, and say what stopped them if anything did."""
    taken: list[str] = []
    room = MAX_CHARACTERS
    try:
        for row in rows:
            room -= len(row) + 1
            if room < 0 or len(taken) == MAX_ROWS:
                return taken, "There are more"
            taken.append(row)
    except (TimeoutError, MemoryError):
        return taken, "The time ran out"
    return taken, None


def _nothing(walk: Walk, what: str) -> str:
    skipped = " Ignored files were skipped; set include_ignored to see them."
    return f"[No {what}.{skipped * walk.has_skipped}]"


def listing(walk: Walk, depth: int | None, offset: int) -> str:
    """List a folder. The upper levels come first, so a cut list still shows its shape."""

    def rows() -> Iterator[str]:
        for path, entry, is_ignored in walk.entries(depth):
            link = f" -> {printable(os.readlink(entry.path))}" if entry.is_symlink() else ""
            if not (is_ignored and walk.glob):
                yield walk.shown(path) + link + " (ignored)" * is_ignored

    taken, stop = _bounded(islice(rows(), offset, None))
    advice = f"Give a narrower path or pattern, or go on with offset={offset + len(taken)}"
    notes = [f"[{stop}. {advice}.]"] if stop else []
    return "\n".join([*sorted(taken), *notes]) or _nothing(walk, "files")


class LineSearch:
    """A search for the lines that match a regular expression."""

    def __init__(self, walk: Walk, pattern: str, *, ignore_case: bool, context: int) -> None:
        self._walk, self._context = walk, context
        self._spans_lines = "\\n" in pattern or "\n" in pattern
        self._pattern, self._note = search_pattern(pattern, ignore_case=ignore_case)

    def report(self, *, names_only: bool) -> str:
        taken, stop = _bounded(self._rows(names_only))
        if stop:
            taken.append(f"[{stop}. Give a narrower path or glob, or a simpler pattern.]")
        rows = taken or [_nothing(self._walk, "matches")]
        return "\n".join([self._note, *rows] if self._note else rows)

    def _files(self) -> Iterator[tuple[str, str]]:
        start = self._walk.start
        if not start.real.is_dir():
            start.open().close()
            yield "/".join(start.parts), str(start.real)
            return
        for path, entry, is_ignored in self._walk.entries():
            if not is_ignored and entry.is_file(follow_symlinks=False):
                yield path, entry.path

    def _rows(self, names_only: bool) -> Iterator[str]:
        for path, real in self._files():
            with suppress(PermissionError), open_file(real) as file:
                if encoding := encoding_of(file.read(HEAD_BYTES)):
                    with as_text(file, encoding) as text:
                        rows = (self._walk.shown(path) + row for row in self._rows_in(text))
                        if not names_only:
                            yield from rows
                        elif any(rows):
                            yield self._walk.shown(path)

    def _rows_in(self, file: TextIO) -> Iterator[str]:
        """The rows of one file as grep writes them, `:7:match` and `-8-context`."""
        first = 1
        while text := (file.read(CHUNK) + file.readline(CHUNK)).replace("\r\n", "\n"):
            if found := dict(islice(self._matches(text), MAX_ROWS + 1)):
                lines = text.removesuffix("\n").split("\n")
                reach = range(-self._context, self._context + 1)
                near = {index + step for index in found for step in reach}
                for index in sorted(one for one in near if 0 <= one < len(lines)):
                    mark, part = "-:"[index in found], _around(lines[index], found.get(index, 0))
                    yield f"{mark}{first + index}{mark}{part}"
            first += text.count("\n")

    def _matches(self, text: str) -> Iterator[tuple[int, int]]:
        """The index of each line that matches, with the column of its first match."""
        position = index = 0
        while position < len(text) and (match := self._find(text, position, len(text))):
            start = text.rfind("\n", 0, match.start()) + 1
            end = found if (found := text.find("\n", match.start())) >= 0 else len(text)
            index += text.count("\n", position, start)
            # `\s` and `[^x]` match a line's end too, which they wouldn't in grep.
            if match.end() > end and not self._spans_lines:
                match = self._find(text, start, end)
            if match and start < len(text):
                yield index, match.start() - start
            position, index = end + 1, index + 1

    def _find(self, text: str, start: int, end: int) -> regex.Match[str] | None:
        return self._pattern.search(text, start, end, concurrent=True, timeout=self._walk.seconds)


def _around(line: str, column: int) -> str:
    """Of a long line, the part around a match."""
    if len(line) <= 3 * AROUND_MATCH:
        return line
    start, end = max(column - AROUND_MATCH, 0), column + 2 * AROUND_MATCH
    return f"{f'[column {start + 1}] …' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"
