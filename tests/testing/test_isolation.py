"""Inside an environment, no model reaches its own provider. Here that is a second server."""

import asyncio
import dataclasses
import http.client
import json

import anthropic
import httpx
import openai
import pytest

from perdure import AgentResponse, AgentResponseUpdate, Content, Message, Middleware, RunError, tool
from perdure.models import (
    AnthropicModel,
    ModelRequest,
    OpenAIChatModel,
    OpenAIResponsesModel,
    transform_output_text,
)
from perdure.testing import Fault, Reply, ScriptedProvider, ToolCall, environment
from perdure.tools import handoff
from support import agent

KEY = "canary-key-0123456789"
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
async def real():
    async with ScriptedProvider(lambda _: "Real.") as provider:
        yield provider


class Wrapper:
    name = "own:wrapper"

    def __init__(self, model):
        self.stream = lambda request: model.stream(request)


class Own:
    """A user's model that gets its text from an async function."""

    name = "own:model"

    def __init__(self, ask):
        self.ask = ask

    async def stream(self, request):
        contents = [Content.from_text(await self.ask())]
        yield AgentResponseUpdate(role="assistant", contents=contents, finish_reason="stop")


def over_sdk(url):
    client = openai.AsyncOpenAI(base_url=url, api_key=KEY, default_headers={"x-secret": KEY})

    async def ask():
        return (await client.chat.completions.create(**CHAT)).choices[0].message.content

    return ask


def over_httpx(url):
    def ask():
        reply = httpx.post(
            f"{url}/chat/completions", params={"key": KEY}, json=CHAT, auth=("", KEY)
        )
        return reply.json()["choices"][0]["message"]["content"]

    return ask


def chat(url):
    return OpenAIChatModel("m", base_url=url, api_key=KEY)


MODELS = {
    "chat": chat,
    "responses": lambda url: OpenAIResponsesModel("m", base_url=url, api_key=KEY),
    "anthropic": lambda url: AnthropicModel("m", base_url=url, api_key=KEY),
    "openai client": lambda url: OpenAIResponsesModel(
        "m", client=openai.AsyncOpenAI(base_url=url, api_key=KEY, default_headers={"x-secret": KEY})
    ),
    "anthropic client": lambda url: AnthropicModel(
        "m", client=anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), auth_token=KEY)
    ),
    "transformed": lambda url: transform_output_text(chat(url), str.strip),
    "wrapped": lambda url: Wrapper(chat(url)),
    "own over an SDK": lambda url: Own(over_sdk(url)),
    "own over httpx": lambda url: Own(lambda: asyncio.to_thread(over_httpx(url))),
}


async def ask_directly(model):
    request = ModelRequest([Message("user", "Hi")])
    return AgentResponse.from_updates([update async for update in model.stream(request)]).text


@pytest.mark.slow
async def test_models_reach_the_script_and_afterwards_their_provider(temporal, real, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    models = {name: build(real.url) for name, build in MODELS.items()}
    agents = [agent(name=f"a{n}", model=model) for n, model in enumerate(models.values())]

    async with environment(iter(agents), lambda _: "Scripted.", temporal=temporal.client) as env:
        for each in agents:
            assert (await env.client.agent(each.name).run("Hi")).answer == "Scripted."

    assert not real.requests
    assert len(env.provider.requests) == len(models)
    assert not any(KEY in str(request.headers) for request in env.provider.requests)
    for each, model in zip(agents, models.values(), strict=True):
        assert each.models == (model,)
        assert await ask_directly(model) == "Real."
    assert KEY in str(real.requests[0].headers)


@pytest.mark.slow
async def test_fallbacks_sub_agents_and_the_sdk_in_a_tool_are_scripted(temporal, real):
    helper = agent(name="helper", model=MODELS["own over httpx"](real.url))
    judge = tool(over_sdk(real.url), name="judge")
    lead = agent(helper, judge, model=[chat(real.url), MODELS["anthropic"](real.url)])
    script = [
        *(Fault(401), Reply(calls=[ToolCall("helper", {"input": "Go"})]), "Helped."),
        *(Reply(calls=[ToolCall("judge")]), "Judged.", "Done."),
    ]

    def answer(request):
        is_first_choice = request.tools and "x-api-key" not in request.headers
        return script[0] if is_first_choice else script.pop(1)

    async with environment([lead], answer, temporal=temporal.client) as env:
        assert (await env.client.agent("agent").run("Hi")).answer == "Done."

    assert env.provider.requests[-1].tool_results == ["Helped.", "Judged."]
    assert not real.requests


@pytest.mark.slow
async def test_models_that_a_function_chooses_are_scripted(temporal, real):
    served = agent(model=lambda ctx: MODELS[ctx.context["model"]](real.url))
    async with environment([served], lambda _: "Scripted.", temporal=temporal.client) as env:
        for name in MODELS:
            response = await env.client.agent("agent").run("Hi", context={"model": name})
            assert response.answer == "Scripted.", name

    assert not real.requests
    assert not any(KEY in str(request.headers) for request in env.provider.requests)


async def test_a_model_for_summaries_is_scripted(temporal, real):
    served = agent(compaction={"model": MODELS["own over httpx"](real.url)})
    script = ["Hello.", Fault(400, "context_length_exceeded"), "A summary.", "Done."]
    async with environment([served], script, temporal=temporal.client) as env:
        for text in ("One", "Two"):
            response = await env.client.agent("agent").run(text, session=env.client.task_queue)
    assert response.answer == "Done." and not real.requests


async def test_the_model_of_an_agent_that_is_handed_the_run_is_scripted(temporal, real):
    billing = agent(handoff("agent"), name="billing", model=MODELS["own over httpx"](real.url))
    script = [Reply(calls=[ToolCall("transfer_to_billing")]), "Scripted."]
    async with environment([agent(handoff(billing))], script, temporal=temporal.client) as env:
        response = await env.client.agent("agent").run("Hi")

    assert (response.answer, response.messages[-1].author_name) == ("Scripted.", "billing")
    assert not real.requests


async def test_a_bare_model_name_in_a_runs_options_is_scripted(temporal, real):
    kinds = ("chat", "anthropic", "openai client", "transformed")
    agents = [agent(name=f"a{n}", model=MODELS[kind](real.url)) for n, kind in enumerate(kinds)]
    async with environment(agents, lambda _: "Scripted.", temporal=temporal.client) as env:
        for each in agents:
            await env.client.agent(each.name).run("Hi", options={"model": "other"})

    assert [request.model for request in env.provider.requests] == ["other"] * len(kinds)
    assert not any(KEY in str(request.headers) for request in env.provider.requests)
    assert not real.requests


async def test_the_workers_middleware_runs_and_its_own_traffic_is_left_alone(temporal, real):
    class Recall(Middleware):
        async def model(self, ctx, request, call_next):
            notes = await asyncio.to_thread(over_httpx(real.url))
            async for update in call_next(dataclasses.replace(request, instructions=notes)):
                yield update

    settings = {"temporal": temporal.client, "middleware": [Recall()]}
    async with environment([agent(model=chat(real.url))], ["Scripted."], **settings) as env:
        assert (await env.client.agent("agent").run("Hi")).answer == "Scripted."

    assert [request.instructions for request in env.provider.requests] == ["Real."]


@pytest.mark.slow
async def test_what_cannot_be_scripted_fails_before_it_is_sent(temporal, real):
    url = httpx.URL(real.url)
    opened = http.client.HTTPConnection(url.host, url.port)
    opened.connect()

    async def other_format():
        async with httpx.AsyncClient() as client:
            return (await client.post(f"{real.url}/generate", json=CHAT)).json()["text"]

    async def other_client():
        await asyncio.open_connection(url.host, url.port)

    async def open_connection():
        request = (opened.request, "POST", "/v1/chat/completions", json.dumps(CHAT))
        await asyncio.get_running_loop().run_in_executor(None, *request)

    async def blocking():
        return over_httpx(real.url)()

    ways = (other_format, other_client, open_connection, blocking)
    agents = [agent(name=ask.__name__, model=Own(ask)) for ask in ways]
    async with environment(agents, [], temporal=temporal.client) as env:
        for each in agents:
            with pytest.raises(RunError, match=f"sent nothing to {url.host}:{url.port}") as raised:
                await env.client.agent(each.name).run("Hi")
            assert raised.value.kind == "invalid_input"
    opened.close()

    assert not real.requests and not env.provider.requests


async def test_a_fake_model_and_a_tools_own_traffic_are_left_alone(temporal, real):
    async def fake():
        return "Fake."

    agents = [agent(name="fake", model=Own(fake)), agent(tool(over_httpx(real.url), name="fetch"))]
    script = [Reply(calls=[ToolCall("fetch")]), "Done."]
    async with environment(agents, script, temporal=temporal.client) as env:
        assert (await env.client.agent("fake").run("Hi")).answer == "Fake."
        await env.client.agent("agent").run("Hi")

    assert env.provider.requests[-1].tool_results == ["Real."]
