"""Functions that a model may call."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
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
from perdure.agents.calling import call_guarded
from perdure.agents.context import ToolContext
from perdure.agents.schemas import SchemaSignature
from perdure.agents.signature import Signature
from perdure.protocol.content import FunctionCallContent
from perdure.providers.model import ToolSpec

P = ParamSpec("P")
R = TypeVar("R")
Caller = Literal["direct", "programmatic"]

DEFAULT_TIMEOUT = 600.0
MAX_TIMEOUT = timedelta(days=365).total_seconds()
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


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
        approval: Approval = False,
        approval_timeout: float | timedelta | None = None,
        namespace: str | None = None,
        defer_loading: bool = False,
        allowed_callers: Sequence[Caller] = (),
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
        self.name = _check_name(_own_name(function) if name is None else name)
        self.full_name = full_name(namespace and _check_name(namespace), self.name)
        self.retry_safe = retry_safe
        try:
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise TypeError("it yields, but a tool returns one result")
            if not set(allowed_callers) <= set(get_args(Caller)):
                raise ValueError(f"allowed_callers is a list of {' and '.join(get_args(Caller))}")
            self.timeout = check_timeout(timeout)
            self._signature = (
                Signature(function) if parameters is None else SchemaSignature(parameters)
            )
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
        )

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    async def needs_approval(self, call: FunctionCallContent) -> bool:
        """Nobody is asked about a call whose arguments the tool would refuse."""
        if self._approval.is_off:
            return False
        try:
            values = self._signature.validate(call.parse_arguments())
        except Exception:
            return False
        return await self._approval.applies_to(values)

    def bind(self, arguments: Mapping[str, Any]) -> Callable[[ToolContext], Awaitable[object]]:
        """Check a model's arguments and return the call. A ValueError names what is wrong."""
        values = self._signature.validate(arguments)

        async def run(context: ToolContext) -> object:
            positional, keywords = self._signature.arrange(values, context)
            call = functools.partial(self._function, *positional, **keywords)
            return await call_guarded(call, name=self.name)

        return run


class ToolSettings(TypedDict, total=False):
    name: str | None
    description: str | None
    timeout: float | timedelta
    retry_safe: bool
    approval: Approval
    approval_timeout: float | timedelta | None
    namespace: str | None
    defer_loading: bool
    allowed_callers: Sequence[Caller]


class _Decorator(Protocol):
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
        approval: Whether a call waits for a person: True, or a predicate that takes some of the
            arguments by name, or all as one mapping. It may be asked more than once.
        approval_timeout: How long it waits before it counts as denied. For ever by default.
        namespace: The group that it is listed in. This and the next two need the Responses API.
        defer_loading: Whether the model sees it only once tool search has found it.
        allowed_callers: `direct`, and `programmatic` if the model's programs may call it.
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


def check_timeout(timeout: float | timedelta) -> float:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if not isinstance(seconds, int | float) or not 0 < seconds <= MAX_TIMEOUT:
        raise ValueError(
            f"timeout must be seconds or a timedelta, above 0 and at most a year, not {timeout!r}"
        )
    return float(seconds)
