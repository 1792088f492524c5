"""The rule that says whether a tool's call needs a person's decision."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from perdure.agents.context import ToolContext
from perdure.agents.signature import context_parameters, mapping_parameters
from perdure.calling import Unwind, call_user

Approval = bool | Callable[..., bool | Awaitable[bool]]
_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL)


class ApprovalWanted(Unwind):
    """A tool has stopped before its effect, and is to run again once a person has approved."""


class ApprovalRule:
    """A tool's `approval` setting, which is a constant or a predicate.

    A predicate names the arguments that it wants, or takes them all as one mapping. That mapping
    goes to a parameter that is called `args` or `arguments`, or is annotated as a mapping. A
    parameter that is annotated as a context receives that.
    """

    def __init__(self, approval: Approval, arguments: Collection[str]) -> None:
        self._approval, self.is_off = approval, approval is False
        if isinstance(approval, bool):
            return
        if not callable(approval):
            raise TypeError(f"approval is True, False or a predicate, not {approval!r}")
        self._context_names = context_parameters(approval)
        fixed = approval.keywords if isinstance(approval, functools.partial) else {}
        declared = inspect.signature(approval).parameters.values()
        self._parameters = [p for p in declared if p.name not in fixed]
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in declared)
        own = [p for p in self._parameters if p.name not in self._context_names]
        others = [p for p in own if p.name not in arguments and p.kind is not p.VAR_KEYWORD]
        mappings = {"args", "arguments", *mapping_parameters(approval)}
        self._mapping_names = [p.name for p in others if p.name in mappings]
        # A default is no excuse: a misspelt name would always get it, and let every call through.
        if unknown := [p for p in others if p.name not in mappings]:
            raise TypeError(
                f"approval asks for {unknown[0].name!r}, which is not one of its arguments "
                f"({', '.join(arguments) or 'it has none'}); call the parameter `arguments` to "
                "get them all as a mapping, annotate it as RunContext to get the context, or give "
                "it a constant with functools.partial"
            )

    async def applies_to(self, values: Mapping[str, Any], ctx: ToolContext, tool: str) -> bool:
        """Whether the call needs a decision. It does unless the predicate clearly says no."""
        if isinstance(self._approval, bool):
            return self._approval
        names = {p.name for p in self._parameters}
        wanted = {k: v for k, v in values.items() if self._takes_all or k in names}
        wanted |= {name: dict(values) for name in self._mapping_names}
        wanted |= dict.fromkeys(self._context_names, ctx)
        by_position = (p for p in self._parameters if p.kind in _BY_POSITION)
        positional = [wanted.pop(p.name) for p in by_position if p.name in wanted]
        ask = functools.partial(self._approval, *positional, **wanted)
        try:
            verdict = await call_user(ask, name=f"the approval predicate of {tool}")
            return verdict is None or bool(verdict)
        except Exception:
            return True
