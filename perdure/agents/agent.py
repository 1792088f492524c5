"""An agent: a model with instructions and tools, under a name that callers start it by."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
)

from pydantic import BaseModel, Field, PositiveInt, TypeAdapter

from perdure.agents.context import RunContext
from perdure.agents.delegates import Delegate
from perdure.agents.frameworks import framework_classes
from perdure.agents.middleware import Gate, Middleware, check_gates, check_middleware
from perdure.agents.output import OutputFormat
from perdure.agents.prices import Price, Prices
from perdure.agents.retry import Retry, check_retry
from perdure.agents.tool import FrameworkTool, Tool, Toolset, ToolSettings, tool
from perdure.protocol.activity_io import Delegation
from perdure.protocol.errors import PerdureError, explain
from perdure.protocol.messages import Message
from perdure.protocol.options import AnyOptions, merge_retry
from perdure.protocol.requests import RunRequest
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Limits
from perdure.providers.capabilities import check_hosted
from perdure.providers.model import Model
from perdure.providers.registry import check_model_name

if TYPE_CHECKING:
    from perdure.agents.workspace.workspace import Workspace

ToolLike: TypeAlias = "Callable[..., object] | FrameworkTool | Agent | Toolset | Mapping[str, Any]"
OnFailure: TypeAlias = Literal["fail", "pause"]
T = TypeVar("T")
Models = str | Model | Sequence[str | Model]
ChooseModels = Callable[[RunContext], Models | Awaitable[Models]]
WriteInstructions = Callable[[RunContext], str | Awaitable[str | None] | None]

_OPTIONS = TypeAdapter(AnyOptions)
_PRICES = TypeAdapter(dict[str, Price])
_ON_FAILURE: TypeAdapter[OnFailure] = TypeAdapter(OnFailure)
_COUNT: TypeAdapter[int | None] = TypeAdapter(PositiveInt | None)


class Compaction(TypedDict, total=False):
    """The `model` that writes summaries, and the `instructions` that replace the built-in ones."""

    model: str | Model | None
    instructions: str | None


class Agent:
    """What a worker serves. A mistake in it is reported here, not in the middle of a run.

    Public members: `name`, `description`, `version`, `instructions`, `as_tool`.

    Args:
        name: What callers start it by.
        model: `provider:model`, as in `openai:gpt-5.4`, or a `Model`. With a list, each takes
            over for the rest of a run when the one before it has failed permanently. It can also be
            a function of the `RunContext` that returns any of these, and is asked at each step.
        instructions: The system prompt, or a function of the `RunContext` that returns it.
        description: What the agent is for.
        version: Your name for this state of the agent, such as a commit. Each step records it.
        tools: Tools, plain functions, other frameworks' tools, agents, MCP servers, or a
            provider's hosted tools as mappings.
        optional_tools: Tools that a run has only if it asks for them by name.
        workspace: Gives it files, a shell and skills, with the tools for them.
        middleware: What runs around this agent's input, model calls and tool calls, outermost
            first. It also covers the agent's sub-agents, and the agents that it hands off to.
        default_options: Options that a run can override, such as `temperature`.
        retry: When and how often a failed model call is tried again.
        limits: Bounds on each run, such as `max_steps`.
        on_failure: With `pause`, a failed model call or a reached limit parks the run.
        prices: By model name, for those that genai-prices doesn't know or has wrong.
        compaction: Whether large results are shortened and older turns are summarised when the
            context is full. A mapping can name the summaries' `model` and `instructions`.
        context_window: In tokens, if genai-prices doesn't know it, or to compact sooner.
        update_gates: Functions that see each update of a model's message, and raise to block it.
        result_gates: The same for each whole message, as a response. With either kind of gate, a
            message is held back until it has passed, and a blocked one fails the run. Gates cover
            sub-agents, the agents after a handoff, and the result of a tool that `ends_run` too.
    """

    def __init__(
        self,
        name: str,
        *,
        model: str | Model | Sequence[str | Model] | ChooseModels,
        instructions: str | WriteInstructions | None = None,
        description: str | None = None,
        version: str | None = None,
        tools: "ToolLike | Iterable[ToolLike]" = (),
        optional_tools: Iterable[Callable[..., object] | FrameworkTool | Toolset] = (),
        workspace: "Workspace | None" = None,
        middleware: Middleware | Iterable[Middleware] = (),
        default_options: Mapping[str, Any] | None = None,
        retry: Retry | None = None,
        limits: Limits | Mapping[str, Any] | None = None,
        on_failure: OnFailure = "fail",
        prices: Mapping[str, Price] | None = None,
        compaction: bool | Compaction = True,
        context_window: int | None = None,
        update_gates: Iterable[Gate[AgentResponseUpdate]] = (),
        result_gates: Iterable[Gate[AgentResponse]] = (),
    ) -> None:
        if not isinstance(name, str) or not name or name != name.strip() or not name.isprintable():
            raise ValueError(f"an agent's name is printable text, no space around it: not {name!r}")
        self.name = name
        try:
            is_function = callable(model) and not isinstance(model, Model | type)
            self.choose_models = cast(ChooseModels, model) if is_function else None
            self.models = () if is_function else check_models(model)
            self.instructions = (
                instructions if callable(instructions) else check_text("instructions", instructions)
            )
            self.middleware = check_middleware(middleware)
            self.description = check_text("description", description)
            self.version = check_text("version", version)
            if version and not version.isprintable():
                raise ValueError(f"version must be printable text, not {version!r}")
            self.workspace = None if workspace is None else _check_workspace(workspace)
            given, optional = _listed(tools), _listed(optional_tools)
            self.toolsets = [item for item in given if isinstance(item, Toolset)]
            own = _check_tools(item for item in given if not isinstance(item, Toolset))
            every = _check_tools([*own, *optional])
            built_in = _workspace_tools(self.workspace, every)
            self.tools, every = (*own, *built_in), (*every, *built_in)
            self.offered = {item.full_name: item for item in every if isinstance(item, Tool)}
            self.default_options = _check_options(default_options or {})
            self.output = OutputFormat.of(self.default_options.get("response_format"))
            self.update_gates = check_gates(update_gates)
            self.result_gates = check_gates(result_gates)
            in_options = self.default_options.pop("retry", None) or {}
            self.retry = cast(Retry, merge_retry(in_options, check_retry(retry)))
            self.limits = _check_limits(limits or {})
            self.on_failure = _check("on_failure", _ON_FAILURE, on_failure)
            self.prices = Prices(_check("prices", _PRICES, prices or {}))
            self.compaction = _check_compaction(compaction)
            self.context_window = _check("context_window", _COUNT, context_window)
        except TypeError as error:
            raise TypeError(f"agent {name!r}: {error}") from error.__cause__
        except ValueError as error:
            raise ValueError(f"agent {name!r}: {error}") from None

    def as_tool(
        self,
        *,
        max_concurrency: int | None = None,
        limits: Limits | Mapping[str, Any] | None = None,
        response_format: type[BaseModel] | Mapping[str, Any] | None = None,
        **settings: Unpack[ToolSettings],
    ) -> Tool[..., Any]:
        """A tool that runs this agent as a child workflow. It has no timeout unless given one.

        Args:
            max_concurrency: How many of a run's calls of this tool may run at once.
            limits: Bounds on each call, in place of this agent's own.
            response_format: The class or the JSON schema that the answer must fit.
            settings: As for `tool`, such as `description` or `background`.
        """
        output = OutputFormat.of(response_format)
        request = RunRequest(
            agent=self.name,
            input=[Message("user", "The task takes this place.")],
            options={"response_format": output.schema} if output else {},
            limits=_check_limits(limits) if limits else None,
        )
        return AgentTool(
            self, request, _check("max_concurrency", _COUNT, max_concurrency), settings
        )

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


class AgentTool(Delegate):
    """A tool that runs another agent as a sub-agent, and returns its answer."""

    def __init__(
        self,
        agent: Agent,
        template: RunRequest,
        max_concurrency: int | None,
        settings: ToolSettings,
    ) -> None:
        async def ask(
            input: Annotated[
                str, Field(min_length=1), "The task, with all that it takes to do it."
            ],
        ) -> Delegation:
            request = template.model_copy(update={"input": [Message("user", input)]})
            return Delegation(kind="agent", name=agent.name, request=request, seconds=seconds)

        description = agent.description or f"Hand a task to the agent {agent.name}."
        defaults: ToolSettings = {"name": agent.name, "description": description}
        super().__init__(ask, **(defaults | settings))
        self.agent, self.max_concurrency = agent, max_concurrency
        seconds = self.timeout if self.has_timeout else None


class Handoff(Tool[..., Any]):
    """A tool that passes its run on to the agent `target`, which may be known only by name."""

    def __init__(self, agent: Agent | str, **settings: Unpack[ToolSettings]) -> None:
        async def transfer() -> str:
            return f"The conversation is now with {self.target}."

        self.agent = agent if isinstance(agent, Agent) else None
        self.target = agent.name if isinstance(agent, Agent) else agent
        about = self.agent.description if self.agent else None
        defaults: ToolSettings = {
            "name": f"transfer_to_{re.sub(r'[^A-Za-z0-9_-]', '_', self.target)}"[:64],
            "description": f"Hand the conversation over to {self.target}. {about or ''}".strip(),
            "retry_safe": True,
        }
        super().__init__(transfer, **(defaults | settings))


def handoff(agent_or_name: Agent | str, /, **settings: Unpack[ToolSettings]) -> Tool[..., Any]:
    """Make the tool `transfer_to_NAME`, after which that agent carries on in the same run.

    Args:
        agent_or_name: An agent, or the name of one that the same worker serves, as a cycle needs.
        settings: As for `tool`, such as `description`, `enabled` or `approval`.
    """
    if not (isinstance(agent_or_name, Agent | str) and agent_or_name):
        raise TypeError(f"handoff takes an agent or its name, not {agent_or_name!r}")
    if settings.get("external") or settings.get("background"):
        raise ValueError("a handoff can't be external, or run in the background")
    return Handoff(agent_or_name, **settings)


def check_models(models: object) -> tuple[str | Model, ...]:
    listed = models if isinstance(models, list | tuple) and models else [models]
    return tuple(map(_check_model, listed))


def _check_model(model: object) -> str | Model:
    if isinstance(model, str):
        try:
            check_model_name(model)
        except PerdureError as error:
            raise ValueError(error.message) from None
    elif not isinstance(model, Model):
        raise TypeError(
            f"model must be a name such as 'openai:gpt-5.4' or a Model, not {type(model).__name__}"
        )
    return model


def _check_compaction(setting: object) -> Compaction | None:
    """None stands for no compaction."""
    if isinstance(setting, int | None):
        return {} if setting else None
    if not isinstance(setting, Mapping):
        raise TypeError(f"compaction is True, False or a mapping, not {type(setting).__name__}")
    for key in setting:
        if key not in Compaction.__annotations__:
            raise ValueError(f"compaction takes `model` and `instructions`, not {key!r}")
    model = setting.get("model")
    return {
        "model": None if model is None else _check_model(model),
        "instructions": check_text("compaction's instructions", setting.get("instructions")),
    }


def check_text(field: str, text: object) -> str | None:
    if not isinstance(text, str | None):
        raise TypeError(f"{field} must be a string, not {type(text).__name__}")
    return text


def _listed(tools: "ToolLike | Iterable[ToolLike]") -> list[Any]:
    # A LangChain tool is a pydantic model, which iterates over its fields.
    is_one = isinstance(tools, Mapping) or framework_classes(type(tools))
    return [*tools] if isinstance(tools, Iterable) and not is_one else [tools]


def _check_tools(listed: Iterable[Any]) -> tuple[Tool[..., Any] | Mapping[str, Any], ...]:
    distinct = {id(item): item for item in listed}.values()
    checked = tuple(map(_as_tool, distinct))
    names = Counter(item.full_name for item in checked if isinstance(item, Tool))
    for name, count in names.items():
        if count > 1:
            raise ValueError(f"{count} tools are named {name!r}: rename with `tool(name=...)`")
    return checked


def _check_workspace(workspace: object) -> "Workspace":
    # An agent without a workspace doesn't load its code.
    from perdure.agents.workspace.workspace import Workspace

    if not isinstance(workspace, Workspace):
        raise TypeError(
            f"workspace must be a Workspace() from perdure.workspace, not {workspace!r}; "
            "a run gets its files with `files=`"
        )
    return workspace


def _workspace_tools(
    workspace: "Workspace | None", own: Iterable[object]
) -> tuple[Tool[..., Any], ...]:
    """Return the workspace's tools, if the agent's own fit beside them."""
    built_in = workspace.tools if workspace else ()
    for item in (item for item in own if isinstance(item, Tool)):
        if item.workspace and not workspace:
            raise ValueError(
                f"the tool {item.name!r} needs a workspace: add `workspace=Workspace()`"
            )
        if any(item.full_name == other.name for other in built_in):
            raise ValueError(
                f"its workspace already has a tool named {item.name!r}: "
                "rename yours with `tool(name=...)`"
            )
    return built_in


def _as_tool(item: Any) -> Tool[..., Any] | Mapping[str, Any]:
    if isinstance(item, Agent):
        return item.as_tool()
    if isinstance(item, Toolset):
        raise TypeError(f"{item!r} can't be optional, since its tools have no names yet")
    if isinstance(item, Mapping):
        check_hosted(item)
    return item if isinstance(item, Tool | Mapping) else tool(item)


def _check(field: str, adapter: TypeAdapter[T], value: object) -> T:
    try:
        return adapter.validate_python(value)
    except ValueError as error:
        raise ValueError(f"{field}: {explain(error)}") from None


def _check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    checked = dict(_check("default_options", _OPTIONS, options))
    if checked.get("model"):
        raise ValueError("default_options: name the model with `model=` instead")
    return checked


def _check_limits(limits: Limits | Mapping[str, Any]) -> Limits:
    try:
        return Limits.model_validate(limits, extra="forbid")
    except ValueError as error:
        raise ValueError(f"limits: {explain(error)}") from None
