"""History and CPU against steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.systems import SYSTEMS

PANELS = {"history_mb": "History so far (MB)", "cpu_ms": "Worker CPU per step (ms)"}


def draw(curves: Mapping[str, Any], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for system, curve in curves.items():
            color, dashes = f"C{SYSTEMS.index(system)}", "--" if "postgres" in system else "-"
            axes.plot(list(curve[key]), list(curve[key].values()), dashes, c=color, label=system)
        axes.set(title=title, xlabel="Steps of 2 KB", yscale="log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    figure.axes[0].legend(frameon=False)
    figure.savefig(path)
