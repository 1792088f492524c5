"""The providers' SDK clients, and the HTTP requests that an attempt makes through one."""

import asyncio
import copy
import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from functools import lru_cache, partial
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

import httpx2

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.addresses import redirect_in
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, client_secrets, header_secrets, tool_secrets
from perdure.providers.sockets import use_asyncio_sockets
from perdure.providers.streaming import CONNECT_TIMEOUT, Parser, read_updates
from perdure.variables import variable

C = TypeVar("C")
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=256, keepalive_expiry=30)
MAX_CLIENTS = 1024
"""How many clients are kept for each SDK and event loop. The least recently used goes first."""
NO_KEY = "no-key-is-set"
"""The SDKs require a key, so this one is sent to a server that needs none."""

Chunks = AsyncIterator[bytes]


class SharedClients(Generic[C]):
    """One SDK's clients, by address and key, so that a model object costs nothing to make.

    The expensive parts of a client are its TLS context and its connections. All the clients of an
    event loop share those, which is safe because credentials travel in each request's headers.
    An evicted client therefore has nothing to close, and its requests in flight carry on.

    `prefix` starts the names of the SDK's environment variables. `build` makes an SDK client from
    a base URL, a key and an instance of `http_type`. `takes_environment` says whether the key in
    those variables is meant for a base URL.
    """

    def __init__(
        self,
        prefix: str,
        http_type: Callable[..., httpx2.AsyncClient],
        build: Callable[[str, str, httpx2.AsyncClient], C],
        takes_environment: Callable[[str], bool],
    ) -> None:
        self._url_variable = f"{prefix}_BASE_URL"
        self._key_variable = f"{prefix}_API_KEY"
        self._http_type = http_type
        self._build = build
        self._takes_environment = takes_environment
        self._by_loop: dict[asyncio.AbstractEventLoop, Callable[[str, str], C]] = {}

    def __call__(self, base_url: str | None, api_key: str | None) -> C:
        """The running loop's client for these settings, which default to the SDK's variables."""
        base_url, api_key = (base_url or "").strip(), (api_key or "").strip()
        if not api_key and (not base_url or self._takes_environment(base_url)):
            api_key = variable(self._key_variable)
        base_url = base_url or variable(self._url_variable)
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for closed in [other for other in list(self._by_loop) if other.is_closed()]:
                self._by_loop.pop(closed, None)
            spell_out_socks()
            use_asyncio_sockets(http := self._http_type(limits=LIMITS))
            self._by_loop[loop] = lru_cache(MAX_CLIENTS)(partial(self._new_client, http))
        return self._by_loop[loop](base_url, api_key)

    def _new_client(self, shared: httpx2.AsyncClient, base_url: str, api_key: str) -> C:
        self._check(base_url, api_key)
        # The copy shares the connection pool. Cookies can identify a tenant, so it has its own.
        http = copy.copy(shared)
        http.cookies = httpx2.Cookies()
        return self._build(base_url, api_key, http)

    def _check(self, base_url: str, api_key: str) -> None:
        if not (api_key.isascii() and api_key.isprintable()):
            raise ModelError(
                "auth",
                "the API key has a character that no key has; "
                f"check the model's api_key, or {self._key_variable}",
            )
        if base_url and not _is_http(base_url):
            raise ModelError(
                "invalid_input",
                f"the base URL must be a valid http:// or https:// URL ({self._url_variable})",
            )


def drop_environment(client: Any, own_headers: Mapping[str, str] | None = None) -> None:
    """Make an SDK's client forget the headers that its constructor took from the environment.

    Neither SDK has a way to turn that off, and each copy of a client reads the variables again.
    """
    client._custom_headers = dict(own_headers or {})
    for name in ("organization", "project", "admin_api_key"):
        if vars(client).get(name):
            setattr(client, name, None)


def spell_out_socks() -> None:
    """Desktop proxy tools write `socks://` for SOCKS5, and httpx makes no client while they do."""
    for name, value in list(os.environ.items()):
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5", 1)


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
        self,
        method: Literal["get", "post"],
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        body: bytes | None = None,
    ) -> bytes:
        return (await self._send(method, path, body, query, stream=False)).content

    def _event_stream(self, body: Chunks) -> AbstractAsyncContextManager[Chunks]:
        return nullcontext(body)

    def _needs_parsed_body(self) -> bool:
        return False

    async def _send(
        self,
        method: Literal["get", "post"],
        path: str,
        body: bytes | None,
        query: Mapping[str, Any] | None,
        *,
        stream: bool,
        redirects: int = 0,
    ) -> httpx2.Response:
        """Send raw bytes, because the SDK's typed requests and events would double the CPU time."""
        classifier, idle_timeout = self.classifier, self._idle_timeout
        send: Any = getattr(self._client, method)
        payload: dict[str, Any] = {}
        if body:
            payload = {"body": json.loads(body)} if self._needs_parsed_body() else {"content": body}
        try:
            response: httpx2.Response = await send(
                path,
                cast_to=httpx2.Response,
                stream=stream,
                stream_cls=self.sdk.AsyncStream[object],
                options={
                    "max_retries": 0,
                    "follow_redirects": False,
                    "timeout": httpx2.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
                    "params": query or {},
                    **self.request_options,
                },
                **payload,
            )
        except self.sdk.APIStatusError as error:
            self._sent[:] = [error.request.headers]
            if moved := redirect_in(error.response, classifier.model, redirects):
                # OpenAI's SDK has removed the credentials from `moved`, so it can't be sent itself.
                if moved.method == "GET":
                    method, body = "get", None
                return await self._send(
                    method, str(moved.url), body, None, stream=stream, redirects=redirects + 1
                )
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
