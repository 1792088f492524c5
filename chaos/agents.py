"""What the workers serve, before the deploy and after it.

It can break a safeguard, and loads under the latest release too.
"""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, patch

import perdure
from chaos.hooks import Guard, Stamp, Turns, no_passwords
from chaos.plan import LOG, PRICE
from chaos.records import Recorder, load
from chaos.work import WAREHOUSE, work
from perdure import Agent, Content, RunContext, ToolContext, tool
from perdure.tools import activity_tool, ask_user, handoff, wait, workflow_tool

WITHOUT = os.environ["CHAOS_WITHOUT"]
WORKER = os.environ["CHAOS_WORKER"]
IS_DEPLOYED = WORKER.startswith(("deployed", "restored"))
ORDER = {"properties": {"order": {"type": "string"}}, "required": ["order"]}
record = Recorder(Path(os.environ["CHAOS_FOLDER"]))


async def _work(name: str, ctx: ToolContext, *, external: bool = False, **arguments: Any) -> str:
    """Do a tool's work, and note with which arguments and for whom."""
    seen = {"context": dict(ctx.context), "labels": dict(ctx.labels), "external": external}
    return await work(record, WORKER, name, arguments["order"], arguments=arguments, **seen)


def _tool(name: str, **settings: Any) -> Any:
    async def handle(order: str, ctx: ToolContext) -> str:
        """Handle an order."""
        return await _work(name, ctx, external=settings.get("external", False), order=order)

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

# The deploy changes the broker's tools, and removes the agents `appraiser` and `billing`.
notary, witness = _agent("notary", [refund]), _agent("witness", [refund])
BROKING = [
    *(charge, close),
    _tool("poll", external=not IS_DEPLOYED),
    _tool("verify", approval=True, external=IS_DEPLOYED),
    _tool("settle", approval=True, background=IS_DEPLOYED),
]
BILLING = [charge, close, notary.as_tool(background=True)]
if not WORKER.startswith("deployed"):  # The second deploy serves it again.
    appraiser = _agent("appraiser", [refund])
if IS_DEPLOYED:
    broker = _agent("broker", [*BROKING, _tool("track")])
    triage = _agent("triage", BILLING)
else:
    broker = _agent(
        "broker",
        [*BROKING, _tool("retire"), _tool("revoke", approval=True), witness, appraiser],
        optional_tools=[_tool("coupon")],
    )
    billing = _agent("billing", BILLING)
    triage = _agent("triage", [handoff(billing, name="transfer")])


async def _scribble(order: str, ctx: ToolContext) -> str:
    """Add an order to the log."""
    with (ctx.workspace / LOG).open("a+") as file:
        file.seek(0)
        found = file.read().split()
        print(order, file=file)
    return await work(record, WORKER, "scribble", order, found=found)


@tool(retry_safe=True)
async def tally(order: str, ctx: ToolContext) -> str:
    """Count an order."""
    found = list(ctx.state.setdefault("orders", []))
    ctx.state["orders"].append(order)
    ctx.state["tallies"] = ctx.state.get("tallies", 0) + 1
    return await work(record, WORKER, "tally", order, found=found)


if not WORKER.startswith("old"):  # The release has no workspaces.
    from perdure.workspace import Workspace

    scribble = tool(_scribble, name="scribble", workspace=True, retry_safe=True)
    builder = _agent(
        "builder", [scribble, tally, charge, close], workspace=Workspace(), middleware=[Turns()]
    )

if not WORKER.startswith("old"):  # Nor has it jobs.
    from perdure.models import AnthropicModel, OpenAIResponsesModel

    packer = _agent("packer", [charge])
    # Each worker has a key of its own, but a batch needs one that outlasts the deploy.
    openai_packer, anthropic_packer = (
        _agent(
            f"{vendor}-packer",
            [charge],
            model=model("scripted", api_key="shared"),
            prices={f"{vendor}:scripted": PRICE},
        )
        for vendor, model in (("openai", OpenAIResponsesModel), ("anthropic", AnthropicModel))
    )


def _break_fencing() -> None:
    from perdure.store.conversations import ConversationRow  # The release has another name for it.

    def save_with_one_token(row: ConversationRow, tx: Any) -> None:
        row.token = 0
        save(row, tx)

    save = ConversationRow.save
    patch.object(ConversationRow, "save", save_with_one_token).start()


# These runs are short, and rollovers should meet faults too. Old and new workers replay the same
# histories, so they get the same thresholds.
if WORKER.startswith("old"):
    patch.multiple(
        "perdure.workflows.waiting", ROLLOVER_EVENTS=50, FORCED_ROLLOVER_EVENTS=60
    ).start()
    patch("perdure.activities.claims.UNSAFE_LEASE_SECONDS", 20).start()
else:
    patch.multiple("perdure.timings.TIMINGS", rollover_events=50, forced_rollover_events=60).start()
    patch("perdure.activities.claims.UNSAFE_LEASE_SECONDS", 20).start()
    # Temporal tells no child of a reset, so a run's helpers look for themselves, by default hourly.
    patch("perdure.timings.TIMINGS.parent_poll", 15).start()
    # A batch whose submit is held up for longer than this, as by a freeze, may be paid twice.
    patch("perdure.timings.TIMINGS.lost_batch", 30).start()
    if WITHOUT == "fencing":
        _break_fencing()
    if WITHOUT == "deduplication":
        patch("perdure.store.store.Store.delivered", AsyncMock(side_effect=lambda *_: {})).start()
if WITHOUT == "inheritance":
    patch.object(Guard, "inherit", False, create=True).start()

record("starts", worker=WORKER, source=perdure.__file__)
# Imports take uneven times, so the first two workers wait here for each other.
while WORKER.startswith("first") and len(load(record.folder)["starts"]) < 2:
    time.sleep(0.005)
