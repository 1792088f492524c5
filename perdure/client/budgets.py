"""Setting and reading the budgets of labels."""

from collections.abc import Mapping
from typing import Annotated, get_args

from pydantic import Field, TypeAdapter

from perdure.client.connection import Connection
from perdure.protocol.budgets import BudgetStatus, Period
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.labels import check_labels
from perdure.protocol.values import preview
from perdure.store.budgets import Ledger

_dollars = TypeAdapter(Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)])


class Budgets:
    """What the conversations with certain labels may spend, across all runs and workers.

    Get it as `client.budgets`. It needs the workers' store.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def set(
        self, labels: Mapping[str, str], *, max_cost: float, per: Period | None = "all"
    ) -> BudgetStatus:
        """Add a budget, or change its limit. What the labels have spent in the period counts.

        Args:
            labels: The budget covers each conversation that has all of them.
            max_cost: In US dollars. With 0, no further call is made.
            per: `day` or `month`, in UTC, or `all` for all time. Labels can have one of each.
        """
        checked = check_budget(labels, per)
        amount = check_max_cost(max_cost)
        store = await self._connection.workers_store()
        return await store.budgets.set(self._prefix, checked, amount, per or "all")

    async def get(
        self, labels: Mapping[str, str], *, per: Period | None = None
    ) -> BudgetStatus | None:
        """The budget of exactly these labels. Without `per`, it is the one that has least left."""
        checked = check_budget(labels, per)
        return await (await self._ledger()).get(self._prefix, checked, per)

    async def list(self, labels: Mapping[str, str] | None = None) -> list[BudgetStatus]:
        """The namespace's budgets, or those that have all of these labels."""
        checked = check_labels(labels)
        return await (await self._ledger()).having(self._prefix, checked)

    async def delete(self, labels: Mapping[str, str], *, per: Period | None = None) -> None:
        """Remove the budget of exactly these labels, or without `per` that of each period."""
        checked = check_budget(labels, per)
        if not await (await self._ledger()).remove(self._prefix, checked, per):
            period = f" and the period {per!r}" if per else ""
            raise PerdureError("not_found", f"no budget has exactly these labels{period}")

    @property
    def _prefix(self) -> str:
        return self._connection.conversation("")

    async def _ledger(self) -> Ledger:
        return (await self._connection.used_store()).budgets


def check_budget(labels: Mapping[str, str], per: object) -> dict[str, str]:
    """Refuse what names no budget, and return the labels."""
    if not (checked := check_labels(labels)):
        raise PerdureError("invalid_input", "a budget needs at least one label")
    if per not in (None, *get_args(Period)):
        raise PerdureError("invalid_input", f"per: use day, month or all, not {preview(repr(per))}")
    return checked


def check_max_cost(max_cost: float) -> float:
    with invalid_input("max_cost"):
        return _dollars.validate_python(max_cost)
