"""The HTTP exchange of one attempt, seen from below the AI SDK.

The SDK's errors lose codes and headers, it takes a cut stream for a whole one, and it leaves a
connection open when its reader stops. Here these are handled as for every other model, and
what the SDK would lose of a provider's events is mended or set aside.
"""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any

import httpx2
from ai.types import events

from perdure.protocol.content import UsageContent
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.addresses import redirect_in
from perdure.providers.aisdk.history import apply_labels
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, StreamError
from perdure.providers.profile import Api
from perdure.providers.streaming import CONNECT_TIMEOUT, CallIds, arguments_text, read_updates
from perdure.providers.usage import anthropic_usage, openai_usage

REFUSAL = "refusal"
"""The id of the text block that holds a refusal."""
NO_ARGUMENTS = "\x00"
"""Stands for an empty fragment of arguments, without which the SDK drops the call."""

_TERMINAL = ("response.completed", "response.incomplete", "message_stop", "finish")
_RECEIPT_KEYS = ("id", "model", "service_tier", "output")
_STEP = AgentResponseUpdate()


class Mender:
    """Repairs a provider's events before the AI SDK parses them.

    It acts as a `Parser` that yields no content. After each event, `take` has the bytes to pass on.
    """

    def __init__(self, api: Api) -> None:
        self._api, self.done, self._finished = api, False, False
        self._ready = b""
        self._rescued: list[events.Event] = []
        self._ids = CallIds()
        self._calls: dict[object, tuple[object, int, str]] = {}
        self._call_count = 0
        self._response: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}

    def take(self) -> bytes:
        ready, self._ready = self._ready, b""
        return ready

    def rescued(self) -> list[events.Event]:
        """The events that the SDK should have made of what it has read since the last call."""
        rescued, self._rescued = self._rescued, []
        return rescued

    def usage(self) -> list[UsageContent]:
        """The usage as the provider stated it, because the SDK drops much of what sets the cost."""
        if not self._usage:
            return []
        if self._api == "anthropic":
            return [anthropic_usage(self._usage, self._response)]
        return openai_usage({**self._response, "usage": self._usage})

    def feed(self, data: str) -> AgentResponseUpdate:
        if data.strip() == "[DONE]":
            self.done = True
            return _STEP
        event = json.loads(data)
        kind = event.get("type")
        if kind == "response.failed":
            raise StreamError(event["response"].get("error"))
        if event.get("error") or "error" in (kind, event.get("object")):
            raise StreamError(event)
        if kind in _TERMINAL:
            self.done = self._finished = True
        if self._api != "gateway":
            self._count(event.get("response") or event.get("message") or event)
        if self._api == "chat":
            self._chat(event)
        elif self._api == "responses":
            self._responses(event)
        elif kind == "message_delta" and event["delta"].get("stop_reason") == "refusal":
            self._refuse((event["delta"].get("stop_details") or {}).get("explanation"))
        # In ASCII, as the gateway's client splits lines at U+2028 and skips both halves.
        name = f"event: {kind}\n" if self._api == "anthropic" else ""
        self._ready = f"{name}data: {json.dumps(event)}\n\n".encode()
        return _STEP

    def finish(self) -> AgentResponseUpdate | None:
        return _STEP if self._finished else None

    def _count(self, response: dict[str, Any]) -> None:
        """Counts are totals so far, which may come in parts."""
        self._response |= {key: response[key] for key in _RECEIPT_KEYS if response.get(key)}
        self._usage |= {key: n for key, n in (response.get("usage") or {}).items() if n}

    def _refuse(self, text: str | None) -> None:
        if text:
            self._rescued.append(events.TextDelta(block_id=REFUSAL, chunk=text))

    def _chat(self, event: dict[str, Any]) -> None:
        for choice in event.get("choices") or ():
            self._finished |= bool(choice.get("finish_reason"))
            delta = choice["delta"] = choice.get("delta") or {}
            self._refuse(delta.get("refusal"))
            for call in delta.get("tool_calls") or ():
                self._chat_call(call)

    def _chat_call(self, call: dict[str, Any]) -> None:
        """Servers omit and repeat both ids and indexes; the SDK needs each to be unique."""
        function = call["function"] = call.get("function") or {}
        index, given = call.get("index"), call.get("id")
        known = self._calls.get(index)
        if not known or (given and function.get("name") and given != known[0]):
            known = self._calls[index] = (given, self._call_count, self._ids.claim(given))
            self._call_count += 1
        _, call["index"], call["id"] = known
        function["arguments"] = arguments_text(function.get("arguments"))
        if function.get("name") and not function["arguments"]:
            function["arguments"] = NO_ARGUMENTS

    def _responses(self, event: dict[str, Any]) -> None:
        kind, item = event.get("type"), event.get("item") or {}
        if kind == "response.refusal.delta":
            self._refuse(event["delta"])
        elif kind == "response.output_item.done" and item.get("encrypted_content"):
            sealed = {"openai": {"reasoning_encrypted_content": item["encrypted_content"]}}
            block = f"{item.get('id')}:0"
            self._rescued.append(events.ReasoningEnd(block_id=block, provider_metadata=sealed))


class Tap(httpx2.AsyncBaseTransport):
    """An HTTP transport that sits below the AI SDK, to time, repair and classify one exchange.

    It keeps its error in `failure`, because the SDKs above wrap whatever a transport raises.
    """

    def __init__(
        self,
        mender: Mender,
        classifier: ErrorClassifier,
        idle_timeout: float,
        finish_body: Callable[[bytes], bytes],
    ) -> None:
        self._finish_body = finish_body
        self._mender, self._classifier, self._idle_timeout = mender, classifier, idle_timeout
        self._open = AsyncExitStack()
        self.sent: httpx2.Headers | None = None
        self.failure: ModelError | None = None

    def around(self, http: httpx2.AsyncClient) -> httpx2.AsyncClient:
        """A client that sends through `http`, with its connections, proxies and hooks."""
        self._http = http
        return httpx2.AsyncClient(
            transport=self, headers=http.headers, params=http.params, trust_env=False
        )

    async def aclose(self) -> None:
        await self._open.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        timeout = httpx2.Timeout(self._idle_timeout, connect=CONNECT_TIMEOUT)
        # A pasted key may end in a newline.
        headers = {k: v.strip() for k, v in request.headers.items() if k != "content-length"}
        request = httpx2.Request(
            request.method,
            request.url,
            headers=headers,
            content=self._finish_body(apply_labels(await request.aread())),
            extensions={"timeout": timeout.as_dict()},
        )
        self.sent = request.headers
        try:
            response = await self._send(request)
            if response.is_success:
                body = await self._open.enter_async_context(aclosing(self._events(response)))
                return httpx2.Response(
                    200, headers={"content-type": "text/event-stream"}, content=body
                )
            await response.aread()
        except httpx2.RequestError as error:
            self.failure = self._classifier.disconnected(error, self._idle_timeout)
        except ModelError as error:
            self.failure = error
        else:
            report: object = response.text
            with suppress(ValueError, RecursionError):
                report = json.loads(response.text)
            self.failure = self._classifier.refused(report, response.status_code, response.headers)
        raise self.failure

    async def _send(self, request: httpx2.Request, redirects: int = 0) -> httpx2.Response:
        response = await self._http.send(request, stream=True, follow_redirects=False)
        self._open.push_async_callback(response.aclose)
        moved = redirect_in(response, self._classifier.model, redirects)
        return await self._send(moved, redirects + 1) if moved else response

    async def _events(self, response: httpx2.Response) -> AsyncGenerator[bytes, None]:
        mender = self._mender
        steps = read_updates(response, mender, self._classifier, self._idle_timeout)
        try:
            async with aclosing(steps):
                async for _ in steps:
                    yield mender.take()
        except ModelError as error:
            self.failure = error
            raise
