"""Answers that only compatible servers send."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.openai.chat_stream import ChatParser
from perdure.testing import Raw

DONE = b"data: [DONE]\n\n"
N = '{"n":1}'
SAID = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Hi"}]}
COUNTS = {"prompt_tokens": 3, "completion_tokens": 2}


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def call(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def whole(finish=None, **message):
    return {"choices": [{"message": message, "finish_reason": finish}]}


def body(value, **format):
    return json.dumps(value, **format).encode()


def parsed(chunks):
    parser = ChatParser("origin")
    updates = [AgentResponseUpdate(contents=parser.feed(json.dumps(c))) for c in chunks]
    parser.feed("[DONE]")
    return Fold([*updates, parser.finish()]).response()


def calls_in(chunks):
    return [(c.name, c.parse_arguments()) for c in parsed(chunks).messages[0].calls]


ONE_CALL = {
    "name split": [call("ge", id="a"), call("t"), call(None, N)],
    "name grows": [call("ge", id="a"), call("get", N)],
    "name last": [call(None, N, id="a", index=0), call("get", index=0)],
    "id late": [call("get", index=0), call(None, N, id="a", index=0)],
    "new ids": [call("get", N[:3], id="a"), call("get", N[3:5], id="b"), call("", N[5:], id="c")],
    "index grows": [call("get", N[:3], id="a", index=0), call("get", N[3:], id="a", index=1)],
    "index as text": [call("get", index=0), call("get", N, index="0")],
    "cumulative": [call("get", N[:3], id="a"), call(None, N[:5]), call(None, N)],
    "sent twice": [call("get", N, id="a"), call("get", N, id="a")],
    "whole at the end": [call("get", N[:3]), call(None, N[3:]), call("get", N)],
    "empty first": [call("get", {}, id="a"), call("get", N[:3], id="a"), call(None, N[3:])],
    "empty last": [call("get", N, id="a"), call(None, "{}")],
    "quoted": [call("get", json.dumps(N))],
    "padding": [call(index=0), chunk(tool_calls=[None, {}]), call("get", N), call(index=1)],
    "not in a list": [chunk(tool_calls={"name": "get", "arguments": N})],
    "function_call": [chunk(function_call={"name": "get"}), chunk(function_call={"arguments": N})],
    "second choice": [{"choices": [{"delta": None}, *call("get", N)["choices"]]}],
    "in a message": [whole("stop", tool_calls=[{"function": {"name": "get", "arguments": N}}])],
}


@pytest.mark.parametrize("chunks", ONE_CALL.values(), ids=ONE_CALL)
def test_one_call_stays_one(chunks):
    assert calls_in(chunks) == [("get", {"n": 1})]


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([call("f", N), call("f", N)], [("f", {"n": 1})] * 2),
        ([call("f", id="a", index=0), call("f", id="b", index=0)], [("f", {})] * 2),
        ([call("f"), call("g", N)], [("f", {}), ("g", {"n": 1})]),
        ([call("f", {"n": 1}, id="a"), call(None, {"m": 2})], [("f", {"n": 1, "m": 2})]),
        ([call("f", '{"n":'), call(None, N), call(None, "}")], [("f", {"n": {"n": 1}})]),
    ],
)
def test_repairs_change_no_meaning(chunks, expected):
    assert calls_in(chunks) == expected


@pytest.mark.parametrize(
    "chunks",
    [
        [call("f", '{"m":'), call(None, N)],
        [call("f", '{"n":'), call(None, N), chunk("length")],
        [call("f", N), call(None, '{"n":2}')],
    ],
)
def test_broken_arguments_are_not_guessed(chunks):
    with pytest.raises(ValueError, match="not valid JSON"):
        calls_in(chunks)


@pytest.mark.slow
@given(
    st.lists(st.dictionaries(st.text("a{}"), st.text('{}"😀') | st.just({})), min_size=1),
    st.integers(1, 9),
    st.sampled_from([("id",), ("index",), ("id", "index")]),
    st.booleans(),
)
def test_calls_survive_any_split(arguments, size, marks, repeat):
    chunks = []
    for number, text in enumerate(map(json.dumps, arguments)):
        fields = {mark: {"id": f"c{number}", "index": number}[mark] for mark in marks}
        chunks.append(call("f", **fields))
        for start in range(0, len(text), size):
            piece = text[start : start + size]
            chunks.append(call("f", piece, **fields) if repeat else call(None, piece))
    assert calls_in(chunks) == [("f", value) for value in arguments]


@pytest.mark.parametrize(
    "chunks",
    [
        [{**chunk("stop"), "usage": COUNTS}, {"choices": None, "usage": {"prompt_tokens": 0}}],
        [{"choices": [{"finish_reason": "stop", "usage": COUNTS}]}],
        [{"x_groq": {"usage": COUNTS}}],
        [{"usage": {"input_tokens": "3", "output_tokens": 2.0, "total_tokens": "many"}}],
        [{"usage": {**COUNTS, "completion_tokens": 1}}, {"usage": {"completion_tokens": 2}}],
    ],
)
def test_usage_is_found(chunks):
    usage = parsed([chunk(content="Hi"), *chunks]).usage
    assert (usage.input_token_count, usage.output_token_count, usage.total_token_count) == (3, 2, 5)


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"reasoning_text": "Hm", "reasoning": {"effort": "low"}},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
    ],
)
def test_reasoning_is_found(delta):
    contents = parsed([chunk(**delta), chunk(content=[{"text": "Hi"}])]).messages[0].contents
    assert [(c.type, c.text) for c in contents] == [("text_reasoning", "Hm"), ("text", "Hi")]


async def test_signed_reasoning_goes_back_whole(chat):
    block, blob = (
        {"type": "reasoning.text", "index": 0},
        {"type": "reasoning.encrypted", "data": "x"},
    )
    pieces = [{**block, "text": "H"}, {**block, "text": "m", "signature": "sig"}, blob]
    chunks = [*(chunk(reasoning_details=[piece]) for piece in pieces), call("f"), DONE]
    sent = (await chat.go_on(await chat.ask(Raw(chunks))))["messages"][1]
    assert sent["reasoning_details"] == [{**block, "text": "Hm", "signature": "sig"}, blob]


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        (["eos_token"], "stop"),
        (["tool_calls"], "stop"),
        (["MAX_TOKENS"], "length"),
        (["length", "stop"], "length"),
        (["SAFETY"], "content_filter"),
    ],
)
def test_finish_reasons(reasons, expected):
    assert parsed([chunk(content="Hi"), *map(chunk, reasons)]).finish_reason == expected


@pytest.mark.parametrize(
    "chunks",
    [
        [
            b"\n \n",
            body(whole(content="Hi"), indent=2)[:9],
            body(whole(content="Hi"), indent=2)[9:],
        ],
        [body(chunk(content="Hi")), b"\n", body(chunk("stop"))],
        [b"data: %b\n" % body(chunk(content="Hi")), b"data: [DONE]\n"],
        [b"data: ping\n\ndata: null\n\n", {"choices": []}, chunk("stop", content="Hi")],
        [chunk(content="H"), whole("stop", content="Hi")],
        [{"choices": [{"text": "Hi"}]}, DONE],
    ],
    ids=["whole", "JSON lines", "no blank lines", "keep-alives", "message last", "text"],
)
async def test_chat_bodies(chat, chunks):
    response = await chat.ask(Raw(chunks))
    assert (response.text, response.finish_reason) == ("Hi", "stop")


@pytest.mark.parametrize(("tokens", "reason"), [(4, "stop"), (5, "length")])
async def test_a_whole_response_that_is_silent_about_its_limit(responses, tokens, reason):
    answer = {"object": "response", "output": [SAID], "usage": {"output_tokens": tokens}}
    response = await responses.ask(Raw([body(answer)]), options={"max_tokens": 5})
    assert (response.text, response.finish_reason) == ("Hi", reason)


@pytest.mark.parametrize("framed", [False, True], ids=["body", "event"])
@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"error": {"code": "insufficient_quota"}}, "quota"),
        ([{"error": {"code": 429}}], "rate_limit"),
        ({"code": "invalid_api_key", "message": "No"}, "auth"),
        ({"detail": "Too many input tokens"}, "context_overflow"),
        ({"object": "error", "message": "Prompt token count of 9 exceeds 8"}, "context_overflow"),
    ],
)
async def test_errors_in_a_200(responses, chat, error, kind, framed):
    raw = Raw([b"data: %b\n\n" % body(error) if framed else body(error)])
    assert [(await talk.fail(raw)).kind for talk in (responses, chat)] == [kind, kind]


@pytest.mark.parametrize(
    ("chunks", "words"),
    [
        ([chunk("null", content="Hi")], "ended before"),
        ([body(chunk(content="Hi"))], "ended before"),
        ([body(whole(content="Hi"))[:-3]], "not an event stream"),
        ([chunk("stop"), DONE], "the answer was empty"),
        ([chunk("tool_calls"), DONE], "no call"),
        ([chunk("MALFORMED_FUNCTION_CALL"), DONE], "malformed_function_call"),
    ],
)
async def test_chat_answers_that_do_not_pass_as_complete(chat, chunks, words):
    assert words in (await chat.fail(Raw(chunks))).message


async def test_a_response_with_nothing_in_it_is_flagged(responses):
    error = await responses.fail(Raw([{"type": "response.completed", "response": {}}]))
    assert error.code == "empty_answer"


def thinking(text, **fields):
    return chunk(thinking_blocks=[{"type": "thinking", "thinking": text, **fields}])


@pytest.mark.parametrize("beside_signature", ["", "Count."])
async def test_thinking_blocks_go_back_whole(chat, beside_signature):
    hidden = {"type": "redacted_thinking", "data": "opaque"}
    chunks = [
        *(thinking("Cou"), thinking("nt."), thinking(beside_signature, signature="one")),
        *(thinking("Again."), thinking("", signature="two"), chunk(thinking_blocks=[hidden])),
        chunk("stop", content="Three"),
    ]
    sent = await chat.go_on(await chat.ask(Raw([*chunks, DONE])))
    assert sent["messages"][1]["thinking_blocks"] == [
        {"type": "thinking", "thinking": "Count.", "signature": "one"},
        {"type": "thinking", "thinking": "Again.", "signature": "two"},
        hidden,
    ]


async def test_thinking_that_came_as_a_part_goes_back_as_one(chat):
    chat.model = chat.adapter("magistral", base_url=chat.server.url, api_key="key")
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]},
        {"type": "text", "text": "Three"},
    ]
    sent = await chat.go_on(await chat.ask(Raw([chunk("stop", content=parts), DONE])))
    assert sent["messages"][1] == {"role": "assistant", "content": parts}


def test_sources_that_every_chunk_lists_are_cited_once():
    urls = ["https://a.invalid", "https://b.invalid"]
    sources = {"citations": urls, "search_results": [{"url": urls[1], "title": "B"}]}
    response = parsed([chunk(content="Blue") | sources, chunk("stop", content="[2]") | sources])
    [text] = response.messages[0].contents
    assert [(note.url, note.title) for note in text.annotations] == [
        (urls[0], None),
        (urls[1], "B"),
    ]
