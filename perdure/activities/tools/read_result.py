"""Moved to `excerpts`."""

from perdure.activities.tools.excerpts import STRIDE, page, reader, search

__all__ = ["STRIDE", "page", "reader", "search"]
