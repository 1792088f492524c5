"""Budgets as callers see them, and the error of a call that a budget refuses."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal

from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import keywords_of
from perdure.protocol.values import Wire, preview

Period = Literal["day", "month", "all"]

_ALMOST_ALL = 1 - 1e-9
"""Sums of costs are not exact, so this part of an amount counts as the whole."""
_OPENING = "the budget of "
_PERIOD_TEXTS = {"day": " a day", "month": " a month", "all": ""}


class BudgetStatus(Wire):
    """A budget, and how much of it the current period has used. Amounts are in US dollars."""

    labels: dict[str, str]
    per: Period
    max_cost: float
    spent: float
    """What the calls that have ended cost."""
    reserved: float
    """What is set aside for the calls that are under way."""
    left: float
    """`max_cost` less `spent`, and never below zero."""
    resets_at: datetime | None = None
    """When the next period begins."""

    @property
    def is_spent(self) -> bool:
        """Whether further calls are refused."""
        return reaches(self.spent, self.max_cost)


class BudgetSpent(PerdureError):
    """A budget refuses a model call. If it `pauses`, so does a run that would otherwise fail."""

    def __init__(self, budget: str, *, pauses: bool) -> None:
        super().__init__("limit_exceeded", f"reached {budget}")
        self.pauses = pauses


def reaches(amount: float, limit: float) -> bool:
    return amount >= limit * _ALMOST_ALL


def budget_text(labels: Mapping[str, str], max_cost: float, per: Period) -> str:
    """Name a budget, as in `the budget of $500 a month for tenant=acme`."""
    whose = preview(", ".join(keywords_of(labels)), 300)
    return f"{_OPENING}${max_cost:,.10g}{_PERIOD_TEXTS[per]} for {whose}"


def names_a_budget(message: str) -> bool:
    """Whether this message of a `limit_exceeded` error is that of a `BudgetSpent`."""
    return message.startswith(f"reached {_OPENING}")


def period_at(per: Period, seconds: float) -> tuple[float, datetime | None]:
    """Return the start, in seconds, and the end of the period that holds this time, in UTC."""
    if per == "all":
        return 0, None
    day = datetime.fromtimestamp(int(seconds), UTC).replace(hour=0, minute=0, second=0)
    if per == "day":
        return day.timestamp(), day + timedelta(days=1)
    month = day.replace(day=1)
    return month.timestamp(), (month + timedelta(days=31)).replace(day=1)
