"""Hosted tools and citations: the content that they become, and the way back."""

import json

import pytest

from perdure import Content, Message
from perdure.providers.model import ModelRequest
from perdure.providers.openai import chat_request, responses_request
from perdure.providers.profile import Profile
from perdure.testing import Raw, Reply

PIXELS = "aW1hZ2U="
MCP = {"id": "m", "name": "find", "server_label": "wiki", "arguments": '{"q":1}'}
ITEMS = [
    (
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        [Content.from_function_call("w", "web_search", {"query": "q"}, hosted=True)],
    ),
    (
        {"type": "file_search_call", "id": "f", "queries": ["q"], "results": None},
        [Content.from_function_call("f", "file_search", {"queries": ["q"]}, hosted=True)],
    ),
    (
        {
            "type": "code_interpreter_call",
            "id": "c",
            "code": "plot()",
            "outputs": [
                {"type": "logs", "logs": "ok"},
                {"type": "image", "url": f"data:image/png;base64,{PIXELS}"},
            ],
        },
        [
            Content.from_code_interpreter_tool_call("c", [Content.from_text("plot()")]),
            Content.from_code_interpreter_tool_result(
                "c", [Content.from_text("ok"), Content.from_data(b"image", "image/png")]
            ),
        ],
    ),
    (
        {"type": "image_generation_call", "id": "i", "result": PIXELS, "output_format": "webp"},
        [
            Content.from_image_generation_tool_call("i"),
            Content.from_image_generation_tool_result(
                "i", [Content.from_data(b"image", "image/webp")]
            ),
        ],
    ),
    (
        {"type": "mcp_call", **MCP, "output": None, "error": {"message": "down"}},
        [
            Content.from_mcp_server_tool_call("m", "find", server_name="wiki", arguments='{"q":1}'),
            Content.from_mcp_server_tool_result("m", exception="down"),
        ],
    ),
    (
        {"type": "mcp_approval_request", **MCP},
        [
            Content.from_function_approval_request(
                "m",
                Content.from_function_call("m", "find", '{"q":1}', hosted=True, server_name="wiki"),
            )
        ],
    ),
    (
        {"type": "oauth_consent_request", "id": "o", "consent_link": "https://example.com"},
        [Content.from_oauth_consent_request("https://example.com", id="o")],
    ),
    (
        {"type": "shell_call", "id": "s", "call_id": "c", "action": {"commands": ["ls"]}},
        [Content.from_shell_tool_call("c", ["ls"])],
    ),
    (
        {
            "type": "shell_call_output",
            "call_id": "c",
            "output": [{"stdout": "a", "stderr": "", "outcome": {"type": "timeout"}}],
        },
        [
            Content.from_shell_tool_result(
                "c", [Content.from_shell_command_output("a", timed_out=True)]
            )
        ],
    ),
    ({"type": "shell_call", "id": "s", "shape": "new"}, [{"type": "openai.shell_call"}]),
    ({"type": "teleport_call", "id": "t"}, [{"type": "openai.teleport_call"}]),
]
LINK = {"url": "https://example.com", "title": "Example", "start_index": 0, "end_index": 5}
FILE = {"type": "file_citation", "file_id": "f", "filename": "a.pdf", "index": 2}
CITING = {
    "type": "message",
    "id": "msg",
    "role": "assistant",
    "content": [
        {"type": "output_text", "text": "😀 ", "annotations": [FILE]},
        {
            "type": "output_text",
            "text": "Paris.",
            "annotations": [{"type": "url_citation", **LINK}],
        },
    ],
}


def answer(item, *events):
    return Raw([*events, {"type": "response.completed", "response": {"output": [item]}}])


def sent(message):
    origin = message.additional_properties.get("openai", {}).get("origin", "")
    return json.loads(responses_request.encode("m", ModelRequest([message]), origin, Profile()))[
        "input"
    ]


def regions(content):
    spans = (span for note in content.annotations for span in note.annotated_regions)
    return [(span.start_index, span.end_index) for span in spans]


@pytest.mark.parametrize(("item", "expected"), ITEMS, ids=[item["type"] for item, _ in ITEMS])
async def test_an_item_becomes_content_and_loses_nothing(responses, item, expected):
    response = await responses.ask(answer(item))
    (message,) = response.messages
    bare = [c.model_copy(update={"additional_properties": {}}) for c in message.contents]
    assert bare == Message("assistant", expected).contents
    assert (message.calls, response.finish_reason) == ([], "stop")
    assert message.to_json().count(PIXELS.encode()) <= 1
    assert sent(message) == [item]


@pytest.mark.parametrize("streamed", ["", "😀 Pa", "😀 Paris."])
async def test_citations_point_into_the_joined_text(responses, streamed):
    delta = {"type": "response.output_text.delta", "item_id": "msg", "delta": streamed}
    (message,) = (await responses.ask(answer(CITING, delta))).messages
    (content,) = message.contents
    assert (content.text, regions(content)) == ("😀 Paris.", [(2, 2), (2, 7)])
    assert [(n.title, n.file_id, n.url) for n in content.annotations] == [
        ("a.pdf", "f", None),
        ("Example", None, LINK["url"]),
    ]
    assert sent(message) == [CITING]


async def test_chat_citations(chat):
    notes = [
        {"type": "url_citation", "url_citation": LINK | odd} for odd in ({}, {"end_index": -1})
    ]
    deltas = [{"content": "Par"}, {"content": "is.", "annotations": notes}]
    response = await chat.ask(
        Raw([*({"choices": [{"delta": d}]} for d in deltas), b"data: [DONE]\n\n"])
    )
    (content,) = response.messages[0].contents
    assert (content.text, regions(content), len(content.annotations)) == ("Paris.", [(0, 5)], 2)


def decision(hosted):
    call = Content.from_function_call("m", "find", hosted=hosted)
    return Message("tool", Content.from_function_approval_response(False, "m", call, reason="no"))


def test_only_decisions_on_hosted_calls_are_for_the_provider():
    chat = chat_request.encode("m", ModelRequest([decision(hosted=False)]), "", Profile())
    assert sent(decision(hosted=False)) == json.loads(chat)["messages"] == []
    assert sent(decision(hosted=True)) == [
        {
            "type": "mcp_approval_response",
            "approval_request_id": "m",
            "approve": False,
            "reason": "no",
        }
    ]


async def test_a_failed_image_goes_back_as_a_note(responses):
    failed = {"type": "image_generation_call", "id": "i", "error": {"message": "Blocked"}}
    response = await responses.ask(Reply("Sorry", reasoning="Draw", items=[failed]))
    _, note, said, _ = (await responses.go_on(response))["input"]
    assert "Blocked" in note["content"]
    assert "id" not in said


@pytest.mark.parametrize("streamed", [True, False])
async def test_reasoning_items_that_share_an_id_are_all_kept(responses, streamed):
    thoughts = [
        {
            "type": "reasoning",
            "id": "rs",
            "summary": [{"type": "summary_text", "text": text}],
            "encrypted_content": text * 2,
        }
        for text in "ab"
    ]
    items = [thoughts[0], ITEMS[0][0], thoughts[1], CITING]
    whole = Raw([{"type": "response.completed", "response": {"output": items}}])
    responses.model = responses.adapter("grok-4", base_url=responses.server.url)
    response = await responses.ask(Reply(items=items) if streamed else whole)
    assert (await responses.go_on(response))["input"][1:-1] == items


@pytest.mark.parametrize(
    ("status", "tokens", "reason"),
    [("completed", 4, "stop"), ("completed", 5, "length"), ("incomplete", 4, "length")],
)
async def test_a_cut_off_answer_that_is_reported_as_completed(responses, status, tokens, reason):
    output = [{**CITING, "status": status}]
    ended = {"output": output, "max_output_tokens": 5, "usage": {"output_tokens": tokens}}
    reply = Raw([{"type": "response.completed", "response": ended}])
    assert (await responses.ask(reply, options={"max_tokens": 5})).finish_reason == reason


def test_a_past_answer_names_its_type_as_llama_cpp_requires():
    request = ModelRequest(messages=[Message("user", "Hi"), Message("assistant", "Hello.")])
    body = json.loads(responses_request.encode("m", request, "origin", Profile()))
    assert body["input"][1] == {"type": "message", "role": "assistant", "content": "Hello."}
