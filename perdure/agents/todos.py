"""A ready tool with which a model keeps its plan in `ctx.state`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from perdure.agents.context import ToolContext
from perdure.agents.tool import Tool

_BOXES = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


class Todo(BaseModel):
    """One step of the work."""

    model_config = ConfigDict(extra="forbid")

    content: str = Field(min_length=1)
    status: Literal["pending", "in_progress", "completed"] = "pending"


async def _todos(ctx: ToolContext, items: list[Todo] | None = None) -> str:
    """Write or read your to-do list, which outlasts summaries of the conversation.

    Use it for work of three steps or more. Update it when you begin a step and when you finish one.

    Args:
        items: The whole list, which replaces the old one. Leave it out to read the list.
    """
    if items is not None:
        ctx.state["todos"] = [item.model_dump() for item in items]
    lines = [f"{_BOXES[item['status']]} {item['content']}" for item in ctx.state.get("todos", ())]
    return "\n".join(lines) or "The list is empty."


todos: Tool[..., Any] = Tool(_todos, name="todos", retry_safe=True)
"""Lets the model keep a to-do list, in `ctx.state["todos"]`."""
