"""The providers' SDK clients, and the HTTP requests that an attempt makes through one."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

import httpx2

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, client_secrets, header_secrets, tool_secrets
from perdure.providers.streaming import CONNECT_TIMEOUT, Parser, read_updates

C = TypeVar("C")
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=256, keepalive_expiry=30)
NO_KEY = "no-key-is-set"
"""The SDKs require a key, so this one is sent to a server that needs none."""

Chunks = AsyncIterator[bytes]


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


class SdkExchange:
    """The HTTP requests of one attempt. Every failure becomes a `ModelError` without secrets.

    OpenAI's and Anthropic's SDKs have the same client methods and errors but no common base class,
    so a subclass names its SDK.
    """

    sdk: ModuleType
    sdk_error: type[Exception]
    request_options: Mapping[str, Any]

    def __init__(
        self,
        client: Any,
        model: str,
        idle_timeout: float,
        tools: Sequence[object] = (),
        *,
        stateful: bool = False,
        side_effects: bool = False,
    ) -> None:
        self._client, self._idle_timeout = client, idle_timeout
        # Auth hooks and custom HTTP clients add headers that only the request shows.
        sent: list[httpx2.Headers] = []
        self._sent = sent

        def secrets() -> list[str]:
            return [
                *client_secrets(client),
                *tool_secrets(tools),
                *(secret for headers in sent for secret in header_secrets(headers)),
            ]

        self.classifier = ErrorClassifier(model, stateful, side_effects, secrets)

    async def stream(
        self,
        method: Literal["get", "post"],
        path: str,
        parser: Parser,
        *,
        body: bytes | None = None,
        query: Mapping[str, Any] | None = None,
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        response = await self._send(method, path, body, query, stream=True)
        async with (
            aclosing(response),
            self._event_stream(response.aiter_bytes()) as chunks,
            aclosing(read_updates(chunks, parser, self.classifier, self._idle_timeout)) as updates,
        ):
            async for update in updates:
                yield update

    async def fetch(
        self, method: Literal["get", "post"], path: str, query: Mapping[str, Any] | None = None
    ) -> bytes:
        return (await self._send(method, path, None, query, stream=False)).content

    def _event_stream(self, body: Chunks) -> AbstractAsyncContextManager[Chunks]:
        return nullcontext(body)

    async def _send(
        self,
        method: Literal["get", "post"],
        path: str,
        body: bytes | None,
        query: Mapping[str, Any] | None,
        *,
        stream: bool,
    ) -> httpx2.Response:
        """Send raw bytes, because the SDK's typed requests and events would double the CPU time."""
        classifier, idle_timeout = self.classifier, self._idle_timeout
        send: Any = getattr(self._client, method)
        try:
            response: httpx2.Response = await send(
                path,
                cast_to=httpx2.Response,
                stream=stream,
                stream_cls=self.sdk.AsyncStream[object],
                options={
                    "max_retries": 0,
                    "timeout": httpx2.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
                    "params": query or {},
                    **self.request_options,
                },
                **({"content": body} if body else {}),
            )
        except self.sdk.APIStatusError as error:
            self._sent[:] = [error.request.headers]
            raise classifier.refused(
                error.body, error.status_code, error.response.headers
            ) from None
        except self.sdk.APIConnectionError as error:
            self._sent[:] = [error.request.headers]
            raise classifier.disconnected(error.__cause__ or error, idle_timeout) from None
        except httpx2.RequestError as error:
            # The SDK doesn't wrap a failure that happens while it reads an error's body.
            raise classifier.disconnected(error, idle_timeout) from None
        except self.sdk_error as error:
            raise classifier.broke("auth", str(error), sent=False) from None
        self._sent[:] = [response.request.headers]
        return response
