"""Functions that a model may call, and sets of tools."""

import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import (
    Any,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    overload,
)

from perdure.agents.approval import Approval, ApprovalRule
from perdure.agents.context import RunContext, ToolContext
from perdure.agents.frameworks import framework_classes
from perdure.agents.signature import (
    SchemaSignature,
    Signature,
    answer_type,
    check_schema,
    context_parameters,
    result_schema,
)
from perdure.agents.state_use import uses_state
from perdure.calling import call_user
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.tool_values import drained
from perdure.providers.bodies import without
from perdure.providers.capabilities import (
    OPENAI_CLIENT_TOOLS,
    is_client_tool,
    missing_fields,
    name_of_client_tool,
)
from perdure.providers.model import ToolSpec

P = ParamSpec("P")
R = TypeVar("R")
Enabled = bool | Callable[[RunContext], bool | Awaitable[bool]]
Caller = Literal["direct", "programmatic"]

DEFAULT_TIMEOUT = 600.0
MAX_TIMEOUT = timedelta(days=365).total_seconds()
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_SAFETY_CHECKS = "pending_safety_checks"
# The function of a provider's tool gets these arguments only if it names them.
_ADVISORY = ("timeout_ms", "max_output_length", _SAFETY_CHECKS)


class ToolSettings(TypedDict, total=False):
    """The keywords of `tool`, which says what they mean."""

    name: str | None
    description: str | None
    timeout: float | timedelta
    retry_safe: bool
    read_only: bool
    workspace: bool
    approval: Approval
    approval_timeout: float | timedelta | None
    enabled: Enabled
    ends_run: bool
    external: bool
    background: bool
    max_result: int | None
    namespace: str | None
    defer_loading: bool
    allowed_callers: Sequence[Caller]
    output_schema: Mapping[str, Any] | None
    provider_tool: Mapping[str, Any] | None


class Tool(Generic[P, R]):
    """A function with what a model and a worker need to know about it. It stays callable.

    Public members: `name`, `spec`.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        parameters: Mapping[str, Any] | None = None,
        **settings: Unpack[ToolSettings],
    ) -> None:
        """See `tool`. With a JSON schema as `parameters`, the function takes one mapping."""
        if not callable(function) or inspect.isclass(function):
            raise TypeError(
                f"a tool is made from a function, not a {type(function).__name__}: "
                "write `@tool` or `@tool(name=...)` above one"
            )
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self.name, self.full_name = _names_of(function, settings)
        with errors_of(self.name):
            _check_settings(function, settings)
            self._take(settings)
            self._signature = (
                Signature(function) if parameters is None else SchemaSignature(function, parameters)
            )
            arguments = self._signature.schema["properties"]
            self._approval = ApprovalRule(settings.get("approval", False), arguments)
            provider_tool = settings.get("provider_tool") if parameters is None else None
            self._unread = _unread_arguments(provider_tool, arguments) if provider_tool else set()
            self.spec = self._describe(settings)

    def _take(self, settings: ToolSettings) -> None:
        """Keep the settings that say how a call is run."""
        self.read_only = settings.get("read_only", False)
        self.retry_safe = settings.get("retry_safe", False) or self.read_only
        self.workspace = settings.get("workspace", False)
        self.ends_run = settings.get("ends_run", False)
        self.external = settings.get("external", False)
        self.background = settings.get("background", False)
        self.has_timeout = "timeout" in settings
        self.timeout = check_timeout(settings.get("timeout", DEFAULT_TIMEOUT))
        patience = settings.get("approval_timeout")
        self.approval_timeout = None if patience is None else check_timeout(patience)
        self.max_result = check_max_result(settings.get("max_result"))
        self.answer_type = answer_type(self._function) if self.external else None
        self._enabled = settings.get("enabled", True)

    def _describe(self, settings: ToolSettings) -> ToolSpec:
        """Return what a model is told about the tool."""
        callers = tuple(settings.get("allowed_callers", ()))
        if (output_schema := settings.get("output_schema")) is not None:
            check_schema(output_schema, "output_schema")
        elif "programmatic" in callers:
            output_schema = result_schema(self._function)
        description = settings.get("description")
        return ToolSpec(
            self.name,
            self._signature.description if description is None else description,
            self._signature.schema,
            settings.get("namespace"),
            settings.get("defer_loading", False),
            callers,
            output_schema,
            settings.get("provider_tool"),
        )

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    async def is_enabled(self, ctx: RunContext) -> bool:
        """A tool whose function raises, as for a key that the context lacks, is not enabled."""
        if isinstance(self._enabled, bool):
            return self._enabled
        try:
            name = f"the enabled function of {self.name}"
            return bool(await call_user(self._enabled, ctx, name=name))
        except Exception:
            return False

    async def offer(self, ctx: RunContext) -> ToolSpec | None:
        """Return what the model is told about the tool at this step, if that is enabled."""
        return self.spec if await self.is_enabled(ctx) else None

    @property
    def writes_files(self) -> bool:
        """Whether its calls change the workspace in their turn. Those in the background don't."""
        return self.workspace and not (self.read_only or self.background)

    @functools.cached_property
    def uses_state(self) -> bool:
        return uses_state(self._function, context_parameters(self._function))

    @property
    def may_need_approval(self) -> bool:
        return not self._approval.is_off or bool(self.spec.provider_tool)

    async def needs_approval(
        self, call: FunctionCallContent, ctx: ToolContext, *, is_approved: bool = False
    ) -> bool:
        """Nobody is asked about a call whose arguments the tool would refuse.

        A person always decides on a call that the provider's safety checks have flagged, even if
        the tool `is_approved` by a remembered decision.
        """
        if not self.may_need_approval:
            return False
        try:
            arguments = call.parse_arguments()
            values = self._validate(arguments)
        except Exception:
            return False
        if self.spec.provider_tool and arguments.get(_SAFETY_CHECKS):
            return True
        return not is_approved and await self._approval.applies_to(values, ctx, self.name)

    def bind(self, arguments: Mapping[str, Any]) -> Callable[[ToolContext], Awaitable[object]]:
        """Check a model's arguments and return the call. A ValueError names what is wrong."""
        values = self._validate(arguments)

        async def run(context: ToolContext) -> object:
            positional, keywords = self._signature.arrange(values, context)
            call = functools.partial(self._function, *positional, **keywords)
            if inspect.iscoroutinefunction(call):
                return drained(await call_user(call, name=self.name))
            # An iterator such as a database cursor may work only in the thread that made it.
            whole = functools.wraps(call.func)(lambda: drained(call()))
            return await call_user(whole, name=self.name)

        return run

    def _validate(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        return self._signature.validate(without(arguments, *self._unread))


class FrameworkTool(Protocol):
    """A tool of the OpenAI Agents SDK, pydantic-ai or LangChain."""

    @property
    def name(self) -> str: ...


class _Decorator(Protocol):
    """What `tool` returns when it is given only settings."""

    @overload
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, function: FrameworkTool, /) -> Tool[..., Any]: ...


@overload
def tool(function: Callable[P, R], /, **settings: Unpack[ToolSettings]) -> Tool[P, R]: ...
@overload
def tool(function: FrameworkTool, /, **settings: Unpack[ToolSettings]) -> Tool[..., Any]: ...
@overload
def tool(**settings: Unpack[ToolSettings]) -> _Decorator: ...
def tool(function: Any = None, /, **settings: Unpack[ToolSettings]) -> object:
    """Make a tool of a sync or async function. Its type hints and docstring give the schema.

    It also takes a tool of the OpenAI Agents SDK, pydantic-ai or LangChain, to give it settings.

    Args:
        name: What the model calls it. The function's name by default.
        description: What the model is told about it. The docstring by default.
        timeout: How long a call may take, in seconds or as a timedelta. Ten minutes by default.
        retry_safe: Whether it may run again if a worker is lost during a call. Otherwise the
            model is told that the outcome is unknown.
        read_only: Whether it has no effect to protect. It is then `retry_safe`, starts as soon as
            its arguments are complete, and needs no activity of its own unless it is slow.
        workspace: Whether it works on the agent's workspace, in the folder `ctx.workspace`. Its
            changes are committed with its result, unless it is `read_only` and so must make none.
        approval: Whether a call waits for a person: True, or a predicate that takes some of the
            arguments by name, or all as a mapping called `arguments`. It can take the context too,
            by annotation. It may be asked more than once.
        approval_timeout: How long it waits before it counts as denied. Forever by default.
        enabled: A function of the `RunContext` that says whether a run has the tool. It is asked at
            each step, and again when a call is about to run.
        ends_run: Whether its result is the run's answer, without another model call.
        external: Whether the function only starts the work. The call then waits for `run.respond`,
            forever unless `timeout` is given. The answer must fit the return type, if that isn't
            None.
        background: Whether the model goes on at once, and gets the result later as a message.
        max_result: How many characters of a result the model is shown. Of a longer one it gets the
            start and the end, and the tool `read_result` for the rest.
        namespace: The group that it is listed in. This and the next two need the Responses API.
        defer_loading: Whether the model sees it only once tool search has found it.
        allowed_callers: `direct`, and `programmatic` if the model's programs may call it.
        output_schema: The JSON schema of its result, which only the Responses API is told. For a
            tool that programs may call, the return type gives the default.
        provider_tool: The definition of a provider's tool that this function runs, such as
            `{"type": "shell"}`. Other providers are offered the function as an ordinary tool.
    """
    if function is None:
        return functools.partial(tool, **settings)
    if framework_classes(type(function)):
        from perdure.agents.foreign import adapt  # Its classes build on this module's.

        return adapt(function, settings)
    return Tool(function, **settings)


def full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


@contextmanager
def errors_of(name: str) -> Iterator[None]:
    """Put the tool's name before the errors of its declaration, once."""
    prefix = f"tool {name!r}: "
    try:
        yield
    except TypeError as error:
        raise TypeError(prefix + str(error).removeprefix(prefix)) from error.__cause__
    except ValueError as error:
        raise ValueError(prefix + str(error).removeprefix(prefix)) from None


def _check_settings(function: Callable[..., Any], settings: ToolSettings) -> None:
    if unknown := settings.keys() - ToolSettings.__optional_keys__:
        raise TypeError(f"there is no setting {min(unknown)!r}")
    if not (isinstance(enabled := settings.get("enabled", True), bool) or callable(enabled)):
        raise TypeError(f"enabled is a function of the context, not {enabled!r}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("it yields, but a tool returns one result")
    if not set(settings.get("allowed_callers", ())) <= set(get_args(Caller)):
        raise ValueError(f"allowed_callers is a list of {' and '.join(get_args(Caller))}")
    if settings.get("background") and settings.get("ends_run"):
        raise ValueError("a call in the background can't end the run")
    if settings.get("read_only") and (settings.get("external") or settings.get("background")):
        raise ValueError("a read-only tool can't be external or run in the background")


def _names_of(function: object, settings: ToolSettings) -> tuple[str, str]:
    """Return a tool's name, and its name with its namespace."""
    name, namespace = settings.get("name"), settings.get("namespace")
    if (provider_tool := settings.get("provider_tool")) is not None:
        name = _check_provider_tool(provider_tool, name, namespace)
    name = _check_name(_own_name(function) if name is None else name)
    return name, full_name(namespace and _check_name(namespace), name)


def _own_name(function: object) -> str:
    if isinstance(function, functools.partial):
        return _own_name(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _check_name(name: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(
            f"providers refuse the tool name {name!r}: "
            "pass `name=` with 1 to 64 ASCII letters, digits, `_` or `-`"
        )
    return name


def _check_provider_tool(
    definition: Mapping[str, Any], name: str | None, namespace: str | None
) -> str | None:
    """Return the tool's name, which the provider may have fixed."""
    if not isinstance(definition, Mapping):
        raise TypeError(f"provider_tool is a mapping with a type, not {definition!r}")
    kind = definition.get("type")
    if not is_client_tool(definition):
        raise ValueError(
            f"provider_tool: a function can't run this {kind!r} tool; "
            "list a tool that the provider runs in the agent's `tools`"
        )
    is_named = kind in OPENAI_CLIENT_TOOLS or "_toolset_" in str(kind) or "name" in definition
    if missing := missing_fields(definition) if is_named else "a name":
        raise ValueError(f"provider_tool: the {kind} tool needs {missing}")
    if kind == "custom" and "custom" in definition:
        raise ValueError("provider_tool: give a custom tool in the form of the Responses API")
    if namespace and kind != "custom":
        raise ValueError(f"provider_tool: the {kind} tool can't be in a namespace")
    fixed = name_of_client_tool(definition)
    if fixed and name not in (None, fixed):
        raise ValueError(f"provider_tool: the model calls this tool {fixed!r}, not {name!r}")
    return fixed or name


def _unread_arguments(definition: Mapping[str, Any], parameters: Collection[str]) -> set[str]:
    """Return the arguments of a provider's tool that its function doesn't take, and needn't."""
    kind = definition["type"]
    for argument in OPENAI_CLIENT_TOOLS.get(kind, ()):
        if argument not in parameters:
            raise TypeError(f"the function of a {kind} tool needs the parameter {argument!r}")
    return set(_ADVISORY).difference(parameters)


def check_timeout(timeout: float | timedelta) -> float:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if not isinstance(seconds, int | float) or not 0 < seconds <= MAX_TIMEOUT:
        raise ValueError(
            f"timeout must be seconds or a timedelta, above 0 and at most a year, not {timeout!r}"
        )
    return float(seconds)


def check_max_result(limit: int | None) -> int | None:
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ValueError(f"max_result must be a whole number of characters above 0, not {limit!r}")
    return limit


class Toolset(ABC):
    """Tools that are known only once a worker asks for them.

    Public members: none.
    """

    @abstractmethod
    async def tools(self, ctx: RunContext) -> Sequence[Tool[..., Any]]:
        """Called at every step. A `ModelError` is retried as a failed model call would be."""

    @abstractmethod
    async def close(self) -> None:
        """Called when the worker stops. A later worker may ask for the tools again."""
