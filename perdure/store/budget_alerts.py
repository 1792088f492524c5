"""News of budgets on its way to the webhook.

An alert is written in the transaction that crosses its threshold, and stays until it is accepted.
So a crash can repeat a delivery under the same id, but can neither lose an alert nor raise two.
"""

import uuid
from typing import NamedTuple

from perdure.store.database import Database, Transaction

GIVE_UP_SECONDS = 3 * 86_400
MAX_PAUSE_SECONDS = 3600
MAX_TAKEN = 20


class Alert(NamedTuple):
    """One message to the webhook."""

    id: str
    body: str


def add_alert(tx: Transaction, prefix: str, budget: str, body: str, now: float) -> None:
    # Where no worker has a webhook, nothing else removes old alerts.
    old = "DELETE FROM budget_alerts WHERE budget = ? AND raised_at < ?"
    tx.defer(old, budget, now - GIVE_UP_SECONDS)
    tx.defer(
        "INSERT INTO budget_alerts (id, prefix, budget, body, raised_at, due) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        *(f"perdure-budget-{uuid.uuid4()}", prefix, budget, body, now, now),
    )


class Alerts:
    """Hands the alerts of one namespace to the workers that have a webhook."""

    def __init__(self, database: Database, prefix: str) -> None:
        self._database, self._prefix = database, prefix

    async def take(self, seconds: float) -> list[Alert]:
        """Return some that are due. No other worker is given them for these `seconds`."""

        def due(tx: Transaction) -> str:
            is_due = f"due <= {tx.now} AND raised_at > {tx.now} - {GIVE_UP_SECONDS}"
            return f"SELECT id FROM budget_alerts WHERE prefix = ? AND {is_due} LIMIT {MAX_TAKEN}"

        def claim(tx: Transaction) -> list[Alert]:
            rows = tx.execute(
                f"UPDATE budget_alerts SET due = {tx.now} + ? "
                f"WHERE id IN ({due(tx)}) AND due <= {tx.now} RETURNING id, body",
                *(seconds, self._prefix),
            )
            return list(map(Alert._make, rows))

        if not await self._database.read(lambda tx: tx.execute(due(tx), self._prefix)):
            return []
        return await self._database.write(claim, durable=False)

    async def put_off(self, alert: Alert) -> None:
        """Offer it again when its age has doubled, or after an hour."""

        def update(tx: Transaction) -> None:
            select = f"SELECT {tx.now}, raised_at FROM budget_alerts WHERE id = ?"
            for now, raised_at in tx.execute(select, alert.id):
                due = now + min(now - raised_at, MAX_PAUSE_SECONDS)
                tx.defer("UPDATE budget_alerts SET due = ? WHERE id = ?", due, alert.id)

        await self._database.write(update, durable=False)

    async def drop(self, alert: Alert) -> None:
        delete = "DELETE FROM budget_alerts WHERE id = ?"
        await self._database.write(lambda tx: tx.execute(delete, alert.id))
