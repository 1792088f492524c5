"""A usage error is reported as one, also while Temporal is down."""

import shlex
from importlib.metadata import version

import pytest
from rich.text import Text
from typer.testing import CliRunner

from perdure import PerdureError
from perdure.cli import app


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("run a Hi --step 1", "needs --fork-from"),
        ("run a ''", "the input is empty"),
        ("run a --file absent.txt", "absent.txt"),
        ("run a --file .", "--files sends one"),
        ("add a Hi --session s --label x", "--label once"),
        ("send r ''", "the input is empty"),
        ("approve r --deny --remember run", "only an approval"),
        ("respond r c", "give a result"),
        ("schedule create s a Hi", "either --cron"),
        ("map a absent.csv -o out.txt", "ends in .jsonl or .csv"),
        ("map a absent.csv -o out.csv", "No such file"),
        ("map a absent.csv -o out.csv --max-cost 0", "max_cost"),
        ("map a absent.csv -o out.csv --encoding hex", "expected an encoding"),
        ("prune", "give --older-than"),
        ("delete --label x", "--label once"),
        ("list --label x", "--label once"),
        ("delete", "either an id"),
        ("list --state x", "there is no state"),
        ("conversations --label x", "--label once"),
        ("usage --label x", "--label once"),
        ("run a Hi --task-queue q", "Temporal is down"),
        ("status r", "Temporal is down"),
    ],
)
def test_arguments_are_checked_before_connecting(monkeypatch, line, said):
    async def connect(**options):
        raise PerdureError("unavailable", "Temporal is down")

    monkeypatch.setattr("perdure.cli.command.connect", connect)
    monkeypatch.setattr("gc.freeze", lambda: None)  # It would outlast the test.
    result = CliRunner().invoke(app, shlex.split(line))
    assert result.exit_code and said in Text.from_ansi(result.output).plain


def test_the_version_needs_no_command():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"perdure {version('perdure')}\n")
