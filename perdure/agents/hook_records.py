"""What a run notes of its hooks, so that a replay can tell whether today's would do the same.

The text that a hook has taken out is never stored. A message is only marked with the middleware
that it passed through, and with whether that changed it.
"""

import functools
import hashlib
import inspect
import re
import weakref
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any

from perdure.agents.context import RunContext
from perdure.agents.middleware import Middleware, Updates, names_with_hook, through_input
from perdure.pacing import SLICE_BYTES, rough_size
from perdure.protocol import marks
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold, answer_of
from perdure.protocol.tool_values import has_many_items
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.model import ModelRequest

MAX_DEPTH = 4
_API_KEY = re.compile(r"api_?key$", re.IGNORECASE)
"""A key differs from one machine to the next, and is no part of what a hook does."""
_identities: dict[int, str] = {}


def identity(middleware: Middleware) -> str:
    """Return the class's name, and a hash of its code and of the settings that it first had."""
    if (key := id(middleware)) not in _identities:
        kind = type(middleware)
        parts = [*map(_code_of, kind.__mro__[: kind.__mro__.index(Middleware)])]
        digest = hashlib.sha256(ascii([parts, _settings(vars(middleware))]).encode())
        _identities[key] = f"{kind.__name__}:{digest.hexdigest()[:12]}"
        weakref.finalize(middleware, _identities.pop, key, None)
    return _identities[key]


def name_in(identity: str) -> str:
    return identity.rpartition(":")[0]


def with_hook(middleware: Sequence[Middleware], method: str) -> list[Middleware]:
    return [item for item in middleware if names_with_hook([item], method)]


@functools.cache
def _code_of(kind: type) -> str:
    """The class's source, with the constants and the functions that its methods name."""
    named: dict[str, object] = {}
    for method in filter(inspect.isfunction, vars(kind).values()):
        with suppress(ValueError):  # A variable of the enclosing function has no value yet.
            found = inspect.getclosurevars(method)
            named |= {**found.globals, **found.nonlocals}
    return _source_of(kind) + _settings(named)


def _source_of(code: Any) -> str:
    try:
        return " ".join(inspect.getsource(code).split())
    except (OSError, TypeError, SyntaxError):
        return str(code.__name__)


def _settings(values: Mapping[str, object]) -> str:
    return _spelled({name: value for name, value in values.items() if not _API_KEY.search(name)})


def _spelled(value: object, depth: int = 0) -> str:
    """Spell plain data in the same way in each process. Other objects have only a type."""
    inner = functools.partial(_spelled, depth=depth + 1)
    match value:
        case None | str() | bytes() | int() | float():
            return repr(value)
        case re.Pattern():
            return repr((value.pattern, value.flags))
        case dict() if depth < MAX_DEPTH:
            return str(sorted((inner(key), inner(item)) for key, item in value.items()))
        case list() | tuple() | set() | frozenset() if depth < MAX_DEPTH:
            return str(sorted(map(inner, value)))
    return _source_of(value) if inspect.isfunction(value) else type(value).__name__


async def screened(
    middleware: Sequence[Middleware], ctx: RunContext, message: Message
) -> tuple[Message, dict[str, bool]]:
    """Pass a message through the `input` hooks, and say of each whether it has changed it."""
    passed: dict[str, bool] = {}
    for item in with_hook(middleware, "input"):
        # A hook may edit the message in place.
        key, before = identity(item), [content.model_copy() for content in message.contents]
        message = await through_input([item], ctx, message)
        passed[key] = passed.get(key, False) or message.contents != before
    return message, passed


class ToolWatch:
    """Sees both ends of a call's `tool` hooks, and so learns whether they changed anything."""

    def __init__(self, middleware: Sequence[Middleware], call: FunctionCallContent) -> None:
        self._hooks = [*map(identity, with_hook(middleware, "tool"))]
        self._call = call
        self._inside: object = None
        self._outside: object = None

    @property
    def passed(self) -> dict[str, bool]:
        return dict.fromkeys(self._hooks, self._inside is None or self._inside != self._outside)

    async def inside(self, call: FunctionCallContent, work: Awaitable[object]) -> object:
        """Await the tool, to which the hooks have passed this `call`."""
        return await self._watched("_inside", work, call.arguments == self._call.arguments)

    async def outside(self, work: Awaitable[object]) -> object:
        return await self._watched("_outside", work, True)

    async def _watched(self, end: str, work: Awaitable[object], is_same_call: bool) -> object:
        if not self._hooks:
            return await work
        try:
            value = await work
        except Exception as error:
            setattr(self, end, (is_same_call, _snapshot(error)))
            raise
        setattr(self, end, (is_same_call, _snapshot(value)))
        return value


def _snapshot(value: object) -> object:
    """Return something that no later edit of the value changes. In doubt it equals nothing."""
    if isinstance(value, str | bytes):
        return value
    with suppress(Exception):
        if not (has_many_items(value) or rough_size(value) > SLICE_BYTES):
            return type(value), repr(value)
    return object()


class ModelWatch:
    """Sees what a model was told and what it said, before the `model` hooks have changed that."""

    def __init__(self, middleware: Sequence[Middleware]) -> None:
        self.hooks = [*map(identity, with_hook(middleware, "model"))]
        self._instructions: str | None = None
        self._said: list[AgentResponseUpdate] | None = None

    async def watching(self, request: ModelRequest, stream: Updates) -> Updates:
        self._instructions, self._said = request.instructions or "", []
        said = self._said
        async with aclosing(stream):
            async for update in stream:
                if not update.event:
                    contents = [content.model_copy() for content in update.contents]
                    said.append(update.model_copy(update={"contents": contents}))
                yield update

    def mark_for(self, request: ModelRequest, answer: Message) -> marks.ModelHooks | None:
        """Say what the hooks have changed, given the request and the answer outside them."""
        mark: marks.ModelHooks = {"hooks": self.hooks}
        if (
            self._instructions is not None
            and (request.instructions or "") not in self._instructions
        ):
            mark["edited_instructions"] = True
        said = [] if self._said is None else Fold(self._said).response().messages
        own = Message("assistant", [content for message in said for content in message.contents])
        has_same_calls = [*_calls_in(own)] == [*_calls_in(answer)]
        if self._said is None or not has_same_calls or own.text not in answer.text:
            mark["edited_answer"] = True
        elif own.text != answer.text or answer_of(own) != answer_of(answer):
            start = answer.text.index(own.text)
            mark["own_text"] = (start, start + len(own.text))
        return mark if len(mark) > 1 else None


def _calls_in(message: Message) -> Iterator[tuple[str, str]]:
    return ((call.name, call.arguments_json) for call in message.calls)
