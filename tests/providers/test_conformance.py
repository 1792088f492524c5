"""What every adapter must do, through its real SDK."""

import asyncio
import json
import socket
import traceback
from dataclasses import replace

import anthropic
import openai
import pytest

from perdure.protocol.content import Content
from perdure.protocol.messages import Message
from perdure.protocol.usage import Usage
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.testing import Fault, Raw, Reply, ScriptedProvider, ToolCall

LOOKUP = ToolSpec("lookup", "Look up.", {"type": "object", "properties": {}})
HI = [Message("user", "Hi")]
CALL = Message("assistant", Content.from_function_call("c", "lookup"))
PDF = Content.from_data(b"%PDF-1.7 canary", "application/pdf", name="a.pdf")
PNG = Content.from_data(b"\x89PNG canary", "image/png")
LINK = Content.from_uri("https://files.invalid/a.png", "image/png")


@pytest.fixture
def talk(any_talk):
    return any_talk


async def test_text_streams_and_usage_comes_once(talk):
    usage = Usage(
        input_token_count=9,
        output_token_count=4,
        total_token_count=13,
        cache_read_input_token_count=2,
        reasoning_output_token_count=1,
    )
    response = await talk.ask(Reply(["Hel", "lo"], usage=usage))
    assert [update.text for update in talk.updates if update.text] == ["Hel", "lo"]
    assert (response.usage, response.finish_reason) == (usage, "stop")
    assert len(response.messages[0].contents) == 1
    assert "Hello" in json.dumps(await talk.go_on(response))


async def test_request_has_instructions_tools_and_only_the_providers_options(talk):
    options = {"max_tokens": 77, "top_p": None, "model": "x:y", "retry": {}, "timeout": 1e-9}
    await talk.ask("Ok", instructions="Be brief \ud83d", tools=[LOOKUP], options=options)
    assert talk.sent["model"] == "m"
    assert [value for name, value in talk.sent.items() if name.startswith("max_")] == [77]
    assert not {"top_p", "retry", "timeout"} & talk.sent.keys()
    assert "Be brief \ufffd" in str(talk.sent)
    assert "Look up." in str(talk.sent["tools"])


async def test_calls_and_reasoning_go_back(talk):
    calls = [ToolCall("lookup", {"order": "7"}), ToolCall("lookup", "")]
    response = await talk.ask(Reply("Looking", calls, reasoning="Let me think"), tools=[LOOKUP])
    (message,) = response.messages
    assert response.finish_reason == "tool_calls"
    assert message.contents[0].text == "Let me think"
    assert [call.parse_arguments() for call in message.calls] == [{"order": "7"}, {}]
    assert "Let me think" in json.dumps(await talk.go_on(response))


async def test_reasoning_goes_to_no_other_server_or_api(talk, chat, responses):
    reply = Reply("Looking", [ToolCall("lookup")], reasoning="Private thought")
    response = await talk.ask(reply)
    other_api = chat if talk.adapter is responses.adapter else responses
    async with ScriptedProvider() as elsewhere:
        for other in (other_api, type(talk)(talk.adapter, elsewhere)):
            sent = json.dumps(await other.go_on(response))
            assert "Looking" in sent
            assert "Private thought" not in sent
            assert "encrypted" not in sent


async def test_repeated_call_ids_are_made_unique(talk):
    calls = [ToolCall("a", {"n": 1}, id="same"), ToolCall("a", {"n": 2}, id="same")]
    response = await talk.ask(Reply(calls=calls))
    first, second = response.messages[0].calls
    assert first.call_id == "same" != second.call_id
    assert second.parse_arguments() == {"n": 2}
    await talk.go_on(response)


async def test_arguments_cut_short_can_be_sent_back(talk):
    response = await talk.ask(Reply(calls=[ToolCall("a", '{"cut')], finish_reason="length"))
    assert response.finish_reason == "length"
    assert response.messages[0].calls[0].arguments == '{"cut'
    assert "cut" not in json.dumps(await talk.go_on(response))


async def test_reasoning_cut_short_is_not_sent_back_alone(talk):
    response = await talk.ask(Reply(reasoning="Hmm", finish_reason="length"))
    assert "Hmm" not in json.dumps(await talk.go_on(response))


async def test_refusal_is_marked(talk):
    response = await talk.ask(Reply(refusal="I won't"))
    (content,) = response.messages[0].contents
    assert (content.text, content.is_refusal) == ("I won't", True)
    assert "I won't" in json.dumps(await talk.go_on(response))


async def test_odd_characters_survive(talk):
    response = await talk.ask(Reply(["a\u2028\x85\x00", "\ud83d", "\ude00", "b\ud83d"]))
    assert response.text == "a\u2028\x85\x00😀b\ufffd"


async def test_input_that_cannot_be_sent_is_refused_not_dropped(talk):
    error = await talk.fail("Ok", Message("user", [{"type": "hologram"}]))
    assert (error.kind, talk.server.requests) == ("invalid_input", [])
    assert "hologram" in error.message


@pytest.mark.parametrize(
    ("reply", "kind", "status", "suggested"),
    [
        (Fault(429), "rate_limit", 429, True),
        (Fault(429, "insufficient_quota"), "quota", 429, False),
        (Fault(401), "auth", 401, None),
        (Fault(400, "context_length_exceeded"), "context_overflow", 400, False),
        (Fault(502, body="<html>Bad gateway</html>"), "provider", 502, True),
        (Reply("Hel", fault=Fault(500, "server_error")), "provider", 500, True),
        (Reply("Hel", fault=Fault(429, "insufficient_quota")), "quota", 429, False),
        (Reply("Hel", fault="cut"), "network", None, None),
        (Reply("Hel", fault="truncate"), "network", None, None),
        (Raw([]), "network", None, None),
        (Raw([b'data: {"type": "resp']), "network", None, None),
        (Raw([b"data: {oops\n\n"]), "network", None, None),
        (Raw([b'{"error": {"code": "rate_limit_exceeded"}}']), "rate_limit", 429, True),
        (Raw([b"<html>Sign in</html>"]), "provider", None, None),
    ],
)
async def test_failure_is_classified_after_one_request(talk, reply, kind, status, suggested):
    error = await talk.fail(reply)
    assert (error.kind, error.status, error.suggested) == (kind, status, suggested)
    assert len(talk.server.requests) == 1


async def test_headers_give_advice(talk):
    error = await talk.fail(Fault(400, headers={"Retry-After": "1.5", "X-Should-Retry": "true"}))
    assert (error.retry_after, error.suggested, error.replay_safety) == (1.5, True, "safe")


async def test_silence_is_a_timeout(talk):
    error = await talk.fail(Reply("Hel", fault="stall"), options={"idle_timeout": 0.05})
    assert error.kind == "timeout"


async def test_a_refused_connection_is_safe_to_replay(talk):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        talk.model = talk.adapter("m", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        error = await talk.fail("Ok")
    assert (error.kind, error.replay_safety) == ("network", "safe")


@pytest.mark.parametrize("in_stream", [False, True])
async def test_errors_show_no_secret(talk, in_stream):
    headers = {"X-Gateway": "Token gateway-canary"}
    provider = talk.adapter.provider
    sdk = {"openai": openai.AsyncOpenAI, "anthropic": anthropic.AsyncAnthropic}[provider]
    url = talk.server.env[f"{provider.upper()}_BASE_URL"]
    client = sdk(base_url=url, api_key=talk.key, default_headers=headers)
    talk.model = talk.adapter("m", client=client)
    fault = Fault(500, talk.key, f"Bad key {talk.key} or gateway-canary")
    error = await talk.fail(Reply("a", fault=fault) if in_stream else fault)
    assert "Bad key [redacted] or [redacted]" in error.message
    assert "canary" not in f"{traceback.format_exception(error)} {vars(error)} {talk.model!r}"
    assert len(talk.server.requests) == 1


async def test_settings_come_from_the_environment(talk, monkeypatch):
    talk.model = talk.adapter("m")
    prefix = talk.adapter.provider.upper()
    monkeypatch.setenv(f"{prefix}_BASE_URL", talk.server.url)
    monkeypatch.delenv(f"{prefix}_API_KEY", raising=False)
    assert (await talk.ask("No key needed")).text == "No key needed"
    monkeypatch.setenv(f"{prefix}_API_KEY", "pasted-key\n")
    await talk.ask("Ok")
    assert talk.server.requests[-1].headers["authorization"] == "Bearer pasted-key"


async def test_closing_the_stream_hangs_up(talk):
    talk.server.script = [Reply("Hel", fault="stall")]
    stream = talk.model.stream(ModelRequest(HI))
    await anext(stream)
    await stream.aclose()
    await talk.server.wait_for(lambda: talk.server.requests[0].disconnected)


async def test_the_connection_is_reused(talk, timings):
    timings.response_drain = 60
    await talk.ask("One")
    connections = set(talk.server._connections)
    await talk.ask("Two")
    assert len(connections) == 1
    assert set(talk.server._connections) == connections


async def test_many_streams_are_open_at_once(talk):
    hold = asyncio.Event()
    talk.server.script = lambda request: Reply("a b", hold=hold)

    async def text():
        return "".join([update.text async for update in talk.model.stream(ModelRequest(HI))])

    texts = asyncio.gather(*(text() for _ in range(120)))
    await talk.server.wait_for(lambda: len(talk.server.requests) == 120)
    hold.set()
    assert set(await texts) == {"a b"}


@pytest.mark.parametrize("file", [PDF, PNG, LINK], ids=["pdf", "image", "link"])
@pytest.mark.parametrize("returned", [False, True], ids=["input", "tool result"])
async def test_a_file_reaches_the_model_once(talk, file, returned):
    result = Message("tool", Content.from_function_result("c", ["See this", file]))
    await talk.ask("Ok", *([CALL, result] if returned else [Message("user", ["See this", file])]))
    sent = json.dumps(talk.sent)
    assert (sent.count(file.uri.rpartition(",")[2]), sent.count("See this")) == (1, 1)


def returning(file):
    return CALL, Message("tool", [{"type": "function_result", "call_id": "c", "items": [file]}])


@pytest.mark.parametrize(
    ("name", "media_type", "encoding"),
    [
        ("a.csv", "text/csv;charset=windows-1252", "cp1252"),
        ("a.eml", "message/rfc822", "utf-8"),
        ("a.sql", "application/sql", "utf-8"),
        ("a.sh", "application/x-sh", "utf-8"),
        ("a.svg", "image/svg+xml", "utf-8"),
        ("a.log", "application/octet-stream", "utf-8"),
        (None, "application/x-yaml", "utf-16"),
    ],
)
async def test_a_text_file_is_read_as_text(talk, name, media_type, encoding):
    file = Content.from_data("café".encode(encoding), media_type, name=name)
    await talk.ask("Ok", Message("user", file), *returning(file))
    sent = json.dumps(talk.sent, ensure_ascii=False)
    assert (sent.count("café"), "image" in sent) == (2, False)


@pytest.mark.parametrize("media_type", ["image/jpg", "IMAGE/JPEG", "application/octet-stream"])
async def test_an_image_goes_under_its_standard_type(talk, media_type):
    await talk.ask("Ok", Message("user", Content.from_data(b"x", media_type, name="a.jpg")))
    assert "image/jpeg" in json.dumps(talk.sent)


@pytest.mark.parametrize(
    ("file", "refusal", "note"),
    [
        (Content.from_data(b"1234", "application/octet-stream"), "type is unknown", "4 bytes"),
        (Content.from_data(b"\xe9", "text/plain"), "UTF-8", "Left out"),
        (Content.from_uri("https://files.invalid/a?canary", "audio/wav"), "audio/wav", "Left out"),
    ],
)
async def test_an_unfit_file_is_refused_in_input_and_noted_in_a_result(talk, file, refusal, note):
    error = await talk.fail("Ok", Message("user", file))
    assert (error.kind, talk.server.requests) == ("invalid_input", [])
    assert refusal in error.message
    await talk.ask("Ok", *returning(file))
    assert note in talk.server.requests[-1].tool_results[0]
    assert "canary" not in error.message + json.dumps(talk.sent)


async def test_a_demand_for_a_call_needs_tools_and_ends_with_its_result(talk):
    options = {"tool_choice": {"mode": "required", "required_function_name": "lookup"}}
    await talk.ask("Ok", tools=[LOOKUP], options=options)
    assert "lookup" in str(talk.sent["tool_choice"])
    await talk.ask("Ok", *returning(PNG), tools=[LOOKUP], options=options)
    assert "tool_choice" not in talk.sent
    await talk.ask("Ok", options=options | {"parallel_tool_calls": False})
    assert not {"tool_choice", "parallel_tool_calls"} & talk.sent.keys()


async def test_provider_data_reaches_only_the_provider_it_names(talk):
    data = {
        "openai": {"prompt_cache_breakpoint": {"mode": "explicit"}},
        "anthropic": {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
    }
    options = {"provider_options": {name: {"service_tier": f"tier-{name}"} for name in data}}
    text = Content.from_text("Long", additional_properties=data)
    await talk.ask("Ok", Message("user", text), options=options)
    sent = json.dumps(talk.sent)
    for name, mark in {"openai": '"explicit"', "anthropic": '"1h"'}.items():
        assert (mark in sent) == (f"tier-{name}" in sent) == (name == talk.adapter.provider)


@pytest.mark.parametrize("field", ["model", "tools", "base_url", "api_key"])
async def test_provider_options_cannot_redirect_a_request(talk, field):
    options = {"provider_options": {talk.adapter.provider: {field: "x"}}}
    error = await talk.fail("Ok", options=options)
    assert (error.kind, talk.server.requests) == ("invalid_input", [])


async def test_prompt_cache_retention_reaches_only_openai(talk):
    await talk.ask("Ok", options={"prompt_cache_retention": "in-memory"})
    if talk.adapter.provider == "openai":
        assert talk.sent["prompt_cache_retention"] == "in_memory"
    else:
        assert "memory" not in json.dumps(talk.sent)


async def test_a_conversation_changes_provider_and_comes_back(talk, chat, claude):
    other = chat if talk.adapter.provider == "anthropic" else claude
    history = []
    for speaker, name in [(talk, "mine"), (other, "theirs")]:
        call = ToolCall("lookup", {"by": name}, id=f"functions.{name}:0")
        response = await speaker.ask(Reply(name, [call], reasoning=f"thought-{name}"), *history)
        history += [
            *response.messages,
            Message("tool", Content.from_function_result(call.id, name)),
        ]
    assert "thought-mine" not in json.dumps(other.sent)
    await talk.ask("Done", *history)
    assert talk.server.requests[-1].tool_results == ["mine", "theirs"]
    assert "thought-mine" in json.dumps(talk.sent)
    assert "thought-theirs" not in json.dumps(talk.sent)


@pytest.mark.parametrize(
    "tool",
    [
        replace(LOOKUP, namespace="crm"),
        replace(LOOKUP, defer_loading=True),
        replace(LOOKUP, allowed_callers=("programmatic",)),
        {"type": "tool_search"},
        {"type": "programmatic_tool_calling"},
        {"type": "computer"},
    ],
)
async def test_responses_only_features_are_refused_elsewhere(talk, tool):
    if talk.adapter.api == "responses" and talk.adapter.native:
        tools = [tool, {"type": "tool_search"}, {"type": "programmatic_tool_calling"}]
        assert (await talk.ask("Ok", tools=tools)).text == "Ok"
    else:
        error = await talk.fail("Ok", tools=[tool])
        assert (error.kind, talk.server.requests) == ("invalid_input", [])
