"""Changes to `ctx.state`: how they are found, marked on a message, and applied.

A message holds only what changed. So a step stores little, and the changes of calls that ran side
by side can be applied one after another.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from perdure.protocol import marks
from perdure.protocol.messages import Message

Values = Mapping[str, Any]
"""A state. Steps share it, so nothing in it is ever changed in place."""

ABSENT: Any = object()


class StateChange(TypedDict):
    """One change at a `path` of keys.

    `add` appends items to a list, or makes sure that there is an object.
    `was` is the checksum of the value that its author had read there.
    """

    kind: Literal["set", "delete", "add"]
    path: list[str]
    value: NotRequired[Any]
    was: NotRequired[int]


class _Marked(TypedDict):
    """The changes, and the id of the message that they were made for."""

    message: str
    changes: list[StateChange]


_STATE = marks.Mark[_Marked]("state", _Marked)


def changes_in(message: Message) -> list[StateChange]:
    """Return the changes that count with this message.

    A worker gives each message a new id, so a mark that a caller has written or that middleware has
    copied from an earlier answer names another message, and counts for nothing.
    """
    mark = _STATE.of(message)
    return mark["changes"] if mark and mark["message"] == (message.message_id or "") else []


def marked(
    changes: Sequence[StateChange], message_id: str | None, base: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return the properties of a message with these changes, and all else that `base` has."""
    return _STATE.properties({"message": message_id or "", "changes": list(changes)}, base)


def with_changes(message: Message, changes: Sequence[StateChange]) -> Message:
    """Return the message with these changes in place of any that it has."""
    properties = _STATE.removed_from(message.additional_properties)
    if changes:
        properties = marked(changes, message.message_id, properties)
    if properties is message.additional_properties:
        return message
    return message.model_copy(update={"additional_properties": properties})


def without_changes(data: dict[str, Any]) -> dict[str, Any]:
    """Return a message, an update or a response, as plain data, with nothing of the state."""
    shown = dict(data)
    properties = shown.pop("additional_properties", None)
    if properties and (kept := _STATE.removed_from(properties)):
        shown["additional_properties"] = kept
    if messages := data.get("messages"):
        shown["messages"] = list(map(without_changes, messages))
    if inner := data.get("event", {}).get("update"):
        shown["event"] = {**data["event"], "update": without_changes(inner)}
    return shown


def state_after(values: Values, messages: Iterable[Message]) -> Values:
    return reduce(applied, (change for each in messages for change in changes_in(each)), values)


def overwritten(values: Values, messages: Iterable[Message]) -> Iterator[list[str]]:
    """Yield each path at which a message replaces a value that came after its author's read."""
    for change in (change for message in messages for change in changes_in(message)):
        if "was" in change:
            found = reduce(_child, change["path"], values)
            # Equal values are no proof that nothing is lost: two calls that count write the same.
            is_gone = found is ABSENT and change["kind"] == "delete"
            if _checksum(found) != change["was"] and not is_gone:
                yield change["path"]
        values = applied(values, change)


def applied(values: Values, change: StateChange, depth: int = 0) -> Values:
    """Return the values after a change. Only the objects on its path are copied."""
    key = change["path"][depth]
    value: Any = change.get("value")
    old = values.get(key, ABSENT)
    if depth + 1 < len(change["path"]):
        value = applied(old if isinstance(old, dict) else {}, change, depth + 1)
    elif change["kind"] == "delete":
        return {name: kept for name, kept in values.items() if name != key}
    elif change["kind"] == "add" and type(old) is type(value):
        value = old if isinstance(old, dict) else old + value
    return {**values, key: value}


def differences(path: list[str], old: Any, new: Any) -> Iterator[StateChange]:
    """Yield the changes that lead from a value that was read to a new one. Either may be absent."""
    if _text(old) == _text(new):
        return
    base = type(new)() if old is ABSENT and type(new) in (list, dict) else old
    if new is ABSENT:
        yield {"kind": "delete", "path": path, "was": _checksum(old)}
    elif type(base) is type(new) is dict and _keeps_order(base, new):
        if old is ABSENT:
            yield {"kind": "add", "path": path, "value": {}}
        for key in base | new:
            yield from differences([*path, key], base.get(key, ABSENT), new.get(key, ABSENT))
    elif type(base) is type(new) is list and _text(new[: len(base)]) == _text(base):
        yield {"kind": "add", "path": path, "value": new[len(base) :]}
    else:
        yield {"kind": "set", "path": path, "value": new, "was": _checksum(old)}


def _keeps_order(old: Values, new: Values) -> bool:
    """Whether setting and deleting single keys would leave them in their new order."""
    return [key for key in {**old, **new} if key in new] == list(new)


def _child(value: Any, key: str) -> Any:
    return value.get(key, ABSENT) if isinstance(value, dict) else ABSENT


def _text(value: Any) -> str:
    """Values are compared as text, in which 1 is neither 1.0 nor true."""
    return "" if value is ABSENT else json.dumps(value)


def _checksum(value: Any) -> int:
    return zlib.crc32(_text(value).encode())
