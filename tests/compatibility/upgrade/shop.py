"""Agents for a worker of the last release and today's, side by side.

As a program it is today's worker without workflows, so that the release runs every workflow task.
"""

import asyncio
from pathlib import Path

from temporalio.worker import Worker

import perdure
from perdure import Agent, Middleware, ToolContext, tool
from perdure.worker import PerdurePlugin

WHO = "release" if Path(perdure.__file__).is_relative_to(Path.cwd()) else "today"


def note(context: ToolContext) -> None:
    with open("calls.txt", "a") as file:
        print(WHO, context.run_id, file=file)


@tool
async def charge(context: ToolContext) -> str:
    note(context)
    while not Path("finish").exists():
        await asyncio.sleep(0.1)
    return "charged " + "!" * 20_000  # The store keeps a string this long apart.


@tool(approval=True)
async def refund(context: ToolContext) -> str:
    note(context)
    return "refunded"


class Redact(Middleware):
    async def input(self, ctx, message):
        return message.text.replace("hunter2", "[hidden]")


helper = Agent("helper", model="openai:scripted", tools=[refund])
shop = Agent("shop", model="openai:scripted", tools=[charge, refund, helper])
screened = Agent("screened", model="openai:scripted", tools=[helper], middleware=[Redact()])


async def serve_activities():
    plugin = PerdurePlugin([shop, screened])
    plugin.workflows = None
    client = await perdure.connect()
    await Worker(client.temporal, task_queue=client.task_queue, plugins=[plugin]).run()


if __name__ == "__main__":
    asyncio.run(serve_activities())
