"""What Anthropic is sent. The scripted provider refuses what the API would."""

import json
import subprocess
import sys

import pytest
from pydantic import BaseModel, Field

from perdure.protocol.content import Content
from perdure.protocol.messages import Message
from perdure.providers.model import ToolSpec

TOOLS = [ToolSpec("f", "Do it.", {})]
SHORT, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}


def data(**fields):
    return {"additional_properties": {"anthropic": fields}}


def blocks(claude):
    return [block for message in claude.sent["messages"] for block in message["content"]]


def exchange(call_id, result="ok", **fields):
    return [
        Message("assistant", ["", " \n", Content.from_function_call(call_id, "f")]),
        Message("tool", Content.from_function_result(call_id, result, **fields)),
    ]


async def test_options(claude):
    options = {
        "temperature": 0.5,
        "stop": "END",
        "user": "u",
        "effort": "low",
        "thinking": {"type": "enabled", "budget_tokens": 40_000},
        "betas": ["a-1", " b-2"],
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }
    await claude.ask("Ok", tools=TOOLS, options=options)
    assert claude.sent["stop_sequences"] == ["END"]
    assert claude.sent["metadata"] == {"user_id": "u"}
    assert claude.sent["output_config"] == {"effort": "low"}
    assert claude.sent["thinking"] == options["thinking"]
    assert claude.sent["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    assert claude.server.requests[-1].headers["anthropic-beta"] == "a-1,b-2"
    await claude.ask("Ok", *exchange("c"), tools=TOOLS, options=options)
    assert claude.sent["tool_choice"]["type"] == "auto"
    assert "betas" in (await claude.fail("Ok", options={"betas": ["a\nb"]})).message


@pytest.mark.parametrize(
    ("cache", "marks", "kept", "automatic"),
    [
        (None, [], [], SHORT),
        (False, [SHORT], [0], None),
        ("1h", [LONG], [0], LONG),
        ("1h", [SHORT], [0], SHORT),
        (None, [SHORT, LONG], [1], SHORT),
        (None, [SHORT] * 6, [2, 3, 4, 5], None),
    ],
)
async def test_breakpoints_stay_within_the_rules(claude, cache, marks, kept, automatic):
    marked = [Message("user", str(n), **data(cache_control=m)) for n, m in enumerate(marks)]
    await claude.ask("Ok", *marked, Message("user", "Last"), options={"cache": cache})
    assert [int(block["text"]) for block in blocks(claude) if "cache_control" in block] == kept
    assert claude.sent.get("cache_control") == automatic


async def test_calls_of_other_providers_are_made_valid(claude):
    history = [*exchange("a.0", "one"), *exchange("a:0", ""), *exchange("a.0", "", exception="E")]
    history.insert(1, Message("user", "Wait"))
    await claude.ask("Ok", *history, Message("assistant", ""), Message("user", " "))
    request = claude.server.requests[-1]
    assert request.tool_results == ["one", "", "The tool failed."]
    assert request.user_texts == ["Hi", "Wait", "(empty)"]


async def test_a_later_system_message_keeps_its_place(claude):
    history = [Message("assistant", "Hello"), Message("system", "Now in French")]
    await claude.ask("Ok", *history, instructions="Be brief")
    request = claude.server.requests[-1]
    assert (request.instructions, request.user_texts) == ("Be brief", ["Hi", "Now in French"])


@pytest.mark.parametrize(
    ("file", "kind", "source"),
    [
        (Content.from_hosted_file("f1"), "document", {"type": "file", "file_id": "f1"}),
        (Content.from_hosted_file("f1", name="A.PNG"), "image", {"type": "file"}),
        (Content.from_file("https://files.invalid/a.pdf"), "document", {"type": "url"}),
        (Content.from_data("é,1".encode("utf-8-sig"), "text/csv"), "document", {"data": "é,1"}),
        (Content.from_data("é,1".encode("utf-16"), "text/csv"), "document", {"data": "é,1"}),
        (Content.from_data(b"\xe9", "text/csv;charset=windows-1252"), "document", {"data": "é"}),
        *(
            (Content.from_data(b"<a/>", kind), "document", {"data": "<a/>"})
            for kind in ("message/rfc822", "application/sql", "application/x-sh", "image/svg+xml")
        ),
    ],
)
async def test_files(claude, file, kind, source):
    await claude.ask("Ok", *exchange("c", file), Message("user", file))
    *_, result, given = blocks(claude)
    assert result["content"] == [given]
    assert given["type"] == kind
    assert source.items() <= given["source"].items()


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (Content.from_data(b"x", "audio/wav"), "audio/wav"),
        (Content.from_data(b"\xe9", "text/plain"), "UTF-8"),
        (Content.from_file("https://files.invalid/a.csv"), "link to text/csv"),
    ],
)
async def test_other_files_are_refused_in_input_and_described_in_a_result(claude, file, cause):
    error = await claude.fail("Ok", Message("user", file))
    assert (error.kind, claude.server.requests) == ("invalid_input", [])
    assert cause in error.message
    await claude.ask("Ok", *exchange("c", file))
    assert cause in claude.server.requests[-1].tool_results[0]


class Flat(BaseModel):
    count: int = Field(ge=1)


class Tree(BaseModel):
    children: list["Tree"]


class Map(BaseModel):
    counts: dict[str, int]


@pytest.mark.parametrize(
    ("shape", "cited", "enforced"),
    [(Flat, False, True), (Flat, True, False), (Tree, False, False), (Map, False, False)],
)
async def test_a_schema_is_enforced_or_else_described(claude, shape, cited, enforced):
    schema = shape.model_json_schema()
    file = Content.from_hosted_file("f1", **data(citations={"enabled": cited}))
    await claude.ask("{}", Message("user", file), output_schema=schema)
    if enforced:
        assert claude.sent["output_config"]["format"]["schema"]["additionalProperties"] is False
    else:
        assert "output_config" not in claude.sent
        assert json.dumps(schema) in claude.server.requests[-1].instructions


@pytest.mark.slow
def test_a_missing_extra_is_named():
    code = (
        "import sys; sys.modules['anthropic'] = None\n"
        "from perdure.providers.registry import resolve_model; resolve_model('anthropic:m')"
    )
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert b"install perdure[anthropic]" in failed.stderr.splitlines()[-1]
