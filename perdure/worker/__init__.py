"""Assembles a Temporal worker that serves agents."""

from perdure.activities.telemetry import Hook
from perdure.worker.plugin import PerdurePlugin
from perdure.worker.standalone import create_worker
from perdure.worker.webhook import Webhook

__all__ = ["Hook", "PerdurePlugin", "Webhook", "create_worker"]
