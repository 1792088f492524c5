"""The former home of `find_resends`."""

from perdure.activities.intake import find_resends

__all__ = ["find_resends"]
