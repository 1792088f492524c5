"""The two models. They share everything but their request and their events."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, aclosing
from types import MappingProxyType
from typing import ClassVar

import httpx2
import openai
from openai import AsyncOpenAI

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.bodies import origin_of
from perdure.providers.capabilities import (
    has_side_effects,
    refuse_incomplete_computer,
    refuse_responses_only,
)
from perdure.providers.clients import (
    NO_KEY,
    Chunks,
    SdkExchange,
    SharedClients,
    missing_key,
)
from perdure.providers.model import ModelRequest
from perdure.providers.openai import background, chat_request, responses_request, responses_served
from perdure.providers.openai.chat_stream import ChatParser
from perdure.providers.openai.events import as_event_stream
from perdure.providers.openai.responses_stream import ResponsesParser
from perdure.providers.sdk_model import SdkModel
from perdure.providers.streaming import DEFAULT_IDLE_TIMEOUT, Parser

_CANCEL_TIMEOUT = 10.0


def _build(base_url: str, api_key: str, http: httpx2.AsyncClient) -> AsyncOpenAI:
    if not (api_key or base_url):
        raise missing_key("OPENAI")
    return AsyncOpenAI(
        base_url=base_url or "https://api.openai.com/v1",
        api_key=api_key or NO_KEY,
        max_retries=0,
        http_client=http,
    )


shared_client = SharedClients("OPENAI", openai.DefaultAsyncHttpxClient, _build)


class Exchange(SdkExchange):
    """The HTTP requests of one attempt, through OpenAI's SDK."""

    sdk = openai
    sdk_error = openai.OpenAIError
    request_options = MappingProxyType({"security": {"bearer_auth": True}})

    def _event_stream(self, body: Chunks) -> AbstractAsyncContextManager[Chunks]:
        """Compatible servers may answer without a stream."""
        return aclosing(as_event_stream(body))


class _OpenAIModel(SdkModel[openai.AsyncOpenAI], ABC):
    """The steps of a call that are the same for both of OpenAI's APIs."""

    _client_type = openai.AsyncOpenAI
    _shared_client = shared_client
    _path: ClassVar[str]

    async def stream(self, request: ModelRequest) -> AsyncGenerator[AgentResponseUpdate, None]:
        client = self._connect()
        exchange = Exchange(
            client,
            self.name,
            request.options.get("idle_timeout") or DEFAULT_IDLE_TIMEOUT,
            request.tools,
            stateful=self._is_stateful(request),
            side_effects=has_side_effects(request),
        )
        body, parser = self._prepare(request, client.base_url)
        async with aclosing(self._deliver(request, exchange, body, parser)) as updates:
            async for update in updates:
                yield update

    def _deliver(
        self, request: ModelRequest, exchange: Exchange, body: bytes, parser: Parser
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        return exchange.stream("post", self._path, parser, body=body)

    def _is_stateful(self, request: ModelRequest) -> bool:
        return False

    @abstractmethod
    def _prepare(self, request: ModelRequest, url: httpx2.URL) -> tuple[bytes, Parser]:
        """The request's body, and a parser for the answer."""


class OpenAIResponsesModel(_OpenAIModel):
    """A model behind the Responses API, which stores nothing without `store` or `background`.

    `base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`. Pass a `client`
    for anything else, such as headers or a proxy.
    """

    _prefix = "openai"
    _api = "responses"
    _path = "/responses"

    async def cancel(self, continuation_token: str) -> None:
        """Stop a background response, unless it has ended."""
        exchange = Exchange(self._connect(), self.name, _CANCEL_TIMEOUT)
        await background.cancel(exchange, continuation_token)

    def _deliver(
        self, request: ModelRequest, exchange: Exchange, body: bytes, parser: Parser
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        token, options = request.continuation_token, request.options
        if not (token or options.get("background")):
            return super()._deliver(request, exchange, body, parser)
        response = background.BackgroundResponse(exchange, parser, token, options.get("include"))
        return response.deliver(body)

    def _is_stateful(self, request: ModelRequest) -> bool:
        return bool(request.options.get("previous_response_id"))

    def _prepare(self, request: ModelRequest, url: httpx2.URL) -> tuple[bytes, Parser]:
        refuse_incomplete_computer(request, self.name)
        origin = origin_of("responses", url.host, url.port, url.path, self._model)
        served = responses_served.call_types(request)
        parser = ResponsesParser(origin, request.options.get("max_tokens"), served)
        return responses_request.encode(self._model, request, origin), parser


class OpenAIChatModel(_OpenAIModel):
    """A model behind Chat Completions, at OpenAI or on any compatible server.

    `base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`. Pass a `client`
    for anything else, such as headers or a proxy.
    """

    _prefix = "openai-chat"
    _api = "chat"
    _path = "/chat/completions"

    def _prepare(self, request: ModelRequest, url: httpx2.URL) -> tuple[bytes, Parser]:
        refuse_responses_only(request, self.name)
        origin = origin_of("chat", url.host, url.port, url.path, self._model)
        profile = self._profile(url.host)
        return chat_request.encode(self._model, request, origin, profile), ChatParser(origin)
