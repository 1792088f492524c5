"""Moved to `calls` and `endings`."""

from perdure.store.calls import claim_calls
from perdure.store.endings import endings_at

__all__ = ["claim_calls", "endings_at"]
