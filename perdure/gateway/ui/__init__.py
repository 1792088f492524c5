"""Where `Retries` used to be."""

from perdure.gateway.threads.events import Retries

__all__ = ["Retries"]
