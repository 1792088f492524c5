"""JSON schemas in the subset that OpenAI enforces while it generates ("strict")."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from perdure.providers.openai.wire import Object, without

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


class _NotStrict(Exception):
    pass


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
