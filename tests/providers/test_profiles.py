import json

import pytest
from pydantic import ValidationError

from perdure import Content, Message
from perdure.models import ModelRequest, OpenAIChatModel, Profile, ToolSpec
from perdure.protocol.options import merge_options
from perdure.providers.openai.options import for_responses
from perdure.providers.profile import profile_of
from perdure.providers.roles import alternate
from perdure.testing import Reply, ToolCall

SAMPLING = {"temperature", "top_p"}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [ToolSpec("count", "Count.", {"type": "object", "properties": {}})]
CALL = Message("assistant", [{"type": "function_call", "call_id": "c", "name": "count"}])
RESULT = Message("tool", [{"type": "function_result", "call_id": "c", "result": "3"}])


def use(talk, name="m", **profile):
    settings = {"base_url": talk.server.url, "api_key": talk.key}
    talk.model = talk.adapter(name, **settings, profile=Profile(**profile))


def notices(talk):
    return [update.event.message for update in talk.updates if update.event]


def file(data, media_type, name=None, **fields):
    content = Content.from_data(data, media_type)
    return content.model_copy(update={"name": name, **fields})


def enforced(talk):
    body = talk.sent
    holder = body.get("text") or body.get("output_config") or {}
    return (body.get("response_format") or holder.get("format") or {}).get("type")


def is_prompted(talk):
    request = talk.server.requests[-1]
    texts = [request.instructions or "", *(message.text for message in request.messages)]
    return any(json.dumps(SCHEMA) in text for text in texts)


@pytest.mark.parametrize(
    ("api", "model", "host", "field", "value"),
    [
        ("chat", "m", "localhost", "token_limit", "max_tokens"),
        ("chat", "gpt-oss-20b", "localhost", "token_limit", "max_tokens"),
        ("chat", "openai/o3-mini", "gateway", "token_limit", "max_completion_tokens"),
        ("chat", "gpt-5.4", "gateway", "token_limit", "max_completion_tokens"),
        ("chat", "mine", "a.cognitiveservices.azure.com", "token_limit", "max_completion_tokens"),
        ("chat", "mine", "a.services.ai.azure.com", "token_limit", "max_completion_tokens"),
        ("chat", "gpt-4o", "gateway", "structured_output", "native"),
        ("chat", "gpt-oss-20b", "localhost", "structured_output", "without_tools"),
        ("chat", "deepseek-chat", "api.deepseek.com", "structured_output", "json_object"),
        ("chat", "m", "api.mistral.ai", "unsupported_options", {"stream_options"}),
        ("chat", "Devstral-Small", "localhost", "alternating_roles", True),
        ("chat", "gemini-3-flash", "gateway", "schema_dialect", "gemini"),
        ("responses", "gpt-5.4", "api.openai.com", "unsupported_options", set()),
        ("anthropic", "qwen3", "localhost", "unsupported_options", set()),
        ("anthropic", "an-alias", "gateway", "unsupported_options", SAMPLING),
    ],
)
def test_defaults(api, model, host, field, value):
    assert getattr(profile_of(api, model, host), field) == value


@pytest.mark.parametrize(
    ("model", "takes"),
    [
        ("claude-3-5-haiku-latest", True),
        ("claude-sonnet-4-20250514", True),
        ("claude-haiku-4-5-20251001", True),
        ("us.anthropic.claude-opus-4-6-v1:0", True),
        ("anthropic/claude-sonnet-4.6", True),
        ("claude-opus-4-1@20250805", True),
        ("claude-opus-4-7", False),
        ("anthropic/claude-opus-4.7", False),
        ("claude-opus-4-10", False),
        ("claude-opus-5", False),
    ],
)
def test_only_older_claudes_take_sampling_options(model, takes):
    unsupported = profile_of("anthropic", model, "").unsupported_options
    assert unsupported == (set() if takes else SAMPLING)


def test_an_override_keeps_the_other_defaults():
    profile = profile_of("chat", "gemma-3", "", Profile(token_limit="max_completion_tokens"))
    assert (profile.token_limit, profile.alternating_roles) == ("max_completion_tokens", True)
    assert not profile_of("chat", "gemma-3", "", Profile(alternating_roles=False)).alternating_roles


def test_a_mistyped_profile_is_refused():
    with pytest.raises(ValidationError, match="alternate_roles"):
        Profile(alternate_roles=True)
    with pytest.raises(TypeError, match="must be a Profile, not dict"):
        OpenAIChatModel("m", profile={})


async def test_a_reasoning_model_gets_only_what_it_takes(chat):
    use(chat, "o3")
    options = {"temperature": 0, "max_tokens": 9, "effort": "low", "cache": False, "timeout": 5}
    await chat.ask("Ok", options=options)
    assert chat.sent["max_completion_tokens"] == 9
    first, second = notices(chat)
    assert "openai-chat:o3 doesn't take the option temperature" in first
    assert "effort" in second


@pytest.mark.parametrize(
    ("model", "options", "sent"),
    [
        ("claude-sonnet-4-6", {"temperature": 0}, {"temperature"}),
        ("claude-sonnet-4-6", {"top_p": 0.5}, {"top_p"}),
        ("claude-sonnet-4-6", {"temperature": 0, "top_p": 0.5}, {"temperature"}),
        ("claude-sonnet-4-6", {"temperature": 1.5}, set()),
        ("claude-sonnet-4-6", {"temperature": 0, "thinking": {"type": "adaptive"}}, set()),
        ("claude-opus-5", {"temperature": 0}, set()),
    ],
)
async def test_claudes_sampling_options_are_sent_or_reported(claude, model, options, sent):
    use(claude, model)
    await claude.ask("Ok", options=options)
    assert claude.sent.keys() & SAMPLING == sent
    assert len(notices(claude)) == len(options.keys() & SAMPLING - sent)
    version = claude.server.requests[-1].headers["anthropic-version"]
    assert (version == "2023-06-01") == bool(sent)


async def test_stream_options_can_be_removed(chat):
    use(chat, unsupported_options={"stream_options"})
    await chat.ask("Ok")
    assert "stream_options" not in chat.sent


def test_xai_is_asked_for_its_encrypted_reasoning():
    request = ModelRequest([], options={"include": ["other"]})
    fields = for_responses(request, profile_of("responses", "grok-4", "api.x.ai"))
    assert fields["include"] == ["other", "reasoning.encrypted_content"]


@pytest.mark.parametrize(
    ("mode", "asked", "native", "prompted"),
    [
        ("native", {"tools": TOOLS}, "json_schema", False),
        ("without_tools", {"tools": TOOLS}, None, True),
        ("without_tools", {}, "json_schema", True),
        (
            "without_tools",
            {"tools": TOOLS, "options": {"tool_choice": "none"}},
            "json_schema",
            True,
        ),
        ("prompt", {}, None, True),
    ],
)
async def test_structured_output_modes(any_talk, mode, asked, native, prompted):
    use(any_talk, structured_output=mode)
    await any_talk.ask("{}", output_schema=SCHEMA, **asked)
    assert (enforced(any_talk), is_prompted(any_talk)) == (native, prompted)


async def test_json_mode_is_sent_as_asked_or_in_place_of_a_schema(talk):
    use(talk, "gpt-4o")
    await talk.ask("{}", output_schema={"type": "object"})
    assert enforced(talk) == "json_object"
    use(talk, structured_output="json_object")
    await talk.ask("{}", output_schema=SCHEMA)
    assert enforced(talk) == "json_object"
    assert "integer" in json.dumps(talk.sent)


@pytest.mark.parametrize(
    ("field", "required", "limit"),
    [
        ({"type": "string"}, False, 24),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, True, 16),
    ],
)
async def test_a_schema_past_anthropics_limits_goes_by_prompt(claude, field, required, limit):
    use(claude, "claude-opus-5")
    for count, native in [(limit, "json_schema"), (limit + 1, None)]:
        fields = {f"f{n}": field for n in range(count)}
        schema = {"type": "object", "properties": fields, "required": [*fields] * required}
        await claude.ask("{}", output_schema=schema)
        assert enforced(claude) == native
        assert ("system" in claude.sent) == (not native)


async def test_tools_are_sent_in_the_servers_dialect(any_talk):
    either = {"anyOf": [{"properties": {name: {"type": "string"}}} for name in "ab"]}
    await any_talk.ask("Ok", tools=[ToolSpec("find", "Find.", either)])
    (tool,) = any_talk.sent["tools"]
    schema = tool.get("input_schema") or tool.get("function", tool)["parameters"]
    assert "anyOf" not in schema
    assert schema["properties"].keys() == {"a", "b"}


async def test_a_file_that_the_model_lacks_fails_only_as_new_input(chat):
    archive = file(b"PK", "application/zip", "a.zip")
    error = await chat.fail("Ok", Message("user", archive))
    assert error.kind == "invalid_input"
    assert "'a.zip': this model takes no application/zip" in error.message
    assert not chat.server.requests
    await chat.ask("Ok", Message("user", archive), inherited=2)
    assert "left out" in chat.server.requests[-1].user_texts[-1]
    result = Message("tool", [{"type": "function_result", "call_id": "c", "items": [archive]}])
    await chat.ask("Ok", CALL, result)
    assert "Left out" in chat.server.requests[-1].tool_results[0]


@pytest.mark.parametrize(("send_back", "is_sent"), [(("*",), True), ((), False)])
async def test_the_profile_says_what_goes_back(chat, send_back, is_sent):
    use(chat, send_back=send_back)
    body = await chat.go_on(await chat.ask(Reply(reasoning="Hm", calls=[ToolCall("count")])))
    assert ("reasoning_content" in body["messages"][1]) == is_sent


async def test_gemini_gets_a_placeholder_for_another_models_call(chat):
    use(chat, "gemini-3-flash")
    await chat.ask("Ok", CALL, RESULT)
    (call,) = chat.sent["messages"][1]["tool_calls"]
    assert call["extra_content"]["google"]["thought_signature"].startswith("skip_")


async def test_roles_alternate_where_the_template_demands_it(chat):
    history = [Message("user", "Again"), CALL, RESULT, Message("system", "Stop")]
    use(chat, "gemma-3", alternating_roles=False)
    assert "must alternate" in (await chat.fail("Ok", *history)).message
    use(chat, "gemma-3")
    await chat.ask("Ok", *history)
    assert chat.server.requests[-1].user_texts == ["Hi\n\nAgain", "Stop"]


@pytest.mark.parametrize(
    ("before", "after"),
    [("uu", "u"), ("ssua", "ua"), ("au", "uau"), ("uaa", "uaua"), ("ueu", "u"), ("ucru", "ucrau")],
)
def test_alternate(before, after):
    made = {
        "s": Message("system", "Rule"),
        "u": Message("user", "Hi"),
        "a": Message("assistant", "Yes"),
        "e": Message("assistant", []),
        "c": CALL,
        "r": RESULT,
    }
    request = alternate(ModelRequest([made[letter] for letter in before]))
    assert [message.role for message in request.messages] == [made[k].role for k in after]
    assert (request.instructions or "").count("Rule") == before.count("s")
    assert alternate(request) is request


async def test_the_ai_sdks_spelling_of_cache_control(claude):
    mark = {"anthropic": {"cacheControl": {"type": "ephemeral"}}}
    on_content = Message("user", Content.from_text("A", additional_properties=mark))
    on_message = Message("user", "B", additional_properties=mark)
    await claude.ask("Ok", on_content, on_message, options={"provider_options": mark})
    _, *marked = claude.sent["messages"][0]["content"]
    controls = [holder["cache_control"] for holder in (*marked, claude.sent)]
    assert controls == [{"type": "ephemeral"}] * 3


async def test_the_ai_sdks_spelling_of_cache_retention(talk):
    spelled = {"promptCacheRetention": "24h"}
    for options in (spelled, {"provider_options": {"openai": spelled}}):
        await talk.ask("Ok", options=options)
        assert talk.sent["prompt_cache_retention"] == "24h"
        assert "promptCacheRetention" not in talk.sent
    merged = merge_options({"prompt_cache_retention": "24h"}, {"promptCacheRetention": None})
    assert merged == {"prompt_cache_retention": None}


async def test_video_is_refused_as_input_and_left_out_of_a_result(talk):
    video = Content.from_uri("https://example.com/a", "video/mp4")
    assert "no video" in (await talk.fail("Ok", Message("user", video))).message
    result = Message("tool", [{"type": "function_result", "call_id": "c", "items": [video]}])
    await talk.ask("Ok", CALL, result)
    assert "no video" in talk.server.requests[-1].tool_results[0]


@pytest.mark.parametrize(
    ("model", "profile", "asked", "reason"),
    [
        ("o3", {"token_limit": "max_tokens"}, {"max_tokens": 9}, "'max_tokens' is not supported"),
        ("o3", {"unsupported_options": ()}, {"top_p": 0.5}, "'top_p' is not supported"),
        (
            "m",
            {},
            {"provider_options": {"openai": {"response_format": {"type": "json_object"}}}},
            "must contain the word 'json'",
        ),
    ],
)
async def test_the_fake_refuses_what_a_wrong_profile_sends(chat, model, profile, asked, reason):
    use(chat, model, **profile)
    assert reason in (await chat.fail("Ok", options=asked)).message


async def test_the_fake_refuses_other_files_than_pdfs_on_chat(chat):
    use(chat, file_types=("*/*",))
    archive = Message("user", file(b"PK", "application/zip", "a.zip"))
    assert "expected application/pdf" in (await chat.fail("Ok", archive)).message


async def test_the_fake_refuses_sampling_options_for_a_new_claude(claude):
    use(claude, "claude-opus-5", unsupported_options=())
    assert "deprecated" in (await claude.fail("Ok", options={"temperature": 0})).message
