"""One worker for two tenants: their own keys, tools by role, redaction, memory and a handoff.

Your service authenticates its user, and passes `context={"tenant": ..., "user": ..., "role": ...}`.
"""

import asyncio
import os
import re
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from perdure import Agent, AgentResponseUpdate, Message, Middleware, RunContext, ToolContext, tool
from perdure.content import FunctionCallContent, TextContent
from perdure.models import Model, ModelRequest, OpenAIResponsesModel
from perdure.tools import handoff

KEY_VARIABLES = {"acme": "ACME_OPENAI_KEY", "zeta": "ZETA_OPENAI_KEY"}
INVOICES = {
    "acme": {7: "$480, paid twice with the card 4242 4242 4242 4242"},
    "zeta": {7: "$15, not paid yet"},
}
CARD = re.compile(r"\b\d(?:[ -]?\d){12,18}\b")
TABLES = """
    CREATE TABLE IF NOT EXISTS notes (key PRIMARY KEY, tenant, user, note);
    CREATE TABLE IF NOT EXISTS refunds (tenant, invoice, PRIMARY KEY (tenant, invoice));
"""


def query(sql: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect("tenants.db")) as database, database:
        database.executescript(TABLES)
        return database.execute(sql, values).fetchall()


def tenants_model(ctx: RunContext) -> Model:
    """The key is read on the worker at each step, so the run never holds it."""
    key = os.environ[KEY_VARIABLES[ctx.context["tenant"]]]
    return OpenAIResponsesModel("gpt-5.4", api_key=key)


class HideCards(Middleware):
    """Keeps card numbers in messages and in tools' text from the model and the transcript."""

    async def input(self, ctx: RunContext, message: Message) -> Message:
        contents = [
            part.model_copy(update={"text": CARD.sub("[card]", part.text)})
            if isinstance(part, TextContent)
            else part
            for part in message.contents
        ]
        return message.model_copy(update={"contents": contents})

    async def tool(
        self,
        ctx: ToolContext,
        call: FunctionCallContent,
        call_next: Callable[[FunctionCallContent], Awaitable[Any]],
    ) -> Any:
        result = await call_next(call)
        return CARD.sub("[card]", result) if isinstance(result, str) else result


class Memory(Middleware):
    """Shows the model what `remember` has saved about this user, in any conversation."""

    async def model(
        self,
        ctx: RunContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]],
    ) -> AsyncIterator[AgentResponseUpdate]:
        sql = "SELECT note FROM notes WHERE tenant = ? AND user = ? ORDER BY rowid DESC LIMIT 20"
        if rows := await asyncio.to_thread(query, sql, ctx.context["tenant"], ctx.context["user"]):
            notes = Message("user", "\n".join(["Notes about me:", *(note for (note,) in rows)]))
            request = replace(request, messages=[notes, *request.messages])
        async for update in call_next(request):
            yield update


@tool(retry_safe=True)
def remember(note: str, ctx: ToolContext) -> str:
    """Save a fact about the user for later conversations."""
    row = (ctx.idempotency_key, ctx.context["tenant"], ctx.context["user"], note)
    query("INSERT OR IGNORE INTO notes VALUES (?, ?, ?, ?)", *row)
    return "Saved."


@tool(retry_safe=True)
def lookup(invoice: int, ctx: ToolContext) -> str:
    """Look an invoice up."""
    return INVOICES[ctx.context["tenant"]].get(invoice, "There is no such invoice.")


@tool(retry_safe=True, enabled=lambda ctx: ctx.context.get("role") == "admin")
def refund(invoice: int, ctx: ToolContext) -> str:
    """Refund an invoice."""
    if invoice not in INVOICES[ctx.context["tenant"]]:
        raise ValueError(f"there is no invoice {invoice}")
    query("INSERT OR IGNORE INTO refunds VALUES (?, ?)", ctx.context["tenant"], invoice)
    return "Refunded."


billing = Agent(
    "billing",
    description="Answers questions about invoices, and makes refunds.",
    model=tenants_model,
    instructions=lambda ctx: f"You handle the invoices of {ctx.context['tenant']}. Be brief.",
    tools=[lookup, refund, remember, handoff("triage")],
    middleware=[HideCards(), Memory()],
)
triage = Agent(
    "triage",
    model=tenants_model,
    instructions=lambda ctx: f"You greet the users of {ctx.context['tenant']}, and direct them.",
    tools=[remember, handoff(billing)],
    middleware=[HideCards(), Memory()],
)
