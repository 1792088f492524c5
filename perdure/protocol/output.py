"""`response_format`, in the forms that people write it."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel


def output_class(response_format: object) -> type[BaseModel] | None:
    is_class = isinstance(response_format, type) and issubclass(response_format, BaseModel)
    return response_format if is_class else None  # type: ignore[return-value]


def output_schema(response_format: object) -> dict[str, Any] | None:
    """The JSON schema of a pydantic class, a schema, or one of OpenAI's wrappers around one."""
    if model := output_class(response_format):
        return model.model_json_schema()
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case (
            {"type": "json_schema", "json_schema": {"schema": Mapping() as schema}}
            | {"type": "json_schema", "schema": Mapping() as schema}
            | (Mapping() as schema)
        ):
            return dict(schema)
    raise ValueError("response_format must be a pydantic class or a JSON schema")
