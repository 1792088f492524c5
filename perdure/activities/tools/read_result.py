"""Moved to `excerpts`."""

from perdure.activities.tools.excerpts import reader as reader
