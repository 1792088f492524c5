"""What each vendor is sent so that it caches, judged by the scripted provider's caches."""

import json

import pytest

from perdure.models import Profile
from perdure.protocol.content import Content
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.providers.anthropic import request as anthropic_request
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.openai import chat_request
from perdure.providers.profile import profile_of
from perdure.testing import Fault

POLICY = "Follow the shop's policy. " * 400
POLICY_TOKENS = len(POLICY) // 4
TOOLS = [ToolSpec("f", "Do it.", {"type": "object"})]
CLAUDE, BEDROCK = "claude-sonnet-4-5", "us.anthropic.claude-opus-4-1-20250805-v1:0"
LONG = {"type": "ephemeral", "ttl": "1h"}


def use(talk, name=None, **settings):
    name = name or (CLAUDE if talk.adapter.api == "anthropic" else "gpt-6.2-sol")
    talk.model = talk.adapter(name, base_url=talk.server.url, api_key=talk.key, **settings)


async def ask(talk, *messages, extra=None, own=POLICY, refuse=lambda body: None, **request):
    """Return the usage of one call, whose instructions are the agent's `own` and the `extra`."""
    talk.server.script = lambda sent: refuse(json.dumps(sent.body)) or "Ok"
    instructions = "\n".join(filter(None, [own, extra]))
    messages = [Message("user", m) if isinstance(m, str) else m for m in messages]
    sent = ModelRequest(messages, instructions, shared_instructions=own, **request)
    return Fold([update async for update in talk.model.stream(sent)]).response().usage


def calls(count):
    ids = [f"c{n}" for n in range(count)]
    return [
        Message("assistant", [Content.from_function_call(one, "f") for one in ids]),
        *(Message("tool", Content.from_function_result(one, "ok")) for one in ids),
    ]


@pytest.mark.parametrize(
    ("api", "model", "host", "expected"),
    [
        ("anthropic", CLAUDE, "api.anthropic.com", "cache_control"),
        ("anthropic", BEDROCK, "proxy", "block_cache_control"),
        ("anthropic", "claude-opus-4@20250514", "proxy", "block_cache_control"),
        ("anthropic", CLAUDE, "aiplatform.googleapis.com", "block_cache_control"),
        ("anthropic", "anthropic.claude-3-haiku-20240307-v1:0", "proxy", "automatic"),
        ("chat", "anthropic/claude-opus-4.5", "openrouter.ai", "block_cache_control"),
        ("chat", CLAUDE, "proxy", "automatic"),
        ("chat", "openai/gpt-5.6-sol", "openrouter.ai", "breakpoints"),
        ("responses", "gpt-6-luna", "api.openai.com", "breakpoints"),
        ("responses", "gpt-5.5", "api.openai.com", "keyed"),
        ("responses", "gpt-5.5", "proxy", "automatic"),
        ("chat", "gpt-35-turbo", "shop.openai.azure.com", "automatic"),
        ("chat", "gpt-oss-20b", "localhost", "automatic"),
        ("gateway", "anthropic/claude-opus-4.5", "ai-gateway.vercel.sh", "cache_control"),
        ("custom", CLAUDE, "", "automatic"),
    ],
)
def test_how_each_server_caches(api, model, host, expected):
    assert profile_of(api, model, host).prompt_cache == expected


async def test_runs_with_their_own_instructions_read_the_agents(any_talk):
    use(any_talk)
    await ask(any_talk, "One", extra="For Ann.", tools=TOOLS)
    usage = await ask(any_talk, "Two", extra="For Bob.", tools=TOOLS)
    assert usage.cache_read_input_token_count >= POLICY_TOKENS
    assert any_talk.server.requests[-1].instructions == f"{POLICY}\nFor Bob."
    assert "instructions" not in any_talk.sent


async def test_a_schema_in_the_prompt_comes_before_a_runs_instructions(any_talk):
    use(any_talk, profile=Profile(structured_output="prompt"))
    schema = {"type": "object", "description": POLICY}
    await ask(any_talk, "One", extra="For Ann.", output_schema=schema)
    usage = await ask(any_talk, "Two", extra="For Bob.", output_schema=schema)
    assert usage.cache_read_input_token_count >= 2 * POLICY_TOKENS


async def test_a_step_with_many_calls_reads_the_step_before(any_talk):
    use(any_talk)
    await ask(any_talk, POLICY, tools=TOOLS)
    usage = await ask(any_talk, POLICY, *calls(15), tools=TOOLS)
    assert usage.cache_read_input_token_count >= 2 * POLICY_TOKENS


async def test_nothing_is_written_with_the_cache_off(any_talk):
    use(any_talk)
    usage = await ask(any_talk, "One", options={"cache": False})
    assert usage.cache_creation_input_token_count == 0


async def test_marks_that_a_server_refuses_are_left_out_from_then_on(any_talk):
    def refuse(body):
        for name in ("cache_control", "prompt_cache_breakpoint"):
            if name in body:
                return Fault(400, message=f"input.0.{name}: Extra inputs are not permitted")
        return None

    use(any_talk)
    await ask(any_talk, "One", refuse=refuse)
    await ask(any_talk, "Two", refuse=refuse)
    assert len(any_talk.server.requests) == 3


@pytest.mark.parametrize(
    "message",
    [
        "A maximum of 4 blocks with cache_control may be provided. Found 5.",
        "messages.0.content.1.cache_control: Extra inputs are not permitted",
        "messages.3.content.0.thinking.cache_control: Extra inputs are not permitted",
    ],
)
async def test_a_complaint_about_one_prompts_marks_leaves_other_prompts_cached(claude, message):
    def refuse(body):
        return "cache_control" in body and Fault(400, message=message)

    use(claude)
    await ask(claude, "One", refuse=refuse)
    usage = await ask(claude, "Two")
    assert usage.cache_creation_input_token_count >= POLICY_TOKENS


async def test_tools_are_read_although_the_instructions_differ(claude):
    use(claude)
    tools = [ToolSpec("f", POLICY, {"type": "object"})]
    await ask(claude, "One", own="It is noon.", tools=tools)
    usage = await ask(claude, "Two", own="It is night.", tools=tools)
    assert usage.cache_read_input_token_count >= POLICY_TOKENS


async def test_bedrock_is_sent_marks_only_on_blocks(claude):
    use(claude, BEDROCK)
    await ask(claude, POLICY, tools=TOOLS)
    usage = await ask(claude, POLICY, *calls(1), tools=TOOLS)
    assert usage.cache_read_input_token_count >= 2 * POLICY_TOKENS
    assert len(claude.server.requests) == 2 and "cache_control" not in claude.sent


async def test_a_proxy_that_refuses_the_top_level_mark_still_caches(claude):
    def refuse(body):
        is_refused = "cache_control" in json.loads(body)
        return is_refused and Fault(400, message="cache_control: Extra inputs are not permitted")

    use(claude)
    usage = await ask(claude, POLICY, refuse=refuse)
    assert usage.cache_creation_input_token_count >= 2 * POLICY_TOKENS


async def test_a_refused_hour_becomes_five_minutes(claude):
    def refuse(body):
        message = "system.0.cache_control.ttl: Extra inputs are not permitted"
        return '"ttl"' in body and Fault(400, message=message)

    use(claude, BEDROCK)
    usage = await ask(claude, "One", refuse=refuse, options={"cache": "1h"})
    assert usage.cache_creation_input_token_count >= POLICY_TOKENS


@pytest.mark.parametrize("is_top_level", [False, True])
def test_our_marks_last_as_long_as_a_callers_later_one(is_top_level):
    data = {"anthropic": {"cache_control": LONG}}
    message = Message("user", "Hi", additional_properties={} if is_top_level else data)
    options = {"provider_options": data} if is_top_level else {}
    request, profile = (
        ModelRequest([message], POLICY, options=options),
        Profile(prompt_cache="cache_control"),
    )
    body = json.loads(anthropic_request.encode(CLAUDE, request, "", profile, False))
    assert body["system"][0]["cache_control"] == LONG


async def test_claude_behind_a_router_has_marks_on_parts(any_talk):
    if any_talk.adapter.api != "chat":
        pytest.skip("routers take these marks on Chat Completions")
    use(any_talk, CLAUDE, profile=Profile(prompt_cache="block_cache_control"))
    await ask(any_talk, "One", *calls(2), extra="For Ann.", tools=TOOLS)
    counts = [str(message).count("cache_control") for message in any_talk.sent["messages"]]
    assert counts == [2, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("tool", "is_marked"),
    [
        (ToolSpec("f", "", {"properties": {"cache_control": {"type": "string"}}}), True),
        ({"type": "function", "function": {"name": "f"}, "cache_control": LONG}, False),
    ],
)
def test_only_a_callers_mark_turns_ours_off_behind_a_router(tool, is_marked):
    request = ModelRequest([Message("user", "Hi")], POLICY, tools=[tool])
    body = chat_request.encode(CLAUDE, request, "", Profile(prompt_cache="block_cache_control"))
    assert ("cache_control" in str(json.loads(body)["messages"])) == is_marked


async def test_a_key_follows_the_prompts_start_and_yields_to_a_callers(talk):
    use(talk, "gpt-5.4", profile=Profile(prompt_cache="keyed"))
    for extra in ("For Ann.", "For Bob."):
        await ask(talk, extra, extra=extra)
    await ask(talk, "Hi", own="Another agent.")
    await ask(talk, "Hi", options={"prompt_cache_key": "mine"})
    await ask(talk, "Hi", options={"user": "ann"})
    ann, bob, other, *given = [r.body.get("prompt_cache_key") for r in talk.server.requests]
    assert ann == bob != other and given == ["mine", None]


@pytest.mark.parametrize("name", ["anthropic/claude-opus-4.5", "openai/gpt-6.2-sol"])
def test_the_aisdk_gateway_is_asked_to_cache(name):
    pytest.importorskip("ai", reason="the AI SDK needs Python 3.12: run `make test-aisdk`")
    from perdure.providers.aisdk.breakpoints import with_breakpoints
    from perdure.providers.aisdk.target import Destination

    target = Destination("gateway", "vercel", "", profile_of("gateway", name, ""), "")
    built = json.dumps({"prompt": [{"role": "system", "content": "Own\nExtra"}]}).encode()
    request = ModelRequest([], "Own\nExtra", shared_instructions="Own")
    body = json.loads(with_breakpoints(built, request, target))
    if "claude" in name:
        assert body["providerOptions"] == {"gateway": {"caching": "auto"}}
    else:
        marked = [m["content"] for m in body["prompt"] if "promptCacheBreakpoint" in str(m)]
        assert marked == ["Own", "Extra"]
