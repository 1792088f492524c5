"""Functions that a model may call, the rule for approving a call, and sets of tools."""

import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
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

from perdure.agents.context import RunContext, ToolContext
from perdure.agents.signature import (
    SchemaSignature,
    Signature,
    answer_type,
    check_schema,
    context_parameters,
    mapping_parameters,
    result_schema,
)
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

Approval = bool | Callable[..., bool | Awaitable[bool]]
_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL)


class ApprovalRule:
    """A predicate names the arguments that it wants, or takes them all as one mapping.

    That mapping goes to a parameter that is called `args` or `arguments`, or is annotated as a
    mapping. A parameter that is annotated as a context receives that.
    """

    def __init__(self, approval: Approval, arguments: Collection[str]) -> None:
        self._approval, self.is_off = approval, approval is False
        if isinstance(approval, bool):
            return
        if not callable(approval):
            raise TypeError(f"approval is True, False or a predicate, not {approval!r}")
        self._context_names = context_parameters(approval)
        fixed = approval.keywords if isinstance(approval, functools.partial) else {}
        declared = inspect.signature(approval).parameters.values()
        self._parameters = [p for p in declared if p.name not in fixed]
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in declared)
        own = [p for p in self._parameters if p.name not in self._context_names]
        others = [p for p in own if p.name not in arguments and p.kind is not p.VAR_KEYWORD]
        mappings = {"args", "arguments", *mapping_parameters(approval)}
        self._mapping_names = [p.name for p in others if p.name in mappings]
        # A default is no excuse: a misspelt name would always get it, and let every call through.
        if unknown := [p for p in others if p.name not in mappings]:
            raise TypeError(
                f"approval asks for {unknown[0].name!r}, which is not one of its arguments "
                f"({', '.join(arguments) or 'it has none'}); call the parameter `arguments` to "
                "get them all as a mapping, annotate it as RunContext to get the context, or give "
                "it a constant with functools.partial"
            )

    async def applies_to(self, values: Mapping[str, Any], ctx: ToolContext, tool: str) -> bool:
        """In doubt it does: only False lets a call through."""
        if isinstance(self._approval, bool):
            return self._approval
        names = {p.name for p in self._parameters}
        wanted = {k: v for k, v in values.items() if self._takes_all or k in names}
        wanted |= {name: dict(values) for name in self._mapping_names}
        wanted |= dict.fromkeys(self._context_names, ctx)
        by_position = (p for p in self._parameters if p.kind in _BY_POSITION)
        positional = [wanted.pop(p.name) for p in by_position if p.name in wanted]
        ask = functools.partial(self._approval, *positional, **wanted)
        try:
            verdict = await call_user(ask, name=f"the approval predicate of {tool}")
            return verdict is None or bool(verdict)
        except Exception:
            return True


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


class Tool(Generic[P, R]):
    """A function with what a model and a worker need to know about it. It stays callable.

    Public members: `name`, `spec`.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float | timedelta = DEFAULT_TIMEOUT,
        retry_safe: bool = False,
        read_only: bool = False,
        approval: Approval = False,
        approval_timeout: float | timedelta | None = None,
        enabled: Enabled = True,
        ends_run: bool = False,
        external: bool = False,
        background: bool = False,
        max_result: int | None = None,
        namespace: str | None = None,
        defer_loading: bool = False,
        allowed_callers: Sequence[Caller] = (),
        output_schema: Mapping[str, Any] | None = None,
        provider_tool: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        """See `tool`. With a JSON schema as `parameters`, the function takes one mapping."""
        if not callable(function) or inspect.isclass(function):
            raise TypeError(
                f"a tool is made from a function, not a {type(function).__name__}: "
                "write `@tool` or `@tool(name=...)` above one"
            )
        functools.update_wrapper(self, function, updated=())
        self._function = function
        if provider_tool is not None:
            name = _check_provider_tool(provider_tool, name, namespace)
        self.name = _check_name(_own_name(function) if name is None else name)
        self.full_name = full_name(namespace and _check_name(namespace), self.name)
        self.retry_safe = retry_safe or read_only
        self.read_only = read_only
        self.ends_run = ends_run
        self.external = external
        self.background = background
        self.has_timeout = timeout is not DEFAULT_TIMEOUT
        self._enabled = enabled
        try:
            if not (isinstance(enabled, bool) or callable(enabled)):
                raise TypeError(f"enabled is a function of the context, not {enabled!r}")
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise TypeError("it yields, but a tool returns one result")
            if not set(allowed_callers) <= set(get_args(Caller)):
                raise ValueError(f"allowed_callers is a list of {' and '.join(get_args(Caller))}")
            if background and ends_run:
                raise ValueError("a call in the background can't end the run")
            if read_only and (external or background):
                raise ValueError("a read-only tool can't be external or run in the background")
            self.timeout = check_timeout(timeout)
            self.answer_type = answer_type(function) if external else None
            self.max_result = check_max_result(max_result)
            self._signature = (
                Signature(function) if parameters is None else SchemaSignature(function, parameters)
            )
            self._unread: set[str] = set()
            if provider_tool and parameters is None:
                _check_parameters(provider_tool, self._signature.schema["properties"])
                self._unread = {*_ADVISORY} - self._signature.schema["properties"].keys()
            if output_schema is not None:
                check_schema(output_schema, "output_schema")
            elif "programmatic" in allowed_callers:
                output_schema = result_schema(function)
            self._approval = ApprovalRule(approval, self._signature.schema["properties"])
            self.approval_timeout = (
                None if approval_timeout is None else check_timeout(approval_timeout)
            )
        except TypeError as error:
            raise TypeError(f"tool {self.name!r}: {error}") from error.__cause__
        except ValueError as error:
            raise ValueError(f"tool {self.name!r}: {error}") from None
        if description is None:
            description = self._signature.description
        self.spec = ToolSpec(
            self.name,
            description,
            self._signature.schema,
            namespace,
            defer_loading,
            tuple(allowed_callers),
            output_schema,
            provider_tool,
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


class ToolSettings(TypedDict, total=False):
    """The keywords of `tool`, which says what they mean."""

    name: str | None
    description: str | None
    timeout: float | timedelta
    retry_safe: bool
    read_only: bool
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


class _Decorator(Protocol):
    """What `tool` returns when it is given only settings."""

    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **settings: Unpack[ToolSettings]) -> Tool[P, R]: ...
@overload
def tool(**settings: Unpack[ToolSettings]) -> _Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, **settings: Unpack[ToolSettings]) -> object:
    """Make a tool of a sync or async function. Its type hints and docstring give the schema.

    Args:
        name: What the model calls it. The function's name by default.
        description: What the model is told about it. The docstring by default.
        timeout: How long a call may take, in seconds or as a timedelta. Ten minutes by default.
        retry_safe: Whether it may run again if a worker is lost during a call. Otherwise the
            model is told that the outcome is unknown.
        read_only: Whether it has no effect to protect. It is then `retry_safe`, starts as soon as
            its arguments are complete, and needs no activity of its own unless it is slow.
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
    return functools.partial(Tool, **settings) if function is None else Tool(function, **settings)


def full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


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


def _check_parameters(definition: Mapping[str, Any], parameters: Collection[str]) -> None:
    kind = definition["type"]
    for argument in OPENAI_CLIENT_TOOLS.get(kind, ()):
        if argument not in parameters:
            raise TypeError(f"the function of a {kind} tool needs the parameter {argument!r}")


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
    """Tools that are known only once a worker asks for them."""

    @abstractmethod
    async def tools(self, ctx: RunContext) -> Sequence[Tool[..., Any]]:
        """Called at every step. A `ModelError` is retried as a failed model call would be."""

    @abstractmethod
    async def close(self) -> None:
        """Called when the worker stops. A later worker may ask for the tools again."""
