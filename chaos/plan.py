"""What a seed decides. When each thing happens is up to the machine."""

from dataclasses import dataclass
from random import Random

MODES = ("steer", "queue", "interrupt")
FAULTS = ("kill", "freeze", "temporal", "postgres", "kill", "freeze")
RUNS_PER_ROUND_OF_FAULTS = 250


@dataclass(frozen=True)
class Letter:
    """A message for a run. Its text is its id."""

    id: str
    mode: str
    by_update: bool
    pause: float
    resent: bool


@dataclass(frozen=True)
class Plan:
    """`rounds` holds the tools that each turn calls, and `live` how the run is followed."""

    id: str
    rounds: list[list[str]]
    letters: list[Letter]
    live: str
    resume_after: int | None
    late: str


def plan_runs(seed: int, count: int) -> list[Plan]:
    return [_plan(f"run-{number}", Random(f"{seed}/{number}")) for number in range(count)]


def plan_faults(seed: int, runs: int) -> list[tuple[int, str]]:
    """Each fault, after how many runs have begun."""
    kinds = list(FAULTS) * max(1, runs // RUNS_PER_ROUND_OF_FAULTS)
    Random(seed).shuffle(kinds)
    first = at_once(runs)  # Until one of these has ended, the workers may still be starting.
    return [(first + (runs - first) * i // len(kinds), kind) for i, kind in enumerate(kinds)]


def at_once(runs: int) -> int:
    return min(100, runs // 2)


def _plan(id: str, random: Random) -> Plan:
    rounds = [
        random.choices(("lookup", "charge", "refund"), (9, 9, 2), k=random.choice((1, 1, 2, 3)))
        for _ in range(random.choice((1, 1, 1, 2)))
    ]
    letters = [
        Letter(
            f"{id}/message-{number}",
            mode=random.choice(MODES),
            by_update=random.random() < 0.3,
            pause=random.choice((0, 0, 0.3, 1.5)),
            resent=random.random() < 0.4,
        )
        for number in range(random.choice((0, 0, 1, 2, 5)))
    ]
    live, late = random.choices(("store", "temporal"), (23, 2), k=2)
    resume_after = random.randint(1, 12) if random.random() < 0.4 else None
    return Plan(id, rounds, letters, live, resume_after, late)
