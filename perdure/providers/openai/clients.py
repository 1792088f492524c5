"""SDK clients. Building one takes some 50 ms of CPU, so models share them."""

import asyncio
import os

import httpx2
from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from perdure.providers.errors import ModelError
from perdure.providers.failures import header_secrets

_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=256, keepalive_expiry=30)
_clients: dict[tuple[asyncio.AbstractEventLoop, str, str], AsyncOpenAI] = {}


def shared_client(base_url: str | None, api_key: str | None) -> AsyncOpenAI:
    """The running loop's client for these settings, which default to the SDK's variables."""
    base_url = (base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()
    api_key = (api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
    key = (asyncio.get_running_loop(), base_url, api_key)
    if key not in _clients:
        for stale in [other for other in list(_clients) if other[0].is_closed()]:
            _clients.pop(stale, None)
        _clients[key] = _build(base_url, api_key)
    return _clients[key]


def _build(base_url: str, api_key: str) -> AsyncOpenAI:
    if not (api_key or base_url):
        raise ModelError(
            "auth",
            "no API key: set OPENAI_API_KEY on the worker, "
            "or OPENAI_BASE_URL for a server that needs none",
        )
    if not (api_key.isascii() and api_key.isprintable()):
        raise ModelError(
            "auth", "the API key has a character that no key has; check OPENAI_API_KEY"
        )
    if base_url and not _is_http(base_url):
        raise ModelError(
            "invalid_input",
            "the base URL must be a valid http:// or https:// URL (OPENAI_BASE_URL)",
        )
    return AsyncOpenAI(
        base_url=base_url or "https://api.openai.com/v1",
        api_key=api_key or "no-key-is-set",  # The SDK insists on one.
        max_retries=0,
        http_client=DefaultAsyncHttpxClient(limits=_LIMITS),
    )


def _is_http(base_url: str) -> bool:
    try:
        url = httpx2.URL(base_url)
    except httpx2.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host)


def secrets_of(client: AsyncOpenAI) -> list[str]:
    query = [*client.default_query.values(), *client.base_url.params.values()]
    return [
        client.api_key,
        client.base_url.password,
        *header_secrets({**client.auth_headers, **client.default_headers}),
        *(value for value in query if isinstance(value, str)),
    ]
