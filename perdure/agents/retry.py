"""Decides whether a failed model call is tried again, and after how long."""

import random
from collections.abc import Mapping
from typing import Any, TypedDict, cast

from pydantic import TypeAdapter

from perdure.agents.policies import (
    Policy,
    RetryContext,
    RetryDecision,
    any_of,
    as_policy,
    ask,
    http_status,
    network_error,
    provider_suggested,
    requested_delay,
)
from perdure.protocol.errors import explain
from perdure.protocol.options import Backoff, PolicyJson, RetryJson, merge_retry
from perdure.providers.errors import ModelError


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


async def decide(error: ModelError, attempt: int, settings: Mapping[str, Any]) -> RetryDecision:
    """Decide on a step's `attempt`th failure. There is always a reason, and a delay with a yes."""
    settings = merge_retry(DEFAULTS, settings)
    if error.kind in _HOPELESS:
        return RetryDecision(False, reason=_HOPELESS[error.kind])
    if attempt > settings["max_retries"]:
        return RetryDecision(False, reason=f"max_retries ({settings['max_retries']}) is used up")

    context = RetryContext(error, attempt, settings["max_retries"])
    try:
        answer = await ask(as_policy(settings["policy"]), context)
    except Exception as bug:
        return RetryDecision(False, reason=f"the retry policy raised {bug!r}")
    if not answer.retry:
        return RetryDecision(False, reason=answer.reason or "the retry policy doesn't cover it")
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
