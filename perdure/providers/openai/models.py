"""The models behind OpenAI's two APIs. They differ only in their requests and their events."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from functools import partial
from types import MappingProxyType
from typing import ClassVar

import httpx2
import openai
from openai import AsyncOpenAI

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers import addresses
from perdure.providers.bodies import origin_of
from perdure.providers.capabilities import (
    has_side_effects,
    refuse_incomplete_computer,
    refuse_responses_only,
)
from perdure.providers.clients import (
    NO_KEY,
    SdkExchange,
    SharedClients,
    drop_environment,
    missing_key,
)
from perdure.providers.fitting import fit
from perdure.providers.learning import ModelEndpoint
from perdure.providers.model import ModelRequest
from perdure.providers.openai import (
    background,
    chat_request,
    options,
    responses_request,
    responses_served,
)
from perdure.providers.openai.batches import ChatBatches, ResponsesBatches
from perdure.providers.openai.chat_stream import ChatParser
from perdure.providers.openai.events import as_event
from perdure.providers.openai.responses_stream import ResponsesParser
from perdure.providers.profile import Profile
from perdure.providers.sdk_batches import SdkBatchModel
from perdure.providers.streaming import DEFAULT_IDLE_TIMEOUT, Parser

_CANCEL_TIMEOUT = 10.0

_takes_environment = partial(addresses.takes_environment, prefix="OPENAI", vendor=addresses.OPENAI)


def new_client(
    base_url: str, api_key: str, http: httpx2.AsyncClient, *, takes_environment: bool
) -> AsyncOpenAI:
    """A client that sends the headers in OpenAI's variables only if it `takes_environment`."""
    client = AsyncOpenAI(
        base_url=base_url, api_key=api_key or NO_KEY, max_retries=0, http_client=http
    )
    if not takes_environment:
        drop_environment(client)
    return client


def _build(base_url: str, api_key: str, http: httpx2.AsyncClient) -> AsyncOpenAI:
    url = base_url or addresses.OPENAI
    if not api_key and addresses.is_among(url, [addresses.OPENAI]):
        raise missing_key("OPENAI")
    return new_client(url, api_key, http, takes_environment=_takes_environment(url))


shared_client = SharedClients("OPENAI", openai, _build, _takes_environment)


class Exchange(SdkExchange):
    """The HTTP requests of one attempt, through OpenAI's SDK."""

    sdk = openai
    sdk_error = openai.OpenAIError
    request_options = MappingProxyType({"security": {"bearer_auth": True}})
    as_event = staticmethod(as_event)

    def _needs_parsed_body(self) -> bool:
        """Azure's client finds the deployment's name in the body."""
        return isinstance(self._client, openai.AsyncAzureOpenAI)


class _OpenAIModel(SdkBatchModel[openai.AsyncOpenAI], ABC):
    """The steps of a call that are the same for both of OpenAI's APIs."""

    _client_types = (openai.AsyncOpenAI,)
    _shared_client = shared_client
    _path: ClassVar[str]

    def _endpoint(self, request: ModelRequest) -> ModelEndpoint:
        client, carried = self._connect(), options.carried(request, self._api)
        return ModelEndpoint(
            self._api,
            self._profile(client.base_url.host),
            partial(self._identity, client),
            lambda profile: fit(request, self.name, self._api, profile, carried),
            partial(self._send, client),
        )

    def _send(
        self, client: AsyncOpenAI, request: ModelRequest, profile: Profile
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        body, parser = self._encode(client, request, profile), self._parser(client, request)
        return self._deliver(request, self._exchange(client, request), body, parser)

    def _exchange(self, client: AsyncOpenAI, request: ModelRequest) -> Exchange:
        return Exchange(
            client,
            self.name,
            request.options.get("idle_timeout") or DEFAULT_IDLE_TIMEOUT,
            request.tools,
            stateful=self._is_stateful(request),
            side_effects=has_side_effects(request),
        )

    def _batch_body(
        self, client: AsyncOpenAI, request: ModelRequest, profile: Profile, drop_thinking: bool
    ) -> tuple[bytes, object]:
        return self._encode(client, request, profile, in_batch=True), None

    def _origin(self, client: AsyncOpenAI) -> str:
        url = client.base_url
        return origin_of(self._api, url.host, url.port, url.path, self._model)

    def _deliver(
        self, request: ModelRequest, exchange: Exchange, body: bytes, parser: Parser
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        return exchange.stream("post", self._path, parser, body=body)

    def _is_stateful(self, request: ModelRequest) -> bool:
        return False

    @abstractmethod
    def _parser(
        self, client: AsyncOpenAI, request: ModelRequest, drop_thinking: bool = False
    ) -> Parser:
        """A parser for the answer. Neither API has thinking that must be dropped."""

    @abstractmethod
    def _encode(
        self,
        client: AsyncOpenAI,
        request: ModelRequest,
        profile: Profile,
        *,
        in_batch: bool = False,
    ) -> bytes:
        """The request's body."""


class OpenAIResponsesModel(_OpenAIModel):
    """A model behind the Responses API, which stores nothing without `store` or `background`.

    `base_url` defaults to `OPENAI_BASE_URL`. At that address and at OpenAI's own, `api_key`
    defaults to `OPENAI_API_KEY`. Pass a `client` for anything else, such as headers or a proxy.
    """

    _prefix = "openai"
    _api = "responses"
    _path = "/responses"
    _batches = ResponsesBatches

    async def cancel(self, continuation_token: str) -> None:
        """Stop a background response, unless it has ended."""
        exchange = Exchange(self._connect(), self.name, _CANCEL_TIMEOUT)
        await background.cancel(exchange, continuation_token)

    def _deliver(
        self, request: ModelRequest, exchange: Exchange, body: bytes, parser: Parser
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        token = request.continuation_token
        if not (token or request.options.get("background")):
            return super()._deliver(request, exchange, body, parser)
        include = request.options.get("include")
        response = background.BackgroundResponse(exchange, parser, token, include)
        return response.deliver(body)

    def _is_stateful(self, request: ModelRequest) -> bool:
        return bool(request.options.get("previous_response_id"))

    def _parser(
        self, client: AsyncOpenAI, request: ModelRequest, drop_thinking: bool = False
    ) -> Parser:
        served = responses_served.call_types(request)
        parser = ResponsesParser(self._origin(client), request.options.get("max_tokens"), served)
        request.gauges.append(parser.used)
        return parser

    def _encode(
        self,
        client: AsyncOpenAI,
        request: ModelRequest,
        profile: Profile,
        *,
        in_batch: bool = False,
    ) -> bytes:
        refuse_incomplete_computer(request, self.name)
        origin = self._origin(client)
        return responses_request.encode(self._model, request, origin, profile, in_batch=in_batch)


class OpenAIChatModel(_OpenAIModel):
    """A model behind Chat Completions, at OpenAI or on any compatible server.

    `base_url` defaults to `OPENAI_BASE_URL`. At that address and at OpenAI's own, `api_key`
    defaults to `OPENAI_API_KEY`. Pass a `client` for anything else, such as headers or a proxy.
    """

    _prefix = "openai-chat"
    _api = "chat"
    _path = "/chat/completions"
    _batches = ChatBatches

    def _parser(
        self, client: AsyncOpenAI, request: ModelRequest, drop_thinking: bool = False
    ) -> Parser:
        parser = ChatParser(self._origin(client))
        request.gauges.append(parser.used)
        return parser

    def _encode(
        self,
        client: AsyncOpenAI,
        request: ModelRequest,
        profile: Profile,
        *,
        in_batch: bool = False,
    ) -> bytes:
        refuse_responses_only(request, self.name)
        origin = self._origin(client)
        return chat_request.encode(self._model, request, origin, profile, in_batch=in_batch)
