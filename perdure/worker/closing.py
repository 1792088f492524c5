"""Telling a workflow that Temporal has closed it, which a replay of its history doesn't show."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError
from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from perdure.protocol import names

PATIENCE = timedelta(seconds=1)
"""The SDK takes a workflow that is busy for two seconds to be deadlocked."""


class ClosedLookup(Interceptor):
    """Lets a query ask how its execution has closed, as by a termination, a timeout or a reset.

    Only the Temporal UI's query asks. A query leaves no history, so its answer may vary.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[names.CLOSED_LOOKUP] = self._closed_as

    def _closed_as(self, id: str, execution: str) -> str | None:
        # A query handler can't await, and its thread already has the workflow's event loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self._ask(id, execution)).result()

    async def _ask(self, id: str, execution: str) -> str | None:
        """A status such as `timed out`. None if the execution is open, or Temporal doesn't say."""
        request = DescribeWorkflowExecutionRequest(namespace=self._client.namespace)
        request.execution.workflow_id, request.execution.run_id = id, execution
        service = self._client.workflow_service
        try:
            answer = await service.describe_workflow_execution(request, timeout=PATIENCE)
        except RPCError:
            return None
        if not answer.workflow_execution_info.HasField("close_time"):
            return None
        status = WorkflowExecutionStatus(answer.workflow_execution_info.status)
        return status.name.lower().replace("_", " ")
