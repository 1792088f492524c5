"""Judges the records. It knows the wire contract, and none of Perdure's code."""

from collections import defaultdict
from typing import NamedTuple

from chaos.checker import durability, jobs, safety, workspaces
from chaos.checker.run import Findings, Run
from chaos.records import Records


class Violation(NamedTuple):
    """A promise of this kind was broken in this run."""

    kind: str
    run: str
    detail: str


def check(records: Records) -> list[Violation]:
    everyone: dict[str, Records] = {}
    for party, lines in records.items():
        for line in lines:
            if "run" in line:
                everyone.setdefault(line["run"], defaultdict(list))[party].append(line)
    return [
        Violation(kind, name, detail)
        for name in everyone
        for kind, detail in _judge(Run(name, everyone))
    ]


def _judge(run: Run) -> Findings:
    yield from (("error", line["error"]) for line in run["errors"])
    yield from (("left running", f"{line['type']} {line['id']}") for line in run["leftovers"])
    for judge in (durability.effects, durability.lists, jobs.judge, *safety.CHECKS):
        yield from judge(run)
    if run.end and not run["transcripts"]:
        yield "transcript unread", f"the run is {run.end}"
    elif run.end in ("completed", "cancelled"):
        for judge in (*durability.CHECKS, *workspaces.CHECKS):
            yield from judge(run)
    elif run.end and safety.spoiled_answers(run):
        yield from safety.failure(run)
    elif run.end:
        yield "wrong ending", f"{run.end}: {[line['error'] for line in run['results']]}"
    elif run["runs"]:
        yield "run lost or stuck", f"no result after {len(run['provider'])} model calls"
