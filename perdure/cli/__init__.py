"""The `perdure` command. Only the commands that serve agents import the worker."""

import typer

from perdure.cli import (
    adding,
    data,
    demo,
    downloads,
    inspecting,
    replaying,
    runs,
    schedules,
    serve,
    steering,
    workers,
)
from perdure.cli.terminal import escape_unencodable

app = typer.Typer(
    help="Run LLM agents as durable Temporal jobs.",
    callback=escape_unencodable,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (demo.demo, workers.dev, workers.worker, serve.serve, workers.pair):
    app.command(rich_help_panel="Serve agents")(command)
for action in (
    runs.run,
    steering.send,
    adding.add,
    steering.approve,
    steering.respond,
    steering.pause,
    steering.resume,
    steering.cancel,
):
    app.command(rich_help_panel="Act on runs")(action)
app.add_typer(schedules.app, name="schedule", rich_help_panel="Act on runs")
app.command("list", rich_help_panel="Look at runs")(inspecting.list_runs)
for report in (
    runs.watch,
    inspecting.status,
    inspecting.transcript,
    inspecting.steps,
    inspecting.request,
    downloads.download,
):
    app.command(rich_help_panel="Look at runs")(report)
for summary in (data.conversations, data.runs, data.usage):
    app.command(rich_help_panel="Look at runs")(summary)
for test in (replaying.replay, replaying.export):
    app.command(rich_help_panel="Test with runs")(test)
for removal in (data.prune, data.delete):
    app.command(rich_help_panel="Remove data")(removal)
