"""Tools whose work Temporal does: activities, workflows, and waiting."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Annotated, Any, Literal, Unpack

from pydantic import BaseModel, Field
from pydantic_core import to_json

from perdure.agents.tool import Tool, ToolSettings
from perdure.protocol.activity_io import Delegation
from perdure.protocol.errors import invalid_input
from perdure.protocol.usage import MAX_SECONDS
from perdure.protocol.values import plain
from perdure.temporal.internals import activity_name, workflow_definition

Parameters = Mapping[str, Any] | type[BaseModel]


class Delegate(Tool[..., Any]):
    """A tool whose function only describes work for Temporal, so it is safe to call twice."""

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        if settings.get("external"):
            raise ValueError("an activity, a workflow or an agent can't be an external tool")
        if settings.get("workspace"):
            raise ValueError("an activity, a workflow or an agent runs elsewhere: drop `workspace`")
        super().__init__(function, **settings)
        self.read_only = False  # The work is Temporal's to schedule, so it is only `retry_safe`.


def activity_tool(
    activity_or_name: Callable[..., object] | str,
    /,
    *,
    task_queue: str | None = None,
    parameters: Parameters | None = None,
    **settings: Unpack[ToolSettings],
) -> Tool[..., Any]:
    """Make a tool of a Temporal activity, which a worker in any language serves.

    Args:
        activity_or_name: An `@activity.defn` function, whose signature gives the schema, or the
            name of an activity that takes one JSON object.
        task_queue: Where it is served. The run's own by default.
        parameters: With a name, the object's JSON schema or pydantic class. Without this, the
            activity gets no argument.
        settings: As for `tool`. A `retry_safe` activity is tried up to five times. `timeout`
            bounds each attempt, and each wait for a worker.
    """
    if isinstance(activity_or_name, str):
        return _delegate("activity", activity_or_name, None, task_queue, parameters, settings)
    function = activity_or_name
    name = activity_name(function)
    if "self" in inspect.signature(function).parameters:
        function = MethodType(function, object())  # Only its signature is used.
    return _delegate("activity", name, function, task_queue, parameters, settings)


def workflow_tool(
    workflow_or_name: type | str,
    /,
    *,
    task_queue: str | None = None,
    parameters: Parameters | None = None,
    **settings: Unpack[ToolSettings],
) -> Tool[..., Any]:
    """As `activity_tool`, for a `@workflow.defn` class or a name. It runs once, as a child."""
    if isinstance(workflow_or_name, str):
        return _delegate("workflow", workflow_or_name, None, task_queue, parameters, settings)
    name, method = workflow_definition(workflow_or_name)
    run = MethodType(method, workflow_or_name)
    if not run.__doc__:
        settings.setdefault("description", inspect.getdoc(workflow_or_name))
    return _delegate("workflow", name, run, task_queue, parameters, settings)


def _delegate(
    kind: Literal["activity", "workflow"],
    name: str,
    function: Callable[..., object] | None,
    task_queue: str | None,
    parameters: Parameters | None,
    settings: ToolSettings,
) -> Delegate:
    async def describe(*positional: object, **keywords: object) -> Delegation:
        if isinstance(parameters, type):
            with invalid_input(f"Invalid arguments for {tool.name}"):
                parameters.model_validate_json(to_json(positional[0]))
        if function:
            positional = inspect.signature(function).bind(*positional, **keywords).args
        return Delegation(
            kind=kind,
            name=name,
            arguments=plain(positional) if function or parameters is not None else [],
            task_queue=task_queue,
            seconds=tool.timeout,
            retry_safe=tool.retry_safe,
        )

    schema: Mapping[str, Any] | None = None
    if not name:
        raise ValueError(f"the {kind}'s name is empty")
    if function and parameters is not None:
        raise TypeError(f"{name} has a signature: pass `parameters` only with a name")
    if function:
        functools.update_wrapper(describe, function, updated=())
        describe.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    elif isinstance(parameters, type) and issubclass(parameters, BaseModel):
        schema = parameters.model_json_schema()
    elif isinstance(parameters, Mapping | None):
        schema = parameters or {}
    else:
        raise TypeError(f"{name}: `parameters` is a JSON schema or a pydantic class")
    defaults: ToolSettings = {"name": name}
    tool = Delegate(describe, parameters=schema, **(defaults | settings))
    return tool


async def _wait(seconds: Annotated[float, Field(ge=0, le=MAX_SECONDS)]) -> Delegation:
    """Wait for some seconds, be it minutes or weeks. Use this to check on something later."""
    return Delegation(kind="wait", seconds=seconds)


wait: Tool[..., Any] = Delegate(_wait, name="wait")
"""Lets the model sleep on a Temporal timer, which holds no worker and survives restarts."""
