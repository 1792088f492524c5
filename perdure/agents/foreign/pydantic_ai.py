"""pydantic-ai's tools."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pydantic_ai
from pydantic import ValidationError
from pydantic_ai import exceptions, messages
from pydantic_core import to_json

from perdure.agents.approval import ApprovalWanted
from perdure.agents.context import RunContext, ToolContext
from perdure.agents.foreign.base import (
    Dependencies,
    ForeignTool,
    attach_artifact,
    refuse,
    refuse_shown_injections,
)
from perdure.agents.signature import problem_with
from perdure.agents.tool import ToolSettings
from perdure.calling import call_user
from perdure.log import log
from perdure.protocol.content import Content
from perdure.protocol.errors import explain
from perdure.protocol.tool_errors import ToolError
from perdure.providers.model import ToolSpec


class PydanticAiTool(ForeignTool):
    """Runs a pydantic-ai `Tool`, with the definition that its `prepare` gives at each step."""

    _has_own_approval = True  # Any of its functions can raise `ApprovalRequired`.

    def __init__(self, source: pydantic_ai.Tool[Any], settings: ToolSettings) -> None:
        _check(source.tool_def)
        bound = "leave it out, and bound the run with `limits`"
        # That wrapper's schema has the LangChain tool's injected parameters.
        is_wrapper = getattr(source.function, "__module__", "") == "pydantic_ai.ext.langchain"
        refuse(
            {
                "max_retries": (source.max_retries is not None, bound),
                "tool_from_langchain": (is_wrapper, "list the LangChain tool itself"),
            }
        )
        refuse_shown_injections(source.function, source.function_schema.json_schema)
        self._source, self._schema = source, source.function_schema
        self._dependencies = Dependencies(source.function, source.prepare, source.args_validator)
        self._given = settings
        own: ToolSettings = {
            "name": source.name,
            "description": _description(source.tool_def),
            "defer_loading": source.defer_loading,
        }
        if source.timeout:
            own["timeout"] = source.timeout
        super().__init__(self._run, parameters=self._schema.json_schema, **(own | settings))

    def _validate(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        """The tool's validator may take more than its schema says, or there may be none."""
        if self._schema.parameter_fields or self._schema.single_arg_name:
            try:
                self._typed(arguments)
            except ValueError:
                arguments = super()._validate(arguments)
                self._typed(arguments)
            return dict(arguments)
        return super()._validate(arguments)

    def _typed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return dict(self._schema.validator.validate_json(to_json(arguments)))
        except ValidationError as error:
            raise ValueError(explain(error)) from None

    def _context(self, ctx: RunContext) -> pydantic_ai.RunContext[Any]:
        call = ctx if isinstance(ctx, ToolContext) else None
        return pydantic_ai.RunContext(
            deps=self._dependencies.of(ctx),
            model=cast(Any, None),
            usage=pydantic_ai.RunUsage(),
            run_id=ctx.run_id,
            run_step=ctx.step,
            tool_name=self._source.name,
            tool_call_id=call.call_id if call else None,
            tool_call_approved=bool(call and call._is_approved),
        )

    async def _definition(self, ctx: RunContext) -> pydantic_ai.ToolDefinition | None:
        """Return what `prepare` makes of the tool. One whose `prepare` fails is not offered."""
        if not (prepare := self._source.prepare):
            return self._source.tool_def
        name = f"the prepare function of {self.name}"
        # It may change the schema in place, and other runs must not see that.
        own = replace(
            self._source.tool_def, parameters_json_schema=deepcopy(self._schema.json_schema)
        )
        try:
            prepared = await call_user(prepare, self._context(ctx), own, name=name)
            if prepared:
                _check(prepared)
                refuse({"prepare": (prepared.name != self._source.name, "it renames the tool")})
        except Exception as error:
            log.warning("tool left out", tool=self.name, error=error)
            return None
        return cast(pydantic_ai.ToolDefinition | None, prepared)

    async def is_enabled(self, ctx: RunContext) -> bool:
        return await self.offer(ctx) is not None

    async def offer(self, ctx: RunContext) -> ToolSpec | None:
        if not (await super().is_enabled(ctx) and (definition := await self._definition(ctx))):
            return None
        if not self._source.prepare:
            return self.spec
        return replace(
            self.spec,
            description=self._given.get("description") or _description(definition),
            parameters=definition.parameters_json_schema,
            defer_loading=self._given.get("defer_loading", definition.defer_loading),
        )

    async def _asks(self, values: Mapping[str, Any], ctx: ToolContext) -> bool:
        definition = await self._definition(ctx)
        return definition is None or definition.kind == "unapproved"

    def _arrange(
        self, values: Mapping[str, Any], context: object
    ) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and keyword arguments of the tool's function."""
        schema, keywords = self._schema, dict(values)
        positional = [context] if schema.takes_ctx else []
        positional += [keywords.pop(name) for name in schema.positional_fields]
        if schema.var_positional_field:
            positional += keywords.pop(schema.var_positional_field)
        return positional, keywords

    async def _run(self, arguments: Mapping[str, Any], ctx: ToolContext) -> Any:
        if not (definition := await self._definition(ctx)):
            raise ToolError(f"{self.name} is no longer available, and was not run")
        shown = definition.parameters_json_schema
        if definition.strict or (shown != self._schema.json_schema and self._source.prepare):
            hidden = self.spec.parameters["properties"].keys() - shown.get("properties", {}).keys()
            if given := hidden & arguments.keys():
                raise ToolError(f"{self.name} has no parameter {min(given)!r}")
            if problem := problem_with(arguments, shown, "the tool's schema"):
                raise ToolError(f"Invalid arguments for {self.name}: {problem}")
        context, values = self._context(ctx), self._typed(arguments)
        positional, keywords = self._arrange(values, context)
        is_own = "timeout" not in self._given and definition.timeout != self._source.timeout
        try:
            with _conventions():
                if check := self._schema.adapt_args_validator(self._source.args_validator):
                    name = f"the args_validator of {self.name}"
                    await call_user(partial(check, context, **values), name=name, may_refuse=True)
                async with asyncio.timeout(definition.timeout if is_own else None):
                    call = partial(self._source.function, *positional, **keywords)
                    return _result(await call_user(call, name=self.name), ctx, self.name)
        except exceptions.CallDeferred:
            if not self.external:
                raise ToolError("the call was deferred, which needs `external=True`") from None
            return None


@contextmanager
def _conventions() -> Iterator[None]:
    """Turn the exceptions by which a tool talks to pydantic-ai into Perdure's."""
    try:
        yield
    except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
        raise ToolError(error.message) from None
    except exceptions.ApprovalRequired:
        raise ApprovalWanted from None


def _check(definition: pydantic_ai.ToolDefinition) -> None:
    is_hidden = definition.ui_visibility not in (None, "public")
    refuse(
        {
            "sequential": (definition.sequential, "set the option parallel_tool_calls to False"),
            "ui_visibility": (is_hidden, "whoever may read a run sees its calls"),
            "kind": (definition.kind not in ("function", "unapproved"), "use `external=True`"),
        }
    )


def _description(definition: pydantic_ai.ToolDefinition) -> str:
    text = definition.description or ""
    if definition.include_return_schema and definition.return_schema:
        return f"{text}\n\nIt returns: {to_json(definition.return_schema).decode()}".strip()
    return text


def _result(value: object, ctx: ToolContext, name: str) -> object:
    more: list[object] = []
    if isinstance(value, messages.ToolReturn):
        attach_artifact(ctx, value.metadata, f"{name}-metadata")
        more = [value.content] if isinstance(value.content, str) else [*(value.content or ())]
        if value.tools:  # Every deferred tool can be searched for, so the model needs only names.
            more.append(f"You can now use these tools: {', '.join(value.tools)}.")
        value = value.return_value
    own = [*value] if isinstance(value, list | tuple) else [value]
    if not any(map(_content, own)):
        if not more:
            return value
        own = [value]
    kept = (item for item in own + more if not isinstance(item, messages.CachePoint | None))
    return [_item(item) for item in kept]


def _item(item: object) -> object:
    return Content.from_text(item) if isinstance(item, str) else _content(item) or item


def _content(item: object) -> Content | None:
    match item:
        case messages.BinaryContent():
            return Content.from_data(item.data, item.media_type)
        case messages.FileUrl():
            return Content.from_uri(item.url, item.media_type)
        case messages.UploadedFile():
            return Content.from_hosted_file(item.file_id, media_type=item.media_type)
        case messages.TextContent():
            return Content.from_text(item.content)
    return None
