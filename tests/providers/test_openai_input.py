"""Files, provider data and prompt caching in both APIs' requests."""

import json

import pytest

from perdure.protocol.content import Content
from perdure.protocol.messages import Message
from perdure.testing import Reply, ToolCall

PDF, PNG = "data:application/pdf;base64,QQ==", "data:image/png;base64,QQ=="
WAV, LINK = "data:audio/wav;base64,QQ==", "https://files.example/a?signature=canary"
IMAGE = {"type": "input_image", "detail": "auto"}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
uri, hosted = Content.from_uri, Content.from_hosted_file

# A file, then its part on Responses and on Chat, or the words of the refusal.
FILES = [
    (
        uri(PDF),
        {"type": "input_file", "filename": "file.pdf", "file_data": PDF},
        {"type": "file", "file": {"filename": "file.pdf", "file_data": PDF}},
    ),
    (uri(LINK, "application/pdf"), {"type": "input_file", "file_url": LINK}, "only images by URL"),
    (
        hosted("file-1"),
        {"type": "input_file", "file_id": "file-1"},
        {"type": "file", "file": {"file_id": "file-1"}},
    ),
    (uri(PNG), {**IMAGE, "image_url": PNG}, {"type": "image_url", "image_url": {"url": PNG}}),
    (
        uri(LINK, "image/png", additional_properties={"openai": {"detail": "low"}}),
        {**IMAGE, "image_url": LINK, "detail": "low"},
        {"type": "image_url", "image_url": {"url": LINK, "detail": "low"}},
    ),
    (hosted("file-1", name="A.PNG"), {**IMAGE, "file_id": "file-1"}, "no image by file id"),
    (
        uri(WAV),
        {"type": "input_audio", "audio_url": WAV},
        {"type": "input_audio", "input_audio": {"data": "QQ==", "format": "wav"}},
    ),
    (uri(LINK, "audio/wav"), "no audio by URL", "only images by URL"),
]


@pytest.fixture(params=["responses", "chat"])
def talk(request, responses, chat):
    return chat if request.param == "chat" else responses


def listed(talk):
    return talk.sent.get("input") or talk.sent["messages"]


def turn(*results):
    calls = [Content.from_function_call(f"c{n}", "f") for n in range(len(results))]
    answers = [Content.from_function_result(f"c{n}", value) for n, value in enumerate(results)]
    return [Message("assistant", calls), *(Message("tool", answer) for answer in answers)]


@pytest.mark.parametrize("returned", [False, True], ids=["input", "tool result"])
@pytest.mark.parametrize(("file", "on_responses", "on_chat"), FILES)
async def test_files(talk, file, on_responses, on_chat, returned):
    # The Responses API takes audio in a message as Chat Completions does.
    is_spoken = file.media_type == "audio/wav" and file.type == "data" and not returned
    expected = on_chat if "chat" in talk.model.name or is_spoken else on_responses
    contents = [Content.from_text("See"), file]
    history = turn(contents) if returned else [Message("user", contents)]
    if isinstance(expected, str) and returned:
        await talk.ask("Ok", *history)
        (result,) = talk.server.requests[-1].tool_results
        assert "[Left out: " in result and expected in result
        assert "canary" not in json.dumps(talk.sent)
    elif isinstance(expected, str):
        error = await talk.fail("Ok", *history)
        assert (error.kind, talk.server.requests) == ("invalid_input", [])
        assert expected in error.message
        assert "canary" not in error.message
    else:
        await talk.ask("Ok", *history)
        last = listed(talk)[-1]
        assert (last.get("output") or last["content"])[1:] == [expected]


async def test_chat_puts_returned_files_after_the_turns_last_result(chat):
    await chat.ask("Ok", *turn(uri(PNG), "plain"), Message("user", "Well?"))
    assert [m["role"] for m in listed(chat)[2:]] == ["tool", "tool", "user", "user"]
    assert "c0" in listed(chat)[4]["content"][0]["text"]
    assert listed(chat)[5]["content"] == "Well?"


async def test_provider_data_reaches_only_its_provider_and_replaces_nothing(talk):
    def data(**fields):
        return {"additional_properties": {"openai": fields, "anthropic": {"foreign": 1}}}

    text = Content.from_text("Long", **data(**BREAKPOINT, text="swapped"))
    options = {"provider_options": {"anthropic": {"foreign": 1}}}
    await talk.ask("Ok", Message("user", text, **data(name="ada", role="system")), options=options)
    sent = listed(talk)[-1]
    assert (sent["role"], sent["name"]) == ("user", "ada")
    assert sent["content"][0].items() >= {**BREAKPOINT, "text": "Long"}.items()
    assert "foreign" not in json.dumps(talk.sent)


async def test_another_providers_turn_keeps_only_its_text_and_calls(talk):
    long_id = "toolu_" + "x" * 80
    foreign = [
        Content.from_text_reasoning("foreign", protected_data="foreign"),
        Content.from_function_call("s", "foreign", hosted=True),
        Content.from_function_result("s", "foreign"),
        Content.from_text("Looking"),
        Content.from_function_call(long_id, "made.up"),
    ]
    result = Message("tool", Content.from_function_result(long_id, "ok"))
    await talk.ask("Ok", Message("assistant", foreign), result)
    assert "foreign" not in json.dumps(talk.sent)
    said = talk.server.requests[-1].messages[1]
    assert (said.text, said.calls[0].name) == ("Looking", "made_up")
    assert len(said.calls[0].id) <= 40


async def test_reasoning_goes_to_no_other_model_on_the_same_server(talk):
    response = await talk.ask(Reply(calls=[ToolCall("f")], reasoning="private"))
    talk.model = talk.adapter("other", base_url=talk.server.url)
    assert "private" not in json.dumps(await talk.go_on(response))


@pytest.mark.parametrize(
    "fields",
    [
        *({name: "canary"} for name in ("model", "input", "messages", "stream", "tools", "n")),
        *({name: "canary"} for name in ("base_url", "api_base", "apiKey", "extra_headers")),
        {"fallbacks": [{"api_key": "canary"}]},
    ],
)
async def test_provider_options_that_are_not_the_callers_to_set(talk, fields):
    error = await talk.fail("Ok", options={"provider_options": {"openai": fields}})
    assert (error.kind, talk.server.requests) == ("invalid_input", [])
    assert "provider_options.openai" in error.message
    assert "canary" not in error.message


async def test_provider_options_win_and_merge(talk):
    own = {"temperature": 0.9, "prompt_cache_options": {"ttl": "12h"}, "metadata": {"url": "a"}}
    options = {"temperature": 0.1, "prompt_cache_options": {"mode": "explicit"}}
    options |= {"prompt_cache_key": "k", "provider_options": {"openai": own}}
    await talk.ask("Ok", options=options)
    merged = {"prompt_cache_options": {"mode": "explicit", "ttl": "12h"}, "prompt_cache_key": "k"}
    assert talk.sent.items() >= (own | merged).items()
    assert "prompt_cache_retention" not in talk.sent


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
