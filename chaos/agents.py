"""What the workers serve. It can break a safeguard, and loads under the latest release too."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, patch

import perdure
from chaos.hooks import Guard, Stamp, no_passwords
from chaos.plan import PRICE
from chaos.records import Recorder
from chaos.work import WAREHOUSE, work
from perdure import Agent, Content, RunContext, ToolContext, tool
from perdure.store.conversations import ConversationRow
from perdure.tools import activity_tool, ask_user, handoff, wait, workflow_tool

WITHOUT = os.environ["CHAOS_WITHOUT"]
WORKER = os.environ["CHAOS_WORKER"]
ORDER = {"properties": {"order": {"type": "string"}}, "required": ["order"]}
record = Recorder(Path(os.environ["CHAOS_FOLDER"]))
record("starts", worker=WORKER, source=perdure.__file__)


async def _work(name: str, ctx: ToolContext, **arguments: Any) -> str:
    """Do a tool's work, and note with which arguments and for whom."""
    rights = {"context": dict(ctx.context), "labels": dict(ctx.labels)}
    return await work(record, WORKER, name, arguments["order"], arguments=arguments, **rights)


def _tool(name: str, **settings: Any) -> Any:
    async def handle(order: str, ctx: ToolContext) -> str:
        """Handle an order."""
        return await _work(name, ctx, order=order)

    return tool(name=name, **settings)(handle)


lookup = _tool("lookup", retry_safe=True)
glance = _tool("glance", read_only=True)
charge = _tool("charge", retry_safe=WITHOUT == "claims")
refund = _tool("refund", approval=True)
close = _tool("close", approval=True)
survey = _tool("survey", external=True)
audit = _tool("audit", background=True)
inquire = _tool("inquire", external=True, background=True)
wipe = _tool("wipe", enabled=lambda ctx: ctx.context["role"] == "admin")
export = _tool("export")


@tool(approval=True)
async def pay(order: str, amount: int, ctx: ToolContext) -> str:
    """Pay for an order."""
    return await _work("pay", ctx, order=order, amount=amount)


@tool(retry_safe=True)
async def photograph(order: str, ctx: ToolContext) -> list[str | Content]:
    """Take a picture of an order."""
    return [await _work("photograph", ctx, order=order), Content.from_data(b"PNG", "image/png")]


# A task that Temporal loses in its crash costs the whole timeout.
reserve = activity_tool("reserve", task_queue=WAREHOUSE, parameters=ORDER, timeout=30)
ship = workflow_tool("ship", task_queue=WAREHOUSE, parameters=ORDER, timeout=30)


def _agent(name: str, tools: Sequence[Any], **settings: Any) -> Agent:
    usual: dict[str, Any] = {
        "model": "openai:scripted",
        "default_options": {"idle_timeout": 3},
        "prices": {"openai:scripted": PRICE},
    }
    return Agent(name, tools=tools, **usual | settings)


def _desk(name: str, other: str) -> Agent:
    """Both desks call their handoff `transfer`, so a plan holds even if one is interrupted."""
    tools = [lookup, charge, refund, ship, handoff(other, name="transfer")]
    model = lambda ctx: f"openai:{ctx.agent}"  # noqa: E731
    return _agent(name, tools, model=model, middleware=[Stamp(name, record)])


def _user(ctx: RunContext) -> str:
    return str(ctx.context["user"])


deputy = _agent("deputy", [lookup, charge, refund])
volunteer = _agent("volunteer", [lookup], model="openai:unpriced")
clerk = _agent(
    "clerk",
    [lookup, charge, refund, close, photograph, reserve, ship, deputy, volunteer],
    context_window=100_000,
)
reception, cashier = _desk("reception", "cashier"), _desk("cashier", "reception")
courier = _agent("courier", [charge, refund, survey])
manager = _agent(
    "manager",
    [
        *(lookup, charge, refund, close, survey, audit, inquire, glance, wait, ask_user),
        courier.as_tool(background=True),
    ],
)

# The teller's guard must cover all that it leads to. The auditor lists the guard a second time.
guard = Guard(record)
runner = _agent("runner", [export, wipe, pay, deputy])
auditor = _agent("auditor", [export, pay], middleware=[guard])
BANKING = [export, wipe, pay, charge, close, runner, auditor]
office = _agent("office", [*BANKING, handoff("teller", name="transfer")], instructions=_user)
teller = _agent(
    "teller",
    [*BANKING, handoff(office, name="transfer")],
    instructions=_user,
    middleware=[guard],
    result_gates=[no_passwords],
)


def _save_with_one_token(self: ConversationRow, tx: Any, save: Any = ConversationRow.save) -> None:
    self.token = 0
    save(self, tx)


# These runs are short, and rollovers should meet faults too. Old and new workers replay the same
# histories, so they get the same thresholds.
if find_spec("perdure.timings"):
    patch.multiple("perdure.timings.TIMINGS", rollover_events=50, forced_rollover_events=60).start()
    # Temporal tells no child of a reset, so a run's helpers look for themselves, by default hourly.
    patch("perdure.timings.TIMINGS.parent_poll", 15).start()
else:  # This is the release's worker.
    patch.multiple(
        "perdure.workflows.waiting", ROLLOVER_EVENTS=50, FORCED_ROLLOVER_EVENTS=60
    ).start()
patch("perdure.activities.claims.UNSAFE_LEASE_SECONDS", 20).start()
if WITHOUT == "fencing":
    patch.object(ConversationRow, "save", _save_with_one_token).start()
if WITHOUT == "deduplication":
    patch("perdure.store.attempts.Attempt.delivered", AsyncMock(side_effect=lambda _: {})).start()
if WITHOUT == "inheritance":
    patch.object(Guard, "inherit", False, create=True).start()
