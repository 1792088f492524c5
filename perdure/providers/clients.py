"""Calling a model through its provider's own SDK: the clients, and the requests of one attempt."""

import asyncio
import copy
import json
import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import lru_cache, partial
from types import ModuleType
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import aiohttp
import httpcore2  # noqa: F401  # Else httpx loads it in the first model call, on the event loop.
import httpx2

from perdure.pacing import paced
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.addresses import redirect_in
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, client_secrets, header_secrets, tool_secrets
from perdure.providers.learning import LearningModel
from perdure.providers.profile import Api, Profile, profile_of
from perdure.providers.streaming import CONNECT_TIMEOUT, AsEvent, Parser, cause_of, read_updates
from perdure.variables import variable

SdkClient = TypeVar("SdkClient")
Method = Literal["get", "post", "delete"]
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=256, keepalive_expiry=30)
MAX_CLIENTS = 1024
"""How many clients are kept for each SDK and event loop. The least recently used goes first."""
MAX_HEADER_BYTES = 100 * 1024
NO_KEY = "no-key-is-set"
"""The SDKs require a key, so this one is sent to a server that needs none."""
_CLOUD_ACCOUNT = ("aws_access_key", "aws_profile", "project_id")
"""What tells one account from another on Bedrock's and Vertex's clients, besides their headers."""


class _Connections:
    """One SDK's connections on the running event loop. They close when that loop shuts down.

    Direct requests use the SDK's aiohttp transport, where a token costs less than half of what it
    costs in httpx's. Requests through a proxy stay with httpx's, because aiohttp has no SOCKS.
    """

    def __init__(self, sdk: ModuleType) -> None:
        spell_out_socks()
        tls = httpx2.create_ssl_context()
        self._http: httpx2.AsyncClient = sdk.DefaultAsyncHttpxClient(limits=LIMITS, verify=tls)
        direct = self._http._transport = sdk.DefaultAioHttpClient(verify=tls)._transport
        # The transport's own session would stop at 100 connections, and share tenants' cookies.
        direct.client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=LIMITS.keepalive_expiry, ssl=direct.ssl_context
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=MAX_HEADER_BYTES,
        )
        # A loop has no hook for its shutdown, but it closes each generator that has started.
        self._closer = _closing(self._http)
        with suppress(StopIteration):
            self._closer.asend(None).send(None)

    def new_http_client(self) -> httpx2.AsyncClient:
        """A client of these connections. Cookies can identify a tenant, so it has its own."""
        http = copy.copy(self._http)
        http.cookies = httpx2.Cookies()
        return http


async def _closing(http: httpx2.AsyncClient) -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        await http.aclose()


class SharedClients(Generic[SdkClient]):
    """One SDK's clients, by address and key, so that a model object costs nothing to make.

    The expensive parts of a client are its TLS context and its connections. All the clients of an
    event loop share those, which is safe because credentials travel in each request's headers.
    An evicted client therefore has nothing to close, and its requests in flight carry on.

    `prefix` starts the names of the SDK's environment variables. `build` makes an SDK client from
    a base URL, a key and an HTTP client. `takes_environment` says whether the key in those
    variables is meant for a base URL.
    """

    def __init__(
        self,
        prefix: str,
        sdk: ModuleType,
        build: Callable[[str, str, httpx2.AsyncClient], SdkClient],
        takes_environment: Callable[[str], bool],
    ) -> None:
        self._url_variable = f"{prefix}_BASE_URL"
        self._key_variable = f"{prefix}_API_KEY"
        self._sdk = sdk
        self._build = build
        self._takes_environment = takes_environment
        self._by_loop: dict[asyncio.AbstractEventLoop, Callable[[str, str], SdkClient]] = {}

    def __call__(self, base_url: str | None, api_key: str | None) -> SdkClient:
        """The running loop's client for these settings, which default to the SDK's variables."""
        base_url, api_key = (base_url or "").strip(), (api_key or "").strip()
        if not api_key and (not base_url or self._takes_environment(base_url)):
            api_key = variable(self._key_variable)
        base_url = base_url or variable(self._url_variable)
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for closed in [other for other in list(self._by_loop) if other.is_closed()]:
                self._by_loop.pop(closed, None)
            new_client = partial(self._new_client, _Connections(self._sdk))
            self._by_loop[loop] = lru_cache(MAX_CLIENTS)(new_client)
        return self._by_loop[loop](base_url, api_key)

    def _new_client(self, connections: _Connections, base_url: str, api_key: str) -> SdkClient:
        self._check(base_url, api_key)
        return self._build(base_url, api_key, connections.new_http_client())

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
    """Rewrite `socks://`, which desktop proxy tools set and httpx refuses, as `socks5://`."""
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


class SdkModel(LearningModel, Generic[SdkClient]):
    """A model's name, with the client to reach it or the address and key to make one."""

    _prefix: ClassVar[str]
    _api: ClassVar[Api]
    _client_types: tuple[type[SdkClient], ...]
    _shared_client: SharedClients[SdkClient]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: SdkClient | None = None,
        profile: Profile | None = None,
    ) -> None:
        if client is not None and not isinstance(client, self._client_types):
            kind = self._client_types[0]
            wanted = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
            raise TypeError(f"client must be an {wanted}, not {type(client).__name__}")
        if client and (base_url or api_key):
            raise ValueError("pass either client, or base_url and api_key: a client has its own")
        if not isinstance(profile, Profile | None):
            raise TypeError(f"profile must be a Profile, not {type(profile).__name__}")
        self._model = model
        self._base_url = base_url
        self._api_key = api_key
        self._client = client
        self._override = profile

    @property
    def name(self) -> str:
        return f"{self._prefix}:{self._model}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r})"

    def _with_name(self, name: str) -> Self:
        other = copy.copy(self)
        other._model = name
        return other

    def _profile(self, host: str) -> Profile:
        return profile_of(self._api, self._model, host, self._override)

    def _identity(self, client: Any) -> object:
        account = [getattr(client, name, None) for name in _CLOUD_ACCOUNT]
        return self._model, str(client.base_url), client_secrets(client), account

    def _connect(self) -> SdkClient:
        return self._client or self._shared_client(self._base_url, self._api_key)


class Upload(NamedTuple):
    """A body that is read while it is sent, as the `arguments` of an SDK's `post`."""

    arguments: dict[str, Any]
    headers: Mapping[str, str]


class SdkExchange:
    """The HTTP requests of one attempt. Every failure becomes a `ModelError` without secrets.

    OpenAI's and Anthropic's SDKs have the same client methods and errors but no common base class,
    so a subclass names its SDK.
    """

    sdk: ModuleType
    sdk_error: type[Exception]
    request_options: Mapping[str, Any]
    as_event: AsEvent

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
        updates = read_updates(response, parser, self.classifier, self._idle_timeout, self.as_event)
        async with aclosing(response), aclosing(updates):
            async for update in updates:
                yield update

    async def fetch(
        self,
        method: Method,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        body: bytes | Upload | None = None,
    ) -> bytes:
        return (await self._send(method, path, body, query, stream=False)).content

    async def lines(self, path: str) -> AsyncGenerator[bytes, None]:
        """Download a file, and yield each line that isn't blank as it arrives."""
        response = await self._send("get", path, None, None, stream=True)
        pieces: list[bytes] = []
        async with aclosing(response):
            try:
                async for chunk in response.aiter_bytes():
                    *ends, rest = chunk.split(b"\n")
                    async for end in paced(ends):
                        line, pieces = b"".join([*pieces, end]), []
                        if line.strip():
                            yield line
                    pieces.append(rest)
                    await asyncio.sleep(0)  # A read that finds data waiting lets no other task run.
            except Exception as error:
                raise self.classifier.disconnected(cause_of(error), self._idle_timeout) from None
        if (line := b"".join(pieces)).strip():
            yield line

    def _needs_parsed_body(self) -> bool:
        return False

    async def _send(
        self,
        method: Method,
        path: str,
        body: bytes | Upload | None,
        query: Mapping[str, Any] | None,
        *,
        stream: bool,
        redirects: int = 0,
    ) -> httpx2.Response:
        """Send raw bytes, because the SDK's typed requests and events would double the CPU time."""
        classifier, idle_timeout = self.classifier, self._idle_timeout
        send: Any = getattr(self._client, method)
        payload: dict[str, Any] = {}
        options = self.request_options
        if isinstance(body, Upload):
            payload, options = body.arguments, {**options, "headers": body.headers}
        elif body:
            payload = {"body": json.loads(body)} if self._needs_parsed_body() else {"content": body}
        try:
            response: httpx2.Response = await send(
                path,
                cast_to=httpx2.Response,
                **({"stream": True, "stream_cls": self.sdk.AsyncStream[object]} if stream else {}),
                options={
                    "max_retries": 0,
                    "follow_redirects": False,
                    "timeout": httpx2.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
                    "params": query or {},
                    **options,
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
                error.body, error.status_code, error.response.headers, error.request.url.path
            ) from None
        except self.sdk.APIConnectionError as error:
            self._sent[:] = [error.request.headers]
            raise classifier.disconnected(error.__cause__ or error, idle_timeout) from None
        except (httpx2.RequestError, aiohttp.ClientError) as error:
            # The SDK wraps neither a failure to read an error's body, nor a reply that isn't HTTP.
            raise classifier.disconnected(error, idle_timeout) from None
        except self.sdk_error as error:
            raise classifier.broke("auth", str(error), sent=False) from None
        self._sent[:] = [response.request.headers]
        return response
