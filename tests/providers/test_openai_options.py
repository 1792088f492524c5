import pytest
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from perdure.options import AnyOptions
from perdure.protocol.messages import Message
from perdure.protocol.options import merge_options
from perdure.providers.model import ToolSpec
from perdure.providers.openai.options import json_schema_format
from perdure.testing import Reply, ToolCall

TOOLS = [ToolSpec("f", "", {"type": "object"})]
NAMED = {"mode": "required", "required_function_name": "f"}
SHARED = {"temperature": 0, "user": "u", "store": True, "metadata": {"a": "b"}}
CHAT = {"stop": ["x"], "seed": 0, "presence_penalty": -1, "logit_bias": {"7": 1}}
RESPONSES = {"include": ["x"], "truncation": "auto"}
EVERY = {
    **SHARED,
    **CHAT,
    **RESPONSES,
    "max_tokens": 20,
    "reasoning": {"effort": "low"},
    "verbosity": "low",
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "response_format": {"type": "object"},
    "timeout": 5,
}


def options_in(body):
    fixed = ("model", "stream", "stream_options", "input", "messages")
    return {key: value for key, value in body.items() if key not in fixed}


async def test_each_api_gets_the_options_that_it_has(responses, chat):
    options = TypeAdapter(AnyOptions).validate_python(EVERY)
    await responses.ask("Hi", options=options)
    renamed = {"max_output_tokens": 20, "text": {"verbosity": "low"}}
    assert options_in(responses.sent) == SHARED | RESPONSES | renamed | {
        "reasoning": {"effort": "low"}
    }
    await chat.ask("Hi", options=options)
    renamed = {"max_tokens": 20, "reasoning_effort": "low", "verbosity": "low"}
    assert options_in(chat.sent) == SHARED | CHAT | renamed


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "x"},
        {"api_key": "x"},
        {"extra_headers": {}},
        {"reasoning": {"efort": "low"}},
        {"tool_choice": "f"},
        {"frequency_penalty": 2.1},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        TypeAdapter(AnyOptions).validate_python(options)


@pytest.mark.parametrize(
    ("key", "default", "given", "merged"),
    [
        ("temperature", 1, 0, 0),
        ("temperature", 1, None, 1),
        ("metadata", {"a": "1", "b": "1"}, {"b": "2"}, {"a": "1", "b": "2"}),
        ("metadata", {"a": "1"}, None, {"a": "1"}),
        ("logit_bias", {"1": 1}, {"2": 2}, {"1": 1, "2": 2}),
        ("stop", ["a"], ["b"], ["b"]),
        ("reasoning", {"effort": "low"}, {"summary": "auto"}, {"summary": "auto"}),
    ],
)
def test_merging(key, default, given, merged):
    assert merge_options({key: default}, {key: given}) == {key: merged}


async def test_a_tool_is_named_in_each_api_s_form(responses, chat):
    await responses.ask("Hi", tools=TOOLS, options={"tool_choice": NAMED})
    assert responses.sent["tool_choice"] == {"type": "function", "name": "f"}
    await chat.ask("Hi", tools=TOOLS, options={"tool_choice": NAMED})
    assert chat.sent["tool_choice"] == {"type": "function", "function": {"name": "f"}}


@pytest.mark.parametrize(("choice", "later"), [("required", None), (NAMED, None), ("none", "none")])
async def test_a_call_is_demanded_only_until_one_is_made(talk, choice, later):
    request = {"tools": TOOLS, "options": {"tool_choice": choice}}
    first = await talk.ask(Reply(calls=[ToolCall("f", id="c")]), **request)
    assert talk.sent["tool_choice"]
    result = Message("tool", [{"type": "function_result", "call_id": "c", "result": "ok"}])
    await talk.ask("Done", *first.messages, result, **request)
    assert talk.sent.get("tool_choice") == later


class City(BaseModel):
    name: str | None


class Trip(BaseModel):
    start: City = Field(description="Where it begins")
    stops: list[City]


async def test_a_schema_goes_out_strict(responses, chat):
    schema = Trip.model_json_schema()
    await responses.ask("{}", output_schema=schema)
    sent = responses.sent["text"]["format"]
    assert (sent.pop("type"), sent["name"], sent["strict"]) == ("json_schema", "Trip", True)
    assert sent["schema"]["additionalProperties"] is False
    assert sent["schema"]["$defs"]["City"]["additionalProperties"] is False
    assert sent["schema"]["properties"]["start"]["anyOf"] == [{"$ref": "#/$defs/City"}]
    await chat.ask("{}", output_schema=schema)
    assert chat.sent["response_format"] == {"type": "json_schema", "json_schema": sent}
    assert schema == Trip.model_json_schema()


def holding(value):
    return {"type": "object", "properties": {"a": value}, "required": ["a"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": {"type": "string"}},
        {"type": "object", "properties": {"optional": {"type": "string"}}},
        holding({"type": "string"}) | {"additionalProperties": True},
        holding({"type": "object"}),
        holding({"type": "object", "additionalProperties": {"type": "integer"}}),
        holding({}),
        holding(True),
        holding({"oneOf": [{"type": "string"}]}),
        holding({"type": "string", "format": "uri"}),
        holding({"type": "array"}),
        holding({"type": "integer", "enum": list(range(1001))}),
    ],
)
def test_a_schema_that_strict_mode_cannot_express_goes_out_as_it_is(schema):
    assert json_schema_format(schema) == {"name": "response", "schema": schema, "strict": False}
