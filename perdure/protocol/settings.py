"""A run's settings as Python callers give them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from pydantic import ValidationError
from pydantic_core import to_json

from perdure.protocol.errors import PerdureError, RunError, explain
from perdure.protocol.inputs import Input
from perdure.protocol.output import output_class
from perdure.protocol.requests import RunRequest, parse
from perdure.protocol.response import AgentResponse


class RunSettings(TypedDict, total=False):
    id: str | None
    """The workflow id. A new one by default."""
    session: str | None
    """Continue the conversation of this name, which is then the workflow id too."""
    instructions: str | None
    tools: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
    options: Mapping[str, Any] | None
    context: Mapping[str, Any] | None
    """For tools to read. The model doesn't see it."""
    limits: Mapping[str, Any] | None
    fork_from: str | Mapping[str, Any] | None
    """A response's `head`, or `{"id": run id, "step": number}`, to go on from."""


def request_of(agent: str, input: Input, settings: RunSettings) -> tuple[str | None, RunRequest]:
    """The workflow id, if the caller has named one, and the request."""
    fields: dict[str, Any] = {**settings, "agent": agent, "input": input}
    id, session = fields.pop("id", None), fields.pop("session", None)
    for name, value in (("id", id), ("session", session)):
        if value is not None and not (isinstance(value, str) and value and value.isprintable()):
            raise PerdureError("invalid_input", f"{name} must be printable text, not {value!r}")
    if id and session and id != session:
        raise PerdureError("invalid_input", "a session's name is its id: pass only `session`")
    if model := output_class(_response_format(fields.get("options"))):
        fields["options"] = {**fields["options"], "response_format": model.model_json_schema()}
    return session or id, parse(RunRequest, {**fields, "session": bool(session)})


def typed_value(response: AgentResponse, options: Mapping[str, Any] | None) -> AgentResponse:
    """Make `value` an instance of the `response_format` in `options`, if that is a class."""
    if (model := output_class(_response_format(options))) and response.value is not None:
        try:
            response.value = model.model_validate_json(to_json(response.value))
        except ValidationError as error:
            problem = f"the answer is not a valid {model.__name__}: {explain(error)}"
            raise RunError("invalid_output", problem) from None
    return response


def _response_format(options: object) -> object:
    return options.get("response_format") if isinstance(options, Mapping) else None
