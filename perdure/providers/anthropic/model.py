"""The model, and the SDK client that it sends through."""

import os
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Any, get_args

import anthropic
import httpx2

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers import addresses
from perdure.providers.anthropic.batches import MessageBatches, with_headers
from perdure.providers.anthropic.request import SAMPLING, SAMPLING_VERSION, carried, encode
from perdure.providers.anthropic.stream import MessagesParser, as_event
from perdure.providers.bodies import origin_of, pick
from perdure.providers.capabilities import refuse_responses_only
from perdure.providers.clients import (
    NO_KEY,
    SdkExchange,
    SharedClients,
    drop_environment,
    missing_key,
)
from perdure.providers.errors import ModelError
from perdure.providers.fitting import fit
from perdure.providers.learning import ModelEndpoint
from perdure.providers.model import ModelRequest, paced_encoding
from perdure.providers.profile import Profile
from perdure.providers.sdk_batches import SdkBatchModel
from perdure.providers.streaming import DEFAULT_IDLE_TIMEOUT

_CloudClient = anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
_Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrockMantle | _CloudClient

_STALE_THINKING = re.compile(r"(signature|data).{0,40}thinking|thinking.{0,80}(signature|modified)")

_takes_environment = partial(
    addresses.takes_environment, prefix="ANTHROPIC", vendor=addresses.ANTHROPIC
)


def _build(base_url: str, api_key: str, http: httpx2.AsyncClient) -> anthropic.AsyncAnthropic:
    """Make a client. Without a key, the SDK looks for other credentials, such as a profile."""
    is_foreign = bool(base_url) and not _takes_environment(base_url)
    # A profile may name a server, and the SDK would take a blank variable for an address.
    default = addresses.ANTHROPIC if "ANTHROPIC_BASE_URL" in os.environ else None
    client = anthropic.AsyncAnthropic(
        # The SDK adds /v1, which people who come from OpenAI's have typed already.
        base_url=base_url.rstrip("/").removesuffix("/v1") or default,
        api_key=api_key or (NO_KEY if is_foreign else None),
        max_retries=0,
        http_client=http,
    )
    if is_foreign:
        drop_environment(client)
    if client.api_key or client.auth_token or client.credentials:
        return client
    if not base_url:
        raise missing_key("ANTHROPIC")
    return client.with_options(api_key=NO_KEY)


shared_client = SharedClients[_Client]("ANTHROPIC", anthropic, _build, _takes_environment)


class AnthropicModel(SdkBatchModel[_Client]):
    """A model behind Anthropic's Messages API.

    `base_url` defaults to `ANTHROPIC_BASE_URL`. At that address and at Anthropic's own, `api_key`
    defaults to `ANTHROPIC_API_KEY`. Pass a `client` for anything else, such as headers, a proxy,
    Bedrock or Vertex.
    """

    _prefix = "anthropic"
    _api = "anthropic"
    _client_types = get_args(_Client)
    _shared_client = shared_client
    _batches = MessageBatches

    def _endpoint(self, request: ModelRequest) -> ModelEndpoint:
        refuse_responses_only(request, self.name)
        client = self._connect()
        if isinstance(client, anthropic.AsyncAnthropicBedrock):
            client = client.with_middleware(_pass_on)
        return ModelEndpoint(
            self._api,
            self._profile(client.base_url.host),
            partial(self._identity, client),
            lambda profile: fit(request, self.name, self._api, profile, carried(request)),
            partial(self._send, client),
        )

    async def _send(
        self, client: _Client, request: ModelRequest, profile: Profile
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        exchange, origin = self._exchange(client, request), _origin(client)
        for drop_thinking in (False, True):
            encoding = partial(encode, self._model, request, origin, profile, drop_thinking)
            body = await paced_encoding(request, encoding)
            parser = self._parser(client, request, drop_thinking)
            updates = exchange.stream("post", "/v1/messages", parser, body=body)
            try:
                async with aclosing(updates):
                    async for update in updates:
                        yield update
            except ModelError as error:
                if drop_thinking or parser.began or not self._has_stale_thinking(error):
                    raise
            else:
                return

    def _exchange(self, client: _Client, request: ModelRequest) -> SdkExchange:
        idle_timeout = request.options.get("idle_timeout") or DEFAULT_IDLE_TIMEOUT
        exchange = _Exchange(client, self.name, idle_timeout, request.tools)
        exchange.request_options = {"headers": _headers(request, client)}
        return exchange

    def _parser(
        self, client: _Client, request: ModelRequest, drop_thinking: bool
    ) -> MessagesParser:
        parser = MessagesParser(_origin(client), drop_thinking)
        request.gauges.append(parser.used)
        return parser

    def _batch_body(
        self, client: _Client, request: ModelRequest, profile: Profile, drop_thinking: bool
    ) -> tuple[bytes, object]:
        headers, origin = _headers(request, client), _origin(client)
        params = encode(self._model, request, origin, profile, drop_thinking, in_batch=True)
        return with_headers(headers, params), headers

    def _has_stale_thinking(self, error: ModelError) -> bool:
        """Whether the conversation can go on only without its thinking so far.

        A signature covers the prompt, the tools and earlier messages, which a deploy can change.
        """
        return error.status == 400 and bool(_STALE_THINKING.search(error.message))


def _origin(client: _Client) -> str:
    url = client.base_url
    return origin_of("messages", url.host, url.port, url.path)


class _Exchange(SdkExchange):
    """The HTTP requests of one attempt, through Anthropic's SDK."""

    sdk = anthropic
    sdk_error = anthropic.AnthropicError
    as_event = staticmethod(as_event)

    def _needs_parsed_body(self) -> bool:
        """The clouds' clients move the model's name from the body to the path."""
        return isinstance(self._client, _CloudClient)


async def _pass_on(request: Any, call_next: Any) -> Any:
    """Do nothing. With any middleware, Bedrock's client turns AWS's frames into events."""
    return await call_next(request)


def _headers(request: ModelRequest, client: _Client) -> dict[str, str]:
    headers = _beta_header(request, client)
    return headers | SAMPLING_VERSION if pick(request.options, SAMPLING) else headers


def _beta_header(request: ModelRequest, client: _Client) -> dict[str, str]:
    betas = [beta.strip() for beta in request.options.get("betas") or ()]
    for beta in betas:
        if not re.fullmatch(r"[\w.-]+", beta, re.ASCII):
            raise ModelError("invalid_input", f"betas: {beta[:80]!r} is not the name of a beta")
    if betas and (own := client.default_headers.get("anthropic-beta")):
        betas.insert(0, str(own))
    return {"anthropic-beta": ",".join(betas)} if betas else {}
