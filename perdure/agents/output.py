"""Structured output: the format that an answer must fit."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from perdure.agents.signature import check_schema, problem_with
from perdure.protocol.errors import explain
from perdure.protocol.options import output_class, output_schema

_THOUGHTS = re.compile(
    r"(?:\s*+(?:<think(?:ing)?>|\[THINK\]).*?(?:</think(?:ing)?>|\[/THINK\]|\Z)\s*+)*+", re.DOTALL
)
# An object or an array that follows a colon or starts a line, with no other brackets around it.
_IN_PROSE = re.compile(
    r"[^{\[`]*+(?:(?<![^:\n])|(?<=: ))([{\[].*[}\]])\.?\s*+(?:(?<=\n)[^{}\[\]`]*+)?", re.DOTALL
)
# A code block's language and text. A fence inside a string doesn't end it.
_CODE_BLOCK = re.compile(
    r'`{3,}+ *+([A-Za-z]\w*+)?((?:"(?:\\.|[^"\\\n])*+"?|(?!```).)*+)`*+', re.DOTALL
)


def without_thoughts(text: str) -> str:
    """The text after its leading `<think>` blocks. A block that is never closed takes the rest."""
    return _THOUGHTS.sub("", text, count=1)


def json_in(answer: str) -> str:
    """The JSON in an answer. Many models put it after their thoughts, in a fence or in prose.

    Text that has several candidates is returned as it is, and so fails to parse.
    """
    said = without_thoughts(answer)
    with suppress(ValueError):
        from_json(said)
        return said
    if said == answer and not said.lstrip().startswith("```"):
        # Some chat templates open the thought themselves, so the answer has only its end.
        said = without_thoughts(said.split("</think>", 1)[-1])
    in_prose = _IN_PROSE.fullmatch(said)
    # With words on both sides it may be only an example.
    if in_prose and not (in_prose.start(1) and re.search(r"\w", said[in_prose.end(1) :])):
        return in_prose[1]
    if said.lstrip().startswith(("{", "[", '"')):
        return said
    blocks: list[tuple[str, str]] = _CODE_BLOCK.findall(said)
    candidates = (
        {text.strip() for language, text in blocks if language.lower().startswith("json")}
        or {text.strip() for _, text in blocks if text.lstrip().startswith(("{", "["))}
        or {text.strip() for _, text in blocks}
    )
    return candidates.pop() if len(candidates) == 1 else said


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
