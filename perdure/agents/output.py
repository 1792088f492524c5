"""Structured output: the format that an answer must fit."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from perdure.agents.signature import check_schema, problem_with
from perdure.protocol.errors import explain
from perdure.protocol.options import output_class, output_schema


def json_in(answer: str) -> str:
    """The JSON in an answer. Many models put it after their thoughts, or in a Markdown fence."""
    with suppress(ValueError):
        from_json(answer)
        return answer
    said = answer.split("</think>", 1)[-1]
    if said.lstrip().startswith(("{", "[", '"')) or said.count("```") < 2:
        return said
    fenced = said[said.index("```") : said.rindex("```")].strip("`")
    return fenced[4:] if fenced[:4].lower() == "json" else fenced


@dataclass(frozen=True)
class OutputFormat:
    """The JSON schema that an answer must fit, and the pydantic class that it came from."""

    schema: dict[str, Any]
    model: type[BaseModel] | None

    @classmethod
    def of(cls, response_format: object) -> "OutputFormat | None":
        """Raises ValueError if it is no format."""
        if (schema := output_schema(response_format)) is None:
            return None
        if (model := output_class(response_format)) is None:
            check_schema(schema, "response_format")
        return cls(schema, model)

    def problem_with(self, answer: str) -> str | None:
        answer = json_in(answer)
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
        return problem_with(value, self.schema, "response_format")
