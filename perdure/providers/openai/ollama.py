"""Models that Ollama serves.

Ollama drops the oldest messages of a request that is too long for its window, and reports nothing.
So we ask for the window, and raise the overflow that other servers would report.
"""

import json
import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

import httpx2
import openai
from openai import AsyncOpenAI

from perdure.protocol.content import (
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
    UsageContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers import addresses
from perdure.providers.batching import BatchApi, no_batches
from perdure.providers.bodies import to_json
from perdure.providers.clients import SharedClients
from perdure.providers.errors import ModelError
from perdure.providers.model import File, ModelRequest
from perdure.providers.openai.chat_request import tool_definition
from perdure.providers.openai.messages import function_of, returned_in
from perdure.providers.openai.models import Exchange, OpenAIChatModel, new_client
from perdure.providers.profile import Profile, overlay
from perdure.providers.streaming import DEFAULT_IDLE_TIMEOUT, MALFORMED, Parser
from perdure.timings import TIMINGS
from perdure.variables import variable

DEFAULT_WINDOW = 4096
"""Ollama's own default, which is assumed if neither the server nor the agent says otherwise."""
IMAGE_TOKENS = 768
"""What Ollama counts for an image."""
MESSAGE_TOKENS = 8
"""About what a chat template adds to each message."""
_PORT = 11434
_PROFILE = Profile(file_types=("image/*",), token_limit="max_tokens")
# Tokenizers know short words whole, split long ones, and often take digits and signs one by one.
_PIECE = re.compile(r"\b[A-Z]?[a-z]{1,5}|[a-z]{1,2}|[\u0370-\u052f]{1,2}|\s{2,}|[^ ]")

_windows: WeakKeyDictionary[AsyncOpenAI, dict[str, tuple[float, int | None]]] = WeakKeyDictionary()
"""For each client and model, when the server was asked and the window that it told."""


def _url_of(address: str) -> str:
    """The base URL for `HOST`, `HOST:PORT` or a URL, which Ollama's own tools all take."""
    url = httpx2.URL(address if "://" in address else f"http://{address}")
    if "://" not in address:
        url = url.copy_with(port=url.port or _PORT)
    return f"{str(url).rstrip('/').removesuffix('/v1')}/v1"


def _own_url() -> str:
    named = variable("OLLAMA_BASE_URL") or variable("OLLAMA_HOST")
    return _url_of(named or "localhost")


def _build(base_url: str, api_key: str, http: httpx2.AsyncClient) -> AsyncOpenAI:
    url = _url_of(base_url) if base_url else _own_url()
    return new_client(url, api_key, http, takes_environment=False)


def _takes_environment(base_url: str) -> bool:
    return addresses.takes_environment(base_url, "OLLAMA", addresses.OLLAMA) or addresses.is_among(
        base_url, [_own_url()]
    )


class OllamaModel(OpenAIChatModel):
    """A model that Ollama serves, through its Chat Completions API.

    `base_url` defaults to `OLLAMA_BASE_URL`, then `OLLAMA_HOST`, then this machine. At that address
    and at Ollama's own, `api_key` defaults to `OLLAMA_API_KEY`.
    """

    _prefix = "ollama"
    _shared_client = SharedClients("OLLAMA", openai, _build, _takes_environment)

    def _has_batch_api(self) -> bool:
        """False, since Ollama has no batches."""
        return False

    async def _batch_api(self) -> BatchApi:
        """Raise `invalid_input`, since Ollama has no batches."""
        raise no_batches(self.name, "Ollama has no batch API")

    async def discover_window(self) -> int | None:
        """The window that the server runs this model with, or None if it doesn't tell."""
        client = self._connect()
        known = _windows.setdefault(client, {})
        asked, window = known.get(self._model, (None, None))
        if asked is None or time.monotonic() - asked >= TIMINGS.keep_window:
            window = await self._ask_window(client)
            known[self._model] = (time.monotonic(), window)
        return window

    async def _ask_window(self, client: AsyncOpenAI) -> int | None:
        exchange = Exchange(client, self.name, DEFAULT_IDLE_TIMEOUT)
        root = str(client.base_url.copy_with(query=None)).rstrip("/").removesuffix("/v1")
        body = to_json({"model": self._model, "stream": False})

        async def ask(path: str, body: bytes | None = None) -> Any:
            try:
                return json.loads(
                    await exchange.fetch("post" if body else "get", root + path, body=body)
                )
            except ModelError as error:
                # A proxy may pass on only `/v1`. An outage must not be taken for that.
                if not error.status or error.suggested:
                    raise
                return {}

        try:
            if shown := await ask("/api/show", body):
                if shown.get("remote_host") or addresses.is_among(root, [addresses.OLLAMA]):
                    return _trained_window(shown)
                # The window is chosen when the model is loaded, which an empty prompt does.
                await ask("/api/generate", body)
                return _loaded_window(await ask("/api/ps"), self._model) or _stated_window(shown)
        except MALFORMED:
            pass
        return None

    def _profile(self, host: str) -> Profile:
        return overlay(super()._profile(host), _PROFILE, self._override)

    async def _deliver(
        self, request: ModelRequest, exchange: Exchange, body: bytes, parser: Parser
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        told = await self.discover_window()
        window = told or request.context_window or DEFAULT_WINDOW
        if (tokens := estimate_tokens(request)) > window:
            problem = f"the request takes about {tokens:,} tokens"
            raise self._overflow(problem, window, is_told=bool(told))
        async with aclosing(super()._deliver(request, exchange, body, parser)) as updates:
            async for update in updates:
                # An answer that outgrows the window pushes the start of the prompt out of it.
                if told and (tokens := _reported_tokens(update)) > told:
                    problem = f"the request and its answer took {tokens:,} tokens"
                    raise self._overflow(problem, told, is_told=True)
                yield update

    def _overflow(self, problem: str, window: int, *, is_told: bool) -> ModelError:
        cure = (
            "raise OLLAMA_CONTEXT_LENGTH on the server, or the model's num_ctx"
            if is_told
            else "the server doesn't tell its window, so state it with Agent(context_window=...)"
        )
        message = f"{self.name}: {problem}, and the context window is {window:,}; {cure}"
        return ModelError("context_overflow", message, suggested=False, replay_safety="safe")


def _loaded_window(running: dict[str, Any], model: str) -> int | None:
    names = (model.lower(), f"{model.lower()}:latest")
    found = (m for m in running.get("models") or () if str(m.get("name")).lower() in names)
    return next((int(m.get("context_length") or 0) for m in found), 0) or None


def _stated_window(shown: dict[str, Any]) -> int | None:
    """The `num_ctx` of the model's Modelfile, which Ollama lowers to what it was trained for."""
    found = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
    return min(int(found[1]), _trained_window(shown) or int(found[1])) if found else None


def _trained_window(shown: dict[str, Any]) -> int | None:
    info = shown.get("model_info") or {}
    return int(info.get(f"{info.get('general.architecture')}.context_length") or 0) or None


def _reported_tokens(update: AgentResponseUpdate) -> int:
    usages = (c.usage_details for c in update.contents if isinstance(c, UsageContent))
    return max((usage.total_token_count or 0 for usage in usages), default=0)


def estimate_tokens(request: ModelRequest) -> int:
    """About how many tokens a request takes. It leans high, since too low a count loses text."""
    tokens = _tokens(to_json([tool_definition(tool) for tool in request.tools]).decode())
    if request.instructions:
        tokens += MESSAGE_TOKENS + _tokens(request.instructions)
    # Chat templates leave out the reasoning of earlier turns.
    for message in takewhile(lambda message: message.role != "user", reversed(request.messages)):
        thoughts = (c.text for c in message.contents if isinstance(c, TextReasoningContent))
        tokens += _tokens("".join(thoughts))
    return tokens + sum(request.converted("Ollama's tokens", _message_tokens))


def _message_tokens(message: Message) -> int:
    results = [c for c in message.contents if isinstance(c, FunctionResultContent)]
    contents = [*message.contents, *(item for result in results for item in returned_in(result))]
    texts = [content.text for content in contents if isinstance(content, TextContent)]
    texts += [str(function_of(call)) for call in message.calls]
    images = sum(isinstance(content, File) for content in contents)
    return MESSAGE_TOKENS * max(len(results), 1) + IMAGE_TOKENS * images + sum(map(_tokens, texts))


def _tokens(text: str) -> int:
    return max(len(_PIECE.findall(text)), len(text) // 4)
