"""The `perdure` command. Only the commands that serve agents import the worker."""

import typer

from perdure.cli import demo, runs, workers

app = typer.Typer(
    help="Run LLM agents as durable Temporal jobs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (demo.demo, workers.dev, workers.worker):
    app.command(rich_help_panel="Serve agents")(command)
for action in (runs.run, runs.watch, runs.send, runs.cancel, runs.status, runs.transcript):
    app.command(rich_help_panel="Act on runs")(action)
