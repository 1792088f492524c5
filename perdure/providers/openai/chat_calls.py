"""Tool calls out of Chat Completions deltas, whose ids, indexes and names can't be relied on."""

import json
from dataclasses import dataclass, field
from itertools import pairwise

from perdure.protocol.content import FunctionCallContent
from perdure.providers.bodies import Object, without
from perdure.providers.openai.messages import NAMESPACE
from perdure.providers.streaming import CallIds, Growing, arguments_text


@dataclass(frozen=True)
class _Delta:
    """One piece of a tool call, as the server sent it."""

    given_id: str
    index: str
    name: str
    arguments: str

    @classmethod
    def of(cls, raw: Object) -> "_Delta":
        function, index = raw.get("function") or raw, raw.get("index")
        return cls(
            str(raw.get("id") or "").strip(),
            "" if index is None else str(index),
            function.get("name") or "",
            arguments_text(function.get("arguments")),
        )

    @property
    def opens_arguments(self) -> bool:
        return self.arguments.lstrip().startswith("{")


@dataclass
class _PartialCall:
    """A tool call that is being assembled from its deltas."""

    call_id: str
    given_id: str
    index: str
    name: str = ""
    arguments: Growing = field(default_factory=Growing)
    raw: Object = field(default_factory=dict)

    def whole(self) -> Object | None:
        """The arguments, if they are complete."""
        pieces = self.arguments.pieces
        last = next((piece for piece in reversed(pieces) if piece.strip()), "")
        return _object("".join(pieces)) if last.rstrip().endswith("}") else None

    def takes_new_id(self, delta: _Delta) -> bool:
        """Whether a delta with another id is this call's. Servers send ids late, or anew."""
        if delta.name not in ("", self.name) or self.whole() is not None:
            return False
        continues = bool(delta.arguments) and not (delta.name and delta.opens_arguments)
        return continues or not self.given_id

    def is_followed_by(self, delta: _Delta) -> bool:
        """Whether a delta starts a new call, although its id and index match this one."""
        if not delta.name or (delta.arguments and not delta.opens_arguments):
            return False
        if delta.name != self.name:
            opens_twice = delta.opens_arguments and not delta.name.startswith(self.name)
            is_bare = not self.arguments.pieces and not (delta.given_id or delta.index)
            return bool(self.name) and (self.whole() is not None or (is_bare and opens_twice))
        if not delta.arguments or (mine := self.whole()) is None:
            return False
        theirs = _object(delta.arguments)
        if delta.given_id:  # A server may repeat a call, which must not run twice.
            return bool(mine) and (theirs is None or not mine.items() <= theirs.items())
        return theirs != mine or len(self.arguments.pieces) == 1


class CallAssembler:
    """Assigns each delta of a message to the tool call that it belongs to."""

    def __init__(self) -> None:
        self._ids = CallIds()
        self._calls: list[_PartialCall] = []
        self._by_id: dict[str, _PartialCall] = {}
        self._by_index: dict[str, _PartialCall] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, raw: Object) -> list[FunctionCallContent]:
        delta = _Delta.of(raw)
        call = self._continued_by(delta)
        if call is None or call.is_followed_by(delta):
            if not (delta.given_id or delta.name or delta.arguments):
                return []
            call = _PartialCall(self._ids.claim(delta.given_id), delta.given_id, delta.index)
            self._calls.append(call)
        call.given_id = call.given_id or delta.given_id
        self._by_id[delta.given_id] = call
        if call.index == delta.index:
            self._by_index[delta.index] = call
        call.name = delta.name if delta.name.startswith(call.name) else call.name + delta.name
        extras = without(raw, "id", "index", "type", "function", "name", "arguments")
        call.raw.update({key: value for key, value in extras.items() if value is not None})
        name, arguments = call.name if delta.name else "", call.arguments.add(delta.arguments)
        return [FunctionCallContent(call_id=call.call_id, name=name, arguments=arguments)]

    def finish(self, cut_off: bool) -> list[FunctionCallContent]:
        """The last fragments: each call's extra fields, and its arguments if they need repair."""
        contents = []
        for call in self._calls:
            meant = None if cut_off else _repaired(call.arguments.pieces)
            if meant or call.raw:
                content = FunctionCallContent(
                    call_id=call.call_id,
                    arguments=meant or "",
                    merge_mode="replace" if meant else None,
                    additional_properties={NAMESPACE: {"item": call.raw}} if call.raw else {},
                )
                contents.append(content)
        return contents

    def _continued_by(self, delta: _Delta) -> _PartialCall | None:
        """Find the call that a delta continues: by id, else by index, else the latest call."""
        last = self._calls[-1] if self._calls else None
        placed = self._by_index.get(delta.index) if delta.index else last
        if delta.given_id:
            if placed and placed.given_id == delta.given_id:
                return placed
            if known := self._by_id.get(delta.given_id):
                moved = delta.name and delta.index and known.index not in ("", delta.index)
                return None if moved and not _is_rest_of(known, delta) else known
            return placed if placed and placed.takes_new_id(delta) else None
        if placed or delta.name or not last:
            return placed
        return None if delta.opens_arguments and last.whole() is not None else last


def _is_rest_of(call: _PartialCall, delta: _Delta) -> bool:
    return delta.name == call.name and bool(delta.arguments) and not delta.opens_arguments


def _repaired(pieces: list[str]) -> str | None:
    """The arguments that a server meant, if its pieces don't simply join to them."""
    joined = "".join(pieces)
    if not joined or _object(joined) is not None:
        return None
    if isinstance(quoted := _parsed(joined), str):
        return quoted if _object(quoted) is not None else None
    # Some servers open or close the arguments with an empty object.
    start, end = int(pieces[0] == "{}"), len(pieces) - (pieces[-1] == "{}")
    return _settled(pieces[start:end] or ["{}"])


def _settled(pieces: list[str]) -> str | None:
    """Recover the arguments from pieces in one of the four patterns that servers send.

    The pieces may join up, each extend the one before, end with a repeat of the whole, or each be
    an object with some of the keys.
    """
    if _object(joined := "".join(pieces)) is not None:
        return joined
    if (last := _object(pieces[-1])) is None:
        return None
    if all(later.startswith(earlier) for earlier, later in pairwise(pieces)):
        return pieces[-1]
    if _object("".join(pieces[:-1])) == last:
        return pieces[-1]
    merged: Object = {}
    for part in map(_object, pieces):
        if part is None or any(merged.get(key, value) != value for key, value in part.items()):
            return None
        merged |= part
    return arguments_text(merged)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _object(text: str) -> Object | None:
    return value if isinstance(value := _parsed(text), dict) else None
