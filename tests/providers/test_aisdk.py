"""What aisdk() does beyond the conformance suite, through the real AI SDK."""

import json

import aisdk_models
import openai
import pytest
from aisdk_models import ai
from pydantic import BaseModel

from perdure import Content, Message
from perdure.models import ToolSpec, aisdk
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events

LOOKUP = ToolSpec("lookup", "Look up.", {"type": "object", "properties": {}})
PDF = Content.from_file("JVBERi0=", name="a.pdf")
PNG = Content.from_file("data:image/png;base64,iVBORw==")
PDF_LINK = Content.from_file("http://127.0.0.1:1/a.pdf")
ALL = ["aisdk-responses", "aisdk-chat", "aisdk-anthropic"]


@pytest.fixture
def talk(any_talk):
    return any_talk


def over(*adapters):
    return pytest.mark.parametrize("any_talk", adapters, indirect=True)


def turn(call_id, result):
    call = Content.from_function_call(call_id, "lookup", "{}")
    return Message("assistant", call), Message(
        "tool", Content.from_function_result(call_id, result)
    )


class Order(BaseModel):
    status: str


async def test_a_run_retries_calls_a_tool_and_gives_a_value(rig):
    def lookup(order: str) -> list[Content | str]:
        """Look up."""
        return [f"Order {order} has shipped", PNG]

    script = [
        Fault(429),
        Reply("Look", fault="cut"),
        Reply(calls=[ToolCall("lookup", {"order": "7"})], reasoning="I should look"),
        '{"status": "shipped"}',
    ]
    model = aisdk_models.responses("m", rig.provider.url, "key")
    options = {"response_format": Order}
    support = await rig.serve(script, agent(lookup, model=model, default_options=options))
    stream = support.run(Message("user", ["Where is it?", PDF]), stream=True)
    updates = await collect(stream)
    response = await stream.get_final_response()
    assert response.value == {"status": "shipped"}
    assert [event.kind for event in events(updates, "retry")] == ["rate_limit", "network"]
    assert_folds_to(updates, response)
    assert len(rig.provider.requests) == 4
    sent = json.dumps(rig.provider.requests[-1].body)
    assert all(part in sent for part in ("encrypted_content", "has shipped", PNG.uri, PDF.uri))


@pytest.mark.parametrize("wrong", ["openai:gpt-5.4", None, {"api_key": "canary"}])
def test_only_a_model_is_wrapped(wrong):
    with pytest.raises(TypeError, match=rf"ai.get_model\(\), not {type(wrong).__name__}$"):
        aisdk(wrong)


@over(*ALL)
async def test_files_go_in_input_and_in_results(talk):
    notes = Content.from_data(b"# Notes", "text/markdown")
    await talk.ask("Ok", Message("user", [PDF, notes]), *turn("c1", ["See", PNG]))
    sent = json.dumps(talk.sent)
    assert all(part in sent for part in ("JVBERi0=", "# Notes", "iVBORw==", "See"))
    assert '"type": "url"' not in sent


@over("aisdk-chat")
async def test_chat_gets_a_results_files_after_all_results(talk):
    calls = Message("assistant", [Content.from_function_call(id, "lookup") for id in "ab"])
    await talk.ask("Ok", calls, turn("a", PNG)[1], turn("b", "ok")[1])
    assert [m["role"] for m in talk.sent["messages"][2:]] == ["tool", "tool", "user"]


@over("aisdk-responses", "aisdk-anthropic")
async def test_a_link_is_passed_on(talk):
    await talk.ask("Ok", Message("user", PDF_LINK), *turn("c1", PDF_LINK))
    assert json.dumps(talk.sent).count(f'url": "{PDF_LINK.uri}"') == 2


@over("aisdk-chat")
@pytest.mark.parametrize(
    ("content", "asked", "cause"),
    [
        (PDF_LINK, {}, "only images by URL"),
        (Content.from_hosted_file("file-1"), {}, "no file id"),
        (Content.from_data(b"x", "video/mp4"), {}, "video/mp4"),
        ("Hi", {"options": {"background": True}}, "background"),
        ("Hi", {"tools": [ToolSpec("a", "", {}, namespace="crm")]}, "namespace"),
        ("Hi", {"tools": [ToolSpec("a", "", {}, defer_loading=True)]}, "defer_loading"),
        ("Hi", {"tools": [{"type": "programmatic_tool_calling"}]}, "programmatic"),
        ("Hi", {"tools": [{"type": "computer_use_preview"}]}, "environment"),
        ("Hi", {"tools": [{"type": "web_search"}]}, "built-in tools"),
    ],
)
async def test_what_cannot_be_sent_is_refused(talk, content, asked, cause):
    error = await talk.fail("Ok", Message("user", content), **asked)
    assert (error.kind, talk.server.requests) == ("invalid_input", [])
    assert cause in error.message


@over(*ALL)
async def test_an_id_that_two_turns_used_is_made_unique(talk):
    await talk.ask("Ok", *turn("call_0", "first"), *turn("call_0", "second"))
    assert json.dumps(talk.sent).count('"call_0_again2"') == 2


@over(*ALL)
async def test_a_schema_is_sent_and_the_runtime_validates(talk):
    response = await talk.ask("Not JSON", output_schema=Order.model_json_schema())
    assert response.text == "Not JSON"
    assert '"required": ["status"]' in json.dumps(talk.sent)


@over("aisdk-responses")
@pytest.mark.parametrize(
    ("given", "own", "sent"),
    [
        ("in-memory", {}, "in_memory"),
        ("24h", {}, "24h"),
        (None, {}, None),
        ("24h", {"prompt_cache_retention": None}, None),
    ],
)
async def test_prompt_cache_retention(talk, given, own, sent):
    options = {"prompt_cache_retention": given, "provider_options": {"openai": own}}
    await talk.ask("Ok", options=options)
    assert talk.sent["prompt_cache_retention"] == sent


@over("aisdk-anthropic")
async def test_provider_data_stays_on_its_own_part(talk):
    cached = {"cache_control": {"type": "ephemeral"}}
    long = Content.from_text("Long", additional_properties={"anthropic": cached})
    await talk.ask("Ok", Message("user", ["Before", long, "After"]))
    assert talk.sent["messages"][0]["content"][1:] == [
        {"type": "text", "text": "Before"},
        {"type": "text", "text": "Long", **cached},
        {"type": "text", "text": "After"},
    ]


@over("aisdk-chat")
async def test_options_reach_only_the_provider_that_they_name(talk):
    talk.model = aisdk_models.compatible("m", talk.server.url)
    named = {"openai": {"foreign": 1}, "deepseek": {"service_tier": "auto"}}
    await talk.ask("Ok", options={"prompt_cache_retention": "24h", "provider_options": named})
    assert talk.sent["service_tier"] == "auto"
    assert not {"foreign", "prompt_cache_retention"} & talk.sent.keys()


@over("aisdk-responses")
async def test_a_hosted_call_goes_back_once(talk):
    item = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    response = await talk.ask(Reply("Found", items=[item]), tools=[{"type": "web_search"}])
    assert talk.sent["tools"] == [{"type": "web_search"}]
    assert (response.finish_reason, response.messages[0].calls) == ("stop", [])
    assert (await talk.go_on(response))["input"].count(item) == 1


@over("aisdk-responses")
async def test_the_users_client_and_params_are_used_and_left_alone(talk):
    headers = {"X-Gateway": "Token gateway-canary"}
    client = openai.AsyncOpenAI(base_url=talk.server.url, api_key=talk.key, default_headers=headers)
    params = ai.InferenceRequestParams(output=ai.OutputParams(max_tokens=77)).with_temperature(1)
    talk.model = aisdk_models.responses("m", talk.server.url, client=client, params=params)
    fault = Fault(500, message=f"Bad {talk.key} or gateway-canary")
    error = await talk.fail(fault, options={"temperature": 0})
    assert "Bad [redacted] or [redacted]" in error.message
    assert (talk.sent["max_output_tokens"], talk.sent["temperature"]) == (77, 0)
    assert (len(talk.server.requests), client.max_retries, client.is_closed()) == (1, 2, False)


@over("aisdk-responses")
async def test_a_missing_key_is_named(talk, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", talk.server.url.replace("http:", "https:"))
    talk.model = aisdk_models.responses("m")
    error = await talk.fail("Ok")
    assert error.kind == "auth"
    assert "OPENAI_API_KEY" in error.message


@over("aisdk-anthropic")
async def test_a_paused_turn_goes_on_with_its_hosted_call(talk):
    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"q": "a"}}
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    response = await talk.ask(Reply(items=[use], finish_reason="pause"), tools=tools)
    assert (response.finish_reason, talk.sent["tools"]) == ("pause", tools)
    await talk.ask("Found", *response.messages, tools=tools)
    assert talk.sent["messages"][-1]["content"] == [use]
