"""What a tool returned, as text for the model.

The tool has had its effect by now, so what JSON can't hold is described where that is safe. An
object that offers no form of itself is an error, because its attributes may be private.
"""

import dataclasses
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from perdure.protocol.tool_errors import describe, is_from_library
from perdure.protocol.values import MAX_DEPTH, Wire, plain

MAX_ITEMS = 100_000
"""How much of an iterator is read, since it may never end."""
MANY_ITEMS = 2_000
"""Turning this many items into JSON takes a few milliseconds."""

_MAX_INTEGER_BITS = 2_000  # Python may refuse to write a longer integer.
# How pandas, NumPy, Polars, SQLAlchemy and many API clients hand over their data.
_EXPORTS = ("to_dict", "_asdict", "tolist", "to_list")


class NotJSON(TypeError):
    """A result holds an object that has no JSON form."""


def result_text(value: object) -> str:
    """Text stays as it is, None is empty, and anything else becomes JSON."""
    if isinstance(value, str | None):
        return value or ""
    data = _data(value, ())
    if not has_many_items(data):
        return json.dumps(data, ensure_ascii=False)
    # `dumps` would hold the GIL to its end, and so stall the event loop even from a thread.
    return "".join(json.JSONEncoder(ensure_ascii=False).iterencode(data))


def has_many_items(value: object) -> bool:
    """Whether a value has so many items, at any depth, that its text takes long to make."""
    unseen, count = [value], 0
    while unseen:
        if isinstance(found := unseen.pop(), dict | list | tuple | set | frozenset):
            if (count := count + len(found)) > MANY_ITEMS:
                return True
            unseen += found.values() if isinstance(found, dict) else found
        elif isinstance(found, BaseModel) or dataclasses.is_dataclass(type(found)):
            unseen.append(getattr(found, "__dict__", None))
    return False


def drained(value: object) -> object:
    """The items of an iterator, which can be read only once. Any other value is unchanged."""
    if not isinstance(value, Iterator):
        return value
    items: list[object] = []
    try:
        items.extend(islice(value, MAX_ITEMS + 1))
    except Exception as error:
        items.append(f"<reading more items failed: {_told(error)}>")
    if len(items) > MAX_ITEMS:
        items[-1] = f"<only the first {MAX_ITEMS:,} items were read>"
    return items


def _data(value: object, around: tuple[int, ...]) -> Any:
    """Turn a value into JSON data. `around` has the ids of the values that hold this one."""
    if isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        return str(Decimal(value))
    if isinstance(value, str | int | float | bytes | bytearray | Wire | None):
        return plain(value)
    if id(value) in around:
        return "<a reference to a value that holds this one>"
    if len(around) > MAX_DEPTH:
        return "<nested too deeply>"
    around = (*around, id(value))
    try:
        if isinstance(value, Mapping):
            # The copy is for a large result, which is read in a thread while other tasks go on.
            return _object((key, _data(item, around)) for key, item in list(value.items()))
        if isinstance(value, list | tuple | set | frozenset):
            return [_data(item, around) for item in list(value)]
        simpler = _simplified(value)
        if simpler is not value:
            return _data(simpler, around)
    except NotJSON:
        raise
    except Exception as error:
        return f"<{type(value).__name__} that can't be read: {_told(error)}>"
    raise NotJSON(
        f"the tool ran, but its result has an object of the class {type(value).__name__}, which "
        "has no JSON form; it must return a mapping, a dataclass or a pydantic model instead"
    )


def _told(error: BaseException) -> str:
    """Describe an error inside a result. A library's message goes to the log instead."""
    if is_from_library(error):
        from perdure.log import log  # Clients load this module, and need no logger.

        log.warning("a tool's result holds an error", error=error)
    return describe(error)


def _simplified(value: Any) -> object:
    """A value that is nearer to JSON, or the same one if it has no way to describe itself."""
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if isinstance(value, Iterator):
        return drained(value)
    if isinstance(value, BaseException):
        return _told(value)
    if isinstance(value, memoryview):
        return value.tobytes()
    if dataclasses.is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    try:
        return to_jsonable_python(value, bytes_mode="base64")
    except PydanticSerializationError:
        return _exported(value)


def _exported(value: Any) -> object:
    kind = type(value)
    if kind.__module__ == "numpy" and value.dtype.kind in "mM":
        value = value.astype(str)  # As a list, a time in nanoseconds is a bare integer.
    elif kind.__module__ == "numpy" and value.dtype.char in "gG":
        # Python has no long double, so `tolist` would return another one.
        value = value.astype(float if value.dtype.char == "g" else complex)
    for method in _EXPORTS:
        if hasattr(kind, method):
            return getattr(value, method)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        # By name, a row gives only the first of the columns that share it.
        is_row = isinstance(value, Sequence)
        return _object(zip(kind.keys(value), value, strict=True)) if is_row else dict(value)
    if isinstance(value, Collection):
        return drained(iter(value))
    # A `__repr__` is for the programmer, and often lists all attributes.
    if any("__str__" in vars(base) for base in kind.__mro__[:-1]):
        return str(value)
    return value


def _object(pairs: Iterable[tuple[object, object]]) -> dict[str, object]:
    """Keys become text. One that is already taken gets a number, so that no value is lost."""
    found: dict[str, object] = {}
    repeats: dict[str, int] = {}
    for key, item in pairs:
        name = text = str(_data(key, ()))
        while name in found:
            repeats[text] = repeats.get(text, 0) + 1
            name = f"{text} ({repeats[text] + 1})"
        found[name] = item
    return found
