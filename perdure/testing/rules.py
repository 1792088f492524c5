"""Rules that several APIs apply to a request: OpenAI's common ones, and those for tool schemas.

They come from the providers' documentation and errors.
"""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from jsonschema import Draft202012Validator

from perdure.testing.wire import Json, Rejected

BREAKPOINT = "prompt_cache_breakpoint"
_COMBINATORS = {"oneOf", "allOf", "anyOf"}
_GEMINI_FIELDS = {
    *("type", "format", "title", "description", "nullable", "enum", "default", "example", "anyOf"),
    *("items", "minItems", "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum"),
    *("properties", "required", "minProperties", "maxProperties", "propertyOrdering"),
}
_NO_LOW_EFFORTS = r"gpt-6(-astra|\.1-sol|\.[2-9])"
_METASCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def require(value: Json, where: str, *names: str) -> None:
    for name in names:
        if value.get(name) is None:
            raise Rejected(
                f"Missing required parameter: '{where}{name}'.", "missing_required_parameter"
            )


def check_function_name(function: Json, where: str) -> None:
    require(function, where, "name")
    if not re.fullmatch(r"[a-zA-Z0-9_-]+", function["name"]):
        raise Rejected(
            f"Invalid '{where}name': use only letters, digits, '_' and '-'.", "invalid_value"
        )


def check_parts(content: str | list[Json] | None, where: str, allowed: set[str]) -> None:
    for index, part in enumerate(content if isinstance(content, list) else ()):
        if part["type"] not in allowed:
            raise Rejected(
                f"Invalid value: '{part['type']}' at '{where}[{index}]'. "
                f"Supported values are: {sorted(allowed)}.",
                "invalid_value",
            )
        file = part.get("file", part)
        if "file_data" in file:
            require(file, f"{where}[{index}].", "filename")


def check_json_mode(output_format: Json | None, messages: object, where: str) -> None:
    is_json_mode = (output_format or {}).get("type") == "json_object"
    if is_json_mode and "json" not in json.dumps(messages).lower():
        raise Rejected(f"'{where}' must contain the word 'json' in some form to use 'json_object'.")


def check_options(body: Json) -> None:
    """The options and the values that only some of OpenAI's models take."""
    model = body["model"]
    effort_field = "reasoning_effort" if "reasoning_effort" in body else "reasoning.effort"
    effort = body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")
    if effort in ("none", "minimal") and re.match(_NO_LOW_EFFORTS, model):
        message = f"Unsupported value: '{effort}' is not supported with the '{model}' model."
        raise Rejected(message, "unsupported_value", param=effort_field)
    is_asked_to_reason = effort not in (None, "none") and re.match(r"gpt-[5-9]", model)
    if is_asked_to_reason or re.match(rf"o\d|gpt-5($|-mini|-nano)|{_NO_LOW_EFFORTS}", model):
        for name in ("temperature", "top_p"):
            if body.get(name, 1) != 1:
                raise unsupported(name)
    if body.get("stop") and re.match(r"gpt-6-luna|gpt-6\.3-astra", model):
        raise unsupported("stop")
    if body.get("service_tier") == "flex" and re.match(r"gpt-6\.[2-9]", model):
        raise Rejected("Flex is not available for this model.", param="service_tier")


def gpt_version(model: str) -> tuple[int, int]:
    """The version in a GPT model's name, or (0, 0) for any other model."""
    found = re.search(r"(?:^|/)gpt-(\d)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def has_breakpoints(model: str) -> bool:
    return gpt_version(model) >= (5, 6)


def check_cache(body: Json, items: Iterable[Json]) -> None:
    """The breakpoints in these messages. Unlike Anthropic, OpenAI takes any number of them."""
    contents = (item.get("content") or item.get("output") for item in items)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    for part in (part for part in parts if part.get(BREAKPOINT) is not None):
        if re.match(r"o\d|gpt-\d", body["model"]) and not has_breakpoints(body["model"]):
            raise Rejected(f"{BREAKPOINT} is not supported on this model", param=BREAKPOINT)
        if part["type"] in ("output_text", "refusal"):
            raise Rejected(f"Unknown parameter: '{BREAKPOINT}'.", "unknown_parameter")
        require(part[BREAKPOINT], f"{BREAKPOINT}.", "mode")
        _check_cache_fields(part[BREAKPOINT], BREAKPOINT, ("explicit",))
    options = body.get("prompt_cache_options") or {}
    _check_cache_fields(options, "prompt_cache_options", ("implicit", "explicit"))


def _check_cache_fields(fields: Json, where: str, modes: tuple[str, ...]) -> None:
    for name, allowed in {"mode": modes, "ttl": ("30m", "12h")}.items():
        if fields.get(name) not in (None, *allowed):
            message = f"Invalid value: '{fields[name]}'. Supported values are: {list(allowed)}."
            raise Rejected(message, "invalid_value", param=f"{where}.{name}")


def unsupported(name: str, instead: str | None = None) -> Rejected:
    message = f"Unsupported parameter: '{name}' is not supported with this model."
    advice = f" Use '{instead}' instead." if instead else ""
    return Rejected(message + advice, "unsupported_parameter", param=name)


def check_openai_schema(function: Json, model: str) -> None:
    """A model that is named after Gemini, or after a GGUF file, gets its own server's rules."""
    problems = openai_problems
    if "gemini" in model:
        problems = gemini_problems
    elif model.endswith(".gguf"):
        problems = grammar_problems
    if problem := next(problems(function.get("parameters") or {}), None):
        message = f"Invalid schema for function '{function['name']}': {problem}"
        raise Rejected(message, "invalid_function_parameters")


def check_anthropic_schema(tool: Json) -> None:
    if problem := next(anthropic_problems(tool["input_schema"]), None):
        raise Rejected(f"tools.{tool['name']}.input_schema: {problem}")


def openai_problems(schema: Json) -> Iterator[str]:
    if not schema:
        return
    if schema.get("type") != "object" or schema.keys() & {*_COMBINATORS, "enum", "not"}:
        yield "schema must have type 'object' and no oneOf/anyOf/allOf/enum/not at the top level."
    if "properties" not in schema:
        yield "object schema missing properties."
    if not _is_draft_2020(json.dumps(schema)):
        yield "schema must be a JSON Schema of draft 2020-12."
    for node in _nodes(schema):
        if not isinstance(node, dict):
            continue
        if "array" in node.get("type", ()) and "items" not in node:
            yield "array schema missing items."
        try:
            re.compile(node.get("pattern", ""))
        except re.error:
            yield f"{node['pattern']!r} is not a 'regex'."


def anthropic_problems(schema: Json) -> Iterator[str]:
    if schema.get("type") != "object":
        yield "input_schema.type: should be 'object'"
    if schema.keys() & _COMBINATORS:
        yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    if not _is_draft_2020(json.dumps(schema)):
        yield "JSON schema is invalid. It must match JSON Schema draft 2020-12."
    if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in schema.get("properties", ())):
        yield "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"


def gemini_problems(schema: Json) -> Iterator[str]:
    """Gemini reads a schema into a fixed structure that is modelled on OpenAPI."""
    for node in _nodes(schema):
        if not isinstance(node, dict):
            yield "A schema must be an object."
            continue
        yield from (f'Unknown name "{name}".' for name in node.keys() - _GEMINI_FIELDS)
        if isinstance(node.get("type"), list):
            yield "Proto field is not repeating, cannot start list."
        if node.get("type") == "array" and "items" not in node:
            yield "items: missing field."
        if "enum" in node and node.get("type") != "string":
            yield "enum: only allowed for STRING type."
        if not all(isinstance(value, str) and value for value in node.get("enum", ())):
            yield "enum: must hold strings that are not empty."
        if node.keys() & {"properties", "required"} and node.get("type") != "object":
            yield "properties: only allowed for OBJECT type."
        if set(node.get("required", ())) - set(node.get("properties", ())):
            yield "required: property is not defined."


def grammar_problems(schema: Json) -> Iterator[str]:
    """What llama.cpp can't turn into a grammar."""
    for node in _nodes(schema):
        if not isinstance(node, dict):
            yield f"Unrecognized schema: {node}"
            continue
        if node and not node.keys() & {"type", "enum", "const", "$ref", *_COMBINATORS}:
            yield f"Unrecognized schema: {node}"
        if not re.fullmatch(r"\^((?!\(\?|\\[dwsp]).)*\$", node.get("pattern", "^$")):
            yield "Pattern must start with '^' and end with '$', and use no group or class syntax."
        if "$ref" in node and not node["$ref"].startswith("#/"):
            yield f"Unsupported ref: {node['$ref']}"
        if max(node.get(key, 0) for key in ("maxLength", "maxItems", "minLength")) >= 2000:
            yield "Number of repetitions exceeds sane defaults."


@functools.lru_cache(maxsize=4096)
def _is_draft_2020(schema: str) -> bool:
    """This check is slow, and every request of a run repeats its tools."""
    return _METASCHEMA.is_valid(json.loads(schema))


def _nodes(schema: Any) -> Iterator[Any]:
    yield schema
    if not isinstance(schema, dict):
        return
    children = [sub for key in ("properties", "$defs") for sub in schema.get(key, {}).values()]
    children += [sub for key in (*_COMBINATORS, "prefixItems") for sub in schema.get(key, ())]
    if "items" in schema:
        children.append(schema["items"])
    if isinstance(schema.get("additionalProperties"), dict):
        children.append(schema["additionalProperties"])
    for child in children:
        yield from _nodes(child)
