"""Models of the real AI SDK, made as the conformance suite makes every model."""

from functools import partial

import pytest

from perdure.models import aisdk

ai = pytest.importorskip("ai", reason="the AI SDK needs Python 3.12: run `make test-aisdk`")

# Like a worker's, these live on. A collected SDK client closes its idle connections twice, and the
# second time stops the loop from reading whichever new sockets have got their descriptors.
_PROVIDERS = []


def wrap(provider, name, base_url=None, api_key=None, params=None, profile=None, **settings):
    provider = ai.get_provider(provider, base_url=base_url, api_key=api_key, **settings)
    _PROVIDERS.append(provider)
    return aisdk(ai.Model(id=name, provider=provider), params, profile=profile)


responses = partial(wrap, "openai")
chat = partial(wrap, "openai", protocol=ai.providers.openai.OpenAIChatCompletionsProtocol())
compatible = partial(wrap, "deepseek")
anthropic = partial(wrap, "anthropic")
gateway = partial(wrap, "vercel")
