"""Moved to `labels`."""

from perdure.store.labels import GROUPS, select_totals

__all__ = ["GROUPS", "select_totals"]
