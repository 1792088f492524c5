"""What the commands share: their options, and how they run and fail."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ParamSpec

import typer
from temporalio.service import RPCError

from perdure.cli.terminal import note
from perdure.protocol.errors import PerdureError

P = ParamSpec("P")

INTERRUPTED = 130

Address = Annotated[
    str | None,
    typer.Option(help="Temporal's host:port.", show_default="TEMPORAL_ADDRESS or localhost:7233"),
]
TaskQueue = Annotated[
    str | None, typer.Option(help="The task queue.", show_default="PERDURE_TASK_QUEUE or perdure")
]


def command(function: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Run an async command, and turn an error that isn't a bug into one line and exit code 1."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            # Not uvloop: a worker on it has died silently on waking from a freeze in a chaos test.
            asyncio.run(function(*args, **kwargs))
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except UnicodeEncodeError as error:  # Python keeps such bytes as lone surrogates.
            note(f"error: an argument is not UTF-8 ({error})", "bold red")
            raise typer.Exit(1) from None
        except (PerdureError, RPCError) as error:
            note(f"error: {' '.join(str(error).split())}", "bold red")
            raise typer.Exit(1) from None

    return run
