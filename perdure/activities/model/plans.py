"""The former home of `summary_of`."""

from perdure.activities.model.answer import summary_of

__all__ = ["summary_of"]
