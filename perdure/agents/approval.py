"""Deciding whether a call needs a person's approval."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from perdure.agents.calling import call_guarded
from perdure.log import log

Approval = bool | Callable[..., bool | Awaitable[bool]]


class ApprovalRule:
    """A predicate names the arguments that it wants, or else takes them all as one mapping."""

    def __init__(self, approval: Approval, arguments: Collection[str]) -> None:
        self._approval, self.is_off = approval, approval is False
        if isinstance(approval, bool):
            return
        if not callable(approval):
            raise TypeError(f"approval is True, False or a predicate, not {approval!r}")
        parameters = inspect.signature(approval).parameters.values()
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        unknown = [name for name in required if name not in arguments]
        self._takes_mapping = len(required) == len(unknown) == 1
        self._names = {p.name for p in parameters}
        if unknown and not self._takes_mapping:
            raise TypeError(f"approval asks for {unknown[0]!r}, which is not one of its arguments")

    async def applies_to(self, values: Mapping[str, Any]) -> bool:
        """In doubt it does: only False lets a call through."""
        if isinstance(self._approval, bool):
            return self._approval
        if self._takes_mapping:
            ask = functools.partial(self._approval, dict(values))
        else:
            wanted = {k: v for k, v in values.items() if self._takes_all or k in self._names}
            ask = functools.partial(self._approval, **wanted)
        try:
            verdict = await call_guarded(ask, name="approval")
            return verdict is None or bool(verdict)
        except Exception:
            log.warning("an approval predicate raised, so the call waits", exc_info=True)
            return True
