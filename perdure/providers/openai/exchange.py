"""The HTTP requests of one attempt. Every failure is a ModelError without secrets."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Literal

import httpx2
import openai

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.failures import Attempt, header_secrets, tool_secrets
from perdure.providers.openai.clients import secrets_of
from perdure.providers.streaming import Parser, read_updates

_CONNECT_TIMEOUT = 10.0


class Exchange:
    def __init__(
        self,
        client: openai.AsyncOpenAI,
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
                *secrets_of(client),
                *tool_secrets(tools),
                *(secret for headers in sent for secret in header_secrets(headers)),
            ]

        self.attempt = Attempt(model, stateful, side_effects, secrets)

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
        updates = read_updates(response.aiter_bytes(), parser, self.attempt, self._idle_timeout)
        async with aclosing(response), aclosing(updates):
            async for update in updates:
                yield update

    async def fetch(
        self, method: Literal["get", "post"], path: str, query: Mapping[str, Any] | None = None
    ) -> bytes:
        return (await self._send(method, path, None, query, stream=False)).content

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
                stream_cls=openai.AsyncStream[object],
                options={
                    "max_retries": 0,
                    "timeout": httpx2.Timeout(idle_timeout, connect=_CONNECT_TIMEOUT),
                    "security": {"bearer_auth": True},
                    "params": query or {},
                },
                **({"content": body} if body else {}),
            )
        except openai.APIStatusError as error:
            self._sent[:] = [error.request.headers]
            raise attempt.refused(error.body, error.status_code, error.response.headers) from None
        except openai.APIConnectionError as error:
            self._sent[:] = [error.request.headers]
            raise attempt.disconnected(error.__cause__ or error, idle_timeout) from None
        except httpx2.RequestError as error:  # The SDK lets it through from an error's body.
            raise attempt.disconnected(error, idle_timeout) from None
        except openai.OpenAIError as error:
            raise attempt.broke("auth", str(error), sent=False) from None
        self._sent[:] = [response.request.headers]
        return response
