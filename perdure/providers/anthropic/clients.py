"""Anthropic's SDK client."""

import os

import anthropic

from perdure.providers.clients import LIMITS, NO_KEY, SharedClients, missing_key


def _build(base_url: str, api_key: str) -> anthropic.AsyncAnthropic:
    """Without a key, the SDK looks for its other credentials, such as a profile."""
    # A profile may name a server, and the SDK would take a blank variable for an address.
    default = "https://api.anthropic.com" if "ANTHROPIC_BASE_URL" in os.environ else None
    client = anthropic.AsyncAnthropic(
        # The SDK adds /v1, which people who come from OpenAI's have typed already.
        base_url=base_url.rstrip("/").removesuffix("/v1") or default,
        api_key=api_key or None,
        max_retries=0,
        http_client=anthropic.DefaultAsyncHttpxClient(limits=LIMITS),
    )
    if client.api_key or client.auth_token or client.credentials:
        return client
    if not base_url:
        raise missing_key("ANTHROPIC")
    return client.with_options(api_key=NO_KEY)


shared_client = SharedClients("ANTHROPIC", _build)
