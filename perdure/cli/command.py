"""What the commands share: their client, and how they run and fail."""

import asyncio
import faulthandler
import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Annotated, Any

import typer
from temporalio.service import RPCError

from perdure import Client, connect
from perdure.cli.hints import Hints
from perdure.cli.terminal import note
from perdure.protocol.errors import PerdureError
from perdure.temporal.failures import reason_of

INTERRUPTED = 130

Address = Annotated[
    str | None,
    typer.Option(help="Temporal's host:port.", show_default="TEMPORAL_ADDRESS or localhost:7233"),
]
TaskQueue = Annotated[
    str | None, typer.Option(help="The task queue.", show_default="PERDURE_TASK_QUEUE or perdure")
]
QueueClient = Annotated[Client, "task_queue"]
"""The client of a command that also takes `--task-queue`."""
Connect = Callable[[], Awaitable[Client]]
"""Gives a command its client, once the command has checked its arguments."""
QueueConnect = Annotated[Connect, "task_queue"]

Command = Callable[..., Coroutine[Any, Any, None]]

_address: ContextVar[str | None] = ContextVar("address", default=None)


def command(
    function: Command, new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> Callable[..., None]:
    """Run an async command, and turn an error that isn't a bug into one line and exit code 1.

    A command whose first parameter is `client` gets one, and the options that say where to connect.
    One that checks its arguments takes `connect` instead, so that an outage hides no usage error.
    """
    if inspect.signature(function).parameters.keys() & {"client", "connect"}:
        function = _with_client(function)

    @functools.wraps(function)
    def run(**arguments: object) -> None:
        try:
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(function(**arguments))
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except UnicodeEncodeError as error:  # Python keeps such bytes as lone surrogates.
            note(f"error: an argument is not UTF-8 ({error})", "bold red")
            raise typer.Exit(1) from None
        except (PerdureError, RPCError) as error:
            note(f"error: {' '.join(reason_of(error).split())}", "bold red")
            raise typer.Exit(1) from None

    return run


def serving_command(function: Command) -> Callable[..., None]:
    """Run a `command` that serves until it is stopped. It runs on uvloop, which costs less CPU."""
    return command(function, _serving_loop)


def _serving_loop() -> asyncio.AbstractEventLoop:
    if sys.__stderr__ and not faulthandler.is_enabled():
        faulthandler.enable(sys.__stderr__)  # A crash in native code would leave no trace.
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    from perdure.cli.event_loop import ServingLoop

    return ServingLoop()


def _with_client(function: Command) -> Command:
    @functools.wraps(function)
    async def run(address: str | None, task_queue: str | None = None, **arguments: object) -> None:
        _address.set(address)
        async with AsyncExitStack() as stack:

            async def connected() -> Client:
                client = await connect(address=address, task_queue=task_queue)
                return await stack.enter_async_context(client)

            await function(connected if first.name == "connect" else await connected(), **arguments)

    first, *parameters = inspect.signature(function).parameters.values()
    parameters.append(_option("address", Address))
    if first.annotation in (QueueClient, QueueConnect):
        parameters.append(_option("task_queue", TaskQueue))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _option(name: str, annotation: object) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def hints_for(run_id: str) -> Hints:
    """Return hints whose commands repeat the `--address` that this command was given."""
    return Hints(run_id, _address.get())
