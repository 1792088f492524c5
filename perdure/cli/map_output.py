"""The results of `perdure map`, as a JSONL or CSV file that appears only once it is whole."""

import csv
import json
import os
import re
import shutil
import tempfile
import unicodedata
import uuid
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from perdure.cli.map_input import JSON_LINES, MAX_CELL
from perdure.protocol.errors import PerdureError

Record = dict[str, Any]
"""One item's `key`, `answer`, `value`, `error`, `cost` and `run_id`, as JSON data."""

MAX_COLUMNS = 1000
"""If the answers have more fields than this between them, they stay in one column as JSON."""

_LAST_COLUMNS = ("error", "cost", "run_id")
_NUMBER = re.compile(r"-\d+([.,]\d+)*([eE][+-]?\d+)?", re.ASCII)
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f\u200b\ufeff]*[=+\-@]")


@dataclass(frozen=True)
class OutputFile:
    """Where the results go. Without `overwrite`, nothing that the file holds is lost."""

    path: Path
    overwrite: bool = False

    @property
    def _is_csv(self) -> bool:
        return self.path.suffix.lower() == ".csv"

    @property
    def _target(self) -> Path:
        return Path(os.path.realpath(self.path))

    def check(self, input: Path) -> None:
        """Raise `invalid_input` unless results can be written here."""
        if not (self._is_csv or self.path.suffix.lower() in JSON_LINES[:2]):
            raise self._error("the name of the output ends in .jsonl or .csv")
        with self._naming_errors():
            if self.path.exists() and input.exists() and self.path.samefile(input):
                raise self._error("it is the input; name another file for the results")
            if self.path.exists() and not self.path.is_file():
                raise self._error("it is not a file")
            tempfile.TemporaryFile(dir=self._target.parent).close()

    def check_unused(self, *, job_exists: bool) -> None:
        """Refuse a file that can't hold this job's results. `write` looks at every row."""
        with self._naming_errors():
            if self._needs_care() and not (job_exists and self._has_results()):
                raise self._refusal()

    async def write(self, records: AsyncIterable[Record]) -> None:
        """Write a hidden file beside the output, and rename it."""
        target = self._target
        draft = target.with_name(f".perdure-{uuid.uuid4().hex[:12]}.partial")
        with self._naming_errors():
            try:
                with draft.open("x", encoding="utf-8", errors="replace", newline="") as file:
                    if target.exists():
                        shutil.copymode(target, draft)
                    if self._is_csv:
                        await _write_csv(records, file, target.parent)
                    else:
                        await _write_lines(records, file)
                    file.flush()
                    os.fsync(file.fileno())
                if self._needs_care() and not self._is_kept_by(draft):
                    raise self._refusal()
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)

    def _needs_care(self) -> bool:
        return not self.overwrite and self.path.exists() and self.path.stat().st_size > 0

    def _has_results(self) -> bool:
        try:
            return "key" in (first := next(self._read(self.path), {})) and bool(
                first.keys() & {"run_id", "error"}
            )
        except (ValueError, csv.Error):
            return False

    def _is_kept_by(self, draft: Path) -> bool:
        """Whether each row of the file is in the draft too, or is a failure that was retried."""
        try:
            return all(
                old == new
                or (old.get("key") == new["key"] and "error" in old and _is_bare_failure(old))
                for old, new in zip(self._read(self.path), self._read(draft), strict=True)
            )
        except (ValueError, csv.Error):
            return False

    def _read(self, path: Path) -> Iterator[Record]:
        """Yield the rows of a file of results, without their empty fields."""
        csv.field_size_limit(MAX_CELL)
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file) if self._is_csv else map(json.loads, file):
                if not isinstance(row, dict):
                    raise ValueError("the row is no result")
                yield {name: cell for name, cell in row.items() if cell not in (None, "")}

    def _refusal(self) -> PerdureError:
        return self._error(
            "it holds something other than this job's results; name another file, or add "
            "--overwrite"
        )

    def _error(self, problem: str) -> PerdureError:
        return PerdureError("invalid_input", f"{self.path}: {problem}")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._error(f"it can't be written ({error.strerror or error})") from None


def _is_bare_failure(row: Record) -> bool:
    return row.keys() <= {"key", *_LAST_COLUMNS}


async def _write_lines(records: AsyncIterable[Record], file: IO[str]) -> None:
    async for record in records:
        line = json.dumps(record, ensure_ascii=False)
        # Some readers end a line at these characters too.
        file.write(re.sub("[\x85\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", line) + "\n")


async def _write_csv(records: AsyncIterable[Record], file: IO[str], scratch: Path) -> None:
    """The header needs the fields of every answer, so the records first go to a scratch file."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", dir=scratch) as spool:
        paths: dict[tuple[str, ...], bool] = {}
        async for record in records:
            spool.write(json.dumps(record) + "\n")
            for path, cell in _answer_cells(record) if len(paths) <= MAX_COLUMNS else ():
                paths[path] = paths.get(path) or cell is not None
        columns = _columns(paths)
        file.write("\ufeff")  # Without this mark, Excel doesn't read the file as UTF-8.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, ["key", *_headings(columns), *_LAST_COLUMNS]))
        spool.seek(0)
        for record in map(json.loads, spool):
            cells = dict(_answer_cells(record, flatten=len(paths) <= MAX_COLUMNS))
            error = record["error"] and "{kind}: {message}".format_map(record["error"])
            row = [record["key"], *map(cells.get, columns), error, record["cost"], record["run_id"]]
            writer.writerow(map(_cell, row))


def _answer_cells(record: Record, *, flatten: bool = True) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the parts of an answer by their path in its `value`. The whole has the empty path."""
    if record["error"]:
        return
    if flatten and isinstance(record["value"], dict):
        yield from _leaves(record["value"], ())
    else:
        yield (), record["answer"] if record["value"] is None else record["value"]


def _leaves(value: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, part in value.items():
        if isinstance(part, dict) and part:
            yield from _leaves(part, (*above, name))
        else:
            yield (*above, name), part


def _columns(paths: dict[tuple[str, ...], bool]) -> list[tuple[str, ...]]:
    """Choose among the paths, each of which says whether it ever has a value."""
    if not paths or len(paths) > MAX_COLUMNS:
        return [()]
    parents = {path[:length] for path in paths for length in range(len(path))}
    return [path for path, is_used in paths.items() if is_used or path not in parents]


def _headings(columns: Iterable[tuple[str, ...]]) -> Iterator[str]:
    """Name each column by its path. A name that is taken gets `value.` before it."""
    columns = list(columns)
    taken = {"", "key", *_LAST_COLUMNS, *(["answer"] if () in columns else [])}
    for path in columns:
        name = ".".join(path)
        while path and name in taken:
            name = f"value.{name}"
        taken.add(name)
        yield name or "answer"


def _cell(value: object) -> object:
    """Spell a value for a spreadsheet. Text that it would compute gets an apostrophe before it."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    # Some spreadsheets take the full-width signs for the ordinary ones.
    return f"'{value}" if _FORMULA.match(unicodedata.normalize("NFKC", value)) else value
