"""Calls a user's function so that it can neither stall the worker nor stop it."""

import asyncio
import contextvars
import dis
import inspect
import itertools
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from temporalio import activity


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


async def call_user(function: Callable[[], object], *, name: str) -> object:
    """Await an async function, or run a sync one in a thread. Its failure is an `Exception`."""
    loop = asyncio.get_running_loop()
    # This is checked at each call because an application can set its own factory at any time.
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
    call = Call(name, activity.info().workflow_id if activity.in_activity() else None, function)
    outer = _current.get()
    _current.set(call)
    try:
        result = function() if inspect.iscoroutinefunction(function) else await _in_thread(call)
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("something that the tool waited for was cancelled") from error
    except BaseException as error:
        if isinstance(error, Exception | GeneratorExit) or _came_from_signal(error):
            raise
        raise _as_failure(error) from error
    finally:
        _current.set(outer)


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

    context, name = contextvars.copy_context(), f"tool {call.name}"
    threading.Thread(target=context.run, args=(work,), name=name, daemon=True).start()
    await finished.wait()
    if failure is not None:
        raise failure
    return result


class _TaskFactory:
    """Guards the tasks that users' functions create, and leaves all others as they are.

    asyncio stops the whole loop when any task raises SystemExit or KeyboardInterrupt, so catching
    them where the task is awaited is too late. `inner` is the application's factory, if it has one.
    """

    def __init__(self, inner: Callable[..., Any] | None) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        call, work = _current.get(), coroutine
        if call and asyncio.iscoroutine(coroutine):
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


async def _guard_task(call: Call, coroutine: Coroutine[Any, Any, object]) -> object:
    """`call` is here for `call_running_in` to find."""
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:
        if _came_from_signal(error):
            raise
        raise _as_failure(error) from error


def _as_failure(error: BaseException) -> RuntimeError:
    if isinstance(error, SystemExit):
        return RuntimeError(f"the tool called exit({error.code!r})")
    return RuntimeError(f"the tool raised {type(error).__name__}")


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
