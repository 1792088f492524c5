"""Retry policies, and the decision whether and when a failed model call is tried again."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict, cast

from pydantic import TypeAdapter, ValidationError

from perdure.calling import call_user
from perdure.protocol.errors import explain
from perdure.protocol.options import Backoff, PolicyJson, RetryJson, merge_retry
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
    """Retry after a failed, cut or stalled connection, a timeout, or an MCP server's outage."""
    return lambda context: context.error.kind in ("network", "timeout", "tool_unavailable")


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
    answer = await call_user(policy, context, name="the retry policy")
    return answer if isinstance(answer, RetryDecision) else RetryDecision(bool(answer))


def requested_delay(error: ModelError) -> float | None:
    """The provider's Retry-After, up to the cap."""
    return None if error.retry_after is None else min(max(0.0, error.retry_after), MAX_RETRY_AFTER)


class Retry(TypedDict, total=False):
    """Retry settings. A run's override an agent's, and those a worker's, key by key."""

    max_retries: int
    backoff: Backoff
    policy: Policy | PolicyJson


DEFAULTS: Retry = {
    "max_retries": 8,
    "backoff": {"initial": 0.5, "multiplier": 2, "max": 60, "jitter": True},
    "policy": any_of(
        network_error(), http_status(408, 409, 429, range(500, 600)), provider_suggested()
    ),
}
JITTER = 0.125
POLICY_SECONDS = 30.0
NOT_COVERED = "the retry policy doesn't cover it"

_HOPELESS = {
    "quota": "a spent quota is never retried",
    "context_overflow": "the same request would overflow the context again",
}
_RETRY_JSON = TypeAdapter(RetryJson)


def check_retry(retry: Retry | None) -> Retry:
    """Return the settings validated, or raise a ValueError that names the mistake."""
    if retry is None:
        return {}
    if not isinstance(retry, Mapping):
        raise ValueError('retry: expected settings such as {"max_retries": 3, "policy": ...}')
    try:
        plain = {key: value for key, value in retry.items() if key != "policy"}
        checked = cast(Retry, _RETRY_JSON.validate_python(plain))
        if "policy" in retry:
            checked["policy"] = as_policy(retry["policy"])
    except ValueError as error:
        raise ValueError(f"retry: {explain(error)}") from None
    return checked


async def decide(
    error: ModelError, attempt: int, settings: Mapping[str, Any], seconds: float = POLICY_SECONDS
) -> RetryDecision:
    """Decide on a step's `attempt`th failure, giving the policy that many `seconds` to answer.

    There is always a reason, and a delay with a yes.
    """
    settings = merge_retry(DEFAULTS, settings)
    if error.kind in _HOPELESS:
        return RetryDecision(False, reason=_HOPELESS[error.kind])
    if attempt > settings["max_retries"]:
        return RetryDecision(False, reason=f"max_retries ({settings['max_retries']}) is used up")

    context = RetryContext(error, attempt, settings["max_retries"])
    try:
        async with asyncio.timeout(min(seconds, POLICY_SECONDS)):
            answer = await ask(as_policy(settings["policy"]), context)
    except TimeoutError:
        return RetryDecision(False, reason="the retry policy did not answer in time")
    except Exception as bug:
        return RetryDecision(False, reason=f"the retry policy raised {type(bug).__name__}")
    if not answer.retry:
        return RetryDecision(False, reason=answer.reason or NOT_COVERED)
    if not may_replay(error, approved=answer.approve_unsafe_replay):
        return RetryDecision(False, reason="the request may have had an effect at the provider")

    delays = (answer.delay, requested_delay(error), _backoff(attempt, settings["backoff"]))
    cause = f"{error.kind} (HTTP {error.status})" if error.status else error.kind
    return RetryDecision(True, next(d for d in delays if d is not None), answer.reason or cause)


def may_replay(error: ModelError, *, approved: bool = False) -> bool:
    if error.replay_safety == "unsafe":
        return approved
    return error.replay_safety == "safe" or not error.stateful


def _backoff(attempt: int, backoff: Backoff) -> float:
    try:
        delay = min(
            backoff["initial"] * float(backoff["multiplier"]) ** (attempt - 1), backoff["max"]
        )
    except OverflowError:
        delay = backoff["max"] if backoff["initial"] else 0
    return delay * random.uniform(1 - JITTER, 1 + JITTER) if backoff["jitter"] else delay
