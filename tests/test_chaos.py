"""A short `make chaos`."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from chaos.figures import figures
from chaos.plan import FAULTS
from chaos.records import load
from postgres import _program


@contextmanager
def chaos(*arguments):
    _program("initdb")  # Skips the test where there is no PostgreSQL.
    command = [sys.executable, "-m", "chaos", *map(str, arguments)]
    root = Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()  # Unlike a kill, it lets the servers be stopped.


@pytest.mark.timeout(400)
def test_the_promises_hold_under_faults(tmp_path):
    with chaos("--runs", 40, "--deadline", 300, "--records", tmp_path / "records") as process:
        report = process.communicate()[0]
    assert process.returncode == 0, report
    counts = figures(load(tmp_path / "records"))
    assert counts["runs"]["completed"] == 40
    assert set(counts["faults"]) == set(FAULTS)
    assert counts["steps taken over, after"]["timeout"] > 0


def test_runs_that_miss_the_deadline_are_reported(tmp_path):
    with chaos("--runs", 20, "--deadline", 0, "--records", tmp_path / "records") as process:
        report = process.communicate()[0]
    assert process.returncode == 1
    assert "run lost or stuck 20" in report
