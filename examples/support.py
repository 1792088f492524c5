"""A support agent that makes small refunds by itself, and asks a person about large ones."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from perdure import Agent, ToolContext, tool

ORDERS = {
    7: {"item": "espresso machine", "paid": 480, "state": "delivered"},
    8: {"item": "milk jug", "paid": 15, "state": "shipped"},
}


@tool(retry_safe=True)
def lookup(order: int) -> object:
    """Look an order up."""
    return ORDERS.get(order, "There is no such order.")


@tool(approval=lambda amount: amount > 50, approval_timeout=timedelta(days=3), retry_safe=True)
def refund(order: int, amount: Annotated[float, Field(gt=0)], ctx: ToolContext) -> str:
    """Refund an order, in whole or in part. The amount is in dollars."""
    if order not in ORDERS:
        raise ValueError(f"there is no order {order}")
    with closing(sqlite3.connect("refunds.db")) as ledger, ledger:
        ledger.execute("CREATE TABLE IF NOT EXISTS refunds (key PRIMARY KEY, order_id, amount)")
        # The key is the same when a call is repeated after a crash, which makes it `retry_safe`.
        entry = (ctx.idempotency_key, order, amount)
        ledger.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", entry)
    return f"Refunded ${amount:.2f}."


support = Agent(
    "support",
    model="openai:gpt-5.4",
    instructions=(
        "You answer a shop's customers. Look an order up before you act on it. "
        "Refund damaged goods, but never more than was paid. Be brief."
    ),
    tools=[lookup, refund],
)
