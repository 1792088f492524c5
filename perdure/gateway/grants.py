"""What the `authorize` hook lets a caller do with a run."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, get_args

from starlette.requests import Request

from perdure.protocol.errors import PerdureError
from perdure.protocol.queue import IfBusy
from perdure.protocol.requests import Decision, parse
from perdure.protocol.status import PendingCall
from perdure.protocol.values import plain, preview


@dataclass(frozen=True, kw_only=True)
class Grant:
    """What `authorize` returns to let a request through, with more settings or rights than `True`.

    Args:
        context: Overrides the caller's `context`, key by key.
        labels: Overrides the caller's `labels`, key by key.
        if_busy: Overrides the caller's choice. With `queue` or `reject`, the caller can't add input
            to a run that is going. With `join` they can, even if it has someone else's context.
        priority: The run's priority, which a caller can't set.
        fairness_key: The run's fairness key, which a caller can't set.
        by: The name that is recorded with the caller's decisions. They can't name another.
        may_edit: Whether the caller may approve a call with other arguments.
        may_answer: The names of the agent's external tools whose calls the caller may answer.
        may_act_for_others: Whether the caller may decide and answer the calls of a run that has
            other values for this `context` or these `labels`.
    """

    context: Mapping[str, Any] = field(default_factory=dict, repr=False)
    labels: Mapping[str, str] = field(default_factory=dict)
    if_busy: IfBusy | None = None
    priority: int | None = None
    fairness_key: str | None = None
    by: str | None = None
    may_edit: bool = False
    may_answer: Collection[str] = ()
    may_act_for_others: bool = False

    def __post_init__(self) -> None:
        if self.if_busy not in (None, *get_args(IfBusy)):
            raise ValueError(f"if_busy is join, queue or reject, not {self.if_busy!r}")
        # A string would let through every tool whose name is a part of it.
        if isinstance(self.may_answer, str) or not isinstance(self.may_answer, Collection):
            raise TypeError(f"may_answer is a list of tools' names, not {self.may_answer!r}")


Authorize: TypeAlias = Callable[[Request, str | None, str], bool | Grant | Awaitable[bool | Grant]]
"""Takes the request, the agent and the run id. The agent is None if it can't be known."""


def signed(grant: Grant, decision: Decision) -> Decision:
    """Return the decision under the grant's name. Raise if it asks for more than is granted."""
    if decision.arguments is not None and not grant.may_edit:
        raise refusal("edit a call's arguments", "may_edit=True")
    if decision.by not in (None, grant.by):
        raise refusal(f"decide as {preview(decision.by or '')!r}", "by=…")
    return parse(Decision, {**dict(decision), "by": grant.by})


def may_answer(grant: Grant, call: PendingCall) -> bool:
    """Whether the call is meant for this caller. Naming a tool in a request doesn't make it so."""
    return call.is_question or call.is_for_caller or call.name in grant.may_answer


def may_join(grant: Grant, context: Mapping[str, Any] | None) -> bool:
    """Whether the caller's input may enter a run with this context, which is None if unknown."""
    if grant.if_busy:
        return grant.if_busy == "join"
    own: dict[str, Any] = plain(dict(grant.context))
    return {key: value for key, value in (context or {}).items() if key in own} == own


def is_own(grant: Grant, context: Mapping[str, Any] | None) -> bool:
    """Whether nothing in a run's context, which is None if unknown, makes it someone else's."""
    own = plain(dict(grant.context))
    if context is None:
        return not own
    return all(context.get(key, value) == value for key, value in own.items())


def answer_refusal(tool: str) -> PerdureError:
    return refusal(f"answer calls of {preview(tool)!r}", "may_answer=[…]")


def refusal(action: str, right: str) -> PerdureError:
    reason = f"you may not {action}; the `authorize` hook can allow that with Grant({right})"
    return PerdureError("forbidden", reason)
