"""Starting, following and approving a run, in the cheapest way that each system offers."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol, Self, cast

from temporalio.client import Client
from temporalio.contrib.workflow_streams import WorkflowStreamClient

import perdure
from benchmarks.script import TOPIC


class Run(Protocol):
    id: str

    async def answer(self) -> str: ...
    def text(self, cooldown: float) -> AsyncGenerator[str, None]: ...
    async def is_waiting(self) -> bool: ...
    async def approve(self) -> None: ...


class PerdureRun:
    def __init__(self, run: perdure.Run) -> None:
        self.id, self._run = run.id, run

    @classmethod
    async def start(cls, client: perdure.Client, prompt: str) -> Self:
        return cls(await client.agent("bench").start(prompt))

    async def answer(self) -> str:
        return (await self._run.result()).answer

    async def text(self, cooldown: float) -> AsyncGenerator[str, None]:
        async with self._run.stream() as updates:
            async for update in updates:
                if update.role == "assistant":
                    yield update.text

    async def is_waiting(self) -> bool:
        return bool((await self._run.status()).pending_approvals)

    async def approve(self) -> None:
        await self._run.approve((await self._run.status()).pending_approvals[0].call_id)


@dataclass
class WorkflowRun:
    """A peer's run, or the floor's. Events stay plain JSON, which spares subscribers the typing."""

    id: str
    client: Client

    @classmethod
    async def start(cls, client: Client, queue: str, prompt: str, streamed: bool) -> Self:
        id, name = uuid.uuid4().hex, "Stream" if streamed else "Run"
        await client.start_workflow(name, prompt, id=id, task_queue=queue)
        return cls(id, client)

    async def answer(self) -> str:
        return str(await self.client.get_workflow_handle(self.id).result())

    async def text(self, cooldown: float) -> AsyncGenerator[str, None]:
        stream = WorkflowStreamClient.create(self.client, self.id)
        items = stream.subscribe([TOPIC], poll_cooldown=timedelta(seconds=cooldown))
        async with aclosing(cast(AsyncGenerator[Any, None], items)) as events:
            async for event in events:
                match event.data:
                    case (
                        {"type": "response.output_text.delta", "delta": text}
                        | {"event_kind": "part_start", "part": {"content": text}}
                        | {"event_kind": "part_delta", "delta": {"content_delta": text}}
                    ):
                        yield text

    async def is_waiting(self) -> bool:
        return bool(await self.client.get_workflow_handle(self.id).query("waiting"))

    async def approve(self) -> None:
        await self.client.get_workflow_handle(self.id).signal("approve")
