"""A run's options and output schema as request fields. Each API gets only those that it has."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from perdure.providers.bodies import Object, laid_over, pick, without
from perdure.providers.fitting import ANY_OBJECT
from perdure.providers.model import ModelRequest
from perdure.providers.openai.messages import NAMESPACE
from perdure.providers.profile import Api, Profile

_BOTH = (
    *("temperature", "top_p", "user", "store", "service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_options"),
)
_RESPONSES = (
    *_BOTH,
    *("metadata", "reasoning", "include", "truncation", "max_tool_calls"),
    *("background", "previous_response_id"),
)
_CHAT = (
    *_BOTH,
    *("stop", "seed", "frequency_penalty", "presence_penalty", "logit_bias"),
    *("verbosity", "prediction", "web_search_options"),
)
_RENAMED = (
    "max_tokens",
    "reasoning",
    "prompt_cache_retention",
    "tool_choice",
    "parallel_tool_calls",
)

_OWNED = (
    *("model", "input", "messages", "instructions", "prompt", "tools", "functions", "n"),
    *("stream", "background", "conversation", "previous_response_id", "extra_body"),
)

_KEYWORDS = {
    *("type", "enum", "const", "anyOf", "$ref", "$defs", "title", "description"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("pattern", "format"),
}
_REMARKS = ("default", "examples", "$schema", "$comment")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_REFERENCE = re.compile(r"#(/\$defs/[^/]+)?")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_MAX_DEPTH = 10
_MAX_COUNTS = Counter(properties=5000, enum=1000)


def carried(request: ModelRequest, api: Api) -> set[str]:
    """The options that the API can carry in this request."""
    if api == "responses":
        return {*_RESPONSES, *_RENAMED, "verbosity"}
    # Chat Completions refuses labels for a completion that it doesn't keep.
    return {*_CHAT, *_RENAMED, *(["metadata"] if request.options.get("store") else [])}


def for_responses(request: ModelRequest, profile: Profile) -> Object:
    fields = {
        "store": bool(request.options.get("background")),
        **_same(request, *_RESPONSES),
        **_retention(request),
        **pick(request.options, {"max_tokens": "max_output_tokens"}),
        **_tool_use(request, lambda name: {"name": name}),
    }
    if profile.include and not fields["store"]:
        fields["include"] = list(dict.fromkeys([*fields.get("include", ()), *profile.include]))
    text = _same(request, "verbosity")
    if request.output_schema == ANY_OBJECT:
        text["format"] = {"type": "json_object"}
    elif request.output_schema is not None:
        text["format"] = {"type": "json_schema", **json_schema_format(request.output_schema)}
    return with_provider_options({**fields, "text": text} if text else fields, request)


def for_chat(request: ModelRequest, profile: Profile) -> Object:
    fields = {
        **_same(request, *_CHAT, "metadata"),
        **_retention(request),
        **pick(request.options, {"max_tokens": profile.token_limit}),
        **pick(request.options.get("reasoning") or {}, {"effort": "reasoning_effort"}),
        **_tool_use(request, lambda name: {"function": {"name": name}}),
    }
    if "stream_options" not in profile.unsupported_options:
        fields["stream_options"] = {"include_usage": True}
    if request.output_schema == ANY_OBJECT:
        fields["response_format"] = {"type": "json_object"}
    elif request.output_schema is not None:
        schema = json_schema_format(request.output_schema)
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return with_provider_options(fields, request)


def _retention(request: ModelRequest) -> Object:
    """The field for the cache's retention. Unlike other options, it is sent if it is null."""
    if "prompt_cache_retention" not in request.options:
        return {}
    retention = request.options["prompt_cache_retention"]
    return {"prompt_cache_retention": "in_memory" if retention == "in-memory" else retention}


def _same(request: ModelRequest, *names: str) -> Object:
    return pick(request.options, {name: name for name in names})


def _tool_use(request: ModelRequest, naming: Callable[[str], Object]) -> Object:
    fields = _same(request, "tool_choice", "parallel_tool_calls")
    if isinstance(choice := fields.get("tool_choice"), Mapping):
        fields["tool_choice"] = {"type": "function", **naming(choice["required_function_name"])}
    return fields


def with_provider_options(fields: Object, request: ModelRequest) -> Object:
    return laid_over(fields, request, NAMESPACE, _OWNED)


class _NotStrict(Exception):
    """The schema uses something that strict mode doesn't support."""


def json_schema_format(schema: Mapping[str, Any]) -> Object:
    """The schema as both APIs take it: strict, unless that would rule out a valid answer.

    Strict mode forbids properties that an object doesn't declare, which only keeps the model from
    making some up.
    """
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", str(schema.get("title") or "response"))[:64]
    counts: Counter[str] = Counter()
    try:
        strict = _strict(schema, 0, counts)
    except _NotStrict:
        strict = {}
    if strict.get("type") == "object" and "anyOf" not in strict and counts <= _MAX_COUNTS:
        return {"name": name, "schema": strict, "strict": True}
    return {"name": name, "schema": schema, "strict": False}


def _strict(schema: object, depth: int, counts: Counter[str]) -> Object:
    if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
        raise _NotStrict
    node = without(schema, *_REMARKS)
    if not _is_supported(node):
        raise _NotStrict
    counts.update({key: len(node.get(key, ())) for key in _MAX_COUNTS})
    for key in node.keys() & {"properties", "$defs"}:
        node[key] = {name: _strict(sub, depth + 1, counts) for name, sub in node[key].items()}
    if "items" in node:
        node["items"] = _strict(node["items"], depth + 1, counts)
    if "anyOf" in node:
        node["anyOf"] = [_strict(sub, depth + 1, counts) for sub in node["anyOf"]]
    if "properties" in node:
        node |= {"required": list(node["properties"]), "additionalProperties": False}
    if "$ref" in node and len(node) > 1:  # A reference may have no siblings, even a description.
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _is_supported(node: Object) -> bool:
    kind = node.get("type")
    kinds = kind if isinstance(kind, list) else [kind]
    return (
        node.keys() <= _KEYWORDS
        and len(node.keys() & {"type", "anyOf", "$ref"}) == 1
        and ("format" not in node or node["format"] in _FORMATS)
        and not _LOOKAROUND.search(node.get("pattern", ""))
        and bool(_REFERENCE.fullmatch(node.get("$ref", "#")))
        and ("array" not in kinds or "items" in node)
        and (_has_fixed_keys(node) if "object" in kinds else "properties" not in node)
    )


def _has_fixed_keys(node: Object) -> bool:
    # An object that declares nothing is a free map, unless it says otherwise.
    is_open = node.get("additionalProperties", not node.get("properties")) is not False
    return (
        not is_open
        and "properties" in node
        and set(node.get("required", ())) == set(node["properties"])
    )
