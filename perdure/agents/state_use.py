"""Finding the functions that use `ctx.state`.

The order of a message's calls is planned before any runs, since `ctx.state[key]` can't wait.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

_CONTEXT_TYPES = ("RunContext", "ToolContext")


def uses_state(function: Callable[..., Any], contexts: Collection[str]) -> bool:
    """Whether the function says `.state` of one of the parameters `contexts`, or a helper does.

    A helper is a function or a method that its code names, and that takes a context too.
    """
    waiting, seen = [(*_plain(function), set(contexts))], set()
    while waiting:
        current, owner, names = waiting.pop()
        if not (current and names) or current in seen:
            continue
        seen.add(current)
        if not _state_holders(current.__code__).isdisjoint(names):
            return True
        for found, holder in _named_by(current, owner):
            if helper := _plain(found)[0]:
                waiting.append((helper, holder, _contexts_of(helper, names)))
    return False


def _plain(function: Any) -> tuple[FunctionType | None, object]:
    """Return the Python function behind a callable, and the object whose method it is."""
    owner = function.__self__ if inspect.ismethod(function) else None
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _plain(function.func)
    if not inspect.isroutine(function):
        owner, function = function, inspect.unwrap(type(function).__call__)
    function = getattr(function, "__func__", function)
    return (function if isinstance(function, FunctionType) else None), owner


def _named_by(function: FunctionType, owner: Any) -> Iterator[tuple[object, object]]:
    """Yield each function that this one can reach by name, with what it is an attribute of.

    Only namespaces are read, so no property or proxy of the user's runs.
    """
    names = _names_in(function.__code__)
    values = [function.__globals__[name] for name in names & function.__globals__.keys()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            values.append(cell.cell_contents)
    for value in [*values, owner]:
        if (kind := type(value)) is FunctionType:
            yield value, None
            continue
        classes = inspect.getmro(value if issubclass(kind, type) else kind)
        for space in map(vars, [value] if kind is ModuleType else classes):
            members = (space[name] for name in names if name in space)
            kinds = (FunctionType, staticmethod, classmethod)
            yield from ((member, value) for member in members if type(member) in kinds)


def _contexts_of(helper: FunctionType, names: set[str]) -> set[str]:
    """The helper's parameters that are annotated as a context, or are named like its caller's."""
    code = helper.__code__
    found = {"ctx", *names} & set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    with suppress(NameError):  # A type may exist only for type checkers.
        for name, kind in helper.__annotations__.items():
            if name != "return" and any(each in str(kind) for each in _CONTEXT_TYPES):
                found.add(name)
    return found


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (each for each in code.co_consts if isinstance(each, CodeType))


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that this code names, or a function inside it."""
    return frozenset(code.co_names).union(*map(_names_in, _inner(code)))


@functools.lru_cache(maxsize=1024)
def _state_holders(code: CodeType) -> frozenset[str]:
    """The variables whose attribute `state` this code reads, or a function inside it."""
    steps = dis.get_instructions(code) if "state" in code.co_names else ()
    pairs = pairwise(step for step in steps if step.opname != "EXTENDED_ARG")
    loaded = (a.argval for a, b in pairs if (b.opname, b.argval) == ("LOAD_ATTR", "state"))
    # One instruction can load two variables.
    names = (name[-1] if isinstance(name, tuple) else name for name in loaded if name)
    return frozenset(names).union(*map(_state_holders, _inner(code)))
