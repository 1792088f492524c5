"""`python -m benchmarks`"""

import argparse
import asyncio
import gc
import json
import os
import platform
import re
import resource
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

import psutil
import uvloop

from benchmarks import plot, report
from benchmarks.lab import ROOT, open_lab, python_of
from benchmarks.rows import (
    actions,
    bill,
    cache,
    capacity,
    commits,
    delivery,
    distant,
    following,
    jobs,
    long,
    memory,
    resumption,
    short,
    wide,
    workspace,
)
from benchmarks.systems import SYSTEMS
from perdure.worker.logging import configure_logging

STAGES = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        *(short, distant, delivery, capacity, long, actions, resumption, cache, memory),
        bill,
        commits,
        following,
        workspace,
        jobs,
        wide,
    )
}
PHASES = (
    [["short", "distant", "delivery", "capacity", "long", "commits"]],
    [["actions"], ["resumption", "cache"]],
    [["memory"], ["bill"]],
    [["following"]],
    [["workspace"]],
    [["jobs"]],
    [["wide"]],
)
"""A phase's lists run side by side. `actions` counts and mostly waits, so it needs no quiet."""
TOGETHER = (short, actions, resumption, memory, bill)
"""These run all systems at once. In `short` they take turns, and the others measure no speed."""
PAGE = ROOT / "docs/performance.md"
RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.S)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Perdure and its peers.")
    parser.add_argument("--json", type=Path, default=ROOT / "build/bench.json", metavar="PATH")
    parser.add_argument("--plot", type=Path, default=ROOT / "build/bench.svg", metavar="PATH")
    parser.add_argument("--only", nargs="+", action="extend", choices=STAGES, help="rows to run")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the harness")
    parser.add_argument("--publish", action="store_true", help="put the table and plot in docs/")
    options = parser.parse_args()
    if options.publish:
        if options.quick or options.only or set(options.systems) != set(SYSTEMS):
            parser.error("--publish needs a whole run: leave out --quick, --only and --systems")
        options.plot = PAGE.with_suffix(".svg")
    for system in options.systems:
        if not python_of(system).exists():
            parser.error(f"{system} has no environment yet: `make bench` builds it")
    for path in (options.json, options.plot):
        path.parent.mkdir(parents=True, exist_ok=True)
    return options


async def measure(stages: list[str], systems: list[str], quick: bool) -> report.Results:
    async with open_lab(systems, quick) as lab:

        async def run(name: str, system: str) -> None:
            stage, start = STAGES[name], time.monotonic()
            await lab.stage(system, stage.FIGURES, stage.DEADLINE, stage.measure(lab, system))
            took = lab.results.details["seconds"][f"{name} {system}"] = time.monotonic() - start
            seen = [lab.results.figures[key].get(system) for key in stage.FIGURES]
            print(f"{name} {system} ({took:.0f} s): {seen}", file=sys.stderr)

        async def run_in_order(names: list[str]) -> None:
            for name in (name for name in names if name in stages):
                if STAGES[name] in TOGETHER:
                    await asyncio.gather(*(run(name, system) for system in systems))
                else:
                    for system in systems:
                        await run(name, system)

        for phase in PHASES:
            await asyncio.gather(*map(run_in_order, phase))
        return lab.results


def main() -> int:
    options = parse()
    configure_logging(level="warning")  # One stage has a worker in this process.
    stages = [name for name in STAGES if name in (options.only or STAGES)]
    systems = [system for system in SYSTEMS if system in options.systems]
    # Children inherit this, and each stream is a socket.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000) if most > 0 else 10_000, most))
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # This process holds the subscribers, whose pauses would count against a system.
    gc.freeze()
    gc.set_threshold(50_000)
    results = uvloop.run(measure(stages, systems, options.quick))

    machine = {
        "system": platform.platform(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "python": platform.python_version(),
    }
    where = "Measured on {cores} cores with {memory_gb} GB, with Python {python}.".format(**machine)
    lines = [line for some in results.details.get("wide", {}).values() for line in some]
    tables = [report.table(results.figures, systems), *([wide.table(lines)] if lines else [])]
    published = "\n" + "".join(f"{part}\n\n" for part in (*tables, where))
    print(published)
    found = {"machine": machine, "quick": options.quick, **vars(results)}
    found["verdicts"] = report.verdicts(results.figures)
    options.json.write_text(json.dumps(found, indent=1, default=asdict))
    if curves := results.details.get("long"):
        plot.draw(curves, options.plot)
    if options.publish:
        PAGE.write_text(RESULTS.sub(lambda _: published, PAGE.read_text("utf-8")), "utf-8")
    for miss in (*report.misses(results.figures), *wide.misses(lines)):
        print(f"Missed: {miss}", file=sys.stderr)
    for failure in results.failures:
        print(f"Cut short: {failure}", file=sys.stderr)
    return bool(results.failures)


if __name__ == "__main__":
    sys.exit(main())
