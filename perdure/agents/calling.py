"""Calls a user's function so that it can neither stall the worker nor stop it."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable


async def call_guarded(function: Callable[[], object], *, name: str) -> object:
    """Await an async function, or run a sync one in a thread. Its failure is an `Exception`."""
    try:
        is_async = inspect.iscoroutinefunction(function)
        result = function() if is_async else await _in_thread(function, name)
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:
        raise RuntimeError(f"the tool called exit({error.code!r})") from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("something that the tool waited for was cancelled") from error


async def _in_thread(function: Callable[[], object], name: str) -> object:
    """Use a daemon thread, not a pool: stuck calls would fill a pool, and exit waits for one."""
    loop = asyncio.get_running_loop()
    finished = asyncio.Event()
    result: object = None
    failure: BaseException | None = None

    def work() -> None:
        nonlocal result, failure
        try:
            result = function()
        except BaseException as error:
            failure = error
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(finished.set)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name=f"tool {name}", daemon=True).start()
    await finished.wait()
    if failure is not None:
        raise failure
    return result
