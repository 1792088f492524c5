"""Assembles a Temporal worker that serves agents."""

from perdure.worker.plugin import PerdurePlugin
from perdure.worker.standalone import create_worker

__all__ = ["PerdurePlugin", "create_worker"]
