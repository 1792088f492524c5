"""Which middleware and gates cover a step: its agent's, and those of the agents that led to it."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from perdure.agents.agent import Agent
from perdure.agents.middleware import Gate, Middleware
from perdure.protocol.chains import Chain
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate


@dataclass(frozen=True)
class Guards:
    """The middleware of one step, outermost first, and its gates. Each is listed once.

    `missing` names an agent whose guards apply too, but which this worker doesn't serve.
    """

    middleware: Sequence[Middleware]
    update_gates: Sequence[Gate[AgentResponseUpdate]]
    result_gates: Sequence[Gate[AgentResponse]]
    missing: str | None

    @classmethod
    def of(
        cls, name: str, chain: Chain, served: Mapping[str, Agent], workers: Sequence[Middleware]
    ) -> Self:
        """The guards of the agent `name`, to which the agents of the `chain` have led."""
        missing = next(
            (n for n, had_guards in chain.items() if had_guards and n not in served), None
        )
        earlier = [served[other] for other in chain if other in served and other != name]
        own = [served[name]] if name in served else []
        lists = [
            [Unavailable(missing)] if missing else [],
            workers,
            *map(passed_on, earlier),
            *(agent.middleware for agent in own),
        ]
        return cls(
            _once_each(lists),
            _distinct(gate for agent in own + earlier for gate in agent.update_gates),
            _distinct(gate for agent in own + earlier for gate in agent.result_gates),
            missing,
        )


def passed_on(agent: Agent) -> list[Middleware]:
    """The agent's middleware that also covers the agents to which it leads."""
    return [item for item in agent.middleware if item.inherit]


def has_guards(agent: Agent) -> bool:
    return bool(passed_on(agent) or agent.update_gates or agent.result_gates)


def unavailable(agent: str) -> PerdureError:
    return PerdureError(
        "guard_unavailable",
        f"the middleware and gates of {agent!r} cover this conversation, but this worker doesn't "
        "serve that agent; serve an agent of that name on every worker of the task queue",
    )


class Unavailable(Middleware):
    """Stands for the guards of an agent that the worker doesn't serve, and lets nothing pass."""

    def __init__(self, agent: str) -> None:
        self._agent = agent

    async def input(self, *_: Any) -> Message:
        raise unavailable(self._agent)

    async def model(self, *_: Any) -> AsyncIterator[AgentResponseUpdate]:
        raise unavailable(self._agent)
        yield  # A `model` hook has to be a generator.

    async def tool(self, *_: Any) -> Any:
        raise unavailable(self._agent)


def _once_each(lists: Iterable[Sequence[Middleware]]) -> list[Middleware]:
    """Join the lists, and keep the first place of each middleware.

    Two agents that each list `Audit()` mean the same one, provided that it has no attributes.
    """
    found: dict[int, Middleware] = {}
    for listed in lists:
        outer = {type(item) for item in found.values() if not object.__getstate__(item)}
        for item in listed:
            if type(item) not in outer or object.__getstate__(item):
                found.setdefault(id(item), item)
    return list(found.values())


def _distinct(gates: Iterable[Any]) -> list[Any]:
    """Gates are compared by equality, since each look-up of a method makes a new object."""
    found: list[Any] = []
    for gate in gates:
        if gate not in found:
            found.append(gate)
    return found
