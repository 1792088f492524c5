"""The gates and transforms that a stream's updates, or its result, go through."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Generic, Literal, TypeAlias, TypeVar, cast

T = TypeVar("T")

Phase: TypeAlias = Literal["before_transform", "after_transform"]
Gate: TypeAlias = Callable[[T], Awaitable[None] | None]
Transform: TypeAlias = Callable[[T], Awaitable[T | None] | T | None]


async def resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


class Hooks(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        self._gates: dict[Phase, list[Gate[T]]] = {"before_transform": [], "after_transform": []}
        self.transforms: list[Transform[T]] = []

    @property
    def gated(self) -> bool:
        return any(self._gates.values())

    def add_gate(self, gate: Gate[T], phase: Phase) -> None:
        if phase not in self._gates:
            raise ValueError(f"phase is {' or '.join(self._gates)}, not {phase!r}")
        self._gates[phase].append(gate)

    async def apply(self, value: T) -> tuple[T, bool]:
        """Return the value that passed, and whether a transform returned one."""
        await self.check(value, "before_transform")
        replaced = False
        for transform in self.transforms:
            returned = await resolved(transform(value))
            if isinstance(returned, self._kind):
                value, replaced = returned, True
            elif returned is not None:
                raise TypeError(
                    f"a transform returns an {self._kind.__name__} or None, "
                    f"not {type(returned).__name__}"
                )
        await self.check(value, "after_transform")
        return value, replaced

    async def check(self, value: T, phase: Phase) -> None:
        for gate in self._gates[phase]:
            returned: object = await resolved(cast(Callable[[T], object], gate)(value))
            if returned is not None:
                raise TypeError(
                    f"a gate raises to block and returns None to pass, "
                    f"but this one returned a {type(returned).__name__}"
                )
