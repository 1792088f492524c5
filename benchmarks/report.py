"""The table: figures, ratios and verdicts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.systems import OURS, PEERS

Figure = float | str
"""A measurement, or why there is none."""
Figures = Mapping[str, Mapping[str, Figure]]
"""By the key of a row, and then by system."""


@dataclass
class Results:
    figures: dict[str, dict[str, Figure]] = field(default_factory=lambda: defaultdict(dict))
    details: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    failures: list[str] = field(default_factory=list)

    def record(self, system: str, **figures: Figure) -> None:
        for key, figure in figures.items():
            self.figures[key][system] = figure


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    target: float | None = None
    """A bound on the ratio of Perdure's figure to the best peer's."""
    more_is_better: bool = False
    own: str | None = None
    """The row of Perdure's own that it is compared with instead."""


OWN = {"step_10": "its step 10", "memory_1000": "the row above", "memory_2000": "the row above"}
ROWS = (
    Row("run_cpu", "Model, tool, model: worker CPU per run, 50 at once (ms)", 0.6),
    Row("throughput", "The same: runs per second", 1.3, more_is_better=True),
    Row("latency", "The same: latency alone (ms)", 0.8),
    Row("step_10", "Steps of 2 KB: worker CPU at step 10 (ms)"),
    Row("step_150", "The same at step 150", 0.15),
    Row("step_1000", "The same at step 1,000", 2, own="step_10"),
    Row("history", "History after 200 such steps (MB)", 0.02),
    Row("delay_default", "Provider to subscriber at 100 tokens/s, median (ms)", 0.05),
    Row("delay", "The same with the peers' batches and polls shortened", 0.05),
    Row("stream_events", "History added by streaming to 10 subscribers (events)", 0),
    Row("streams", "Streams of 50 tokens/s with p99 delay under 250 ms", 10, more_is_better=True),
    Row("resumption_default", "Resumption after `kill -9` (s)", 0.5),
    Row("resumption", "The same with the peers given Perdure's heartbeat timeout", 0.5),
    Row("memory_200", "Worker memory with 200 runs waiting for approval (MB)"),
    Row("memory_1000", "The same with 1,000, which fill the caches"),
    Row("memory_2000", "The same with 2,000", 1.05, own="memory_1000"),
    Row("memory_3000", "The same with 3,000", 1.05, own="memory_2000"),
)


@dataclass(frozen=True)
class Verdict:
    ratio: float | None
    met: bool | None
    """None where there is no target, or nothing to compare with."""


def judge(row: Row, figures: Figures, system: str) -> Verdict:
    ours = figures[row.key][system]
    if isinstance(ours, str):
        return Verdict(None, None)
    others = (
        [figures.get(row.own, {}).get(system)]
        if row.own
        else [figures[row.key].get(peer) for peer in PEERS]
    )
    numbers = [other for other in others if isinstance(other, int | float)]
    best = (max if row.more_is_better else min)(numbers, default=0)
    ratio = ours / best if best else None
    if row.target == 0:
        return Verdict(ratio, ours <= 0)
    if ratio is None or row.target is None:
        return Verdict(ratio, None)
    return Verdict(ratio, ratio >= row.target if row.more_is_better else ratio <= row.target)


def verdicts(figures: Figures) -> dict[str, dict[str, Verdict]]:
    return {
        row.key: {ours: judge(row, figures, ours) for ours in OURS if ours in figures[row.key]}
        for row in ROWS
        if figures.get(row.key)
    }


def table(figures: Figures, systems: Sequence[str]) -> str:
    """As Markdown."""
    judged, ours = verdicts(figures), [system for system in systems if system in OURS]
    head = ["Work", *systems, "Target", *(f"Ratio, {name.partition('-')[2]}" for name in ours)]
    lines = [head, ["---"] * len(head)]
    for row in ROWS:
        if row.key in judged:
            cells = [_figure(figures[row.key].get(system)) for system in systems]
            ratios = [_verdict(judged[row.key].get(system)) for system in ours]
            lines.append([row.title, *cells, _target(row), *ratios])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _figure(figure: Figure | None) -> str:
    if isinstance(figure, int | float):
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
    return " ".join((figure or "").replace("|", "/").split())


def _verdict(verdict: Verdict | None) -> str:
    if verdict is None:
        return ""
    word = {True: "met", False: "**missed**", None: ""}[verdict.met]
    return f"{_figure(verdict.ratio)} {word}".strip()


def _target(row: Row) -> str:
    if not row.target:
        return "" if row.target is None else "none"
    against = OWN[row.own] if row.own else "best peer"
    return f"{'≥' if row.more_is_better else '≤'} {row.target:g} of {against}"
