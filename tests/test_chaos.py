"""A short `make chaos`."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from chaos.cluster import FAULTS, ROOT
from chaos.deck import CAUGHT
from chaos.figures import figures
from chaos.jobs import JOB_KINDS
from chaos.records import load
from postgres import _program
from programs import require_program


@contextmanager
def chaos(*arguments):
    _program("initdb")  # Skips the test where there is no PostgreSQL.
    require_program("nginx")
    require_program("bwrap")
    command = [sys.executable, "-m", "chaos", *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()  # Unlike a kill, it lets the servers be stopped.


@pytest.mark.timeout(700)
@pytest.mark.slow
def test_the_promises_hold_under_faults(tmp_path):
    with chaos("--runs", 50, "--deadline", 600, "--records", tmp_path / "records") as process:
        report = process.communicate()[0]
    assert process.returncode == 0, report
    records = load(tmp_path / "records")
    counts = figures(records)
    assert counts["runs"].total() == 50
    assert set(counts["runs"]) >= {"completed", "cancelled", "blocked"}
    assert set(counts["faults"]) == {*FAULTS, "upgrade", "deploy"}
    assert all(counts["events"][event] for event in ("rollovers", "forks", "resets", "handoffs"))
    assert all(counts["events"][event] for event in ("background", "resends", "erasures"))
    assert counts["decisions"]["stale"] > 0
    assert counts["costs"].total() > 0
    assert set(counts["guarded calls, by agent"]) > {"teller"}
    assert counts["answers"]["refused"] > counts["answers"]["accepted"] > 0
    assert counts["sub-agents"]["completed"] > 0
    assert counts["runs across the upgrade"].total() > 0
    assert set(counts["runs across the deploy"]) >= {kind.kind for kind in CAUGHT}
    assert len(records["caught"]) == len(CAUGHT)
    assert {"scribble", "tally"} <= set(counts["tool runs"])
    assert any(line["lines"] for line in records["files"])
    assert "track" in counts["tool runs"]
    assert len(records["job_ends"]) == len(JOB_KINDS)
    assert counts["their items"]["limit_exceeded"] > 0
    assert {line["api"] for line in records["batches"]} == {"responses", "anthropic"}
    assert records["attributes"]
    assert records["lists"]
    for start in records["starts"]:
        is_todays = Path(start["source"]).is_relative_to(ROOT)
        assert is_todays != start["worker"].startswith("old")
    assert counts["steps taken over, after"]["timeout"] > 0


@pytest.mark.slow
def test_runs_that_miss_the_deadline_are_reported(tmp_path):
    with chaos("--runs", 45, "--deadline", 0, "--records", tmp_path / "records") as process:
        report = process.communicate()[0]
    assert process.returncode == 1
    assert "run lost or stuck 45" in report
