"""OpenAI's SDK client."""

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from perdure.providers.clients import LIMITS, NO_KEY, SharedClients, missing_key


def _build(base_url: str, api_key: str) -> AsyncOpenAI:
    if not (api_key or base_url):
        raise missing_key("OPENAI")
    return AsyncOpenAI(
        base_url=base_url or "https://api.openai.com/v1",
        api_key=api_key or NO_KEY,
        max_retries=0,
        http_client=DefaultAsyncHttpxClient(limits=LIMITS),
    )


shared_client = SharedClients("OPENAI", _build)
