"""Every valid schema reaches each server in a form that it takes, and rules out no valid call."""

import copy
import json
import math
import random

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from perdure import Content, Message
from perdure.providers.model import ToolSpec
from perdure.providers.profile import Profile
from perdure.providers.schemas import in_dialect
from perdure.testing import rules

PROBLEMS = {
    "openai": rules.openai_problems,
    "anthropic": rules.anthropic_problems,
    "gemini": rules.gemini_problems,
    "grammar": rules.grammar_problems,
}
STRING = {"type": "string"}
NUMBER = {"type": "number"}


def having(**properties):
    return {"type": "object", "properties": properties}


def told(**rules):
    return f"Must also fit this JSON Schema: {json.dumps(rules)}"


@pytest.mark.parametrize("dialect", PROBLEMS)
def test_an_ordinary_schema_is_sent_as_it_is(dialect):
    tags = {"type": "array", "items": {"type": "string", "enum": ["a"]}, "description": "Tags."}
    schema = {"required": ["type"], **having(type=STRING, pattern=NUMBER, tags=tags)}
    assert in_dialect(schema, dialect) == schema


@pytest.mark.parametrize("dialect", PROBLEMS)
def test_alternatives_at_the_root_become_one_object_and_are_told(dialect):
    by_sku = {**having(shop=STRING, sku=STRING), "required": ["shop", "sku"]}
    by_ean = {**having(shop=STRING, ean=NUMBER), "required": ["shop", "ean"]}
    schema = {"oneOf": [by_sku, {"$ref": "#/definitions/ean"}], "definitions": {"ean": by_ean}}
    assert in_dialect(schema, dialect) == {
        **having(shop=STRING, sku=STRING, ean=NUMBER),
        "required": ["shop"],
        "description": told(oneOf=[by_sku, by_ean]),
    }


@pytest.mark.parametrize(
    ("dialect", "given", "sent"),
    [
        ("openai", {"type": "array"}, {"type": "array", "items": {}}),
        ("openai", True, {}),
        (
            "openai",
            {"type": "array", "items": [STRING, NUMBER], "additionalItems": False},
            {
                "type": "array",
                "items": {"anyOf": [STRING, NUMBER]},
                "maxItems": 2,
                "description": told(prefixItems=[STRING, NUMBER]),
            },
        ),
        (
            "openai",
            {**STRING, "pattern": r"^\p{L}+$", "description": "A name."},
            {**STRING, "description": "A name.\n" + told(pattern=r"^\p{L}+$")},
        ),
        ("openai", {**STRING, "pattern": r"^\d+$"}, {**STRING, "pattern": r"^\d+$"}),
        ("anthropic", {"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ("anthropic", {**STRING, "nullable": True}, {"type": ["string", "null"]}),
        ("anthropic", {"allOf": [having(a=STRING), having(b=NUMBER)]}, having(a=STRING, b=NUMBER)),
        ("anthropic", {"$ref": "other.json"}, {"description": told(**{"$ref": "other.json"})}),
        ("gemini", {"type": ["string", "null"]}, {"anyOf": [STRING, {"type": "null"}]}),
        ("gemini", {**STRING, "const": "cat"}, {**STRING, "enum": ["cat"]}),
        ("gemini", {**NUMBER, "enum": [1, 2]}, {**NUMBER, "description": told(enum=[1, 2])}),
        ("gemini", {"enum": [1, 2]}, {"type": "integer", "description": told(enum=[1, 2])}),
        ("gemini", {"const": True}, {"type": "boolean", "description": told(enum=[True])}),
        (
            "gemini",
            {"enum": ["a", None]},
            {"anyOf": [STRING, {"type": "null"}], "description": told(enum=["a", None])},
        ),
        ("openai", {**NUMBER, "default": math.inf, "minimum": 0}, {**NUMBER, "minimum": 0}),
        ("grammar", {**NUMBER, "minimum": -math.inf, "examples": [1, math.nan]}, NUMBER),
        ("grammar", {**STRING, "maxLength": 9000}, {**STRING, "description": told(maxLength=9000)}),
        ("grammar", {**STRING, "pattern": "a"}, {**STRING, "description": told(pattern="a")}),
        ("grammar", {**NUMBER, "maximum": 2**64}, {**NUMBER, "description": told(maximum=2**64)}),
        ("grammar", {"type": "object"}, {"type": "object"}),
    ],
)
def test_a_parameter_is_rewritten(dialect, given, sent):
    assert in_dialect(having(x=given), dialect) == having(x=sent)


def test_a_name_that_anthropic_refuses_is_told_and_can_still_be_sent():
    schema = {**having(**{"$filter": STRING, "top": NUMBER}), "additionalProperties": False}
    assert in_dialect(schema, "anthropic") == {
        **having(top=NUMBER),
        "additionalProperties": True,
        "description": told(properties={"$filter": STRING}),
    }


class Folder(BaseModel):
    name: str
    folders: list["Folder"]


@pytest.mark.parametrize(
    "ref", ["#/$defs/a~1b", "#/$defs/a%7E1b", "#word", "text.json", "text.json#t"]
)
def test_a_reference_is_found_by_pointer_anchor_or_id(ref):
    named = {**STRING, "$id": "text.json", "$anchor": "t"}
    schema = {
        **having(x={"$ref": ref}),
        "$defs": {"a/b": {**STRING, "$anchor": "word"}, "c": named},
    }
    assert in_dialect(schema, "gemini") == having(x=STRING)


@pytest.mark.parametrize("ref", ["#/nowhere", "#nowhere", "#/type/x", "#/minProperties/x"])
def test_a_reference_to_nothing_is_told(ref):
    sent = in_dialect({**having(x={"$ref": ref}), "minProperties": 1}, "openai")
    assert sent["properties"]["x"] == {"description": told(**{"$ref": ref})}


def test_a_recursive_type_keeps_its_reference_or_is_expanded():
    schema = Folder.model_json_schema()
    kept = in_dialect(schema, "openai")
    assert kept["properties"]["folders"]["items"] == {"$ref": "#/$defs/Folder"}
    assert kept["$defs"] == schema["$defs"]
    expanded = in_dialect(schema, "gemini")
    assert expanded["properties"]["folders"]["items"]["required"] == ["name", "folders"]


@pytest.mark.parametrize("dialect", PROBLEMS)
def test_shared_definitions_do_not_expand_without_limit(dialect):
    refs = [{"$ref": f"#/$defs/d{level}"} for level in range(41)]
    definitions = {f"d{n}": having(a=ref, b=ref, c=ref) for n, ref in enumerate(refs[1:])}
    schema = {**having(x=refs[0], y={"not": refs[0]}), "$defs": {**definitions, "d40": STRING}}
    assert len(json.dumps(in_dialect(schema, dialect))) < 200_000


def test_nested_alternatives_do_not_double_at_each_level():
    schema = STRING
    for _ in range(20):
        schema = {"type": "object", "anyOf": [having(a=schema), having(b=STRING)]}
    assert len(json.dumps(in_dialect(schema, "openai"))) < 100_000


async def test_awkward_tools_pass_through_every_adapter(any_talk):
    point = {"type": "array", "prefixItems": [NUMBER, NUMBER]}
    name = {**STRING, "pattern": r"^\p{L}+$"}
    either = [{"required": ["point"]}, {"required": ["$name"]}]
    tools = [
        ToolSpec("find", "Find.", {**having(point=point, **{"$name": name}), "anyOf": either}),
        ToolSpec("save", "Save.", Folder.model_json_schema()),
    ]
    assert (await any_talk.ask("Ok", tools=tools)).text == "Ok"
    assert "Must also fit" in json.dumps(any_talk.sent["tools"])


@pytest.mark.parametrize("mode", ["native", "prompt"])
async def test_no_schema_of_a_request_holds_an_infinity(any_talk, mode):
    schema = having(price={**NUMBER, "default": math.inf, "maximum": math.inf})
    any_talk.model = any_talk.adapter(
        "m", base_url=any_talk.server.url, api_key="key", profile=Profile(structured_output=mode)
    )
    tools = [ToolSpec("search", "Search.", schema, output_schema=schema)]
    assert (await any_talk.ask("{}", tools=tools, output_schema=schema)).text == "{}"
    assert "Infinity" not in json.dumps(any_talk.sent)


async def test_an_infinity_in_an_earlier_call_does_not_go_back_to_anthropic(claude):
    call = Content.from_function_call("c", "search", '{"q": "nails", "price": Infinity}')
    result = Content.from_function_result("c", "None found")
    await claude.ask("Ok", Message("assistant", [call]), Message("tool", [result]))
    assert claude.sent["messages"][1]["content"][0]["input"] == {"q": "nails"}


LEAVES = [
    *(True, False, {}, STRING, NUMBER, {"type": "array"}, {"type": "object"}, {"const": "a"}),
    *({"type": ["array", "null"]}, {"enum": ["a", 1, None]}, {"enum": ["a", ""]}, {"minimum": 1}),
    *({**STRING, "pattern": "^(?!b)"}, {**STRING, "maxLength": 5000}, {"description": "Any."}),
    *({"type": ["string", "number"], "enum": ["a"]}, {"$ref": "#/$defs/shared"}),
]


def any_schema(rng, depth):
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(LEAVES)

    def sub():
        return any_schema(rng, depth - 1)

    def members():
        return {"a": sub(), "$b": sub()}

    shapes = [
        lambda: {"type": "object", "properties": members()},
        lambda: {"type": "object", "properties": members(), "additionalProperties": sub()},
        lambda: {"type": "object", "patternProperties": {"^a": sub()}, "required": ["a"]},
        lambda: {"type": "object", "properties": {"a": {"$ref": "#"}, "$b": sub()}},
        lambda: {"type": "array", "items": sub()},
        lambda: {"type": "array", "prefixItems": [sub()], "items": sub()},
        lambda: {rng.choice(["anyOf", "oneOf", "allOf"]): [sub(), sub()]},
        lambda: {"allOf": [sub()], "description": "One."},
        lambda: {"if": sub(), "then": sub(), "not": sub()},
    ]
    return {
        key: value
        for shape in rng.sample(shapes, rng.choice([1, 1, 2]))
        for key, value in shape().items()
    }


def any_value(rng, depth):
    if depth == 0 or rng.random() < 0.5:
        return rng.choice(["a", "", 0, 1.5, None, True, [], {}])
    if rng.random() < 0.5:
        return [any_value(rng, depth - 1) for _ in range(rng.randint(1, 2))]
    return {"a": any_value(rng, depth - 1), "$b": any_value(rng, depth - 1)}


@pytest.mark.parametrize("dialect", PROBLEMS)
def test_any_schema_is_taken_and_still_admits_every_valid_call(dialect):
    rng = random.Random(13)
    valid_calls = 0
    for _ in range(100):
        root = any_schema(rng, 3)
        schema = {**(root if isinstance(root, dict) else {}), "type": "object"}
        schema.pop("$ref", None)
        schema["$defs"] = {"shared": having(a={"$ref": "#/$defs/shared"}, **{"$b": STRING})}
        before = copy.deepcopy(schema)
        sent = in_dialect(schema, dialect)
        assert schema == before
        assert list(PROBLEMS[dialect](sent)) == [], schema
        for _ in range(10):
            call = {"a": any_value(rng, 2), "$b": any_value(rng, 2)}
            if Draft202012Validator(schema).is_valid(call):
                valid_calls += 1
                assert Draft202012Validator(sent).is_valid(call), (schema, call)
    assert valid_calls > 200


@pytest.mark.parametrize(
    ("dialect", "schema", "problem"),
    [
        ("openai", having(x={"type": "array"}), "missing items"),
        ("openai", having(x={"pattern": r"\p{L}"}), "not a 'regex'"),
        ("openai", {**having(), "anyOf": [{}]}, "top level"),
        ("anthropic", {**having(), "allOf": [{}]}, "top level"),
        ("anthropic", having(x={"items": [STRING]}), "draft 2020-12"),
        ("anthropic", having(**{"a b": STRING}), "Property keys"),
        ("gemini", having(x={"$ref": "#"}), "Unknown name"),
        ("grammar", having(x=True), "Unrecognized schema"),
    ],
)
def test_the_fakes_refuse_what_providers_refuse(dialect, schema, problem):
    assert problem in next(PROBLEMS[dialect](schema))
