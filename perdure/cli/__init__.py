"""The `perdure` command. It imports only the module of the subcommand that is run."""

import ast
import gc
from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from perdure.cli.terminal import escape_unencodable, say

_PANELS = {
    "Serve agents": "serving.demo serving.dev serving.worker serving.serve serving.pair",
    "Start runs": "starting.run starting.add schedules.app",
    "Run many inputs": "mapping.map_inputs jobs.app",
    "Act on runs": "acting.send acting.approve acting.respond acting.pause acting.resume "
    "acting.cancel",
    "Look at runs": "looking.list_runs looking.watch looking.status looking.transcript "
    "looking.steps looking.request workspaces.files workspaces.diff looking.download "
    "looking.conversations looking.runs looking.usage",
    "Limit spending": "budgets.app",
    "Test with runs": "testing.replay testing.export",
    "Remove data": "removing.prune removing.delete",
}
_RENAMED = {
    "jobs.app": "job",
    "mapping.map_inputs": "map",
    "budgets.app": "budget",
    "looking.list_runs": "list",
    "schedules.app": "schedule",
}


class _Subcommand(NamedTuple):
    """Where a subcommand is defined, as a function or as a Typer app, and where it is listed."""

    module: str
    attribute: str
    panel: str

    def load(self, name: str) -> Any:
        """Import the subcommand and build its parser."""
        was_enabled = gc.isenabled()
        gc.disable()  # Imports make many objects and next to no garbage.
        try:
            found = getattr(import_module(f"{__name__}.{self.module}"), self.attribute)
        finally:
            gc.freeze()
            if was_enabled:
                gc.enable()
        holder = typer.Typer(add_completion=False)
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=name)
        else:
            holder.command(name)(found)
        return typer.main.get_group(holder).commands[name]

    def description(self) -> str | None:
        """Read a function's docstring from the source. An app has that of its module."""
        module = _source_of(self.module)
        functions = (node for node in module.body if isinstance(node, ast.AsyncFunctionDef))
        named = [function for function in functions if function.name == self.attribute]
        return ast.get_docstring(named[0] if named else module)


@cache
def _source_of(module: str) -> ast.Module:
    return ast.parse(files(__name__).joinpath(f"{module}.py").read_bytes())


_SUBCOMMANDS = {
    _RENAMED.get(place, attribute): _Subcommand(module, attribute, panel)
    for panel, places in _PANELS.items()
    for place in places.split()
    for module, attribute in [place.split(".")]
}


class _LazyGroup(TyperGroup):
    """Holds a placeholder for each subcommand, which is enough to list it and to suggest it."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._is_listing = False
        for name, subcommand in _SUBCOMMANDS.items():
            self.add_command(TyperCommand(name, rich_help_panel=subcommand.panel))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if self._is_listing or cmd_name not in _SUBCOMMANDS:
            return super().get_command(ctx, cmd_name)
        return _SUBCOMMANDS[cmd_name].load(cmd_name)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for name, subcommand in _SUBCOMMANDS.items():
            self.commands[name].help = subcommand.description()
        self._is_listing = True
        try:
            super().format_help(ctx, formatter)
        finally:
            self._is_listing = False


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        say(f"perdure {version('perdure')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


def _begin(version: Annotated[bool, _VERSION] = False) -> None:
    """Run before each subcommand."""
    escape_unencodable()


app = typer.Typer(
    cls=_LazyGroup,
    help="Run LLM agents as durable Temporal jobs.",
    callback=_begin,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
