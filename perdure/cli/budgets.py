"""Limit what labels may spend in a day, in a month or in all."""

from typing import Annotated, Any

import typer

from perdure.cli.command import Connect, QueueConnect, command
from perdure.cli.options import AsJson, Labels, labels_from
from perdure.cli.reports import table_text
from perdure.cli.terminal import say, say_json
from perdure.client.budgets import check_budget, check_max_cost
from perdure.protocol.budgets import BudgetStatus, budget_text
from perdure.protocol.labels import keywords_of
from perdure.protocol.usage import Costed, cost_text

app = typer.Typer(help=__doc__, no_args_is_help=True)


def _period_option(default: str) -> Any:
    help = "day or month, in UTC, or all."
    return typer.Option(parser=str, metavar="PERIOD", help=help, show_default=default)


@app.command("set")
@command
async def set_budget(
    connect: QueueConnect,
    max_cost: Annotated[float, typer.Option(help="In US dollars.")],
    label: Labels = None,
    per: Annotated[Any, _period_option("all")] = None,
) -> None:
    """Add a budget, or change its limit. What the labels have spent in the period counts."""
    labels, amount = check_budget(labels_from(label), per), check_max_cost(max_cost)
    budget = await (await connect()).budgets.set(labels, max_cost=amount, per=per)
    amounts = f"{_amount(budget.spent)} is spent, and {_amount(budget.left)} is left"
    say(f"Set {budget_text(budget.labels, budget.max_cost, budget.per)}: {amounts}.")


@app.command("list")
@command
async def list_budgets(connect: Connect, label: Labels = None, as_json: AsJson = False) -> None:
    """List the budgets, with what is spent and what is left."""
    labels = labels_from(label)
    budgets = await (await connect()).budgets.list(labels)
    if as_json:
        say_json([budget.model_dump(mode="json") for budget in budgets])
        return
    headings = ("LABELS", "PER", "MAX COST", "SPENT", "RESERVED", "LEFT", "RESETS (UTC)")
    say(table_text(headings, list(map(_row, budgets))))


@app.command()
@command
async def delete(
    connect: Connect, label: Labels = None, per: Annotated[Any, _period_option("each")] = None
) -> None:
    """Remove a budget. What it has counted stays in `perdure usage`."""
    labels = check_budget(labels_from(label), per)
    await (await connect()).budgets.delete(labels, per=per)
    say(f"Deleted the budget for {', '.join(keywords_of(labels))}.")


def _row(budget: BudgetStatus) -> list[str]:
    amounts = map(_amount, (budget.max_cost, budget.spent, budget.reserved, budget.left))
    resets = f"{budget.resets_at:%Y-%m-%d}" if budget.resets_at else "-"
    return [", ".join(keywords_of(budget.labels)), budget.per, *amounts, resets]


def _amount(dollars: float) -> str:
    return cost_text(Costed(cost=dollars))
