"""What the workers serve. It can break a safeguard, and loads under the first release too."""

import os
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, patch

import perdure
from chaos.records import Recorder
from chaos.work import WAREHOUSE, work
from perdure import Agent, Content, tool
from perdure.store.conversations import Conversation
from perdure.tools import activity_tool, workflow_tool

WITHOUT = os.environ["CHAOS_WITHOUT"]
WORKER = os.environ["CHAOS_WORKER"]
ORDER = {"properties": {"order": {"type": "string"}}, "required": ["order"]}
record = Recorder(Path(os.environ["CHAOS_FOLDER"]))
record("starts", worker=WORKER, source=perdure.__file__)


@tool(retry_safe=True)
async def lookup(order: str) -> str:
    """Look an order up."""
    return await work(record, WORKER, "lookup", order)


@tool(retry_safe=WITHOUT == "claims")
async def charge(order: str) -> str:
    """Charge for an order."""
    return await work(record, WORKER, "charge", order)


@tool(approval=True)
async def refund(order: str) -> str:
    """Refund an order."""
    return await work(record, WORKER, "refund", order)


@tool(approval=True)
async def close(order: str) -> str:
    """Close an order."""
    return await work(record, WORKER, "close", order)


@tool(retry_safe=True)
async def photograph(order: str) -> list[str | Content]:
    """Take a picture of an order."""
    receipt = await work(record, WORKER, "photograph", order)
    return [receipt, Content.from_data(b"PNG", "image/png")]


# A task that Temporal loses in its crash costs the whole timeout.
reserve = activity_tool("reserve", task_queue=WAREHOUSE, parameters=ORDER, timeout=30)
ship = workflow_tool("ship", task_queue=WAREHOUSE, parameters=ORDER, timeout=30)

deputy = Agent(
    "deputy",
    model="openai:scripted",
    tools=[lookup, charge, refund],
    default_options={"idle_timeout": 3},
)
clerk = Agent(
    "clerk",
    model="openai:scripted",
    tools=[lookup, charge, refund, close, photograph, reserve, ship, deputy],
    default_options={"idle_timeout": 3},
    context_window=100_000,
)

if hasattr(perdure, "Middleware"):  # The first release has neither middleware nor handoffs.
    from chaos.desks import desk

    reception = desk("reception", "cashier", [lookup, charge, refund, ship], record)
    cashier = desk("cashier", "reception", [lookup, charge, refund, ship], record)

if hasattr(perdure.Run, "respond"):  # Nor has it external, background or read-only calls.

    @tool(external=True)
    async def survey(order: str) -> str:
        """Ask the customer about an order. Only the answer from outside may become the result."""
        return await work(record, WORKER, "survey", order)

    @tool(background=True)
    async def audit(order: str) -> str:
        """Audit an order."""
        return await work(record, WORKER, "audit", order)

    @tool(external=True, background=True)
    async def inquire(order: str) -> str:
        """Ask the supplier about an order."""
        return await work(record, WORKER, "inquire", order)

    @tool(read_only=True)
    async def glance(order: str) -> str:
        """Glance at an order."""
        return await work(record, WORKER, "glance", order)

    courier = Agent(
        "courier",
        model="openai:scripted",
        tools=[charge, refund, survey],
        default_options={"idle_timeout": 3},
    )
    manager = Agent(
        "manager",
        model="openai:scripted",
        tools=[
            *(lookup, charge, refund, close, survey, audit, inquire, glance),
            courier.as_tool(background=True),
        ],
        default_options={"idle_timeout": 3},
    )


def _save_with_one_token(self: Conversation, tx: Any, save: Any = Conversation.save) -> None:
    self.token = 0
    save(self, tx)


# These runs are short, and rollovers should meet faults too. Old and new workers replay the same
# histories, so they get the same thresholds. The first release lacks the last two settings.
if find_spec("perdure.timings"):
    patch.multiple("perdure.timings.TIMINGS", rollover_events=50, forced_rollover_events=60).start()
else:  # This is the release's worker.
    thresholds = {"ROLLOVER_EVENTS": 50, "FORCED_ROLLOVER_EVENTS": 60}
    patch.multiple("perdure.workflows.waiting", create=True, **thresholds).start()
if find_spec("perdure.activities.claims"):
    patch("perdure.activities.claims.UNSAFE_LEASE_SECONDS", 20).start()
# Temporal tells no child of a reset, so a run's helpers look for themselves, by default hourly.
patch("perdure.workflows.notification.LOOK_AGAIN", timedelta(seconds=15)).start()
if WITHOUT == "fencing":
    patch.object(Conversation, "save", _save_with_one_token).start()
if WITHOUT == "deduplication":
    patch(
        "perdure.store.attempts.Attempt.delivered", AsyncMock(side_effect=lambda _: set())
    ).start()
