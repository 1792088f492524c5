"""Running an agent from a user's own workflow."""

from collections.abc import Mapping
from typing import Unpack

from pydantic_core import from_json
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.protocol import marks, names
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Input
from perdure.protocol.markdown import label
from perdure.protocol.payloads import MAX_PAYLOAD_BYTES, pack
from perdure.protocol.requests import RunSettings, priority_of, request_of, typed_value
from perdure.protocol.response import AgentResponse
from perdure.protocol.values import build_schemas

MAX_NAME_BYTES = 1000
"""Temporal's limit. A longer name would fail the caller's workflow task forever."""

build_schemas()  # The worker of a user's workflow need not have Perdure's plugin.


async def run_agent(
    agent: str,
    input: Input = None,
    *,
    task_queue: str = names.TASK_QUEUE,
    **settings: Unpack[RunSettings],
) -> AgentResponse:
    """Run an agent as a child workflow. Cancelling the caller cancels it.

    A failed run raises Temporal's ChildWorkflowError, whose cause has the error's kind as its
    `type`. The response is the workflow result, so oversized fields are cut as they are there.
    """
    try:
        run_id, request = request_of(agent, input, settings)
        if len(request.to_json()) > MAX_PAYLOAD_BYTES:
            raise PerdureError("invalid_input", f"the request is over {MAX_PAYLOAD_BYTES:,} bytes")
        run_id = run_id or f"{request.agent[:200]}-{workflow.uuid4().hex[:12]}"
        for name, value in (("id", run_id), ("task_queue", task_queue)):
            if not (isinstance(value, str) and 0 < len(value.encode()) <= MAX_NAME_BYTES):
                raise PerdureError(
                    "invalid_input", f"{name} is text of 1 to {MAX_NAME_BYTES} bytes"
                )
        raw = await workflow.execute_child_workflow(
            names.RUN_WORKFLOW,
            pack(request),
            id=run_id,
            task_queue=task_queue,
            result_type=RawValue,
            # Waiting would swallow the caller's cancel whenever the run ends just then.
            cancellation_type=workflow.ChildWorkflowCancellationType.TRY_CANCEL,
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            static_summary=label(agent),
            priority=priority_of(settings),
        )
        result = from_json(raw.payload.data)
        if cut := result.get("truncated"):
            result["additional_properties"] = marks.TRUNCATED.properties(cut)
            result["messages"] = result["messages"] or [_answer(result)]
        return typed_value(AgentResponse.model_validate(result), settings.get("options"))
    except PerdureError as error:
        # Any other exception would fail the caller's workflow task forever.
        raise ApplicationError(error.message, type=error.kind, non_retryable=True) from None


def _answer(result: Mapping[str, object]) -> dict[str, object]:
    return {"role": "assistant", "content": result["answer"]}
