"""Describing a function's arguments to a model and checking its calls, by hints or a schema."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import docstring_parser
from jsonschema import SchemaError
from jsonschema.exceptions import ValidationError as Violation
from jsonschema.exceptions import best_match
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json, to_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from perdure.agents.context import RunContext, ToolContext
from perdure.agents.frameworks import injection_in
from perdure.agents.patterns import PATTERN_CHECKER, validator_class
from perdure.protocol.errors import PerdureError, explain
from perdure.protocol.values import shorten

Path = tuple[str | int, ...]
"""The keys and positions that lead to one value among a call's arguments."""

_MAX_REPAIRS = 4
_EMPTY_SECTION = re.compile(
    r"^(?:Args|Arguments|Parameters|Params):\n*(?=^\S|\Z)"
    r"|^Parameters\n-+\n*(?=^.+\n-+$|\Z)",
    re.MULTILINE,
)


def check_schema(schema: Mapping[str, Any], subject: str) -> None:
    try:
        validator_class(schema).check_schema(dict(schema), format_checker=PATTERN_CHECKER)
    except SchemaError as error:
        where = f"{subject} is not a JSON schema at {error.json_path}"
        raise ValueError(f"{where}: {error.message}") from None


def problem_with(value: Any, schema: Mapping[str, Any], subject: str) -> str | None:
    worst = best_match(_violations(value, schema, subject))
    return f"{worst.json_path}: {shorten(worst.message, 500)}" if worst else None


def _violations(value: Any, schema: Mapping[str, Any], subject: str) -> list[Violation]:
    # With `$schema`, a reference to the root would switch back to the standard validator.
    rules = {key: rule for key, rule in schema.items() if key != "$schema"}
    # The empty registry keeps a `$ref` from making the worker fetch a URL.
    validator = validator_class(schema)(rules, registry=Registry())
    try:
        return list(validator.iter_errors(value))
    except (Unresolvable, RecursionError) as error:
        message = f"{subject} has a `$ref` that leads nowhere: {error}"
        raise PerdureError("invalid_input", message) from None


def _paths(violations: Iterable[Violation]) -> Iterator[Path]:
    for violation in violations:
        yield tuple(violation.absolute_path)
        yield from _paths(violation.context or ())


def _repaired(
    arguments: Mapping[str, Any], faults: Callable[[Any], Collection[Path]]
) -> dict[str, Any] | None:
    """Invalid arguments with the usual slips of models undone, if that makes them valid.

    Only values that `faults` points to are changed, so text that looks like JSON stays text
    wherever text is allowed. Each round can uncover a slip inside a value that it has decoded.
    """
    repaired: dict[str, Any] = from_json(to_json(arguments))
    seen: set[Path] = set()
    for _ in range(_MAX_REPAIRS):
        if not (paths := faults(repaired)):
            return repaired
        for path in paths:
            _repair(repaired, path, seen)
    return None if faults(repaired) else repaired


def _repair(value: Any, path: Path, seen: set[Path]) -> None:
    holder: Any = None
    found: Path = ()
    for key in path:  # Pydantic also puts the names of a union's members in a path.
        is_position = isinstance(value, list) and key in range(len(value))
        if is_position or (isinstance(value, dict) and key in value):
            holder, value = value, value[key]
            found += (key,)
    if not found or found in seen:
        return
    seen.add(found)
    if isinstance(value, str):
        with suppress(ValueError):
            holder[found[-1]] = from_json(value, allow_inf_nan=False)
    elif type(value) is int:
        holder[found[-1]] = str(value)
    elif value is None and isinstance(holder, dict):
        del holder[found[-1]]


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
        if not (problem := problem_with(arguments, self.schema, "the tool's schema")):
            return dict(arguments)
        if (repaired := _repaired(arguments, self._faults)) is None:
            raise ValueError(problem)
        return repaired

    def _faults(self, arguments: Mapping[str, Any]) -> list[Path]:
        violations = _violations(arguments, self.schema, "the tool's schema")
        return list(_paths(violations))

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
        self.description, documented = _read_docstring(source)

        self._parameters = _parameters(function)
        hints = _hints(source, self._parameters)
        _refuse_injected(hints)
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
        for name, schema in self.schema["properties"].items():
            notes = [schema.get("description"), _note(hints.get(name)), documented.get(name)]
            if description := "\n".join(dict.fromkeys(filter(None, notes))):
                schema["description"] = description

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        """Turn a model's arguments into the parameters' types, or raise ValueError."""
        try:
            return self._values(arguments)
        except ValidationError as error:
            if (repaired := _repaired(arguments, self._faults)) is None:
                raise ValueError(explain(error)) from None
        return self._values(repaired)

    def _values(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        # As JSON, so that a strict type accepts a date or an enum in the only form it can come.
        values = self._model.model_validate_json(to_json(arguments))
        return {name: getattr(values, field) for name, field in self._fields.items()}

    def _faults(self, arguments: Mapping[str, Any]) -> list[Path]:
        try:
            self._values(arguments)
        except ValidationError as error:
            return [fault["loc"] for fault in error.errors()]
        return []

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


def result_schema(function: Callable[..., object]) -> dict[str, Any] | None:
    """The schema of a function's return type, if that is a JSON object or array."""
    try:
        adapter = TypeAdapter(_return_hint(function))
        schema = adapter.json_schema(mode="serialization", schema_generator=_Untitled)
    except (TypeError, PydanticUserError):  # A tool may return anything.
        return None
    return schema if schema.get("type") in ("object", "array") else None


class AnswerType(NamedTuple):
    """An external tool's return type. `parts` has the classes of an answer or of its items."""

    adapter: TypeAdapter[Any]
    parts: frozenset[type]


def answer_type(function: Callable[..., object]) -> AnswerType | None:
    """What checks the answers to an external tool. With the return type None, any will do."""
    if (hint := _return_hint(function)) in (type(None), Any):
        return None
    try:
        return AnswerType(TypeAdapter(hint), frozenset(_parts(hint)))
    except PydanticUserError as error:
        raise TypeError("its return type can't be read from JSON, as an answer must be") from error


def _parts(hint: Any) -> Iterator[type]:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        yield from _parts(arguments[0])
    elif origin in (Union, UnionType, list, tuple, Sequence):
        for argument in arguments or [Any]:
            yield from _parts(argument)
    elif isinstance(origin, type):
        yield object if origin is Any else origin


def _return_hint(function: Callable[..., object]) -> Any:
    source = _source(function)
    returned = inspect.signature(source).return_annotation
    result = inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY, annotation=returned)
    return _hints(source, {"result": result})["result"]


def _read_docstring(source: Callable[..., object]) -> tuple[str, dict[str, str]]:
    """Split a docstring into the description of each parameter, and all the rest as written."""
    text = inspect.getdoc(source) or ""
    parameters = inspect.signature(source).parameters
    documented = {}
    for param in docstring_parser.parse(text).params:
        if param.arg_name not in parameters or not param.description:
            continue
        # An entry is a line that starts with the name, and the lines indented below it.
        name = re.escape(param.arg_name)
        start = rf"(?:[:@](?:param|parameter|arg|argument) (?:.* )?)?{name}(?: ?\(.*\))? ?(?::.*)?"
        for entry in re.finditer(rf"^( *){start}(?:\n+\1 .*)*$\n?", text, re.MULTILINE):
            if " ".join(entry[0].split()).endswith(" ".join(param.description.split())):
                documented[param.arg_name] = param.description
                text = text[: entry.start()] + text[entry.end() :]
                text = re.sub(rf"^[:@]type {name}:.*\n?", "", text, flags=re.MULTILINE)
                break
    if documented:
        text = _EMPTY_SECTION.sub("", text)
    return text.strip(), documented


def context_parameters(function: Callable[..., object]) -> list[str]:
    """The parameters that ask for the context by their annotation."""
    return _annotated_as(_is_context, function)


def mapping_parameters(function: Callable[..., object]) -> list[str]:
    """The parameters that are annotated as a mapping."""
    return _annotated_as(_is_mapping, function)


def _annotated_as(fits: Callable[[object], bool], function: Callable[..., object]) -> list[str]:
    return [name for name, hint in resolved_hints(function).items() if fits(hint)]


def resolved_hints(function: Callable[..., object]) -> dict[str, Any]:
    """The hints of the parameters, without those whose types exist only for type checkers."""
    found: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        with suppress(TypeError):
            found |= _hints(_source(function), {name: parameter})
    return found


def _refuse_injected(hints: Mapping[str, Any]) -> None:
    """The model would be shown a parameter that only another framework knows how to hide."""
    for name, hint in hints.items():
        if mark := injection_in(hint):
            raise TypeError(
                f"its parameter {name!r} is filled by another framework ({mark.__name__}): pass "
                "that framework's tool object instead of the function, or take a ToolContext"
            )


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


def _is_mapping(hint: object) -> bool:
    origin = get_origin(hint) or hint
    if origin in (Annotated, Union, UnionType):
        return _is_mapping(get_args(hint)[0])
    return isinstance(origin, type) and issubclass(origin, Mapping)


def _note(hint: object) -> str | None:
    """The text in `Annotated[int, "text"]`."""
    return next((item for item in getattr(hint, "__metadata__", ()) if isinstance(item, str)), None)
