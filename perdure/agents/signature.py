"""Describing a function's arguments to a model and checking its calls, by hints or a schema."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
from jsonschema import SchemaError
from jsonschema.exceptions import best_match
from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from perdure.agents.context import RunContext, ToolContext
from perdure.agents.patterns import PATTERN_CHECKER, validator_class
from perdure.protocol.errors import PerdureError, explain
from perdure.protocol.values import shorten


def check_schema(schema: Mapping[str, Any], subject: str) -> None:
    try:
        validator_class(schema).check_schema(dict(schema), format_checker=PATTERN_CHECKER)
    except SchemaError as error:
        where = f"{subject} is not a JSON schema at {error.json_path}"
        raise ValueError(f"{where}: {error.message}") from None


def problem_with(value: Any, schema: Mapping[str, Any], subject: str) -> str | None:
    # With `$schema`, a reference to the root would switch back to the standard validator.
    rules = {key: rule for key, rule in schema.items() if key != "$schema"}
    # The empty registry keeps a `$ref` from making the worker fetch a URL.
    validator = validator_class(schema)(rules, registry=Registry())
    try:
        worst = best_match(validator.iter_errors(value))
    except (Unresolvable, RecursionError) as error:
        message = f"{subject} has a `$ref` that leads nowhere: {error}"
        raise PerdureError("invalid_input", message) from None
    return f"{worst.json_path}: {shorten(worst.message, 500)}" if worst else None


class SchemaSignature:
    """Stands in for a `Signature`, where a function takes its arguments as one mapping."""

    description = ""

    def __init__(self, function: Callable[..., object], schema: Mapping[str, Any]) -> None:
        self._context_names = context_parameters(function)
        others = [p for p in inspect.signature(function).parameters if p not in self._context_names]
        self._arguments_name = others[0] if others else None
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
        if not self._context_names:
            return [values], {}
        given = {self._arguments_name: values} if self._arguments_name else {}
        return [], {**given, **dict.fromkeys(self._context_names, context)}


class Signature:
    """A function's `description`, and the JSON `schema` of its arguments."""

    def __init__(self, function: Callable[..., object]) -> None:
        source = _source(function)
        docstring = docstring_parser.parse(inspect.getdoc(source) or "")
        self.description = (docstring.description or "").strip()

        self._parameters = _parameters(function)
        hints = _hints(source, self._parameters)
        # Fields are numbered, because pydantic reserves names such as `model_config` and `_x`.
        names = {
            f"field_{position}": name
            for position, (name, hint) in enumerate(hints.items())
            if not _is_context(hint)
        }
        self._fields = {name: field for field, name in names.items()}
        fields: dict[str, Any] = {
            field: (hints[name], _default(self._parameters[name])) for field, name in names.items()
        }
        config = ConfigDict(extra="forbid", alias_generator=lambda field: names.get(field, field))
        try:
            self._model = create_model("Arguments", __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            cause = error.message.splitlines()[0].split(". ")[0]
            raise TypeError(f"a parameter's type can't be sent as JSON ({cause})") from error

        del self.schema["title"]
        documented = {param.arg_name: param.description for param in docstring.params}
        for name, schema in self.schema["properties"].items():
            if description := _note(hints.get(name)) or documented.get(name):
                schema.setdefault("description", description)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        """Turn a model's arguments into the parameters' types, or raise ValueError."""
        try:
            # As JSON, so that a strict type accepts a date or an enum in the only form it can come.
            values = self._model.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        return {name: getattr(values, field) for name, field in self._fields.items()}

    def arrange(
        self, values: Mapping[str, object], context: ToolContext
    ) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of a call."""
        keywords = {name: values.get(name, context) for name in self._parameters}
        positional = [
            keywords.pop(name)
            for name, parameter in self._parameters.items()
            if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        return positional, keywords


def context_parameters(function: Callable[..., object]) -> list[str]:
    """The parameters that ask for the context by their annotation."""
    found = []
    for name, parameter in inspect.signature(function).parameters.items():
        with suppress(TypeError):  # Another parameter's type may exist only for type checkers.
            if _is_context(_hints(_source(function), {name: parameter})[name]):
                found.append(name)
    return found


class _Untitled(GenerateJsonSchema):
    """A field's title only repeats its name, and costs tokens on every model call."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _source(function: Callable[..., object]) -> Callable[..., object]:
    """The function that holds the docstring and the type hints."""
    if isinstance(function, functools.partial):
        return _source(function.func)
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) else type(function).__call__


def _parameters(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    parameters = dict(inspect.signature(function).parameters)
    if isinstance(function, functools.partial):
        # What the author has fixed is not the model's to see or to change.
        parameters = {name: p for name, p in parameters.items() if name not in function.keywords}
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"a model can't fill in `{parameter}`: name each parameter")
        if name in ("self", "cls") and parameter.annotation is parameter.empty:
            raise TypeError("it is an unbound method: use `tool(instance.method)`")
    return parameters


def _hints(
    source: Callable[..., object], parameters: Mapping[str, inspect.Parameter]
) -> dict[str, Any]:
    """Resolve the parameters' hints alone: the return type may exist only for type checkers."""
    hints = {
        name: Any if p.annotation is p.empty else p.annotation for name, p in parameters.items()
    }
    holder = type("Parameters", (), {"__annotations__": hints})
    try:
        return get_type_hints(holder, getattr(source, "__globals__", {}), include_extras=True)
    except NameError as error:
        raise TypeError(
            f"a type hint can't be resolved ({error}): "
            "define or import the type at the top of the module, before the tool"
        ) from error


def _default(parameter: inspect.Parameter) -> object:
    return ... if parameter.default is parameter.empty else parameter.default


def _is_context(hint: object) -> bool:
    if get_origin(hint) is Annotated:
        return _is_context(get_args(hint)[0])
    return hint in (ToolContext, ToolContext | None, RunContext, RunContext | None)


def _note(hint: object) -> str | None:
    """The text in `Annotated[int, "text"]`."""
    return next((item for item in getattr(hint, "__metadata__", ()) if isinstance(item, str)), None)
