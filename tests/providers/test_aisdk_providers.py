"""The AI SDK's gateway and a custom provider, which the scripted provider doesn't speak."""

import asyncio
import json
from typing import Any

import aisdk_models
import httpx2
import pytest
from aisdk_models import ai

from perdure import AgentResponse, Content, Message
from perdure.models import ModelError, ModelRequest, aisdk

SIGNED = {"anthropic": {"signature": "sig"}}
TEXT = {"type": "text-delta", "id": "t", "delta": "a\u2028b"}
FINISH = {
    "type": "finish",
    "finishReason": {"unified": "stop"},
    "usage": {"inputTokens": {"total": 9, "cacheRead": 2}, "outputTokens": {"total": 4}},
}


def sse(*parts):
    lines = (f"data: {json.dumps(part, ensure_ascii=False)}\n\n" for part in parts)
    return httpx2.Response(200, text="".join(lines))


def gateway(response, name="anthropic/m"):
    """A model, and the list that the bodies of its requests go to."""
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        return response

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    return aisdk_models.gateway(name, "http://127.0.0.1/v4/ai", "canary-key", client=client), bodies


async def ask(model, *history, **asked):
    request = ModelRequest([Message("user", "Hi"), *history], **asked)
    return AgentResponse.from_updates([update async for update in model.stream(request)])


async def test_the_gateway_streams_and_signatures_return_to_their_model():
    events = sse(
        {"type": "reasoning-delta", "id": "r", "delta": "Hmm"},
        {"type": "reasoning-end", "id": "r", "providerMetadata": SIGNED},
        TEXT,
        {"type": "file", "mediaType": "image/png", "data": {"type": "data", "data": "QQ=="}},
        {"type": "tool-call", "toolCallId": "c", "toolName": "lookup", "input": '{"n": 1}'},
        FINISH,
    )
    response = await ask(gateway(events)[0])
    (message,) = response.messages
    assert (response.text, response.finish_reason) == ("a\u2028b", "tool_calls")
    assert response.usage.total_token_count == 13
    assert message.contents[2].uri == "data:image/png;base64,QQ=="
    assert message.calls[0].parse_arguments() == {"n": 1}
    for name, back in (("anthropic/m", True), ("anthropic/other", False), ("openai/m", False)):
        model, bodies = gateway(sse(FINISH), name)
        await ask(model, message, Message("tool", Content.from_function_result("c", "ok")))
        _, said, results = bodies[0]["prompt"]
        reasoning = {"type": "reasoning", "text": "Hmm", "providerOptions": SIGNED}
        assert (reasoning in said["content"]) == back
        assert results["content"][0]["toolName"] == "lookup"


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("openai/m", {"openai": {"promptCacheRetention": "in_memory", "user": "u"}}),
        ("anthropic/m", {"anthropic": {"effort": "low"}}),
    ],
)
async def test_the_gateway_gets_its_vendors_options(name, sent):
    model, bodies = gateway(sse(FINISH), name)
    named = {"openai": {"user": "u"}, "anthropic": {"effort": "low"}}
    options = {"max_tokens": 5, "prompt_cache_retention": "in-memory", "provider_options": named}
    await ask(model, options=options, output_schema={"type": "object"})
    assert (bodies[0]["providerOptions"], bodies[0]["maxOutputTokens"]) == (sent, 5)
    assert bodies[0]["responseFormat"]["schema"] == {"type": "object"}


@pytest.mark.parametrize(
    ("response", "kind", "delay"),
    [
        (httpx2.Response(429, text="canary-key", headers={"retry-after": "2"}), "rate_limit", 2),
        (sse(TEXT, {"type": "error", "error": {"code": "insufficient_quota"}}), "quota", None),
        (sse(TEXT, {"type": "finish", "finishReason": {"unified": "error"}}), "provider", None),
        (sse(TEXT), "network", None),
    ],
)
async def test_the_gateways_failures_are_classified(response, kind, delay):
    with pytest.raises(ModelError) as caught:
        await ask(gateway(response)[0])
    assert (caught.value.kind, caught.value.retry_after) == (kind, delay)
    assert "canary" not in caught.value.message


class Custom(ai.Provider):
    provider_class_id: str = "custom"
    name: str = "custom"
    default_base_url: str = ""
    ending: Any = None

    async def stream(self, model, messages, **asked):
        yield ai.events.TextDelta(chunk=json.dumps(messages[-1].parts[0].provider_metadata))
        if isinstance(self.ending, Exception):
            raise self.ending
        if self.ending == "stall":
            await asyncio.Event().wait()
        if self.ending != "cut":
            yield ai.events.StreamEnd()


async def test_a_custom_provider_gets_only_its_own_data():
    text = Content.from_text("Hi", additional_properties={"custom": {"a": 1}, "openai": {"b": 2}})
    response = await ask(aisdk(ai.Model(id="m", provider=Custom())), Message("user", text))
    assert (json.loads(response.text), response.finish_reason) == ({"custom": {"a": 1}}, "stop")


@pytest.mark.parametrize(
    ("ending", "kind", "suggested"),
    [
        ("cut", "network", None),
        ("stall", "timeout", None),
        (ai.ProviderRateLimitError(http_context=ai.HTTPErrorContext(429)), "rate_limit", True),
        (
            ai.ProviderAPIError(http_context=ai.HTTPErrorContext(500), is_retryable=False),
            "provider",
            False,
        ),
        (KeyError("bug"), "provider", None),
    ],
)
async def test_a_custom_providers_failures_are_classified(ending, kind, suggested):
    model = aisdk(ai.Model(id="m", provider=Custom(ending=ending)))
    with pytest.raises(ModelError) as caught:
        await ask(model, options={"idle_timeout": 0.05} if ending == "stall" else {})
    assert (caught.value.kind, caught.value.suggested) == (kind, suggested)
