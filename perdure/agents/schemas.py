"""Checking values against a JSON schema that somebody else wrote."""

from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from perdure.agents.context import ToolContext
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import shorten


def check_schema(schema: Mapping[str, Any], subject: str) -> None:
    try:
        validator_for(schema, Draft202012Validator).check_schema(dict(schema))
    except SchemaError as error:
        where = f"{subject} is not a JSON schema at {error.json_path}"
        raise ValueError(f"{where}: {error.message}") from None


def problem_with(value: Any, schema: Mapping[str, Any], subject: str) -> str | None:
    # The empty registry keeps a `$ref` from making the worker fetch a URL.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        worst = best_match(validator.iter_errors(value))
    except (Unresolvable, RecursionError) as error:
        message = f"{subject} has a `$ref` that leads nowhere: {error}"
        raise PerdureError("invalid_input", message) from None
    return f"{worst.json_path}: {shorten(worst.message, 500)}" if worst else None


class SchemaSignature:
    """Stands in for a `Signature`, where a function takes its arguments as one mapping."""

    description = ""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        check_schema(schema, "parameters")
        if schema.get("type", "object") != "object":
            raise ValueError("parameters must describe an object")
        self.schema = {"type": "object", "properties": {}, **schema}

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        if problem := problem_with(arguments, self.schema, "the tool's schema"):
            raise ValueError(problem)
        return dict(arguments)

    def arrange(
        self, values: Mapping[str, object], context: ToolContext
    ) -> tuple[list[Any], dict[str, Any]]:
        return [values], {}
