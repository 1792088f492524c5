"""What Anthropic answers, and how that goes back to it."""

import json

import pytest

from perdure import Agent, tool
from perdure.protocol.messages import Message
from perdure.testing import Fault, Raw, Reply, ToolCall, environment

SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "a b"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"encrypted": "e"}]}
SOURCE = {"type": "web_search_result_location", "url": "https://a.invalid", "cited_text": "Blue"}
CITED = {"type": "text", "text": "it is blue", "citations": [SOURCE]}


async def test_a_turn_goes_back_as_it_came(claude):
    items = [
        {"type": "redacted_thinking", "data": "opaque"},
        SEARCH,
        FOUND,
        {"type": "hologram", "input": {"n": 1}, "depth": None},
        {"type": "text", "text": "They say "},
        CITED,
    ]
    response = await claude.ask(Reply(reasoning="", items=items))
    assert (response.text, response.finish_reason) == ("They say it is blue", "stop")
    (note,) = response.messages[0].contents[-1].annotations
    assert (note.url, note.snippet) == (SOURCE["url"], "Blue")
    assert [(span.start_index, span.end_index) for span in note.annotated_regions] == [(0, 10)]
    thinking, *rest = (await claude.go_on(response))["messages"][1]["content"]
    assert (thinking["type"], thinking["thinking"], rest) == ("thinking", "", items)


async def test_other_providers_get_only_the_text(claude, talk):
    response = await claude.ask(Reply(items=[SEARCH, FOUND, CITED]))
    sent = json.dumps(await talk.go_on(response))
    assert "it is blue" in sent
    assert "web_search" not in sent


async def test_unsigned_thinking_is_not_sent_back(claude):
    unsigned = {"type": "thinking", "thinking": "Hmm", "signature": ""}
    assert "Hmm" not in json.dumps(
        await claude.go_on(await claude.ask(Reply("A", items=[unsigned])))
    )
    assert len(claude.server.requests) == 2


async def test_thinking_that_a_new_prompt_invalidates_is_dropped_once(claude):
    claude.model = claude.adapter("claude-fable", base_url=claude.server.url, api_key="key")
    history = []
    for instructions, thought in [("Old", "first"), ("New", "second"), ("New", "third")]:
        reply = Reply("Ok", reasoning=thought)
        response = await claude.ask(reply, *history, instructions=instructions)
        history += [*response.messages, Message("user", "Go on")]
    assert len(claude.server.requests) == 4
    assert history[2].additional_properties["anthropic"]["thinking_dropped"]
    assert "first" not in json.dumps(claude.sent)
    assert "second" in json.dumps(claude.sent)


async def test_an_abandoned_pause_leaves_no_open_call(claude):
    paused = await claude.ask(Reply(items=[CITED, SEARCH], finish_reason="pause"))
    assert paused.finish_reason == "pause"
    assert (await claude.go_on(paused))["messages"][1]["content"] == [CITED]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("stop_sequence", "stop"),
        ("refusal", "content_filter"),
        ("model_context_window_exceeded", "length"),
    ],
)
async def test_stop_reasons(claude, theirs, ours):
    assert (await claude.ask(Reply("A", finish_reason=theirs))).finish_reason == ours


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Reply("Hel", fault=Fault(529)), 529),
        (Reply(calls=[ToolCall("f")], finish_reason="schema_enforcement_failed"), 500),
    ],
)
async def test_failures_inside_a_200_can_be_retried(claude, reply, status):
    error = await claude.fail(reply)
    assert (error.kind, error.status, error.suggested) == ("provider", status, True)


async def test_usage_counts_the_cache_and_searches(claude):
    raw = {
        "input_tokens": 1,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 300,
        "output_tokens": 5,
        "output_tokens_details": None,
        "server_tool_use": {"web_search_requests": 2},
    }
    usage = (await claude.ask(Reply("A", usage=raw))).usage
    assert (usage.input_token_count, usage.total_token_count) == (321, 326)
    assert (usage.cache_creation_input_token_count, usage.web_search_requests) == (300, 2)


async def test_a_run_goes_through_overload_a_pause_and_a_tool(temporal):
    @tool
    def lookup() -> str:
        """Look it up."""
        return "shipped"

    script = [
        Reply("Hel", fault=Fault(529)),
        Reply(items=[SEARCH], finish_reason="pause"),
        Reply(calls=[ToolCall("lookup")], reasoning="Ask", items=[FOUND]),
        "It has shipped.",
    ]
    agent = Agent("support", model="anthropic:claude", tools=[lookup])
    async with environment([agent], script, temporal=temporal.client) as env:
        response = await env.client.agent("support").run("Where is it?")
    assert response.text == "It has shipped."
    resumed, last = env.provider.requests[2:]
    assert resumed.body["messages"][-1] == {"role": "assistant", "content": [SEARCH]}
    assert last.tool_results == ["shipped"]


WHOLE = {
    "type": "message",
    "content": [
        {"type": "thinking", "thinking": "Hmm", "signature": "signed"},
        CITED,
        {"type": "tool_use", "id": "t1", "name": "count", "input": {"n": 1}},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 3, "output_tokens": 2},
}


@pytest.mark.parametrize(
    "events",
    [
        [json.dumps(WHOLE, indent=2).encode()],
        [{"type": "message_start", "message": WHOLE}, {"type": "message_stop"}],
    ],
    ids=["without a stream", "in message_start"],
)
async def test_a_message_that_comes_whole_is_read(claude, events):
    response = await claude.ask(Raw(events))
    thought, text, call = response.messages[0].contents
    assert (thought.text, thought.protected_data) == ("Hmm", "signed")
    assert (text.text, text.annotations[0].url) == ("it is blue", SOURCE["url"])
    assert (call.call_id, call.name, call.parse_arguments()) == ("t1", "count", {"n": 1})
    assert (response.finish_reason, response.usage.total_token_count) == ("tool_calls", 5)
