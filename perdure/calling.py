"""The one way in which a worker calls users' code, which can then neither stall nor stop it."""

import asyncio
import contextvars
import dis
import functools
import inspect
import itertools
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from temporalio import activity

from perdure.log import log
from perdure.protocol.errors import PerdureError
from perdure.protocol.tool_errors import note_caller

_CULPRIT = "_perdure_culprit"


@dataclass(eq=False)
class Call:
    """One call of a user's function. Only a sync function has a `thread`."""

    name: str
    run_id: str | None
    function: Callable[[], object]
    began: float = field(default_factory=time.monotonic)
    thread: int | None = None
    cpu_clock: int | None = None
    final_cpu: float | None = None
    """The CPU seconds that its thread used in all, once the function has returned."""


calls_in_threads: set[Call] = set()
_current: contextvars.ContextVar[Call | None] = contextvars.ContextVar("call", default=None)
_is_guarded = contextvars.ContextVar("is_guarded", default=False)
_holds_logs = contextvars.ContextVar("holds_logs", default=False)


async def call_user(
    function: Callable[..., object], /, *arguments: object, name: str, may_refuse: bool = False
) -> Any:
    """Await an async function, or run a sync one in a thread. The caller sets the deadline.

    A failure is always an `Exception`. It is logged and marked with the `name` of the function,
    unless a call further in has done that. A function that `may_refuse` raises on purpose, and its
    message may quote what it refused, so only the exception's type is logged.
    """
    _install_factory()
    bound = functools.partial(function, *arguments)
    call = Call(name, activity.info().workflow_id if activity.in_activity() else None, bound)
    outer = _current.get()
    _current.set(call)
    try:
        result = bound() if inspect.iscoroutinefunction(bound) else await _in_thread(call)
        if inspect.isawaitable(result):
            result = await result
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(f"{name} returned a coroutine, which never ran; an `await` is missing")
        return result
    except Exception as error:
        note_caller(error, function)
        _blame(error, name, may_refuse)
        raise
    except BaseException as error:
        task = asyncio.current_task()
        is_cancelled = isinstance(error, asyncio.CancelledError) and task and task.cancelling()
        if is_cancelled or isinstance(error, GeneratorExit | Unwind) or _came_from_signal(error):
            raise
        if unwind := _unwind_in(error):
            raise unwind from None
        failure = _as_failure(error)
        failure.__cause__ = error
        _blame(failure, name, may_refuse=False)
        raise failure from error
    finally:
        _current.set(outer)


@contextmanager
def holding_logs() -> Iterator[None]:
    """Leave the log of failures to the caller, because a hook further out may redact them."""
    token = _holds_logs.set(True)
    try:
        yield
    finally:
        _holds_logs.reset(token)


def guard_tasks() -> None:
    """Keep an exit in any task that this one starts from stopping the event loop.

    Users' code also runs where nobody calls it by name, as in a validator or a model's `stream`.
    """
    _install_factory()
    _is_guarded.set(True)


def _install_factory() -> None:
    """This is done at each use, because an application can set its own factory at any time."""
    loop = asyncio.get_running_loop()
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))


class Unwind(BaseException):
    """Perdure's own way out through users' code, which `except Exception` doesn't stop."""


def _unwind_in(error: BaseException) -> Unwind | None:
    """A TaskGroup wraps it in a group. That is a failure only if it holds something else too."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Unwind) else None
    found = [_unwind_in(inner) for inner in error.exceptions]
    return found[0] if all(found) else None


def culprit_of(error: BaseException) -> str | None:
    """The name of the user's function that raised the error, if one did."""
    return vars(error).get(_CULPRIT)


def named_failure(error: Exception) -> Exception:
    """An error of users' code as a run reports it. Its own message could hold a secret."""
    if isinstance(error, PerdureError) or not (culprit := culprit_of(error)):
        return error
    message = f"{culprit} raised {type(error).__name__}; the worker's log has the traceback"
    return PerdureError("hook_failed", message)


def _blame(error: Exception, name: str, may_refuse: bool) -> None:
    # A PerdureError is reported where it ends up, and only passes through middleware.
    if culprit_of(error) or isinstance(error, PerdureError):
        return
    vars(error)[_CULPRIT] = name
    if may_refuse:
        log.info("refused", function=name, error=type(error).__name__)
    elif not _holds_logs.get():
        log.warning("function raised", function=name, exc_info=error)


def call_running_in(frame: FrameType) -> Call | None:
    """The call whose async code a stack is running, given the stack's innermost frame."""
    for outer, _ in traceback.walk_stack(frame):
        if outer.f_code in (call_user.__code__, _guard_task.__code__):
            return outer.f_locals.get("call")
    return None


async def _in_thread(call: Call) -> object:
    """Use a daemon thread, not a pool: stuck calls would fill a pool, and exit waits for one."""
    loop = asyncio.get_running_loop()
    finished = asyncio.Event()
    result: object = None
    failure: BaseException | None = None

    def work() -> None:
        nonlocal result, failure
        call.thread = threading.get_ident()
        if sys.platform == "linux":
            call.cpu_clock = time.pthread_getcpuclockid(call.thread)
        calls_in_threads.add(call)
        try:
            result = call.function()
        except BaseException as error:
            failure = error
        call.final_cpu = time.thread_time()
        try:
            loop.call_soon_threadsafe(finish)
        except RuntimeError:  # The loop has closed, so nobody is waiting.
            calls_in_threads.discard(call)

    def finish() -> None:
        finished.set()
        # The call stays listed for one more turn of the loop, in case it has just stalled it.
        loop.call_soon(calls_in_threads.discard, call)

    context, name = contextvars.copy_context(), call.name
    threading.Thread(target=context.run, args=(work,), name=name, daemon=True).start()
    await finished.wait()
    if failure is not None:
        raise failure
    return result


class _TaskFactory:
    """Guards the tasks of steps and of users' functions, and leaves all others as they are.

    asyncio stops the whole loop when any task raises SystemExit or KeyboardInterrupt, so catching
    them where the task is awaited is too late. `inner` is the application's factory, if it has one.
    """

    def __init__(self, inner: Callable[..., Any] | None) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        call, work = _current.get(), coroutine
        if (call or _is_guarded.get()) and asyncio.iscoroutine(coroutine):
            work = _guard_task(call, coroutine)
        if self._inner:
            task = self._inner(loop, work, **options)
        else:
            task = asyncio.Task(work, loop=loop, **options)
        if work is not coroutine:
            # A task that is cancelled before its first step never starts the inner coroutine.
            task.add_done_callback(lambda _: coroutine.close())
        return task

    def __getattr__(self, name: str) -> Any:
        """AnyIO inspects a loop's factory to learn whether it starts tasks eagerly."""
        return getattr(self._inner, name)


async def _guard_task(call: Call | None, coroutine: Coroutine[Any, Any, object]) -> object:
    """`call` is here for `call_running_in` to find."""
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:
        if _came_from_signal(error):
            raise
        raise _as_failure(error) from error


def _as_failure(error: BaseException) -> RuntimeError:
    if isinstance(error, SystemExit):
        return RuntimeError(f"it called exit({error.code!r})")
    if isinstance(error, asyncio.CancelledError):
        return RuntimeError("something that it waited for was cancelled")
    return RuntimeError(f"it raised {type(error).__name__}")


def _came_from_signal(error: BaseException) -> bool:
    """A signal's handler raises inside whatever code is running, but speaks for the application."""
    entries = [error.__traceback__] if error.__traceback__ else []
    while entries and (following := entries[-1].tb_next):
        entries.append(following)
    # A handler that is written in Python gets the frame that it interrupted as an argument.
    for interrupted, handler in itertools.pairwise(entry.tb_frame for entry in entries):
        arguments = inspect.getargvalues(handler)
        values = [arguments.locals.get(name) for name in arguments.args]
        rest = arguments.locals.get(arguments.varargs or "")
        if any(v is interrupted for v in (*values, *(rest if isinstance(rest, tuple) else ()))):
            return True
    if not (entries and isinstance(error, KeyboardInterrupt)):
        return False
    # Python's own handler for Ctrl-C has no frame, so its error starts without a `raise`.
    origin = entries[-1]
    return dis.opname[origin.tb_frame.f_code.co_code[origin.tb_lasti]] != "RAISE_VARARGS"
