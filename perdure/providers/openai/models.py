"""The two models. They share everything but their request and their events."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import ClassVar

import httpx2
import openai

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.failures import Attempt, header_secrets, tool_secrets
from perdure.providers.model import ModelRequest
from perdure.providers.openai import chat_request, responses_request
from perdure.providers.openai.chat_stream import ChatParser
from perdure.providers.openai.clients import secrets_of, shared_client
from perdure.providers.openai.responses_stream import ResponsesParser
from perdure.providers.openai.wire import origin_of
from perdure.providers.streaming import DEFAULT_IDLE_TIMEOUT, Parser, read_updates

_CONNECT_TIMEOUT = 10.0


class _OpenAIModel(ABC):
    _prefix: ClassVar[str]
    _path: ClassVar[str]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: openai.AsyncOpenAI | None = None,
    ) -> None:
        if client is not None and not isinstance(client, openai.AsyncOpenAI):
            raise TypeError(f"client must be an openai.AsyncOpenAI, not {type(client).__name__}")
        if client and (base_url or api_key):
            raise ValueError("pass either client, or base_url and api_key: a client has its own")
        self._model = model
        self._base_url = base_url
        self._api_key = api_key
        self._client = client

    @property
    def name(self) -> str:
        return f"{self._prefix}:{self._model}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r})"

    async def stream(self, request: ModelRequest) -> AsyncGenerator[AgentResponseUpdate, None]:
        client = self._client or shared_client(self._base_url, self._api_key)
        body, parser = self._prepare(request, client.base_url)
        idle_timeout = request.options.get("idle_timeout") or DEFAULT_IDLE_TIMEOUT
        # Auth hooks and custom HTTP clients add headers that only the request shows.
        sent: list[httpx2.Request] = []
        attempt = Attempt(
            self.name,
            stateful=self._is_stateful(request),
            side_effects=responses_request.has_side_effects(request),
            secrets=lambda: (
                secrets_of(client)
                + tool_secrets(request.tools)
                + [s for r in sent for s in header_secrets(r.headers)]
            ),
        )
        try:
            response = await self._post(client, body, idle_timeout)
        except openai.APIStatusError as error:
            sent.append(error.request)
            raise attempt.refused(error.body, error.status_code, error.response.headers) from None
        except openai.APIConnectionError as error:
            sent.append(error.request)
            raise attempt.disconnected(error.__cause__ or error, idle_timeout) from None
        except httpx2.RequestError as error:  # The SDK lets it through from an error's body.
            raise attempt.disconnected(error, idle_timeout) from None
        except openai.OpenAIError as error:
            raise attempt.broke("auth", str(error), sent=False) from None
        sent.append(response.request)
        updates = read_updates(response.aiter_bytes(), parser, attempt, idle_timeout)
        async with aclosing(response), aclosing(updates):
            async for update in updates:
                yield update

    async def _post(
        self, client: openai.AsyncOpenAI, body: bytes, idle_timeout: float
    ) -> httpx2.Response:
        """Bytes in and bytes out: the SDK's typed requests and events would double the CPU."""
        return await client.post(
            self._path,
            cast_to=httpx2.Response,
            content=body,
            stream=True,
            stream_cls=openai.AsyncStream[object],
            options={
                "max_retries": 0,
                "timeout": httpx2.Timeout(idle_timeout, connect=_CONNECT_TIMEOUT),
                "security": {"bearer_auth": True},
            },
        )  # type: ignore[return-value]

    def _is_stateful(self, request: ModelRequest) -> bool:
        return False

    @abstractmethod
    def _prepare(self, request: ModelRequest, url: httpx2.URL) -> tuple[bytes, Parser]:
        """The request's body, and a parser for the answer."""


class OpenAIResponsesModel(_OpenAIModel):
    """A model behind the Responses API. The provider is asked to store nothing.

    `base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`. Pass a `client`
    for anything else, such as headers or a proxy.
    """

    _prefix = "openai"
    _path = "/responses"

    def _is_stateful(self, request: ModelRequest) -> bool:
        return bool(request.options.get("previous_response_id"))

    def _prepare(self, request: ModelRequest, url: httpx2.URL) -> tuple[bytes, Parser]:
        origin = origin_of("responses", url.host, url.port, url.path)
        return responses_request.encode(self._model, request, origin), ResponsesParser(origin)


class OpenAIChatModel(_OpenAIModel):
    """A model behind Chat Completions, at OpenAI or on any compatible server.

    `base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`. Pass a `client`
    for anything else, such as headers or a proxy.
    """

    _prefix = "openai-chat"
    _path = "/chat/completions"

    def _prepare(self, request: ModelRequest, url: httpx2.URL) -> tuple[bytes, Parser]:
        origin = origin_of("chat", url.host, url.port, url.path)
        return chat_request.encode(self._model, request, origin, url.host), ChatParser(origin)
