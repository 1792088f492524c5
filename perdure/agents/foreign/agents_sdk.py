"""The OpenAI Agents SDK's function tools."""

import asyncio
import copy
import inspect
from collections.abc import Mapping
from typing import Any

from agents.tool_context import ToolContext as SdkContext
from pydantic import ValidationError
from pydantic_core import to_json

import agents
from agents import tool as sdk
from perdure.agents.context import RunContext, ToolContext
from perdure.agents.foreign.base import (
    Dependencies,
    ForeignTool,
    file_content,
    refuse,
    refuse_shown_injections,
)
from perdure.agents.signature import SchemaSignature
from perdure.agents.tool import ToolSettings
from perdure.calling import call_user
from perdure.log import log
from perdure.protocol.content import Content
from perdure.protocol.tool_errors import ToolError, note_caller

_TIME_TO_EXPLAIN = 5.0
"""How long a `timeout_error_function` may take."""


class AgentsSdkTool(ForeignTool):
    """Runs a `FunctionTool` without the SDK's runner, so nothing is traced."""

    def __init__(self, source: agents.FunctionTool, settings: ToolSettings) -> None:
        hook = "move that to a `tool` hook of a Middleware"
        origin = sdk.get_function_tool_origin(source)
        is_agent = origin and origin.type is sdk.ToolOriginType.AGENT_AS_TOOL
        refuse(
            {
                "tool_input_guardrails": (source.tool_input_guardrails, hook),
                "tool_output_guardrails": (source.tool_output_guardrails, hook),
                "custom_data_extractor": (source.custom_data_extractor, hook),
                "as_tool": (is_agent, "list a Perdure Agent, whose steps are durable"),
            }
        )
        self._wrapped = wrapped = getattr(source, "__wrapped__", None)
        refuse_shown_injections(wrapped, source.params_json_schema)
        self._namespace = source.qualified_name.removesuffix(source.name).removesuffix(".") or None
        self._explain_failure = wrapped and sdk.resolve_function_tool_failure_error_function(source)
        # The copy raises, so that a failure is recorded as one and is never a run's answer.
        self._source = copy.copy(source)
        sdk.set_function_tool_failure_error_function(self._source, None)
        self._source.timeout_seconds = None
        self._dependencies = Dependencies(
            wrapped or source.on_invoke_tool, source.needs_approval, source.is_enabled
        )
        self._has_own_approval = source.needs_approval is not False
        invoker: Any = self._source.on_invoke_tool
        # A decorated function's rule isn't safe without this, so there is no default for it.
        self._prepare = (
            invoker.prepare_arguments
            if wrapped and callable(source.needs_approval)
            else getattr(invoker, "prepare_arguments", None)
        )
        own: ToolSettings = {
            "name": source.name,
            "description": source.description,
            "namespace": self._namespace,
            "defer_loading": source.defer_loading,
            "allowed_callers": source.allowed_callers or (),
            "output_schema": source.output_json_schema,
        }
        self._seconds = None
        if source.timeout_seconds and "timeout" not in settings:
            own["timeout"] = source.timeout_seconds
            if source.timeout_error_function and source.timeout_behavior == "error_as_result":
                self._seconds = source.timeout_seconds
                own["timeout"] = self._seconds + _TIME_TO_EXPLAIN
        super().__init__(self._run, parameters=source.params_json_schema, **(own | settings))
        self._signature = SchemaSignature(self._run, _with_defaults(self.spec.parameters, wrapped))

    async def is_enabled(self, ctx: RunContext) -> bool:
        if not await super().is_enabled(ctx):
            return False
        if not callable(rule := self._source.is_enabled):
            return bool(rule)

        def ask() -> object:
            context = agents.RunContextWrapper(self._dependencies.of(ctx))
            return rule(context, agents.Agent(name=ctx.agent))

        try:
            return bool(await call_user(ask, name=f"the is_enabled function of {self.name}"))
        except Exception:
            return False

    async def _asks(self, values: Mapping[str, Any], ctx: ToolContext) -> bool:
        if not callable(rule := self._source.needs_approval):
            return True
        context = self._context(values, ctx)
        # As in the SDK, a rule can't clear arguments that validation is going to change.
        prepared = self._prepare and self._prepare(context.tool_arguments, self._source.name)
        if prepared and not prepared.unchanged:
            return True
        name = f"the needs_approval function of {self.name}"
        verdict = await call_user(rule, context, dict(values), ctx.call_id, name=name)
        return verdict is None or bool(verdict)

    def _context(self, arguments: Mapping[str, Any], ctx: ToolContext) -> SdkContext[Any]:
        return SdkContext(
            self._dependencies.of(ctx),
            tool_name=self._source.name,
            tool_call_id=ctx.call_id,
            tool_arguments=to_json(arguments).decode(),
            tool_namespace=self._namespace,
        )

    async def _run(self, arguments: Mapping[str, Any], ctx: ToolContext) -> Any:
        context = self._context(arguments, ctx)
        try:
            async with asyncio.timeout(self._seconds) as deadline:
                return _result(await self._invoke(context))
        except ToolError:
            raise
        except Exception as error:
            explain, cause = self._explain_failure, error
            if deadline.expired():
                explain = self._source.timeout_error_function
                cause = agents.ToolTimeoutError(self.name, self._seconds or 0)
            if not explain:
                raise
            log.warning("function raised", function=self.name, error=type(cause).__name__)
            name = f"the error function of {self.name}"
            raise ToolError(await call_user(explain, context, cause, name=name)) from cause

    async def _invoke(self, context: SdkContext[Any]) -> object:
        async def invoke() -> object:
            try:
                return await sdk.invoke_function_tool(
                    function_tool=self._source, context=context, arguments=context.tool_arguments
                )
            except Exception as error:
                note_caller(error, self._wrapped or self._source.on_invoke_tool)
                raise

        if inspect.isroutine(self._wrapped) and not inspect.iscoroutinefunction(self._wrapped):
            # The SDK would use the worker's pool of threads, which stuck calls could fill.
            return await call_user(lambda: asyncio.run(invoke()), name=self.name)
        return await call_user(invoke, name=self.name)


def _with_defaults(schema: Mapping[str, Any], function: Any) -> Mapping[str, Any]:
    """Let a call leave out what has a default. The SDK's strict schemas require everything."""
    parameters = inspect.signature(function).parameters.values() if function else ()
    optional = {each.name for each in parameters if each.default is not each.empty}
    classes = schema.get("$defs", {}) if function else {}
    lenient = {name: _without(each, _may_be_left_out(each)) for name, each in classes.items()}
    return _without(schema, optional) | ({"$defs": lenient} if lenient else {})


def _may_be_left_out(schema: Mapping[str, Any]) -> set[str]:
    """A strict schema drops a default of None. The SDK's own validation has the last word."""
    return {
        name
        for name, field in schema.get("properties", {}).items()
        if "default" in field or {"type": "null"} in field.get("anyOf", ())
    }


def _without(schema: Mapping[str, Any], optional: set[str]) -> dict[str, Any]:
    return {**schema, "required": [n for n in schema.get("required", ()) if n not in optional]}


def _result(output: object) -> object:
    """Return the SDK's texts, images and files as content, and any other value as it is."""
    items = [_content(item) for item in (output if isinstance(output, list | tuple) else [output])]
    return items if items and all(items) else output


def _content(item: object) -> Content | None:
    if isinstance(item, dict) and "type" in item:
        try:
            item = sdk.ValidToolOutputPydanticModelsTypeAdapter.validate_python(item)
        except ValidationError:
            return None
    match item:
        case sdk.ToolOutputText():
            return Content.from_text(item.text)
        case sdk.ToolOutputImage(image_url=str(url)) if not url.startswith("data:"):
            return Content.from_uri(url, "image/*")
        case sdk.ToolOutputImage():
            kind = None if item.image_url else "image/*"
            return file_content(item.image_url, None, item.file_id, kind, None)
        case sdk.ToolOutputFileContent():
            return file_content(item.file_data, item.file_url, item.file_id, None, item.filename)
    return None
