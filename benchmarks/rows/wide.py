"""Every feature through each interface, on a small and a large input. It has a table of its own."""

import asyncio
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.features import FEATURES, Feature
from benchmarks.interfaces import WAYS, Sample, Site, open_site
from benchmarks.lab import Lab

FIGURES = ()
DEADLINE = 600
SYSTEM = "perdure-sqlite"
FEATURE_SECONDS = 90
MAX_STALL_MS = 100
HEAD = (
    *("Feature", "Through", "Inputs", "Small (ms)", "Large (ms)", "Ratio", "Inputs' ratio"),
    *("Worker's stall (ms)", "Gateway's stall (ms)", "Added memory (MB)"),
)


@dataclass
class Line:
    """A feature through one interface, with a sample for each size of its input."""

    title: str
    way: str
    unit: str
    sizes: Sequence[int]
    samples: Sequence[Sample]

    @property
    def ratios(self) -> tuple[float, ...]:
        """That of the times and that of the inputs, if there are two."""
        if len(self.sizes) < 2:
            return ()
        return self.samples[1].ms / self.samples[0].ms, self.sizes[1] / self.sizes[0]

    @property
    def stalls(self) -> dict[str, float]:
        return {
            "worker": max(sample.worker.stall_ms for sample in self.samples),
            "gateway": max(sample.gateway.stall_ms for sample in self.samples),
        }

    def cells(self) -> list[str]:
        times = [f"{sample.ms:,.0f}" for sample in self.samples]
        inputs = f"{' and '.join(f'{size:,}' for size in self.sizes)} {self.unit}"
        growth = [f"{ratio:.1f}".removesuffix(".0") for ratio in self.ratios]
        last = self.samples[-1]
        strain = (*self.stalls.values(), last.worker.added_mb + last.gateway.added_mb)
        middle = [inputs, *times, *growth] if growth else ["", *times, "", "", ""]
        return [self.title, self.way, *middle, *(f"{figure:,.0f}" for figure in strain)]


async def measure(lab: Lab, system: str) -> None:
    if system != SYSTEM:
        return
    names = os.environ.get("BENCH_FEATURES", "").split() or list(FEATURES)
    async with open_site(lab, system) as site:
        for name in names:
            try:
                async with asyncio.timeout(FEATURE_SECONDS):
                    lab.results.details["wide"][name] = await _lines(site, FEATURES[name])
            except Exception as error:
                lab.results.failures.append(f"wide, {name}: {error!r}")
            print(f"wide {name}", file=sys.stderr)


async def _lines(site: Site, feature: Feature) -> list[Line]:
    sizes, found = feature.sizes[: 1 if site.lab.quick else 2], []
    for size in sizes:
        site.samples = {}
        await feature.use(site, size)
        found.append(site.samples)
    return [
        Line(feature.title, way, feature.unit, sizes, [samples[way] for samples in found])
        for way in WAYS
        if way in found[0]
    ]


def table(lines: Sequence[Line]) -> str:
    """As Markdown."""
    rows = [HEAD, ["---"] * len(HEAD), *(line.cells() for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def misses(lines: Sequence[Line]) -> Iterator[str]:
    """A sentence for each time that grew faster than its input, and for each long stall."""
    for line in lines:
        name = f"{line.title}, {line.way}"
        if line.ratios and line.ratios[0] > line.ratios[1]:
            yield "{}: {:.0f} times the time for {:.0f} times the input".format(name, *line.ratios)
        for process, ms in line.stalls.items():
            if ms > MAX_STALL_MS:
                yield f"{name}: the {process} stalled for {ms:.0f} ms, over {MAX_STALL_MS}"
