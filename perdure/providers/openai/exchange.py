"""The HTTP requests of one attempt, through OpenAI's SDK."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from types import MappingProxyType
from typing import Any, Literal

import openai

from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.exchange import SdkExchange
from perdure.providers.openai.framing import as_event_stream
from perdure.providers.streaming import Parser, read_updates


class Exchange(SdkExchange):
    sdk = openai
    sdk_error = openai.OpenAIError
    request_options = MappingProxyType({"security": {"bearer_auth": True}})

    async def stream(
        self,
        method: Literal["get", "post"],
        path: str,
        parser: Parser,
        *,
        body: bytes | None = None,
        query: Mapping[str, Any] | None = None,
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        """Compatible servers may answer without a stream."""
        response = await self._send(method, path, body, query, stream=True)
        chunks = as_event_stream(response.aiter_bytes())
        updates = read_updates(chunks, parser, self.attempt, self._idle_timeout)
        async with aclosing(response), aclosing(chunks), aclosing(updates):
            async for update in updates:
                yield update
