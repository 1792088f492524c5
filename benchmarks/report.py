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
    target: float | tuple[float, float] | None = None
    """A bound on the ratio of Perdure's figure to the best peer's.

    A pair has the bounds for SQLite and for PostgreSQL.
    """
    more_is_better: bool = False
    own: str | None = None
    """The row of Perdure's own that it is compared with instead."""
    is_absolute: bool = False
    """Whether the target bounds the figure itself."""
    ceiling: float | None = None
    """A bound on the figure itself, which must hold as well as the target for the ratio."""

    def is_over_ceiling(self, figure: Figure) -> bool:
        return self.ceiling is not None and not isinstance(figure, str) and figure > self.ceiling

    def target_of(self, system: str) -> float | None:
        return self.target[OURS.index(system)] if isinstance(self.target, tuple) else self.target


ROWS = (
    Row(
        "bill_anthropic",
        "Input cost of 20 runs on Anthropic, as a share of uncached",
        0.5,
        ceiling=0.2,
    ),
    Row("bill_openai", "The same on GPT-5.6 or later", 0.5, ceiling=0.2),
    Row("run_cpu", "Model, tool, model: worker CPU per run, 50 at once (ms)", (1.1, 1.3)),
    Row("throughput", "The same: runs per second", more_is_better=True),
    Row("latency", "The same: latency alone (ms)", (1.15, 1.3)),
    Row("run_cpu_streamed", "The same when the peers stream too: CPU (ms)", (0.5, 0.6)),
    Row(
        "run_cpu_read_only",
        "With a read-only tool, against the peers' activities: CPU (ms)",
        (1, 1.2),
    ),
    Row("throughput_read_only", "The same: runs per second", more_is_better=True),
    Row("latency_read_only", "The same: latency alone (ms)"),
    Row("run_cpu_local", "With a read-only tool, against the peers' local activities: CPU (ms)"),
    Row("throughput_local", "The same: runs per second", more_is_better=True),
    Row("latency_local", "The same: latency alone (ms)"),
    Row("distant", "20 steps with read-only tools, Temporal 20 ms away (s)", 0.75),
    Row("distant_local", "The same against the peers' local activities"),
    Row("step_10", "Steps of 2 KB: worker CPU at step 10 (ms)"),
    Row("step_150", "The same at step 150", 0.5),
    Row("step_1000", "The same at step 1,000 (ratio to step 10)", 2, own="step_10"),
    Row("history", "History after 200 such steps (MB)", 0.02),
    Row("cache_within", "Worker CPU per step in compacted conversations that fit the cache (ms)"),
    Row("cache_beyond", "The same at ten times the cache (ratio to above)", 2, own="cache_within"),
    Row("delay_default", "Provider to subscriber at 100 tokens/s, median (ms)", 0.05),
    Row("delay", "The same with the peers' batches and polls shortened", 0.25),
    Row("stream_events", "History added by 10 subscribers (events)", 0, is_absolute=True),
    Row("streams", "Streams of 50 tokens/s with p99 delay under 250 ms", 25, more_is_better=True),
    Row("commits_unwoken", "Commits of 10 ms a second from two workers that wake no readers"),
    Row(
        "commits",
        "The same when they wake readers (ratio to above)",
        0.8,
        more_is_better=True,
        own="commits_unwoken",
    ),
    Row("following_none", "A short run's latency while its client follows no other (ms)"),
    Row("following", "The same with 10,000 followed (ratio to above)", 1.2, own="following_none"),
    Row("following_none_nginx", "Behind nginx, with none followed (ms)"),
    Row(
        "following_nginx", "The same with 10,000 (ratio to above)", 1.2, own="following_none_nginx"
    ),
    Row("actions", "Temporal actions for five streamed calls of 20 s and four tools", 0.1),
    Row("heartbeats", "Of those, heartbeats per model call", 6, is_absolute=True),
    Row("resumption_default", "Resumption after `kill -9` (s)", 0.6),
    Row("resumption", "The same with the peers given Perdure's heartbeat timeout"),
    Row("memory_200", "Worker memory with 200 runs waiting for approval (MB)"),
    Row("memory_1000", "The same with 1,000, which fill the caches"),
    Row("memory_2000", "The same with 2,000 (ratio to above)", 1.05, own="memory_1000"),
    Row("memory_3000", "The same with 3,000 (ratio to above)", 1.05, own="memory_2000"),
    Row("workspace_git", "Three of 10,000 files (80 MB) changed: `git add -A`, `write-tree` (ms)"),
    Row("workspace_save", "Saving that step (ratio to above)", 1.5, own="workspace_git"),
    Row("workspace_tarfile", "A tar of those files by Python's `tarfile` (ms)"),
    Row("workspace_save_tarfile", "Saving the step (ratio to above)", 0.1, own="workspace_tarfile"),
    Row("workspace_tar", "A tar of them by the system's `tar` (ms)"),
    Row("workspace_save_tar", "Saving the step (ratio to above)", own="workspace_tar"),
    Row("workspace_save_tenfold", "The same among 100,000 (ratio to it)", 10, own="workspace_save"),
    Row("workspace_untarfile", "Extracting the 10,000 with `tarfile` (ms)"),
    Row("workspace_restore", "A cold restore (ratio to above)", 1, own="workspace_untarfile"),
    Row("workspace_untar", "Extracting them with the system's `tar` (ms)"),
    Row("workspace_restore_tar", "A cold restore (ratio to above)", own="workspace_untar"),
    Row("workspace_growth", "Bytes stored per byte that a step changed", 1.5, is_absolute=True),
    Row("workspace_read", "Reading three of the 10,000 files (ms)"),
    Row("workspace_read_tenfold", "Of 100,000 (ratio to above)", 2, own="workspace_read"),
    Row("workspace_history_none", "History of ten tool calls without a workspace (KB)"),
    Row("workspace_history", "With one (ratio to above)", 1.05, own="workspace_history_none"),
    Row("job_bill", "A job's model bill on Anthropic, for each 1,000 documents ($)", 0.25),
    Row("job_bill_few_hits", "The same if only 30% of a batch hits the prompt cache"),
    Row("job_lone", "Worker CPU for a lone run of one model call (ms)"),
    Row("job_item", "For each item of a job of 1,000 (ratio to above)", 1.2, own="job_lone"),
    Row("job_item_tenfold", "Of 10,000 (ratio to above)", 1.1, own="job_item"),
    Row("job_caller", "The caller's peak memory for a job of 10,000 inputs (MB)"),
    Row("job_caller_tenfold", "Of 100,000 (ratio to above)", 1.2, own="job_caller"),
    Row("job_worker", "The worker's, as it begins the job of 10,000 (MB)"),
    Row("job_worker_tenfold", "Of 100,000 (ratio to above)", 1.2, own="job_worker"),
)


@dataclass(frozen=True)
class Verdict:
    ratio: float | None
    met: bool | None
    """None where there is no target, or nothing to compare with."""


NONE = Verdict(None, None)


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
    if row.is_over_ceiling(ours):
        return Verdict(ratio, False)
    value = ours if row.is_absolute else ratio
    if value is None or (target := row.target_of(system)) is None:
        return Verdict(ratio, None)
    return Verdict(ratio, value >= target if row.more_is_better else value <= target)


def verdicts(figures: Figures) -> dict[str, dict[str, Verdict]]:
    return {
        row.key: {ours: judge(row, figures, ours) for ours in OURS if ours in figures[row.key]}
        for row in ROWS
        if figures.get(row.key)
    }


def table(figures: Figures, systems: Sequence[str]) -> str:
    """As Markdown."""
    judged, ours = verdicts(figures), [system for system in systems if system in OURS]
    head = ["Work", *systems, *(f"Ratio, {name.partition('-')[2]}" for name in ours)]
    lines = [head, ["---"] * len(head)]
    for row in ROWS:
        if row.key in judged:
            cells = [_figure(figures[row.key].get(system)) for system in systems]
            ratios = [_figure(judged[row.key].get(system, NONE).ratio) for system in ours]
            lines.append([row.title, *cells, *ratios])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def misses(figures: Figures) -> list[str]:
    """A line for each target that a store of Perdure's has missed."""
    judged, lines = verdicts(figures), []
    for row in ROWS:
        for system, verdict in judged.get(row.key, {}).items():
            if row.is_over_ceiling(figure := figures[row.key][system]):
                bound = f"at most {row.ceiling:g}"
                lines.append(f"{row.key}, {system}: {_figure(figure)}, and the target is {bound}")
            elif verdict.met is False:
                value = figure if row.is_absolute else verdict.ratio
                bound = f"at {'least' if row.more_is_better else 'most'} {row.target_of(system):g}"
                lines.append(f"{row.key}, {system}: {_figure(value)}, and the target is {bound}")
    return lines


def _figure(figure: Figure | None) -> str:
    if isinstance(figure, int | float):
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
    return " ".join((figure or "").replace("|", "/").split())
