"""The two ends of work that a tool hands to the workflow."""

import hashlib

from temporalio import activity

from perdure.activities import results
from perdure.activities.runtime import Runtime, conversation
from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.history import MAX_DELEGATED_BYTES, Delegation, Returned
from perdure.protocol.requests import Injection
from perdure.protocol.response import AgentResponse
from perdure.store.attempts import Attempt

INLINE_TASK_BYTES = 8000
MAX_ID_BYTES = 255
"""The least that Temporal servers allow. A longer id would fail the workflow task forever."""


async def prepare(
    runtime: Runtime, attempt: Attempt, call: FunctionCallContent, work: Delegation
) -> Delegation | FunctionResultContent:
    if work.kind != "wait":
        work.workflow_id = _child_id(call, attempt)
    if request := work.request:
        await runtime.store.adopt(conversation(), conversation(work.workflow_id))
        if len(request.to_json()) > INLINE_TASK_BYTES:
            task = [Injection(input=request.input)]
            request.input = await runtime.store.upload(conversation(work.workflow_id), task)
        request.context = attempt.request.context
    if (size := len(work.to_json())) > MAX_DELEGATED_BYTES:
        limit = f"the limit is {MAX_DELEGATED_BYTES:,}"
        return results.failed(call, f"The arguments take {size:,} bytes; {limit}.")
    return work


def _child_id(call: FunctionCallContent, attempt: Attempt) -> str:
    """It depends on the execution, so that a call gets a new child after a reset."""
    digest = hashlib.sha256(f"{attempt.writer.execution}/{attempt.writer.key}".encode()).hexdigest()
    whole = f"{activity.info().workflow_id}.{call.name}-{digest[:14]}"
    return whole.encode()[-MAX_ID_BYTES:].decode(errors="ignore")


async def result_of(
    runtime: Runtime, call: FunctionCallContent, returned: Returned
) -> FunctionResultContent:
    if returned.error:
        return results.failed(call, returned.error)
    if returned.run_id:
        messages = await runtime.store.transcript(conversation(returned.run_id))
        return results.succeeded(call, AgentResponse(messages=messages).answer)
    return results.succeeded(call, returned.value)
