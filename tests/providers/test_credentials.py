"""Where the environment's credentials go. All are made up, and every server is the test's own."""

import asyncio
from contextlib import asynccontextmanager
from pkgutil import resolve_name

import anthropic
import openai
import pytest

from perdure import Message
from perdure.models import (
    AnthropicModel,
    ModelError,
    ModelRequest,
    OllamaModel,
    OpenAIChatModel,
)
from perdure.providers.addresses import OPENAI, takes_environment
from perdure.testing import ScriptedProvider
from perdure.testing.playback import read_request

SECRETS = {
    "OPENAI_API_KEY": "canary-openai-key",
    "OPENAI_ADMIN_KEY": "canary-openai-admin",
    "OPENAI_ORG_ID": "canary-openai-org",
    "OPENAI_PROJECT_ID": "canary-openai-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: canary-openai-header",
    "ANTHROPIC_API_KEY": "canary-anthropic-key",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Team: canary-anthropic-header",
    "OLLAMA_API_KEY": "canary-ollama-key",
    "DEEPSEEK_API_KEY": "canary-deepseek-key",
    "AI_GATEWAY_API_KEY": "canary-gateway-key",
}


@pytest.fixture(autouse=True)
def secrets(server, monkeypatch):
    """The environment names `server`."""
    for name, value in (server.env | SECRETS).items():
        monkeypatch.setenv(name, value)
    for kind in (OpenAIChatModel, AnthropicModel, OllamaModel):
        monkeypatch.setattr(kind._shared_client, "_by_loop", {})


@pytest.fixture
async def other():
    async with ScriptedProvider() as scripted:
        yield scripted


def canaries(headers):
    return {value.rpartition("canary-")[2] for value in headers.values() if "canary-" in value}


async def answer_of(model):
    request = ModelRequest([Message("user", "Hi")])
    return "".join([update.text async for update in model.stream(request)])


async def sent_by(model, server):
    server.script = ["Ok"]
    assert await answer_of(model) == "Ok"
    return canaries(server.requests[-1].headers)


async def test_another_server_gets_nothing_from_the_environment(any_talk, other):
    assert await sent_by(any_talk.adapter("m", base_url=other.url), other) == set()
    own = any_talk.adapter("m", base_url=other.url, api_key="canary-own")
    assert await sent_by(own, other) == {"own"}


@pytest.mark.parametrize("is_spelt_out", [False, True])
async def test_the_environments_server_gets_its_credentials(any_talk, server, is_spelt_out):
    model = any_talk.adapter("m", base_url=server.url + "/" if is_spelt_out else None)
    vendor = any_talk.adapter.provider
    parts = ("key", "header") if vendor == "anthropic" else ("key", "header", "org", "project")
    assert await sent_by(model, server) == {f"{vendor}-{part}" for part in parts}


async def test_anthropics_other_credentials_stay_too(other, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "canary-token")
    assert await sent_by(AnthropicModel("m", base_url=other.url), other) == set()


async def test_ollama_gets_only_its_own_key_at_its_own_address(server, other):
    assert await sent_by(OllamaModel("m"), server) == {"ollama-key"}
    assert await sent_by(OllamaModel("m", base_url=server.url), server) == {"ollama-key"}
    assert await sent_by(OllamaModel("m", base_url=other.url), other) == set()


@pytest.mark.parametrize(
    ("kind", "url", "key"),
    [
        (OpenAIChatModel, "https://api.openai.com/v1", "canary-openai-key"),
        (AnthropicModel, "https://api.anthropic.com", "canary-anthropic-key"),
        (OllamaModel, "https://ollama.com", "canary-ollama-key"),
    ],
)
async def test_the_client_for_a_vendors_own_address_has_the_key(kind, url, key):
    assert kind("m", base_url=url)._connect().api_key == key  # Nothing is sent.


@pytest.mark.parametrize(
    ("url", "is_taken"),
    [
        ("https://gateway.example/team/openai/v1", True),
        ("https://GATEWAY.example:443/team/openai/", True),
        ("https://gateway.example/team/groq/v1", False),
        ("http://gateway.example/team/openai/v1", False),
        ("https://gateway.example:8443/team/openai/v1", False),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@gateway.example/v1", False),
        ("http://[", False),
    ],
)
def test_which_addresses_take_the_environments_credentials(monkeypatch, url, is_taken):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/team/openai/v1")
    assert takes_environment(url, "OPENAI", OPENAI) == is_taken


@asynccontextmanager
async def redirecting(target):
    """A server that redirects each request to `target(path)`, or else refuses it with 401."""
    seen = []

    async def serve(reader, writer):
        seen.append(request := await read_request(reader))
        location = target(request.path)
        head = f"307 Moved\r\nLocation: {location}" if location else "401 Unauthorized"
        writer.write(f"HTTP/1.1 {head}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1", seen


async def test_a_redirect_to_another_server_is_not_followed(any_talk, other):
    async with redirecting(lambda path: other.url.removesuffix("/v1") + path) as (url, _):
        with pytest.raises(ModelError, match="redirects to another server") as caught:
            await answer_of(any_talk.adapter("m", base_url=url, api_key="canary-own"))
    assert (caught.value.suggested, other.requests) == (False, [])


@pytest.mark.parametrize(
    ("kind", "sdk"),
    [(OpenAIChatModel, openai.AsyncOpenAI), (AnthropicModel, anthropic.AsyncAnthropic)],
)
async def test_the_users_own_client_is_not_redirected_either(kind, sdk, other):
    async with (
        redirecting(lambda path: other.url + "/messages") as (url, _),
        sdk(base_url=url, api_key="canary-own") as client,
    ):
        with pytest.raises(ModelError, match="redirects to another server"):
            await answer_of(kind("m", client=client))
    assert other.requests == []


async def test_a_redirect_within_the_server_is_followed(any_talk):
    async with redirecting(lambda path: None if path == "/new" else "/new") as (url, seen):
        with pytest.raises(ModelError, match="answered 401"):
            await answer_of(any_talk.adapter("m", base_url=url, api_key="canary-own"))
    first, second = seen
    assert (second.path, second.body, canaries(second.headers)) == ("/new", first.body, {"own"})


async def test_endless_redirects_fail(chat):
    async with redirecting(lambda path: path) as (url, _):
        with pytest.raises(ModelError, match="more than 20 times"):
            await answer_of(chat.adapter("m", base_url=url))


async def test_aisdk_keeps_each_vendors_key_from_other_servers(other):
    models = resolve_name("aisdk_models")
    assert await sent_by(models.compatible("m", base_url=other.url), other) == set()
    assert await sent_by(models.chat("m", env={"OPENAI_BASE_URL": other.url}), other) == set()
    named = {"env": {"DEEPSEEK_API_KEY": "canary-own"}, "headers": {"X-Own": "canary-mine"}}
    sent = await sent_by(models.compatible("m", base_url=other.url, **named), other)
    assert sent == {"own", "mine"}
    async with redirecting(lambda path: None) as (url, seen):
        with pytest.raises(ModelError, match="answered 401"):
            await answer_of(models.gateway("openai/m", base_url=url))
    assert canaries(seen[0].headers) == set()


@pytest.mark.parametrize("name", ["deepseek", "vercel", "openai", "anthropic"])
def test_aisdk_keeps_the_key_for_a_vendors_own_address(name, monkeypatch):
    ai = resolve_name("aisdk_models").ai
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    must_withhold_key = resolve_name("perdure.providers.aisdk.target:must_withhold_key")
    assert not must_withhold_key(ai.Model(id="m", provider=ai.get_provider(name)))
