"""Gates that an agent declares. They run on the worker, before anybody sees the output."""

import inspect
from collections.abc import Callable, Iterable
from typing import TypeVar

from perdure.protocol.errors import PerdureError

T = TypeVar("T")
Gate = Callable[[T], object]
"""Sync or async. It returns None, or raises to block."""


def check_gates(gates: Gate[T] | Iterable[Gate[T]]) -> tuple[Gate[T], ...]:
    listed = tuple(gates) if isinstance(gates, Iterable) else (gates,)
    if not all(map(callable, listed)):
        raise TypeError("a gate must be a function that raises to block")
    return listed


async def pass_gates(gates: Iterable[Gate[T]], value: T) -> None:
    """The error leaves out the gate's own message, which may quote what it blocked."""
    for gate in gates:
        name = getattr(gate, "__name__", type(gate).__name__)
        try:
            verdict: object = gate(value)
            if inspect.isawaitable(verdict):
                verdict = await verdict
        except Exception as error:
            reason = f"the gate {name} raised {type(error).__name__}"
            raise PerdureError("blocked", reason) from None
        if verdict is not None:
            reason = f"the gate {name} returned a value; a gate returns None, or raises to block"
            raise PerdureError("blocked", reason)
