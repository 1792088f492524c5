"""Retry policies for model calls.

from perdure import Agent, retry

policy = retry.any(retry.network_error(), retry.http_status(429, 503))
Agent("support", model="openai:gpt-5.4", retry={"max_retries": 3, "policy": policy})
"""

from perdure.agents import policies as _policies
from perdure.agents.policies import (
    Policy,
    RetryContext,
    RetryDecision,
    http_status,
    network_error,
    never,
    provider_suggested,
    retry_after,
)
from perdure.agents.retry import Retry

any = _policies.any_of
all = _policies.all_of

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
