"""SDK clients. Building one takes some 50 ms of CPU, so models share them."""

import asyncio
import os
from collections.abc import Callable
from typing import Generic, TypeVar

import httpx2

from perdure.providers.errors import ModelError

C = TypeVar("C")
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=256, keepalive_expiry=30)
NO_KEY = "no-key-is-set"
"""For a server that needs no key: the SDKs insist on one."""


class SharedClients(Generic[C]):
    """`prefix` is that of the SDK's variables, and `build` takes a base URL and a key."""

    def __init__(self, prefix: str, build: Callable[[str, str], C]) -> None:
        self._url_variable, self._key_variable = f"{prefix}_BASE_URL", f"{prefix}_API_KEY"
        self._build = build
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str, str], C] = {}

    def __call__(self, base_url: str | None, api_key: str | None) -> C:
        """The running loop's client for these settings, which default to the SDK's variables."""
        base_url = (base_url or os.environ.get(self._url_variable, "")).strip()
        api_key = (api_key or os.environ.get(self._key_variable, "")).strip()
        key = (asyncio.get_running_loop(), base_url, api_key)
        if key not in self._clients:
            for stale in [other for other in list(self._clients) if other[0].is_closed()]:
                self._clients.pop(stale, None)
            self._check(base_url, api_key)
            self._clients[key] = self._build(base_url, api_key)
        return self._clients[key]

    def _check(self, base_url: str, api_key: str) -> None:
        if not (api_key.isascii() and api_key.isprintable()):
            raise ModelError(
                "auth", f"the API key has a character that no key has; check {self._key_variable}"
            )
        if base_url and not _is_http(base_url):
            raise ModelError(
                "invalid_input",
                f"the base URL must be a valid http:// or https:// URL ({self._url_variable})",
            )


def missing_key(prefix: str) -> ModelError:
    return ModelError(
        "auth",
        f"no API key: set {prefix}_API_KEY on the worker, "
        f"or {prefix}_BASE_URL for a server that needs none",
    )


def _is_http(base_url: str) -> bool:
    try:
        url = httpx2.URL(base_url)
    except httpx2.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host)
