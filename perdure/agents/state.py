"""`ctx.state`: one attempt's copy of a conversation's state."""

import functools
import json
import math
from collections.abc import Iterator, MutableMapping
from copy import deepcopy
from typing import Any

from perdure.protocol.errors import PerdureError
from perdure.protocol.state_changes import ABSENT, StateChange, Values, applied, differences
from perdure.protocol.values import clean_text, preview

MAX_BYTES = 100_000
MAX_DEPTH = 32


class State(MutableMapping[str, Any]):
    """A mapping of JSON values that can say how it was changed, in nested values too."""

    def __init__(self, values: Values | None = None) -> None:
        self.restart(values or {})

    def restart(self, values: Values) -> None:
        """Begin with these values, and with no changes."""
        self._base = values
        self._own: dict[str, Any] = {}
        """The values that were handed out or assigned. A deleted one is `ABSENT`."""
        self._read: set[str] = set()
        """The keys that were read before they were assigned."""

    def __getitem__(self, key: str) -> Any:
        if key not in self._own:
            self._read.add(key)
            if key in self._base:
                self._own.setdefault(key, deepcopy(self._base[key]))
        if (value := self._own.get(key, ABSENT)) is ABSENT:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        _check({key: value}, ())
        self._own[key] = value

    def __delitem__(self, key: str) -> None:
        self[key]  # It raises if there is no such key.
        self._own[key] = ABSENT

    def __iter__(self) -> Iterator[str]:
        return iter(self._values())

    def __len__(self) -> int:
        return len(self._values())

    def __repr__(self) -> str:
        return repr(self._values())

    def _values(self) -> dict[str, Any]:
        both = {**self._base, **self._own}
        return {key: value for key, value in both.items() if value is not ABSENT}

    def take_changes(self) -> list[StateChange]:
        """Return the changes so far, and go on from them. Raises if the state can't be stored."""
        if not self._own:
            return []
        own = {key: value for key, value in self._own.items() if value is not ABSENT}
        _check(own, ())
        new = json.loads(json.dumps(own))
        changes: list[StateChange] = []
        for key in self._own:
            if key in self._read or key not in new:
                changes += differences([key], self._base.get(key, ABSENT), new.get(key, ABSENT))
            else:
                changes.append({"kind": "set", "path": [key], "value": new[key]})
        values = functools.reduce(applied, changes, self._base)
        # Calls that ran side by side can pass the limit together, which must not block all others.
        if changes and (size := _size_of(values)) > MAX_BYTES and size > _size_of(self._base):
            reason = f"ctx.state would take {size:,} bytes as JSON; the limit is {MAX_BYTES:,}"
            raise PerdureError("too_large", reason)
        self.restart(values)
        return changes


def _size_of(values: Values) -> int:
    return len(json.dumps(values, ensure_ascii=False, separators=(",", ":")).encode())


def _check(value: object, path: tuple[str | int, ...]) -> None:
    """Refuse what JSON can't hold, and say where it is."""
    if len(path) > MAX_DEPTH:
        raise _refusal(path[:1], f"is nested more than {MAX_DEPTH} levels deep")
    match value:
        case dict():
            for key, item in value.items():
                if not isinstance(key, str) or clean_text(key) != key:
                    raise _refusal(path, f"has the key {preview(ascii(key), 60)}")
                _check(item, (*path, key))
        case list() | tuple():
            for index, item in enumerate(value):
                _check(item, (*path, index))
        case float() if not math.isfinite(value):
            raise _refusal(path, f"is {value}")
        case str() if clean_text(value) != value:
            raise _refusal(path, "has a lone surrogate")
        case _ if not isinstance(value, str | int | float | None):
            raise _refusal(path, f"is of the type {type(value).__name__}")


def _refusal(path: tuple[str | int, ...], problem: str) -> PerdureError:
    place = preview("".join(f"[{key!r}]" for key in path))
    advice = "it takes only JSON: text, finite numbers, booleans, None, lists, and dicts by text"
    return PerdureError("hook_failed", f"ctx.state{place} {problem}, but {advice}")
