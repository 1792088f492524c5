"""Models of the real AI SDK, made as the conformance suite makes every model."""

from functools import partial

import pytest

from perdure.models import aisdk

ai = pytest.importorskip("ai", reason="the AI SDK needs Python 3.12: run `make test-aisdk`")


def wrap(provider, name, base_url=None, api_key=None, params=None, **settings):
    provider = ai.get_provider(provider, base_url=base_url, api_key=api_key, **settings)
    return aisdk(ai.Model(id=name, provider=provider), params)


responses = partial(wrap, "openai")
chat = partial(wrap, "openai", protocol=ai.providers.openai.OpenAIChatCompletionsProtocol())
compatible = partial(wrap, "deepseek")
anthropic = partial(wrap, "anthropic")
gateway = partial(wrap, "vercel")
