"""Clouds' clients, Ollama and proxies. All credentials are made up, and all servers are local."""

import base64
import json
import struct
import zlib

import anthropic
import httpx2
import openai
import pytest

from perdure import Content, Message
from perdure.models import AnthropicModel, OllamaModel, OpenAIChatModel, OpenAIResponsesModel
from perdure.providers.registry import resolve_model
from perdure.testing import Fault

SECRET = "cloud-canary-0123456789"


class Cloud(httpx2.AsyncBaseTransport):
    """Records a request in a cloud's form, and has the scripted provider answer it."""

    def __init__(self, server, path):
        self.url = server.url + path
        self.http = httpx2.AsyncClient(transport=self)

    async def handle_async_request(self, request):
        self.request, self.body = request, json.loads(await request.aread())
        body = {"model": "m", "stream": True, **self.body}
        body.pop("anthropic_version", None)
        async with httpx2.AsyncClient(trust_env=False) as direct:
            answer = await direct.post(self.url, json=body)
        content = answer.content
        if answer.is_success and request.url.path.endswith("invoke-with-response-stream"):
            lines = [line for line in content.splitlines() if line.startswith(b"data: ")]
            content = b"".join(aws_frame(line.removeprefix(b"data: ")) for line in lines)
        return httpx2.Response(answer.status_code, content=content)


def aws_frame(event):
    fields = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name, 7, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(event).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


async def check(talk, cloud, path):
    assert (await talk.ask("Hello there")).text == "Hello there"
    assert cloud.request.url.path == path
    error = await talk.fail(Fault(401, message=f"{SECRET} is not valid"))
    assert error.kind == "auth"
    assert SECRET not in error.message


@pytest.mark.parametrize(
    ("kind", "route", "path"),
    [
        (OpenAIChatModel, "/chat/completions", "/openai/deployments/mine/chat/completions"),
        (OpenAIResponsesModel, "/responses", "/openai/responses"),
    ],
)
async def test_azure(chat, server, kind, route, path):
    cloud = Cloud(server, route)
    client = openai.AsyncAzureOpenAI(
        azure_endpoint=server.url.removesuffix("/v1"),
        api_key=SECRET,
        api_version="2025-04-01",
        http_client=cloud.http,
    )
    chat.model = kind("mine", client=client)
    await check(chat, cloud, path)
    assert cloud.request.headers["api-key"] == SECRET


async def test_bedrock(claude, server):
    cloud = Cloud(server, "/messages")
    client = anthropic.AsyncAnthropicBedrock(
        base_url=server.url, api_key=SECRET, aws_region="here", http_client=cloud.http
    )
    claude.model = AnthropicModel("us.claude-v1:0", client=client)
    await check(claude, cloud, "/v1/model/us.claude-v1:0/invoke-with-response-stream")
    assert "model" not in cloud.body


async def test_vertex(claude, server):
    cloud = Cloud(server, "/messages")
    client = anthropic.AsyncAnthropicVertex(
        base_url=server.url, access_token=SECRET, region="r", project_id="p", http_client=cloud.http
    )
    claude.model = AnthropicModel("claude", client=client)
    path = "/v1/projects/p/locations/r/publishers/anthropic/models/claude:streamRawPredict"
    await check(claude, cloud, path)


async def test_ollama_has_its_own_settings_and_takes_no_pdf(chat, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.delenv("OLLAMA_BASE_URL", raising=False)
    monkeypatch.setenv("OLLAMA_HOST", httpx2.URL(server.url).netloc.decode())
    chat.model = resolve_model("ollama:qwen3:8b")
    await chat.ask("Ok")
    assert chat.sent["model"] == "qwen3:8b"
    assert SECRET not in str(server.requests[-1].headers)
    pdf = Message("user", Content.from_data(b"%PDF", "application/pdf"))
    assert "takes no application/pdf" in (await chat.fail("Ok", pdf)).message


@pytest.mark.parametrize(
    ("address", "url"),
    [("127.0.0.1", "http://127.0.0.1:11434/v1/"), ("http://127.0.0.1/v1/", "http://127.0.0.1/v1/")],
)
async def test_ollamas_address(monkeypatch, address, url):
    monkeypatch.delenv("OLLAMA_BASE_URL", raising=False)
    monkeypatch.setenv("OLLAMA_HOST", address)
    assert OllamaModel("m", api_key=address)._connect().base_url == url


@pytest.mark.parametrize("scheme", ["socks", "socks5"])
async def test_a_socks_variable_stops_no_direct_request(any_talk, server, monkeypatch, scheme):
    # A shared pool reads the variables when it is made.
    monkeypatch.setattr("perdure.providers.openai.models.shared_client._by_loop", {})
    monkeypatch.setattr("perdure.providers.anthropic.model.shared_client._by_loop", {})
    monkeypatch.setenv("all_proxy", f"{scheme}://{httpx2.URL(server.url).netloc.decode()}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (await any_talk.ask("Ok")).text == "Ok"
