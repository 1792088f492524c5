"""What the adapters of other frameworks' tools share."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from perdure.agents.context import RunContext, ToolContext
from perdure.agents.frameworks import injection_in
from perdure.agents.signature import resolved_hints
from perdure.agents.tool import Tool
from perdure.calling import call_user
from perdure.protocol.content import Content, FunctionCallContent
from perdure.protocol.errors import explain
from perdure.protocol.tool_errors import ToolError


class ForeignTool(Tool[..., Any]):
    """Another framework's tool. Settings add to its own rule for approval, and never lift that."""

    _has_own_approval = False

    @property
    def may_need_approval(self) -> bool:
        return self._has_own_approval or super().may_need_approval

    async def _asks(self, values: Mapping[str, Any], ctx: ToolContext) -> bool:
        """Whether the framework would ask a person about this call."""
        return False

    async def needs_approval(
        self, call: FunctionCallContent, ctx: ToolContext, *, is_approved: bool = False
    ) -> bool:
        if await super().needs_approval(call, ctx, is_approved=is_approved):
            return True
        if is_approved or not self._has_own_approval:
            return False
        try:
            values = self._validate(call.parse_arguments())
        except Exception:
            return False
        try:
            name = f"the approval rule of {self.name}"
            return bool(await call_user(self._asks, values, ctx, name=name))
        except Exception:
            return True


class Dependencies:
    """Makes the `T` of a framework's `RunContext[T]` from the run's context.

    The first of the `functions` that names a type decides. A type that is no JSON object, such as
    `str`, is read from the context's key `deps`.
    """

    def __init__(self, *functions: object) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        kinds = [kind for each in functions if callable(each) for kind in _context_types(each)]
        self._is_none = bool(kinds) and all(kind is type(None) for kind in kinds)
        if not (kinds := [kind for kind in kinds if kind is not type(None)]):
            return
        self._name = getattr(kinds[0], "__name__", str(kinds[0]))
        try:
            self._adapter = TypeAdapter(kinds[0])
            self._is_object = _allows_object(self._adapter.json_schema())
        except PydanticUserError:
            raise TypeError(
                f"its context's type {self._name} can't be made from a run's context, which is "
                "JSON: keep only data in it, and let the tool open its own connections"
            ) from None

    def of(self, ctx: RunContext) -> Any:
        if self._adapter is None:
            return None if self._is_none else dict(ctx.context)
        given = dict(ctx.context) if self._is_object else ctx.context.get("deps")
        try:
            return self._adapter.validate_json(to_json(given))
        except ValidationError as error:
            place = "context" if self._is_object else "context['deps']"
            raise ToolError(f"the run's {place} is no {self._name}: {explain(error)}") from None


def _context_types(function: Callable[..., object]) -> list[Any]:
    """Return the type that the function's context parameter is declared to hold, if any."""
    with suppress(ValueError, StopIteration):  # It may have no signature, or no parameter.
        hint = resolved_hints(function).get(next(iter(inspect.signature(function).parameters)))
        hint = get_args(hint)[0] if get_origin(hint) is Annotated else hint
        kinds = get_args(hint)[:1] if injection_in(hint) else ()
        return [k for k in kinds if k not in (Any, object) and not isinstance(k, TypeVar)]
    return []


def _allows_object(schema: Mapping[str, Any]) -> bool:
    definitions = schema.get("$defs", {})
    choices = schema.get("anyOf") or schema.get("oneOf") or [schema]
    resolved = (definitions.get(one.get("$ref", "").rpartition("/")[2], one) for one in choices)
    return any(one.get("type") == "object" for one in resolved)


def refuse(features: Mapping[str, tuple[object, str]]) -> None:
    """Raise for the first feature that is set. Each name has its value, and what to do instead."""
    for name, (value, advice) in features.items():
        if value:
            raise ValueError(f"Perdure can't honour its `{name}`: {advice}")


def refuse_shown_injections(function: object, schema: Mapping[str, Any]) -> None:
    """Raise if a tool's schema has a parameter that is marked as injected for another framework."""
    with suppress(ValueError):  # It may have no signature.
        for name, hint in resolved_hints(function).items() if callable(function) else ():
            if name in schema.get("properties", ()) and (mark := injection_in(hint)):
                raise TypeError(
                    f"its framework doesn't fill the parameter {name!r} ({mark.__name__}), so the "
                    "model would: take that value from the tool's context parameter"
                )


def attach_artifact(ctx: ToolContext, artifact: object, name: str) -> None:
    """Give the caller, as a file, what a tool has returned for the application alone."""
    if isinstance(artifact, Content | os.PathLike):
        ctx.attach(artifact)
    elif isinstance(artifact, bytes):
        ctx.attach(Content.from_data(artifact, "application/octet-stream", name=name))
    elif artifact is not None:
        json = to_json(artifact, bytes_mode="base64", fallback=str, inf_nan_mode="null")
        ctx.attach(Content.from_data(json, "application/json", name=f"{name}.json"))


def file_content(
    data: str | None, url: str | None, id: str | None, media_type: str | None, name: str | None
) -> Content:
    """Return a file that is given as base64 or a data URI, by its URL, or by a provider's id."""
    if source := data or url:
        return Content.from_file(source, media_type, name=name)
    return Content.from_hosted_file(id or "", media_type=media_type, name=name)
