"""What the workers serve. Its tools write to the ledger, and it can break a safeguard."""

import asyncio
import os
import random
import uuid
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, patch

from chaos.records import Recorder
from perdure import Agent, ToolContext, tool
from perdure.store.conversations import Conversation

WITHOUT = os.environ["CHAOS_WITHOUT"]
record = Recorder(Path(os.environ["CHAOS_FOLDER"]))


async def _work(name: str, context: ToolContext) -> str:
    receipt = uuid.uuid4().hex
    call = {"run": context.run_id, "call": context.call_id, "tool": name, "receipt": receipt}
    seconds = random.Random(context.call_id).uniform(0.1, 1.5)
    record("tools", **call, worker=os.environ["CHAOS_WORKER"], seconds=seconds)
    await asyncio.sleep(seconds)
    record("tool_ends", **call)
    return receipt


@tool(retry_safe=True)
async def lookup(order: str, context: ToolContext) -> str:
    """Look an order up."""
    return await _work("lookup", context)


@tool(retry_safe=WITHOUT == "claims")
async def charge(order: str, context: ToolContext) -> str:
    """Charge for an order."""
    return await _work("charge", context)


@tool(approval=True)
async def refund(order: str, context: ToolContext) -> str:
    """Refund an order."""
    return await _work("refund", context)


clerk = Agent(
    "clerk",
    model="openai:scripted",
    tools=[lookup, charge, refund],
    default_options={"idle_timeout": 3},
)


def _save_with_one_token(self: Conversation, tx: Any, save: Any = Conversation.save) -> None:
    self.token = 0
    save(self, tx)


# These runs are short, and rollovers should meet faults too.
patch("perdure.workflows.waiting.ROLLOVER_EVENTS", 50).start()
if WITHOUT == "fencing":
    patch.object(Conversation, "save", _save_with_one_token).start()
if WITHOUT == "deduplication":
    patch(
        "perdure.store.attempts.Attempt.delivered", AsyncMock(side_effect=lambda _: set())
    ).start()
