"""Keeps an environment's models away from their real providers.

Perdure's own models get a client of the scripted provider. Other models can't be seen into, so
their requests are caught on the way out: httpx requests in a format that the scripted provider
speaks go there instead, and all other traffic is refused.
"""

import contextvars
import dataclasses
import os
import re
import socket
import ssl
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from unittest import mock

import httpx
import httpx2

from perdure.activities.step import ResolvedAgent
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.batching import BatchApi, batch_api_of, has_batch_api
from perdure.providers.clients import SdkModel
from perdure.providers.errors import ModelError
from perdure.providers.model import BackgroundModel, Model, ModelRequest
from perdure.providers.transforms import _Transformed
from perdure.testing.provider import KEY, ScriptedProvider

_ROUTE = re.compile(
    r"/(chat/completions|(?<=/v1/)messages|responses(/[^/]+(/cancel)?)?"
    r"|((?<=/v1/)messages/)?batches(/[^/]+(/cancel|/results)?)?|files(/[^/]+(/content)?)?)$"
)
_PROVIDER_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic)\w*/")
_HARMLESS_HEADERS = re.compile(
    r"accept|content-(type|length)|transfer-encoding|user-agent|anthropic-(version|beta)"
)

_refusals: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar(
    "refusals", default=None
)
"""Set while the code of a model object runs. It collects why requests were refused."""


@contextmanager
def isolated(provider: ScriptedProvider) -> Iterator[None]:
    """During the block, no request of an agent's model leaves for another server."""
    # With httpx's own transport, requests are caught too, and lose the environment's headers.
    http = httpx2.AsyncClient(verify=False, trust_env=False)

    def connect(model: SdkModel[Any]) -> Any:
        return model._shared_client(provider.url, KEY).with_options(http_client=http)

    patches: list[Any] = [
        mock.patch.dict(os.environ, provider.env),
        mock.patch.object(SdkModel, "_connect", connect),
        # The scripted provider reports an overflow itself, so no server is asked for its window.
        mock.patch(
            "perdure.providers.openai.OllamaModel.discover_window",
            mock.AsyncMock(return_value=sys.maxsize),
        ),
        *_confining_models(),
        *_redirecting(httpx, provider),
        *_redirecting(httpx2, provider),
        *_refusing_sockets(provider),
        _following_into_threads(),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield


def _confining_models() -> list[Any]:
    """Patches for the two methods that give a step its model, however that was chosen."""
    find_all, find_one = ResolvedAgent.models, ResolvedAgent.other_model

    async def models(agent: ResolvedAgent) -> list[Model]:
        return [_confine(model) for model in await find_all(agent)]

    async def other_model(agent: ResolvedAgent, model: str | Model) -> Model:
        return _confine(await find_one(agent, model))

    return [
        mock.patch.object(ResolvedAgent, "models", models),
        mock.patch.object(ResolvedAgent, "other_model", other_model),
    ]


def _confine(model: Model) -> Model:
    if isinstance(model, _Transformed):  # Like a tool, a transform may use the network.
        return dataclasses.replace(model, model=_confine(model.model))
    return model if isinstance(model, _Confined) else _Confined(model)


@dataclasses.dataclass(frozen=True)
class _Confined:
    """Marks a model's code while it runs, so that its traffic can be told from a tool's."""

    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    async def stream(self, request: ModelRequest) -> AsyncGenerator[AgentResponseUpdate, None]:
        refusals: list[str] = []
        with self._running(refusals):
            updates = self.model.stream(request)
        try:
            while True:
                # The mark must not stay set at the `yield`, where the caller's code runs.
                with self._running(refusals):
                    update = await anext(updates, None)
                if update is None:
                    return
                yield update
        finally:
            with self._running(refusals):
                await updates.aclose()

    async def cancel(self, continuation_token: str) -> None:
        if isinstance(self.model, BackgroundModel):
            with self._running([]):
                await self.model.cancel(continuation_token)

    def _has_batch_api(self) -> bool:
        return has_batch_api(self.model)

    async def _batch_api(self) -> BatchApi:
        with self._running([]):
            return await batch_api_of(self.model)

    @contextmanager
    def _running(self, refusals: list[str]) -> Iterator[None]:
        token = _refusals.set(refusals)
        try:
            yield
        except Exception:
            # A client library may hide the reason, or present it as a network error to retry.
            if refusals:
                raise ModelError("invalid_input", f"{self.name}: {refusals[0]}") from None
            raise
        finally:
            _refusals.reset(token)


def _refuse(host: object, port: object) -> str:
    reason = (
        f"perdure.testing.environment sent nothing to {host}{f':{port}' if port else ''}, because "
        "it can script only OpenAI's and Anthropic's formats over httpx, off the event loop if "
        "the client is sync; give the agent a model name or a fake Model in this test"
    )
    if (refusals := _refusals.get()) is not None:
        refusals.append(reason)
    return reason


def _redirecting(http: ModuleType, provider: ScriptedProvider) -> list[Any]:
    """Patches for the network transports of `httpx` or `httpx2`, which have the same API."""
    send = http.HTTPTransport.handle_request
    send_async = http.AsyncHTTPTransport.handle_async_request
    # The user's transport may have a proxy, so each request gets a plain one for its own use.
    direct = {"verify": False, "limits": http.Limits(max_keepalive_connections=0)}
    provider_thread = threading.current_thread()

    def is_for_provider(request: Any) -> bool:
        from_sdk = _PROVIDER_SDK.match(request.headers.get("user-agent", ""))
        return bool(from_sdk) or _refusals.get() is not None

    def redirected(request: Any) -> Any:
        if not (route := _ROUTE.search(request.url.path)):
            return None
        headers = {k: v for k, v in request.headers.items() if _HARMLESS_HEADERS.fullmatch(k)}
        url = http.URL(provider.url + route[0])
        if request.method == "GET":
            wanted = ("stream", "starting_after", "limit", "after", "after_id", "purpose")
            url = url.copy_with(params={k: v for k, v in request.url.params.items() if k in wanted})
        headers["host"] = url.netloc.decode()
        is_anthropic = route[1].startswith("messages")
        headers |= {"x-api-key": KEY} if is_anthropic else {"authorization": f"Bearer {KEY}"}
        return http.Request(
            request.method,
            url,
            headers=headers,
            stream=request.stream,
            extensions=request.extensions,
        )

    def refusal(request: Any) -> Any:
        reason = _refuse(request.url.host, request.url.port)
        return http.Response(400, json={"error": {"message": reason}})

    def handle(transport: Any, request: Any) -> Any:
        if not is_for_provider(request):
            return send(transport, request)
        # The scripted provider can't answer a call that blocks its own thread.
        if threading.current_thread() is provider_thread or not (moved := redirected(request)):
            return refusal(request)
        return send(http.HTTPTransport(**direct), moved)

    async def handle_async(transport: Any, request: Any) -> Any:
        if not is_for_provider(request):
            return await send_async(transport, request)
        if not (moved := redirected(request)):
            return refusal(request)
        return await send_async(http.AsyncHTTPTransport(**direct), moved)

    return [
        mock.patch.object(http.HTTPTransport, "handle_request", handle),
        mock.patch.object(http.AsyncHTTPTransport, "handle_async_request", handle_async),
    ]


def _refusing_sockets(provider: ScriptedProvider) -> list[Any]:
    """Patches for all other clients. Sending is covered too, since a connection may be open."""
    url = httpx.URL(provider.url)

    def guard(kind: type, name: str) -> Any:
        original = getattr(kind, name)

        def guarded(self: socket.socket, *arguments: Any, **options: Any) -> Any:
            if _refusals.get() is not None and self.family in (socket.AF_INET, socket.AF_INET6):
                host, port, *_ = arguments[0] if "connect" in name else self.getpeername()
                if (host, port) != (url.host, url.port):
                    raise PermissionError(_refuse(host, port))
            return original(self, *arguments, **options)

        return mock.patch.object(kind, name, guarded)

    names = ("connect", "connect_ex", "send", "sendall")
    return [*(guard(socket.socket, name) for name in names), guard(ssl.SSLSocket, "send")]


def _following_into_threads() -> Any:
    """A patch that carries the mark through `run_in_executor`, which copies no context."""
    original = ThreadPoolExecutor.submit

    def submit(pool: Any, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if _refusals.get() is None:
            return original(pool, function, *arguments, **options)
        return original(pool, contextvars.copy_context().run, function, *arguments, **options)

    return mock.patch.object(ThreadPoolExecutor, "submit", submit)
