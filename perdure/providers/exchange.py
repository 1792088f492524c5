"""The HTTP requests of one attempt. Every failure is a ModelError without secrets."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from types import ModuleType
from typing import Any, Literal

import httpx2

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.failures import ErrorClassifier
from perdure.providers.redaction import client_secrets, header_secrets, tool_secrets
from perdure.providers.streaming import CONNECT_TIMEOUT, Parser, read_updates

Chunks = AsyncIterator[bytes]


class SdkExchange:
    """OpenAI's and Anthropic's SDKs have the same client methods and errors, but no common base."""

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

        self.attempt = ErrorClassifier(model, stateful, side_effects, secrets)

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
            aclosing(read_updates(chunks, parser, self.attempt, self._idle_timeout)) as updates,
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
        """Bytes in and bytes out: the SDK's typed requests and events would double the CPU."""
        attempt, idle_timeout = self.attempt, self._idle_timeout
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
            raise attempt.refused(error.body, error.status_code, error.response.headers) from None
        except self.sdk.APIConnectionError as error:
            self._sent[:] = [error.request.headers]
            raise attempt.disconnected(error.__cause__ or error, idle_timeout) from None
        except httpx2.RequestError as error:  # The SDK lets it through from an error's body.
            raise attempt.disconnected(error, idle_timeout) from None
        except self.sdk_error as error:
            raise attempt.broke("auth", str(error), sent=False) from None
        self._sent[:] = [response.request.headers]
        return response
