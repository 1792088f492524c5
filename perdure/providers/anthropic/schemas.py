"""JSON schemas in the subset that Anthropic enforces while it generates."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from typing import Any

from anthropic import transform_schema

from perdure.providers.bodies import Object
from perdure.providers.streaming import MALFORMED


def enforceable(schema: Mapping[str, Any]) -> Object | None:
    """None if the API would refuse the schema, or if its subset would rule out a valid answer."""
    parts = {f"#/$defs/{name}": sub for name, sub in schema.get("$defs", {}).items()}
    parts["#"] = schema
    try:
        nodes = {name: list(_nodes(part)) for name, part in parts.items()}
        refers = {name: {n["$ref"] for n in found if "$ref" in n} for name, found in nodes.items()}
        reached = set(TopologicalSorter(refers).static_order())  # Recursion raises a ValueError.
        if reached > parts.keys() or any(_is_open(n) for found in nodes.values() for n in found):
            return None
        return transform_schema(dict(schema))
    except MALFORMED:
        return None


def _nodes(schema: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield schema
    children = [*schema.get("properties", {}).values()]
    children += [sub for key in ("anyOf", "oneOf", "allOf") for sub in schema.get(key, ())]
    if "items" in schema:
        children.append(schema["items"])
    for child in children:
        yield from _nodes(child)


def _is_open(node: Mapping[str, Any]) -> bool:
    kind = node.get("type")
    kinds = kind if isinstance(kind, list) else [kind]
    if "object" in kinds:
        return node.get("additionalProperties", not node.get("properties")) is not False
    return "array" in kinds and "items" not in node
