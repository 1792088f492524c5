"""Reading a run through Temporal alone."""

import asyncio
import json
import uuid
from collections.abc import AsyncGenerator
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client as TemporalClient
from temporalio.client import WithStartWorkflowOperation
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.service import RPCError

from perdure.client.delivery import EXECUTION_GONE
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.pages import Page, PageRequest, RunRecord
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.steps import SentRequest, Step
from perdure.protocol.updates import AgentResponseUpdate
from perdure.temporal.executions import Ending, RunAddress
from perdure.temporal.failures import RECONNECT_SECONDS, gone, translated
from perdure.temporal.internals import collect_failure
from perdure.timings import TIMINGS


async def is_polled(temporal: TemporalClient, task_queue: str) -> bool:
    """False only if Temporal says that no worker has polled the queue lately."""
    request = DescribeTaskQueueRequest(
        namespace=temporal.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    try:
        return bool((await temporal.workflow_service.describe_task_queue(request)).pollers)
    except RPCError:  # A caller may be allowed to start runs but not to inspect queues.
        return True


class Relay:
    """One subscription's `AgentRunReader` workflow."""

    def __init__(self, temporal: TemporalClient, address: RunAddress) -> None:
        self._temporal = temporal
        self._address = address
        self._id = f"{names.reader_prefix(address.id)}{uuid.uuid4()}"

    async def store_identity(self, ending: Ending | None) -> str:
        request = self._request(after=2**61, wait=False)
        return (await self._page(request, ending)).store

    async def updates(
        self, after: int, ending: Ending
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        while True:
            over = ending.done()
            items = await self._items(self._request(after=after, wait=not over), ending)
            for item in items:
                after = item["offset"]
                yield AgentResponseUpdate.model_validate(item)
            if over and not items:
                return

    async def transcript(self) -> list[Message]:
        messages: list[Message] = []
        while items := await self._items(self._request(of="transcript", after=len(messages)), None):
            messages += map(Message.model_validate, items)
        return messages

    async def steps(self) -> list[Step]:
        steps: list[Step] = []
        while items := await self._items(self._request(of="steps", after=len(steps)), None):
            steps += map(Step.model_validate, items)
        return steps

    async def request(self, step: int) -> SentRequest | None:
        items = await self._items(self._request(of="request", after=step), None)
        return SentRequest.model_validate(items[0]) if items else None

    async def next_run(self, previous: str, offset: int) -> str | None:
        request = PageRequest(id=self._address.id, run=previous, of="next_run", after=offset)
        items = await self._items(request, None)
        return items[0]["run"] if items else None

    async def run_of_input(self, input_id: str) -> str | None:
        request = PageRequest(id=self._address.id, run=input_id, of="run_of_input", after=0)
        items = await self._items(request, None)
        return items[0]["run"] if items else None

    async def record(self) -> RunRecord | None:
        try:
            items = await self._items(self._request(of="record"), None)
        except PerdureError as error:
            if error.kind != "invalid_input":
                raise
            return None  # A worker of release 0.1.0 serves no records.
        return RunRecord.model_validate(items[0]) if items else None

    async def is_served(self) -> bool:
        return await is_polled(self._temporal, names.reader_queue(self._address.task_queue))

    def _request(self, **fields: Any) -> PageRequest:
        return PageRequest(id=self._address.id, run=self._address.run, **fields)

    async def _items(self, request: PageRequest, ending: Ending | None) -> list[dict[str, Any]]:
        fragments: list[str] = []
        while (page := await self._page(request, ending)).fragment is not None:
            fragments.append(page.fragment)
            request.skip += len(page.fragment)
            if not page.more:
                return [json.loads("".join(fragments))]
        if page.missing:
            raise gone(self._address.id)
        return page.items

    async def _page(self, request: PageRequest, ending: Ending | None) -> Page:
        """Read one page. The time limit for a worker's answer begins only when the run ends."""
        reading = asyncio.create_task(self._read(request))
        try:
            if ending and not ending.done():
                waits: list[asyncio.Future[Any]] = [reading, ending]
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                if request.wait and not reading.done() and not request.skip:
                    return Page(store="")
            return await asyncio.wait_for(reading, TIMINGS.relay_patience)
        except TimeoutError:
            raise PerdureError(
                "unavailable",
                f"reading {request.id!r} needs its store, or a worker on task queue "
                f"{self._address.task_queue!r}",
            ) from None
        finally:
            reading.cancel()

    async def _read(self, request: PageRequest) -> Page:
        while True:
            start: WithStartWorkflowOperation[Any, Any] = WithStartWorkflowOperation(
                names.READER_WORKFLOW,
                id=self._id,
                task_queue=names.reader_queue(self._address.task_queue),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                execution_timeout=timedelta(days=1),
            )
            try:
                with translated(self._address.id):
                    raw = await self._temporal.execute_update_with_start_workflow(
                        "read", pack(request), start_workflow_operation=start, result_type=RawValue
                    )
                return unpack(raw, Page)
            except PerdureError as error:
                if error.kind not in ("unavailable", *EXECUTION_GONE):
                    raise
            finally:
                collect_failure(start)
            await asyncio.sleep(RECONNECT_SECONDS)
