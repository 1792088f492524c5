"""The HTTP requests of one attempt, through OpenAI's SDK."""

from contextlib import AbstractAsyncContextManager, aclosing
from types import MappingProxyType

import openai

from perdure.providers.exchange import Chunks, SdkExchange
from perdure.providers.openai.framing import as_event_stream


class Exchange(SdkExchange):
    sdk = openai
    sdk_error = openai.OpenAIError
    request_options = MappingProxyType({"security": {"bearer_auth": True}})

    def _event_stream(self, body: Chunks) -> AbstractAsyncContextManager[Chunks]:
        """Compatible servers may answer without a stream."""
        return aclosing(as_event_stream(body))
