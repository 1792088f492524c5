"""The `perdure` command. Only the commands that serve agents import the worker."""

from collections.abc import Callable

import typer

from perdure.cli import acting, looking, removing, schedules, serving, starting, testing
from perdure.cli.terminal import escape_unencodable

app = typer.Typer(
    help="Run LLM agents as durable Temporal jobs.",
    callback=escape_unencodable,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

GROUPS: dict[str, list[Callable[..., None]]] = {
    "Serve agents": [serving.demo, serving.dev, serving.worker, serving.serve, serving.pair],
    "Start runs": [starting.run, starting.add],
    "Act on runs": [
        acting.send,
        acting.approve,
        acting.respond,
        acting.pause,
        acting.resume,
        acting.cancel,
    ],
    "Look at runs": [
        looking.list_runs,
        looking.watch,
        looking.status,
        looking.transcript,
        looking.steps,
        looking.request,
        looking.download,
        looking.conversations,
        looking.runs,
        looking.usage,
    ],
    "Test with runs": [testing.replay, testing.export],
    "Remove data": [removing.prune, removing.delete],
}
for group, commands in GROUPS.items():
    for command in commands:
        app.command("list" if command is looking.list_runs else None, rich_help_panel=group)(
            command
        )
app.add_typer(schedules.app, name="schedule", rich_help_panel="Start runs")
