"""An example of a type as JSON, for a person who has to type such a value."""

import json
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

EXAMPLE_BYTES = 600
MAX_DEPTH = 6

_FORMATS = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T12:00:00Z",
    "time": "12:00:00",
    "duration": "PT1H",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
    "uri": "https://example.com/",
    "email": "name@example.com",
}


def example_of(adapter: TypeAdapter[Any]) -> str | None:
    """The deepest example that is small enough. A type without a schema, or text, has none."""
    try:
        schema = adapter.json_schema()
    except PydanticUserError:
        return None
    example = None
    for depth in range(MAX_DEPTH):
        deeper = json.dumps(_sample(schema, schema.get("$defs", {}), depth))
        if len(deeper) > EXAMPLE_BYTES:
            break
        example = deeper
    return None if example == '"TEXT"' else example


def _sample(schema: Any, definitions: dict[str, Any], depth: int) -> Any:
    """A value that fits the schema, with collections that are empty below `depth`."""
    if not isinstance(schema, dict):
        return "VALUE"
    if given := [schema["const"]] if "const" in schema else schema.get("examples"):
        return given[0]
    if schema.get("enum"):
        return schema["enum"][0]
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        # A type that contains itself is shown once.
        others = {key: value for key, value in definitions.items() if key != name}
        return _sample(definitions[name], others, depth) if name in definitions else None
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        values = (_sample(choice, definitions, depth) for choice in choices)
        return next((value for value in values if value is not None), None)
    if schema.get("type") == "object":
        return _object(schema, definitions, depth) if depth else {}
    if schema.get("type") == "array":
        return _array(schema, definitions, depth) if depth else []
    return _scalar(schema)


def _object(schema: dict[str, Any], definitions: dict[str, Any], depth: int) -> dict[str, Any]:
    fields = schema.get("properties")
    if fields is None:
        fields = {"KEY": schema.get("additionalProperties")}
    return {name: _sample(field, definitions, depth - 1) for name, field in fields.items()}


def _array(schema: dict[str, Any], definitions: dict[str, Any], depth: int) -> list[Any]:
    if places := schema.get("prefixItems"):
        return [_sample(place, definitions, depth - 1) for place in places]
    item = _sample(schema.get("items"), definitions, depth - 1)
    return [] if item is None else [item] * min(schema.get("minItems") or 1, 10)


def _scalar(schema: dict[str, Any]) -> Any:
    match schema.get("type"):
        case "null":
            return None
        case "boolean":
            return True
        case "integer":
            return int(_within(schema, 1))
        case "number":
            return _within(schema, 1.5)
        case "string":
            text = "TEXT".ljust(min(schema.get("minLength", 0), 100), "X")
            return _FORMATS.get(schema.get("format", "")) or text[: schema.get("maxLength")]
    return "VALUE"


def _within(schema: dict[str, Any], usual: float) -> float:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is not None and high is not None:
        return float(low + high) / 2
    if low is not None:
        return float(max(usual, low + 1))
    return usual if high is None else float(min(usual, high - 1))
