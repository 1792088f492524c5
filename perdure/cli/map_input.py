"""The items of `perdure map`: the rows of a JSONL or CSV file, or the files of a folder.

Nothing but the keys is kept in memory. The input is read once to check it, and again to send it.
"""

import asyncio
import csv
import hashlib
import itertools
import json
import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from perdure.protocol.content import Content
from perdure.protocol.errors import PerdureError
from perdure.protocol.files import decode_text, is_text, media_type_of
from perdure.protocol.inputs import items_of
from perdure.protocol.requests import Injection, parse
from perdure.protocol.values import clean_text, data_uri, preview

JSON_LINES = (".jsonl", ".ndjson", ".json")
MAX_CELL = 2**31 - 1
"""The most that the csv module takes on every platform. Its default is 131,072 characters."""
MAX_KEY_LENGTH = 200

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")
_ENCODING_ADVICE = "save it as UTF-8, or name its encoding, as in --encoding windows-1252"
_RESULTS = re.compile(
    rb'\xef\xbb\xbf"key",.*"error","cost","run_id"\r\n|\{"key": .*, "cost": [^,]*, "run_id": '
)
_SYSTEM_FILE = re.compile(
    r"\..*|~\$.*|.*~|#.*#|.*:zone\.identifier|icon\r|(eh)?thumbs\.db|desktop\.ini|__macosx"
    r"|__pycache__|@eadir|\$recycle\.bin|system volume information|lost\+found",
    re.IGNORECASE | re.DOTALL,
)


class BadRow(NamedTuple):
    """A row or a file that can't become an item."""

    place: str
    problem: str


class _Record(NamedTuple):
    """A row as it was read: its fields by name, or a bare text."""

    place: str
    fields: dict[str, Any] | str


class _KeyedInput(NamedTuple):
    """An item, with its place in the user's input."""

    place: str
    key: str
    input: Any


class InputSummary(NamedTuple):
    """What an input holds. The `digest` is the same however the file was saved."""

    keys: list[str]
    columns: list[str]
    digest: str


@dataclass(frozen=True)
class InputFile:
    """A file or a folder of items, and how to read it. `skip` is a file that is no input."""

    path: Path
    key: str | None = None
    column: str | None = None
    glob: str | None = None
    encoding: str | None = None
    skip: Path | None = None

    async def check(self, report: Callable[[BadRow], None]) -> InputSummary:
        """Read everything, and report each bad row. If there is one, raise `invalid_input`."""
        places: dict[str, str] = {}
        digest, bad = hashlib.sha256(), 0
        for row in self._rows():
            if isinstance(row, _KeyedInput) and row.key in places:
                advice = "" if self.path.is_dir() else "; name another --key, or '' to number rows"
                row = BadRow(row.place, f"{places[row.key]} has the key {row.key!r} too{advice}")
            if isinstance(row, BadRow):
                bad += 1
                report(row)
            else:
                places[row.key] = row.place
                digest.update(_spelling(row))
            if (len(places) + bad) % 20 == 0:
                await asyncio.sleep(0)  # Ctrl-C takes effect here.
        if bad:
            kind = "file" if self.path.is_dir() else "row"
            raise self._error(f"{bad:,} bad {kind}{'s' * (bad > 1)}, so nothing was started")
        if not places:
            raise self._error("it has no items")
        columns = [] if self.path.is_dir() else list(self._columns.values())
        return InputSummary(list(places), columns, digest.hexdigest())

    def items(self, checked: InputSummary) -> Iterator[tuple[str, Any]]:
        """Yield each key and input. Raise if they are no longer those that were checked."""
        digest = hashlib.sha256()
        for row in self._rows():
            if isinstance(row, BadRow):
                raise self._error(f"it changed while it was read: {row.place}: {row.problem}")
            digest.update(_spelling(row))
            yield row.key, row.input
        if digest.hexdigest() != checked.digest:
            raise self._error("it changed while it was read")

    def _error(self, problem: str) -> PerdureError:
        return PerdureError("invalid_input", f"{self.path}: {problem}")

    def _rows(self) -> Iterator[_KeyedInput | BadRow]:
        try:
            mode = self.path.stat().st_mode
            if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
                raise ValueError("it is neither a file nor a folder")
            yield from self._files() if stat.S_ISDIR(mode) else self._table()
        except OSError as error:
            raise self._error(error.strerror or str(error)) from None
        except UnicodeError:
            raise self._error(f"it is not text; {_ENCODING_ADVICE}") from None
        except ValueError as error:
            raise self._error(str(error)) from None

    def _files(self) -> Iterator[_KeyedInput | BadRow]:
        if self.key is not None or self.column is not None:
            raise ValueError("a folder has no columns, so it takes no --key or --column")
        skipped = self.skip and os.path.realpath(self.skip)
        for path, problem in _walk(self.path, ()):
            name = unicodedata.normalize("NFC", path.relative_to(self.path).as_posix())
            if problem:
                yield BadRow(name, problem)
            elif os.path.realpath(path) != skipped and Path(name).match(self.glob or "*"):
                yield _attempt(name, partial(self._file_item, name, path))

    def _file_item(self, key: str, path: Path) -> tuple[str, Any]:
        """Return a file as an attachment. Text is sent as UTF-8, with plain line ends."""
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError("it is neither a file nor a folder")
        if not (media_type := media_type_of(key)):
            raise ValueError("its type is unknown; rename it, or choose files with --glob")
        data = path.read_bytes()
        if not self.glob and _RESULTS.match(data):  # As an input, it would make this another job.
            raise ValueError("it holds earlier results; move it, or choose files with --glob")
        if is_text(media_type):
            encoding = self.encoding or "UTF-8"
            try:
                text = decode_text(data, f"; charset={encoding}")
            except ValueError:
                raise ValueError(f"it is not {encoding} text; {_ENCODING_ADVICE}") from None
            _check_text(text)
            data = re.sub("\r\n?", "\n", text).encode() if text.strip() else b""
        if not data:
            raise ValueError("the file is empty")
        return key, Content.from_file(data_uri(data, media_type), name=Path(key).name).to_dict()

    def _table(self) -> Iterator[_KeyedInput | BadRow]:
        if self.glob is not None:
            raise ValueError("--glob chooses among the files of a folder, and this is a file")
        for number, row in enumerate(self._records(), 1):
            if isinstance(row, _Record):
                yield _attempt(row.place, partial(_row_item, row.fields, number, *self._roles))
            else:
                yield row

    def _records(self) -> Iterator[_Record | BadRow]:
        suffix = self.path.suffix.lower()
        if suffix not in (*JSON_LINES, ".csv", ".tsv"):
            raise ValueError("expected a folder, or a file that ends in .jsonl, .csv or .tsv")
        with self.path.open("rb") as raw:
            encoding = self.encoding or json.detect_encoding(raw.read(4))
        # Bytes that aren't text are kept, so that their lines can be named.
        with self.path.open(encoding=encoding, errors="surrogateescape") as file:
            lines = (line.removeprefix("\ufeff") for line in file)
            yield from _json_records(lines) if suffix in JSON_LINES else _csv_records(lines)

    @cached_property
    def _columns(self) -> dict[str, str]:
        """The first columns of any row, and all that can have a role, by their folded names."""
        wanted = {"key", "id", "input", _folded(self.key or ""), _folded(self.column or "")}
        names: dict[str, str] = {}
        for row in self._records():
            if isinstance(row, _Record) and isinstance(row.fields, dict):
                for name in row.fields:
                    if len(names) < 20 or _folded(name) in wanted:
                        names.setdefault(_folded(name), name)
        return names

    @cached_property
    def _roles(self) -> tuple[str | None, str | None]:
        """The columns of the key and of the input. Once any row has one, every row needs it."""
        names = self._columns
        for given in filter(None, (self.key, self.column)):
            if _folded(given) not in names:
                known = ", ".join(repr(preview(name, 40)) for name in names.values()) or "none"
                raise self._error(f"it has no column {given!r}; it has {known}")
        key = names.get("key") or names.get("id") if self.key is None else self.key
        return key or None, self.column or names.get("input")


def _spelling(item: _KeyedInput) -> bytes:
    return json.dumps([item.key, item.input]).encode()


def _folded(name: str) -> str:
    return name.strip().casefold()


def _attempt(place: str, read: Callable[[], tuple[str, Any]]) -> _KeyedInput | BadRow:
    try:
        key, input = read()
        if not key:
            raise ValueError("the key is empty")
        if len(key) > MAX_KEY_LENGTH or re.search("[\x00-\x1f]", key) or clean_text(key) != key:
            raise ValueError(f"a key is one line of text, of at most {MAX_KEY_LENGTH} characters")
        if not isinstance(input, str):
            parse(Injection, {"input": input})
    except OSError as error:
        return BadRow(place, error.strerror or str(error))
    except (ValueError, PerdureError) as error:
        return BadRow(place, getattr(error, "message", str(error)))
    return _KeyedInput(place, key, input)


def _row_item(
    fields: dict[str, Any] | str, number: int, key_column: str | None, input_column: str | None
) -> tuple[str, Any]:
    """Return a row's key, and what the agent is sent."""
    if isinstance(fields, str):
        fields = {input_column or "input": fields}
    key = fields[_spelled(key_column, fields)] if key_column else number
    if type(key) not in (str, int):
        raise ValueError(f"the key {preview(json.dumps(key), 40)} is not text or a whole number")
    if input_column:
        value = content = fields[_spelled(input_column, fields)]
    else:
        own = key_column and _spelled(key_column, fields)
        content = [cell for name, cell in fields.items() if name != own] or [*fields.values()]
        value = content[0] if len(content) == 1 and isinstance(content[0], str) else fields
    if all(part in (None, [], {}) or not str(part).strip() for part in items_of(content)):
        raise ValueError("the input is empty")
    are_messages = all(isinstance(part, dict) and "role" in part for part in items_of(value))
    is_ready = isinstance(value, str) or (input_column and are_messages)
    return str(key).strip(), value if is_ready else json.dumps(value, ensure_ascii=False)


def _spelled(column: str, fields: dict[str, Any]) -> str:
    """Find a column among a row's fields, in any case."""
    if column in fields:
        return column
    for name in fields:
        if _folded(name) == _folded(column):
            return name
    raise ValueError(f"it has no {column!r}")


def _json_records(lines: Iterable[str]) -> Iterator[_Record | BadRow]:
    for number, line in enumerate(lines, 1):
        if not (line := line.strip()):
            continue
        place = f"line {number}"
        if line in ("[", "{"):
            raise ValueError(
                f"{place} begins a value of several lines, and JSONL has one item on each line; "
                "convert it, as with `jq -c '.[]'` for a list or `jq -c .` for objects"
            )
        try:
            _check_text(line)
            value = json.loads(line, object_pairs_hook=_object)
            if not isinstance(value, dict | str):
                raise ValueError('expected one object or string, such as {"input": "Hello"}')
        except json.JSONDecodeError as error:
            yield BadRow(place, f"not valid JSON at column {error.colno} ({error.msg})")
        except RecursionError:
            yield BadRow(place, "it is nested too deeply")
        except ValueError as error:
            yield BadRow(place, str(error))
        else:
            yield _Record(place, value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        _check_unique(name for name, _ in pairs)
    return fields


def _check_unique(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the name {preview(name, 40)!r} is there {count} times")


def _check_text(text: str) -> None:
    if _NOT_TEXT.search(text):
        raise ValueError(f"it has bytes that are not text; {_ENCODING_ADVICE}")


def _csv_records(lines: Iterator[str]) -> Iterator[_Record | BadRow]:
    """The first row that isn't empty names the columns."""
    csv.field_size_limit(MAX_CELL)
    separator, skipped = None, 0
    for first in lines:
        if named := _SEPARATOR_LINE.fullmatch(first):
            separator = named[1]
        elif first.strip().strip(f'{_SEPARATORS}" '):
            break
        skipped += 1
    else:
        return
    rest, ahead = itertools.tee(itertools.chain([first], lines))
    separator = separator or _separator_of(list(itertools.islice(ahead, 20)), skipped + 1)
    del ahead  # It would keep every line in memory.
    reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
    header: list[str] = []
    while True:
        place = f"line {skipped + reader.line_num + 1}"
        try:
            if (cells := next(reader, None)) is None:
                return
            _check_text(text := "".join(cells))
            if not header:
                header = [cell.strip() for cell in cells]
                _check_unique(map(_folded, filter(None, header)))
                continue
            if text.strip():
                yield _Record(place, _named_cells(header, cells))
        except (csv.Error, ValueError) as error:
            is_quoting = isinstance(error, csv.Error)
            problem = f"a quote is unclosed or not doubled ({error})" if is_quoting else str(error)
            yield BadRow(place, problem)
            if not header:
                return


def _separator_of(lines: list[str], number: int) -> str:
    """Return the one separator that the header has outside its quotes."""
    header, *rows = filter(str.strip, re.sub(r'"[^"]*"', "cell", "".join(lines)).split("\n"))
    found = [separator for separator in _SEPARATORS if separator in header]
    if len(found) > 1:
        advice = "name the separator in a first line such as sep=;"
        raise ValueError(f"line {number} has both {found[0]!r} and {found[1]!r}; {advice}")
    if not found and len(rows) > 1:
        for separator in _SEPARATORS:
            if all(separator in row for row in rows[(len(rows) - 1) // 2 :]):
                raise ValueError(
                    f"line {number} names one column, but the rows have {separator!r}; "
                    f"remove any title above the header, or quote the cells"
                )
    return found[0] if found else ","


def _named_cells(header: list[str], cells: list[str]) -> dict[str, str]:
    if len(header) > 1 and [cell.strip() for cell in cells] == header:
        raise ValueError("it repeats the header")
    if any(header[len(cells) :]) or "".join(cells[len(header) :]).strip():
        raise ValueError(
            f"it has {len(cells)} cells, and the header has {len(header)}; put the header first, "
            "and quote a cell that holds a separator or a line break"
        )
    for number, (name, cell) in enumerate(zip(header, cells, strict=False), 1):
        is_row_number = number == 1 and cell.isdecimal()  # As pandas and R write it.
        if cell.strip() and not name and not is_row_number:
            raise ValueError(f"its cell {number} has no name in the header, which is the first row")
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _walk(folder: Path, above: tuple[str, ...]) -> Iterator[tuple[Path, str | None]]:
    """Yield the visible files in order, and any folder that can't be read, with the reason."""
    if (real := os.path.realpath(folder)) in above:
        return  # A link leads back up, to files that are read anyway.
    try:
        names = sorted(os.listdir(folder), key=partial(unicodedata.normalize, "NFC"))
    except OSError as error:
        yield folder, error.strerror
        return
    for name in names:
        path = folder / name
        if _SYSTEM_FILE.fullmatch(name) or _is_hidden_on_windows(path):
            continue
        yield from _walk(path, (*above, real)) if os.path.isdir(path) else [(path, None)]


def _is_hidden_on_windows(path: Path) -> bool:
    attributes = getattr(path.lstat(), "st_file_attributes", 0) if os.name == "nt" else 0
    return bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN)
