"""LangChain's tools."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, cast, get_args

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, ToolException
from langchain_core.tools.base import FILTERED_ARGS, get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.pydantic import get_fields, is_basemodel_subclass
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from perdure.agents.context import ToolContext
from perdure.agents.foreign.base import ForeignTool, attach_artifact, file_content, refuse
from perdure.agents.frameworks import injection_in
from perdure.agents.signature import resolved_hints
from perdure.agents.tool import ToolSettings
from perdure.protocol.content import Content
from perdure.protocol.errors import explain
from perdure.protocol.tool_errors import ToolError, note_caller


class _Injected(NamedTuple):
    """A parameter that the model doesn't fill. `key` is its name in the tool's input."""

    name: str
    key: str
    mark: type
    is_required: bool
    is_field: bool
    adapter: TypeAdapter[Any] | None
    """What makes its value from the JSON in the run's context, unless its type can't be made."""


class LangChainTool(ForeignTool):
    """Runs a `BaseTool`, with its injected arguments taken from the run's context."""

    def __init__(self, source: BaseTool, settings: ToolSettings) -> None:
        extras = dict(source.extras or {})
        own: ToolSettings = {
            "name": source.name,
            "description": source.description,
            "ends_run": source.return_direct,
            "defer_loading": bool(extras.pop("defer_loading", False)),
        }
        refuse({"extras": (extras, f"leave out {', '.join(extras)}")})
        self._source = source
        self._wrapped, is_async = _function_of(source)
        self._injected = _injected(source, self._wrapped)
        self._hidden = {name for each in self._injected for name in (each.name, each.key)}
        schema = dict(convert_to_openai_function(source).get("parameters", {}))
        shown = {k: v for k, v in schema.get("properties", {}).items() if k not in self._hidden}
        schema["properties"] = shown
        if "required" in schema:
            schema["required"] = [name for name in schema["required"] if name not in self._hidden]
        self._hidden |= {*FILTERED_ARGS, "config"} - shown.keys()
        run = self._run_async if is_async else self._run
        super().__init__(run, parameters=schema, **(own | settings))

    def _validate(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        schema = self.spec.parameters
        unknown = arguments.keys() - schema["properties"].keys()
        # A free-form schema takes any other name. Elsewhere one could be an alias of a hidden one.
        is_open = schema.get("additionalProperties", isinstance(self._source.args_schema, dict))
        if refused := unknown & self._hidden if is_open else unknown:
            raise ValueError(f"there is no parameter {min(refused)!r}")
        try:
            return super()._validate(arguments)
        except ValueError:
            has_model = isinstance(self._source.args_schema, type)
            if has_model and self._source.handle_validation_error and not self.may_need_approval:
                return dict(arguments)  # LangChain validates too, and asks that handler.
            raise

    def _input(
        self, arguments: Mapping[str, Any], ctx: ToolContext
    ) -> tuple[ToolCall, RunnableConfig]:
        config = RunnableConfig(configurable={"thread_id": ctx.run_id, **ctx.context})
        values = dict(arguments)
        for each in self._injected:
            if each.mark is InjectedToolCallId:
                values[each.key] = ctx.call_id
            elif each.mark is not InjectedToolArg:
                values |= {each.key: config} if each.is_field and self._source.args_schema else {}
            elif each.adapter and each.name in ctx.context:
                try:
                    values[each.key] = each.adapter.validate_json(to_json(ctx.context[each.name]))
                except ValidationError:
                    reason = f"the run's context has a value of the wrong type for {self.name}"
                    raise ToolError(reason) from None
            elif each.is_required:
                raise ToolError(f"the run's context lacks a value that {self.name} needs")
        call = ToolCall(name=self._source.name, args=values, id=ctx.call_id, type="tool_call")
        return call, config

    def _run(self, arguments: Mapping[str, Any], ctx: ToolContext) -> Any:
        with self._conventions():
            return self._result(self._source.invoke(*self._input(arguments, ctx)), ctx)

    async def _run_async(self, arguments: Mapping[str, Any], ctx: ToolContext) -> Any:
        with self._conventions():
            return self._result(await self._source.ainvoke(*self._input(arguments, ctx)), ctx)

    @contextmanager
    def _conventions(self) -> Iterator[None]:
        try:
            yield
        except ToolException as error:
            raise ToolError(str(error)) from None
        except ValidationError as error:
            raise ToolError(f"Invalid arguments for {self.name}: {explain(error)}") from None
        except Exception as error:
            note_caller(error, self._wrapped)
            raise

    def _result(self, message: object, ctx: ToolContext) -> object:
        if not isinstance(message, ToolMessage):
            kind = type(message).__name__
            raise ToolError(f"{self.name} ran, but only LangGraph can act on its {kind}")
        attach_artifact(ctx, message.artifact, f"{self.name}-artifact")
        if message.status == "error":
            raise ToolError(message.text)
        content = message.content
        if isinstance(content, str) or all(isinstance(item, str) for item in content):
            return content
        return [_content(block) for block in message.content_blocks]


def _function_of(source: BaseTool) -> tuple[Any, bool]:
    """Return the application's function behind the tool, and whether that is async."""
    if coroutine := getattr(source, "coroutine", None):
        return coroutine, True
    if function := getattr(source, "func", None):
        return function, False
    # Many subclasses have an `_arun` that does nothing but raise this error.
    names = getattr(getattr(source._arun, "__code__", None), "co_names", ())
    is_async = type(source)._arun is not BaseTool._arun and names != ("NotImplementedError",)
    return (source._arun if is_async else source._run), is_async


def _injected(source: BaseTool, function: Any) -> list[_Injected]:
    """Find the injected parameters. The schema may mark them, or the function, or both."""
    model = None if isinstance(source.args_schema, dict) else source.get_input_schema()
    fields: Mapping[str, Any] = get_fields(model) if model else {}
    hints: dict[str, Any] = dict(get_all_basemodel_annotations(model)) if model else {}
    marks = {name: mark for name, hint in hints.items() if (mark := injection_in(hint))}
    for name in hints.keys() - marks.keys():
        _refuse_nested(name, hints[name], set())
    parameters = inspect.signature(function).parameters
    for name, hint in [*resolved_hints(source._run).items(), *resolved_hints(function).items()]:
        if name in parameters and name not in FILTERED_ARGS and (mark := injection_in(hint)):
            marks.setdefault(name, mark)
            hints.setdefault(name, hint)
    found = []
    for name, mark in marks.items():
        if mark not in (InjectedToolArg, InjectedToolCallId, cast(type, RunnableConfig)):
            raise TypeError(
                f"Perdure can't fill its parameter {name!r}, which asks for {mark.__name__}: mark "
                "it with InjectedToolArg to take it from the run's context"
            )
        if field := fields.get(name):
            is_required = field.is_required() if hasattr(field, "is_required") else field.required
        else:
            is_required = parameters[name].default is inspect.Parameter.empty
        key = getattr(field, "alias", None) or name
        adapter = _adapter(hints[name]) if mark is InjectedToolArg else None
        if mark is InjectedToolArg and is_required and not adapter:
            raise TypeError(
                f"its parameter {name!r} can't be made from a run's context, which is JSON: inject "
                "only data, and let the tool open its own connections"
            )
        found.append(_Injected(name, key, mark, bool(is_required), field is not None, adapter))
    return found


def _adapter(hint: Any) -> TypeAdapter[Any] | None:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(hint)
        adapter.json_schema()
    except PydanticUserError:
        return None
    return adapter


def _refuse_nested(parameter: str, hint: Any, seen: set[type]) -> None:
    """LangChain hides only a tool's own parameters, and not the fields of their classes."""
    for inner in get_args(hint):
        _refuse_nested(parameter, inner, seen)
    if is_basemodel_subclass(hint) and hint not in seen:
        seen.add(hint)
        for name, inner in get_all_basemodel_annotations(hint).items():
            if injection_in(inner):
                raise TypeError(f"{parameter}.{name} is injected: make it a parameter of the tool")
            _refuse_nested(parameter, inner, seen)


def _content(block: Mapping[str, Any]) -> object:
    if block["type"] == "text":
        return Content.from_text(block["text"])
    source = [block.get(key) for key in ("base64", "url", "file_id")]
    if block["type"] in ("image", "audio", "video", "file") and any(source):
        is_bare_image = block["type"] == "image" and not block.get("base64")
        media_type = block.get("mime_type") or ("image/*" if is_bare_image else None)
        name = block.get("filename") or block.get("extras", {}).get("filename")
        return file_content(source[0], source[1], source[2], media_type, name)
    return block.get("value", block)
