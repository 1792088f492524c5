"""Moved to `model_calls`."""

from perdure.store.model_calls import select_runs

__all__ = ["select_runs"]
