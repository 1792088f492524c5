"""The agents that both the release's worker and today's serve. Their tools note each call."""

import asyncio
from pathlib import Path

import perdure
from perdure import Agent, ToolContext, tool
from perdure.tools import activity_tool, wait, workflow_tool

IS_RELEASE = Path(perdure.__file__).is_relative_to(Path.cwd())


def note(context: ToolContext) -> None:
    with open("calls.txt", "a") as file:
        print("release" if IS_RELEASE else "today", context.run_id, file=file)


async def work(context: ToolContext) -> str:
    """The release's worker never finishes this."""
    note(context)
    if IS_RELEASE:
        await asyncio.Event().wait()
    return "worked"


@tool
async def lookup(context: ToolContext) -> str:
    note(context)
    return "found"


@tool(approval=True)
async def refund(context: ToolContext) -> str:
    note(context)
    return f"refunded {context.context['customer']}"


outside = Path.cwd().joinpath("outside_queue.txt").read_text()
helper = Agent("helper", model="openai:scripted", tools=[refund])
agent = Agent(
    "agent",
    model="openai:scripted",
    tools=[
        *(lookup, refund, wait, helper),
        tool(work, name="unsafe"),
        tool(work, name="safe", retry_safe=True),
        activity_tool("pack", task_queue=outside),
        workflow_tool("Ship", task_queue=outside),
    ],
)
