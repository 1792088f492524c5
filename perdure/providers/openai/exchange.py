"""The HTTP requests of one attempt, through OpenAI's SDK."""

from types import MappingProxyType

import openai

from perdure.providers.exchange import SdkExchange


class Exchange(SdkExchange):
    sdk = openai
    sdk_error = openai.OpenAIError
    request_options = MappingProxyType({"security": {"bearer_auth": True}})
