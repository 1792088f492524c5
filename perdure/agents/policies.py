"""Retry policies: which failed model calls deserve another attempt."""

import inspect
import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from pydantic import TypeAdapter, ValidationError

from perdure.protocol.options import PolicyJson
from perdure.providers.errors import ModelError


@dataclass(frozen=True)
class RetryContext:
    """What a policy is asked about. `attempt` is the one that failed, counted from 1."""

    error: ModelError
    attempt: int
    max_retries: int


@dataclass(frozen=True)
class RetryDecision:
    """A policy's answer, where a bool says too little."""

    retry: bool
    delay: float | None = None
    """Seconds to wait, in place of the provider's Retry-After and the backoff."""
    reason: str | None = None
    approve_unsafe_replay: bool = False
    """Send the request again although it may have had an effect at the provider."""
    _veto: Literal["hard", "unless_approved"] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.delay is not None and not 0 <= self.delay < math.inf:
            raise ValueError(f"delay must be zero or more seconds, not {self.delay!r}")


Policy: TypeAlias = Callable[[RetryContext], bool | RetryDecision | Awaitable[bool | RetryDecision]]

MAX_RETRY_AFTER = 900.0
"""The longest wait that a provider can ask for, in seconds."""

_NO = RetryDecision(False)
_POLICY_JSON: TypeAdapter[Any] = TypeAdapter(PolicyJson)


def never() -> Policy:
    """Don't retry. Inside `any`, another policy still can."""
    return lambda context: False


def network_error() -> Policy:
    """Retry when the connection failed, was cut or stalled, or the attempt timed out."""
    return lambda context: context.error.kind in ("network", "timeout")


def http_status(*statuses: int | Iterable[int]) -> Policy:
    """Retry these statuses: `http_status(429, 500)` or `http_status([429, 500])`."""
    listed = [s for item in statuses for s in (item if isinstance(item, Iterable) else [item])]
    if not all(isinstance(status, int) and 100 <= status <= 599 for status in listed):
        raise ValueError(f"HTTP statuses are numbers from 100 to 599, not {statuses!r}")
    return lambda context: context.error.status in listed


def retry_after() -> Policy:
    """Retry whenever the provider names a delay, whatever the status."""

    def policy(context: RetryContext) -> RetryDecision:
        delay = requested_delay(context.error)
        return RetryDecision(delay is not None, delay)

    return policy


def provider_suggested() -> Policy:
    """Follow the provider's advice. Its "no" overrules the other policies inside `any`."""

    def policy(context: RetryContext) -> bool | RetryDecision:
        if context.error.suggested is not False:
            return bool(context.error.suggested)
        reason = "the provider advises against a retry"
        if context.error.replay_safety == "unsafe":
            return RetryDecision(False, reason=reason, _veto="unless_approved")
        return RetryDecision(False, reason=reason, _veto="hard")

    return policy


def any_of(*policies: Policy | PolicyJson) -> Policy:
    """Retry if one of the policies says so. The first that does gives the delay and the reason."""
    members = [as_policy(policy) for policy in policies]

    async def policy(context: RetryContext) -> RetryDecision:
        answers = [await ask(member, context) for member in members]
        agreed = [answer for answer in answers if answer.retry]
        approved = any(answer.approve_unsafe_replay for answer in agreed)
        for veto in ["hard"] if approved else ["hard", "unless_approved"]:
            if vetoes := [answer for answer in answers if answer._veto == veto]:
                return vetoes[0]
        if agreed:
            return replace(agreed[0], approve_unsafe_replay=approved)
        return next((answer for answer in answers if answer.reason), _NO)

    return policy


def all_of(*policies: Policy | PolicyJson) -> Policy:
    """Retry if every policy says so. The last delay and the last reason given are used."""
    members = [as_policy(policy) for policy in policies]

    async def policy(context: RetryContext) -> RetryDecision:
        merged = _NO
        objection = None
        for member in members:
            answer = await ask(member, context)
            if answer._veto == "unless_approved":
                objection = answer
            elif not answer.retry:
                return answer
            else:
                merged = RetryDecision(
                    True,
                    merged.delay if answer.delay is None else answer.delay,
                    answer.reason or merged.reason,
                    answer.approve_unsafe_replay or merged.approve_unsafe_replay,
                )
        return objection if objection and not merged.approve_unsafe_replay else merged

    return policy


_NAMED = {make.__name__: make for make in (never, network_error, retry_after, provider_suggested)}
_FACTORIES: list[object] = [*_NAMED.values(), http_status, any_of, all_of]


def as_policy(policy: Policy | PolicyJson) -> Policy:
    """Accept a policy as Python or in its JSON form."""
    if any(policy is make for make in _FACTORIES):
        raise ValueError("a built-in retry policy must be called, as in `retry.network_error()`")
    if callable(policy):
        return policy
    try:
        form = _POLICY_JSON.validate_python(policy)
    except ValidationError:
        raise ValueError(
            f"{policy!r} is not a retry policy: use a function, one of {', '.join(_NAMED)}, "
            'or {"http_status": [...]}, {"any": [...]} or {"all": [...]}'
        ) from None
    match form:
        case {"http_status": statuses}:
            return http_status(statuses)
        case {"any": members}:
            return any_of(*members)
        case {"all": members}:
            return all_of(*members)
    return _NAMED[form]()


async def ask(policy: Policy, context: RetryContext) -> RetryDecision:
    answer = policy(context)
    if inspect.isawaitable(answer):
        answer = await answer
    return answer if isinstance(answer, RetryDecision) else RetryDecision(bool(answer))


def requested_delay(error: ModelError) -> float | None:
    """The provider's Retry-After, up to the cap."""
    return None if error.retry_after is None else min(max(0.0, error.retry_after), MAX_RETRY_AFTER)
