"""Retry policies for model calls.

from perdure import Agent, retry

policy = retry.any(retry.network_error(), retry.http_status(429, 503))
Agent("support", model="openai:gpt-5.4", retry={"max_retries": 3, "policy": policy})
"""

from perdure.agents import retry as _retry
from perdure.agents.retry import (
    Policy,
    Retry,
    RetryContext,
    RetryDecision,
    http_status,
    network_error,
    never,
    provider_suggested,
    retry_after,
)

any = _retry.any_of
all = _retry.all_of

__all__ = [
    "Policy",
    "Retry",
    "RetryContext",
    "RetryDecision",
    "all",
    "any",
    "http_status",
    "network_error",
    "never",
    "provider_suggested",
    "retry_after",
]
