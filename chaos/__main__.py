"""python -m chaos --seed N --runs N"""

import argparse
import asyncio
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from chaos.checker import check
from chaos.figures import figures
from chaos.records import Recorder, load

MIN_RUNS = 45
SHOWN = 20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m chaos", description="Check runs under faults.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--deadline", type=float, default=3600, help="seconds until runs are stuck")
    parser.add_argument("--records", type=Path, help="a new folder for the records and logs")
    parser.add_argument(
        "--without",
        choices=("fencing", "deduplication", "claims", "inheritance"),
        default="",
        help="break this safeguard in the workers, to see the checker fail",
    )
    arguments = parser.parse_args()
    if arguments.runs < MIN_RUNS:
        parser.error(f"--runs must be at least {MIN_RUNS}, to have each kind of run and fault")
    if arguments.records and arguments.records.exists():
        parser.error(f"--records must be a new folder, and {arguments.records} exists")
    return arguments


async def run(arguments: argparse.Namespace, folder: Path) -> None:
    # The restartable servers are the tests' own.
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from chaos.trial import trial

    task = asyncio.create_task(
        trial(
            arguments.seed, arguments.runs, arguments.without, arguments.deadline, Recorder(folder)
        )
    )
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # A second cancel would cut the cleanup short.
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: task.cancelling() or task.cancel()
        )
    await task


def main() -> int:
    arguments, began = parse_arguments(), time.monotonic()
    folder = (arguments.records or Path(tempfile.mkdtemp(prefix="chaos-records-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"seed {arguments.seed}, {arguments.runs} runs, records in {folder}", flush=True)
    try:
        # asyncio.run would wait for ever for a task that ignores its cancellation.
        asyncio.new_event_loop().run_until_complete(run(arguments, folder))
    except asyncio.CancelledError:
        sys.exit("interrupted")
    records = load(folder)
    violations = check(records)
    # A trial that was given up leaves many runs stuck, and its error says why.
    for violation in sorted(violations, key=lambda each: each.kind != "error")[:SHOWN]:
        print(f"{violation.run}: {violation.kind}: {violation.detail[:300]}")
    found = Counter(kind for kind, _ in {(each.kind, each.run) for each in violations})
    for title, counts in {**figures(records), "runs with violations": found}.items():
        print(f"{title:28}", ", ".join(f"{k} {n}" for k, n in sorted(counts.items())) or "none")
    print(f"{'FAILED' if violations else 'passed'} in {time.monotonic() - began:.0f} s")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
