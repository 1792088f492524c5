"""Checking an answer against `response_format`."""

from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic import BaseModel
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from perdure.protocol.errors import PerdureError, explain
from perdure.protocol.output import output_class, output_schema
from perdure.protocol.values import shorten


@dataclass(frozen=True)
class OutputFormat:
    schema: dict[str, Any]
    model: type[BaseModel] | None

    @classmethod
    def of(cls, response_format: object) -> "OutputFormat | None":
        """Raises ValueError if it is no format."""
        if (schema := output_schema(response_format)) is None:
            return None
        if (model := output_class(response_format)) is None:
            try:
                validator_for(schema, Draft202012Validator).check_schema(schema)
            except SchemaError as error:
                where = f"response_format is not a JSON schema at {error.json_path}"
                raise ValueError(f"{where}: {error.message}") from None
        return cls(schema, model)

    def problem_with(self, answer: str) -> str | None:
        try:
            value = from_json(answer, allow_inf_nan=False)
        except ValueError as error:
            return f"it is not JSON: {error}"
        if self.model:
            try:
                self.model.model_validate_json(answer)
            except ValueError as error:
                return explain(error)
            return None
        # The empty registry keeps a caller's `$ref` from making the worker fetch a URL.
        validator = validator_for(self.schema, Draft202012Validator)(
            self.schema, registry=Registry()
        )
        try:
            worst = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError) as error:
            message = f"response_format has a `$ref` that leads nowhere: {error}"
            raise PerdureError("invalid_input", message) from None
        return f"{worst.json_path}: {shorten(worst.message, 500)}" if worst else None
