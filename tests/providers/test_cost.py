"""From the usage that a provider reports to dollars, and to the size of the context."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure import Agent
from perdure.agents.prices import Prices, context_window
from perdure.protocol.usage import Billing
from perdure.providers.anthropic.stream import MessagesParser
from perdure.providers.usage import anthropic_usage, openai_usage
from perdure.testing import Raw, Reply, environment

OPUS, HAIKU, GPT = "anthropic:claude-opus-4-5", "anthropic:claude-haiku-4-5", "openai:gpt-5"
MILLION = 10**6


def tokens(read=0, written=0, **fields):
    return {"input_tokens": read, "output_tokens": written, **fields}


def cost(model, content, own=None, **options):
    receipt = Billing.found_in(content.additional_properties)
    dollars = Prices(own or {}).cost(model, content.usage_details, receipt, options)
    return dollars and pytest.approx(dollars)


def openai(usage, **response):
    [content] = openai_usage({"usage": usage, **response})
    return content


def context_size(content):
    return Billing.found_in(content.additional_properties).context_tokens


@pytest.mark.parametrize(("completion", "total"), [(100, 10_100), (9100, 10_100), (9100, None)])
def test_reasoning_is_billed_once_wherever_it_is_counted(completion, total):
    usage = {"prompt_tokens": 1000, "completion_tokens": completion, "total_tokens": total}
    content = openai(usage | {"completion_tokens_details": {"reasoning_tokens": 9000}})
    assert content.usage_details.output_token_count == 9100
    assert cost("m", content, {"m": {"input": 1, "output": 10}}) == 0.092


@pytest.mark.parametrize(
    ("stated", "dollars"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": {"request_cost": 0.4, "total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 1_497_500}, 0.00014975),
        ({"estimated_cost": 0.5}, 0.5),
        ({"cost": 0.1, "cost_details": {"upstream_inference_cost": 2}}, 0.1),
        ({"cost": 0.1, "cost_details": {"upstream_inference_cost": 2}, "is_byok": True}, 2.1),
        ({"cost": 0.1, "is_byok": True}, 10),
        *[({"cost": junk}, 10) for junk in (0, -1, "free", "nan", "inf", [], None)],
    ],
)
def test_a_stated_cost_wins_over_the_library_but_not_over_own_prices(stated, dollars):
    content = openai(tokens(written=MILLION, **stated))
    assert cost(GPT, content) == dollars
    assert cost(GPT, content, {GPT: {"input": 0, "output": 7}}) == 7


@pytest.mark.parametrize(
    ("asked", "served", "dollars"),
    [
        (None, None, 10),
        ("auto", "priority", 20),
        ("flex", "flex", 5),
        ("priority", "default", 10),
        ("priority", None, 20),
        (None, "never_seen", 10),
    ],
)
def test_the_tier_that_served_sets_the_price(asked, served, dollars):
    content = openai(tokens(written=MILLION), service_tier=served)
    assert cost(GPT, content, service_tier=asked) == dollars


@pytest.mark.parametrize(
    ("hourly", "asked", "listed", "own"),
    [
        (None, "5m", 0.625, 0.2),
        (None, "1h", 1, 0.3),
        (0, "1h", 0.625, 0.2),
        (40_000, None, 0.775, 0.24),
    ],
)
def test_caching_for_an_hour_costs_more(hourly, asked, listed, own):
    by_lifetime = {"ephemeral_1h_input_tokens": hourly}
    content = anthropic_usage(
        tokens(cache_creation_input_tokens=100_000, cache_creation=by_lifetime), {}
    )
    price = {"input": 1, "output": 1, "cache_write": 2, "cache_write_1h": 3}
    assert cost(OPUS, content, cache=asked) == listed
    assert cost(OPUS, content, {OPUS: price}, cache=asked) == own
    assert cost(GPT, content, cache=asked) == 0.125


def with_audio(read, heard, cached, stored, written, spoken):
    inputs = {"audio_tokens": heard, "cached_tokens": cached, "cache_write_tokens": stored}
    outputs = {"audio_tokens": spoken}
    return openai(tokens(read, written, input_tokens_details=inputs, output_tokens_details=outputs))


@pytest.mark.parametrize(
    ("model", "counts", "dollars"),
    [
        ("gpt-audio", (100_000, 100_000, 0, 0, 100, 0), 3.201),
        ("gpt-audio", (1000, 600, 0, 0, 1000, 900), 0.0788),
        ("gpt-realtime", (1000, 600, 600, 0, 0, 0), 0.01304),
    ],
)
def test_audio_has_its_own_price(model, counts, dollars):
    assert cost(f"openai-chat:{model}", with_audio(*counts)) == dollars


@settings(deadline=None)
@given(
    st.sampled_from(["gpt-audio", "gpt-realtime", "gemini-2.5-flash", "claude-opus-4-5"]),
    st.tuples(*[st.integers(0, 9)] * 6),
)
def test_counts_that_do_not_add_up_are_still_priced(model, counts):
    assert cost(f"openai-chat:{model}", with_audio(*counts)) is not None


@pytest.mark.parametrize(
    ("model", "dollars", "window"),
    [
        ("anthropic:us.anthropic.claude-opus-4-1-20250805-v1:0", 7.5, 200_000),
        ("anthropic:global.anthropic.claude-haiku-4-5-20251001-v1:0", 0.5, 200_000),
        ("openai-chat:bedrock/eu.anthropic.claude-haiku-4-5-20251001-v1:0", 0.55, 200_000),
        ("anthropic:claude-opus-4-1@20250805", 7.5, 200_000),
        ("anthropic:claude-opus-4@20250514", 7.5, 200_000),
        ("ollama:deepseek-r1", None, None),
    ],
)
def test_a_model_is_looked_up_where_it_is_served(model, dollars, window):
    assert cost(model, openai(tokens(written=100_000))) == dollars
    assert context_window(model) == window


def test_web_searches_have_a_fee():
    assert (
        cost(OPUS, anthropic_usage(tokens(server_tool_use={"web_search_requests": 3}), {})) == 0.03
    )
    calls = [{"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")]
    assert cost(GPT, openai(tokens(), output=calls)) == 0.01


def test_compaction_is_billed_but_is_no_part_of_the_context():
    iterations = [tokens(200, 10, type="message"), tokens(60_000, 400, type="compaction")]
    content = anthropic_usage(tokens(200, 10, iterations=iterations), {})
    assert (content.usage_details.total_token_count, context_size(content)) == (60_610, 210)
    assert cost(HAIKU, content) == 0.06225


@pytest.mark.parametrize(("advisor", "dollars"), [("claude-opus-4-5", 0.034), ("unlisted", 0.01)])
def test_an_advisor_is_billed_at_its_own_price(advisor, dollars):
    iterations = [
        tokens(1000, 100, type="message"),
        tokens(1000, 1000, type="advisor_message", model=advisor),
        tokens(2000, 100, type="message"),
    ]
    content = anthropic_usage(tokens(3000, 200, iterations=iterations), {})
    assert (content.usage_details.total_token_count, context_size(content)) == (5200, 2100)
    assert cost(HAIKU, content) == dollars


def test_without_iterations_the_context_of_a_hosted_tool_is_estimated():
    result = {"type": "code_execution_tool_result", "content": "x" * 3000}
    parser = MessagesParser("origin")
    for event in (
        {"type": "message_start", "message": {"usage": tokens(2000)}},
        {"type": "content_block_start", "index": 0, "content_block": result},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": tokens(300_000, 500),
        },
    ):
        parser.feed(json.dumps(event))
    content = parser.finish().contents[-1]
    assert content.usage_details.input_token_count == 300_000
    assert 3000 < context_size(content) < 4000


async def test_every_adapter_reads_what_sets_the_cost(any_talk):
    if any_talk.adapter.api == "anthropic":
        usage = tokens(5, 2, iterations=[tokens(90, 3, type="compaction")])
    else:
        usage = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 100, **tokens(5, 2)}
    used = (await any_talk.ask(Reply("Hi", usage=usage))).usage
    assert used.input_token_count + used.output_token_count == 100


async def test_a_run_pays_for_every_round_and_does_not_compact_for_them(temporal):
    usage = tokens(300_000, 30, iterations=[tokens(100_000, 10, type="message")] * 3)
    message = {"type": "message", "content": [{"type": "text", "text": "Done"}], "usage": usage}
    script = [Raw([json.dumps(message).encode()]), "Again"]
    async with environment([Agent("a", model=HAIKU)], script, temporal=temporal.client) as env:
        run = await env.client.agent("a").start("One", session="rounds")
        await run.result()
        assert (await run.status()).cost == pytest.approx(0.30015)
        assert (await env.client.agent("a").run("Two", session="rounds")).text == "Again"
        assert len(env.provider.requests) == 2


@pytest.mark.parametrize(
    ("lifetimes", "ttl", "times"),
    [
        ({"ttl_12h_tokens": 1000}, None, 2.5),
        ({"ttl_12h_tokens": 500, "ttl_30m_tokens": 500}, "12h", 1.875),
        ({"ttl_12h_tokens": 0}, "12h", 1.25),
        (None, "12h", 2.5),
        (None, None, 1.25),
    ],
)
def test_a_cache_write_is_priced_by_its_lifetime(lifetimes, ttl, times):
    model, options = "openai:gpt-6.1-terra", {"prompt_cache_options": {"ttl": ttl}}
    details = {"cache_write_tokens": 1000, "cache_write_tokens_details": lifetimes}
    written = openai(tokens(1000, input_tokens_details=details))
    plain = Prices({}).cost(model, openai(tokens(1000)).usage_details)
    assert cost(model, written, **options) == times * plain
    own = {"m": {"input": 1, "output": 1, "cache_write": 1.25, "cache_write_12h": 2.5}}
    assert cost("m", written, own, **options) == times / 1000
