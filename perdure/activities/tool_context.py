"""What a running tool can do through its `ToolContext`."""

import asyncio
import itertools
from typing import Any

from temporalio import activity
from temporalio.client import WorkflowHandle

from perdure.activities.runtime import Runtime
from perdure.activities.step import ResolvedAgent
from perdure.agents.context import ToolContext
from perdure.protocol.payloads import INLINE_BYTES, pack
from perdure.protocol.requests import Injection, parse
from perdure.store.attempts import Attempt


def own_run() -> WorkflowHandle[Any, Any]:
    """The handle names no execution, since the run may roll over during the call."""
    return activity.client().get_workflow_handle(activity.info().workflow_id or "")


def tool_context(
    runtime: Runtime, attempt: Attempt, agent: ResolvedAgent, call_id: str
) -> ToolContext:
    run, numbers = own_run(), itertools.count(1)

    async def inject(input: object, mode: str) -> None:
        # The id makes the message of a tool that runs again a resend.
        input_id = f"{attempt.writer.key}-{next(numbers)}"
        injection = parse(Injection, {"input": input, "mode": mode, "id": input_id})
        if len(injection.to_json()) > INLINE_BYTES:
            injection.input = await runtime.store.upload(attempt.writer.conversation, [injection])
        await run.signal("inject", pack(injection))

    loop = asyncio.get_running_loop()
    return agent.tool_context(call_id, attempt.writer.key, _inject=inject, _loop=loop)
