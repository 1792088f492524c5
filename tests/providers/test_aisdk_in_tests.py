"""`testing.environment` keeps models of the AI SDK away from their own providers."""

import aisdk_models
import pytest

from perdure import RunError
from perdure.testing import ScriptedProvider, environment
from support import agent

KEY = "canary-key-0123456789"


async def test_their_requests_are_scripted_or_never_sent(temporal):
    spoken = ("responses", "chat", "compatible", "anthropic")
    async with ScriptedProvider(lambda _: "Real.") as real:
        agents = [
            agent(name=kind, model=getattr(aisdk_models, kind)("anthropic/m", real.url, KEY))
            for kind in (*spoken, "gateway")
        ]
        async with environment(agents, lambda _: "Scripted.", temporal=temporal.client) as env:
            for kind in spoken:
                assert (await env.client.agent(kind).run("Hi")).answer == "Scripted."
            with pytest.raises(RunError, match="sent nothing to"):
                await env.client.agent("gateway").run("Hi")

    assert not real.requests
    assert not any(KEY in str(request.headers) for request in env.provider.requests)
