"""The people around a run: they start it, write to it, decide on its calls and follow it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import Any, TypeVar

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from chaos.plan import Letter, Plan
from chaos.records import Recorder
from perdure import Client, PerdureError

T = TypeVar("T")

PAUSE_SECONDS = 1.0
POLL_SECONDS = 3.0
OTHER = {"store": "temporal", "temporal": "store"}


class Users:
    """They try again when told `unavailable`. Any other surprise is recorded as an error."""

    def __init__(self, direct: Client, remote: Client, record: Recorder) -> None:
        self._clients, self._record = {"store": direct, "temporal": remote}, record
        self._client = direct

    async def attend(self, plan: Plan) -> None:
        async def alone(work: Awaitable[None]) -> None:
            with self._reporting(plan):
                await work

        await self._start(plan)
        async with asyncio.TaskGroup() as group:
            ending = group.create_task(alone(self._await_result(plan)))
            group.create_task(alone(self._write(plan)))
            group.create_task(alone(self._follow(plan, "live", plan.live, plan.resume_after)))
            if any("refund" in tools for tools in plan.rounds):
                group.create_task(alone(self._decide(plan, ending)))

    async def look_back(self, plan: Plan) -> None:
        with self._reporting(plan):
            await self._follow(plan, "late", plan.late, None)
            messages = await self._insist(self._clients[plan.late].get_run(plan.id).transcript)
            self._record("transcripts", run=plan.id, messages=[m.to_dict() for m in messages])

    async def _start(self, plan: Plan) -> None:
        while True:
            try:
                await self._client.temporal.start_workflow(
                    "AgentRun",
                    {"agent": "clerk", "input": plan.id},
                    id=plan.id,
                    task_queue=self._client.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
                return
            except WorkflowAlreadyStartedError:
                return
            except RPCError:
                await asyncio.sleep(PAUSE_SECONDS)

    async def _await_result(self, plan: Plan) -> None:
        response = await self._insist(self._client.get_run(plan.id).result)
        self._record("results", run=plan.id, response=response.to_dict())

    async def _write(self, plan: Plan) -> None:
        for letter in (*plan.letters, *(each for each in plan.letters[::-1] if each.resent)):
            await asyncio.sleep(letter.pause)
            await self._insist(lambda: self._send(plan, letter))  # noqa: B023

    async def _send(self, plan: Plan, letter: Letter) -> None:
        run, outcome = self._client.get_run(plan.id), "unknown"
        send: Any = run.send if letter.by_update else run.inject
        try:
            await send(letter.id, mode=letter.mode, id=letter.id)
            outcome = "accepted"
        except PerdureError as error:
            if error.kind != "run_ended":
                raise
            outcome = "refused"
        finally:
            self._record("senders", run=plan.id, text=letter.id, mode=letter.mode, outcome=outcome)

    async def _decide(self, plan: Plan, ending: asyncio.Task[None]) -> None:
        run = self._client.get_run(plan.id)
        while not (await asyncio.wait([ending], timeout=POLL_SECONDS))[0]:
            for call in (await self._insist(run.status)).pending_approvals:
                approved = Random(call.call_id).random() < 0.7
                self._record("decisions", run=plan.id, call=call.call_id, approved=approved)
                try:
                    await (run.approve if approved else run.deny)(call.call_id)
                except PerdureError as error:
                    # If the decision didn't arrive, the next status lists the call again.
                    if error.kind not in ("unavailable", "invalid_input", "run_ended"):
                        raise

    async def _follow(self, plan: Plan, when: str, via: str, resume_after: int | None) -> None:
        """Read the whole stream, hanging up once if `resume_after` says so."""
        updates: list[dict[str, Any]] = []

        async def read(via: str, count: int | None) -> bool:
            after = updates[-1]["offset"] if updates else 0
            async with self._clients[via].get_run(plan.id).stream(after) as stream:
                async for update in stream:
                    updates.append(update.to_dict())
                    if len(updates) == count and not update.event:
                        return False
            return True

        if not await self._insist(lambda: read(via, resume_after)):
            # Reading through Temporal costs the most, so few subscribers move there.
            when, via = "resumed", OTHER[via] if resume_after == 9 else via
            await self._insist(lambda: read(via, None))
        self._record("subscribers", run=plan.id, when=when, via=via, updates=updates)

    async def _insist(self, action: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await action()
            except PerdureError as error:
                if error.kind != "unavailable":
                    raise
                self._record("unavailable", error=error.message)
            await asyncio.sleep(PAUSE_SECONDS)

    @contextmanager
    def _reporting(self, plan: Plan) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._record("errors", run=plan.id, error=repr(error))
