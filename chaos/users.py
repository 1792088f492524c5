"""The people around a run: they start it, write to it, decide and answer, and follow it."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from chaos.model import Model
from chaos.plan import Letter, Plan
from chaos.records import Recorder, run_of
from perdure import Client, PerdureError, RunError

T = TypeVar("T")

PAUSE_SECONDS = 1.0
POLL_SECONDS = 3.0
OTHER = {"store": "temporal", "temporal": "store"}
HELD_TOOL = "close"
"""It needs an approval, which a story can hold back."""
DECIDED_TOOLS = {"refund", "deputy", "courier", HELD_TOOL}
ANSWERED_TOOLS = {"survey", "inquire", "courier"}
VERDICT_SECONDS = 15
"""After this long, a parent confirms an answer that its sub-agent has yet to judge."""
MISTAKES = (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.UNIMPLEMENTED)


class Users:
    """They try again when a server is unavailable. Any other surprise is recorded as an error."""

    def __init__(self, direct: Client, remote: Client, model: Model, record: Recorder) -> None:
        self._clients = {"store": direct, "temporal": remote}
        self._client = direct
        self._model = model
        self._record = record
        self.latest: dict[str, Plan] = {}
        """The run that each workflow id has had last."""

    async def start(self, plan: Plan, **fields: object) -> None:
        """Start it as a caller without Perdure would."""
        input = plan.name + plan.suffix
        request = {"agent": plan.agent, "input": input, "instructions": plan.name, **fields}
        with suppress(WorkflowAlreadyStartedError):
            await self.insist(
                lambda: self._client.temporal.start_workflow(
                    "AgentRun",
                    request,
                    id=plan.id,
                    task_queue=self._client.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            )
        self.latest[plan.id] = plan

    async def start_turn(self, plan: Plan, previous: Plan | None, *, queues: bool) -> None:
        async def first_run_id() -> str | None:
            try:
                description = await self._client.temporal.get_workflow_handle(plan.id).describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return None
            return description.raw_description.workflow_execution_info.first_run_id

        async def start() -> None:
            # A resend after the turn has ended would begin another run, which has nothing to do.
            if await first_run_id() == before:
                await self._client.agent("clerk").start(
                    plan.name, session=plan.id, input_id=plan.name, instructions=plan.name
                )

        async def has_left_queue() -> bool:
            """Each look sends the turn again, which must be harmless."""
            run = await self._client.agent("clerk").start(
                plan.name,
                session=plan.id,
                input_id=plan.name,
                instructions=plan.name,
                if_busy="queue",
            )
            return (await run.status()).state != "queued"

        if previous:
            await self.look_back(previous)
            self._record("turns", run=plan.name, previous=previous.name)
        before = await self.insist(first_run_id) if previous else None
        if queues:
            while not await self.insist(has_left_queue):
                await asyncio.sleep(PAUSE_SECONDS)
        else:
            await self.insist(start)
        self.latest[plan.id] = plan

    async def fork(self, plan: Plan, source: Plan, step: int | None, finished: list[str]) -> None:
        """`finished` names calls whose results the source's stream has shown."""
        self._record("forks", run=plan.name, source=source.name, step=step, finished=finished)
        await self.start(plan, fork_from={"id": source.id, "step": step})

    async def attend(self, plan: Plan, *meanwhile: Awaitable[None], release: bool = True) -> None:
        """See a run to its end. Unless `release`, nobody decides on its held tool."""

        async def alone(work: Awaitable[None]) -> None:
            with self.reporting(plan):
                await work

        async with asyncio.TaskGroup() as group:
            ending = group.create_task(alone(self._await_result(plan)))
            group.create_task(alone(self.write(plan)))
            group.create_task(alone(self._follow(plan, "live", plan.live, plan.resume_after)))
            if plan.tools & DECIDED_TOOLS - (set() if release else {HELD_TOOL}):
                group.create_task(alone(self._decide(plan, ending, release)))
            if plan.tools & ANSWERED_TOOLS:
                group.create_task(alone(self._answer(plan, ending)))
            others = [group.create_task(alone(work)) for work in meanwhile]
            await ending
            for task in others:
                task.cancel()

    async def write(self, plan: Plan) -> None:
        for letter in (*plan.letters, *(each for each in plan.letters[::-1] if each.resent)):
            await asyncio.sleep(letter.pause)
            await self.insist(lambda: self._send(plan, letter))  # noqa: B023

    async def cancel(self, plan: Plan) -> None:
        self._record("cancels", run=plan.name)
        await self.insist(self._client.get_run(plan.id).cancel)

    async def reset(self, plan: Plan, random: Random) -> None:
        """Reset it to any workflow task of its latest execution that has one."""
        temporal = self._client.temporal
        while True:
            latest = await self.insist(temporal.get_workflow_handle(plan.id).describe)
            handle = temporal.get_workflow_handle(plan.id, run_id=latest.run_id)
            events = (await self.insist(handle.fetch_history)).events
            if tasks := [
                e for e in events if e.HasField("workflow_task_completed_event_attributes")
            ]:
                break
            await asyncio.sleep(PAUSE_SECONDS)
        point, attempts = random.choice(tasks), 0
        request = ResetWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=plan.id, run_id=latest.run_id),
            workflow_task_finish_event_id=point.event_id,
            request_id=str(uuid.uuid4()),
        )

        async def attempt() -> None:
            nonlocal attempts
            attempts += 1
            await temporal.workflow_service.reset_workflow_execution(request)

        await self.insist(attempt)
        to = point.event_time.ToNanoseconds() / 1e9
        self._record("resets", run=plan.name, event=point.event_id, to=to, attempts=attempts)

    async def await_model(self, plan: Plan, calls: int) -> None:
        while self._model.sound_replies[plan.name] < calls:
            await asyncio.sleep(0.1)

    async def await_approval(self, plan: Plan) -> None:
        """Wait until the run, or a sub-agent of it, asks for one."""
        await self.await_model(plan, calls=1)
        while not (await self.insist(self._client.get_run(plan.id).status)).pending_approvals:
            await asyncio.sleep(POLL_SECONDS)

    async def await_tool_result(self, plan: Plan) -> str:
        """Return the id of the first call whose result is in the stream."""

        async def read() -> str:
            async with self._client.get_run(plan.id).stream() as stream:
                async for update in stream:
                    for content in update.to_dict()["contents"]:
                        if content["type"] == "function_result":
                            return str(content["call_id"])
            raise LookupError("the run has ended without a tool's result")

        return await self.insist(read)

    async def look_back(self, plan: Plan) -> None:
        with self.reporting(plan):
            await self._follow(plan, "late", plan.late, None)
            messages = await self.transcript(plan.id, plan.late)
            self._record("transcripts", run=plan.name, messages=messages)
            steps = await self.insist(self._clients[plan.late].get_run(plan.id).steps)
            self._record("steps", run=plan.name, steps=[step.to_dict() for step in steps])

    async def transcript(self, id: str, via: str = "store") -> list[dict[str, Any]]:
        messages = await self.insist(self._clients[via].get_run(id).transcript)
        return [message.to_dict() for message in messages]

    async def insist(self, action: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await action()
            except PerdureError as error:
                if error.kind not in ("unavailable", "store_unavailable"):
                    raise
                self._record("unavailable", error=error.message)
            except RPCError as error:
                if error.status in MISTAKES:
                    raise
                self._record("unavailable", error=error.message)
            await asyncio.sleep(PAUSE_SECONDS)

    @contextmanager
    def reporting(self, plan: Plan) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._record("errors", run=plan.name, error=repr(error))

    async def _await_result(self, plan: Plan) -> None:
        try:
            response = await self.insist(self._client.get_run(plan.id).result)
        except RunError as error:
            self._record("results", run=plan.name, end=error.kind, error=error.message)
        else:
            self._record("results", run=plan.name, end="completed", response=response.to_dict())

    async def _send(self, plan: Plan, letter: Letter) -> None:
        run, outcome = self._client.get_run(plan.id), "unknown"
        send: Any = run.send if letter.by_update else run.inject
        try:
            await send(letter.id + plan.suffix, mode=letter.mode, id=letter.id)
            outcome = "accepted"
        except PerdureError as error:
            if error.kind != "run_ended":
                raise
            outcome = "refused"
        finally:
            self._record(
                "senders", run=plan.name, text=letter.id, mode=letter.mode, outcome=outcome
            )

    async def _decide(self, plan: Plan, ending: asyncio.Task[None], release: bool) -> None:
        run = self._client.get_run(plan.id)
        while not (await asyncio.wait([ending], timeout=POLL_SECONDS))[0]:
            if not self._model.sound_replies[plan.name]:
                continue
            for call in (await self.insist(run.status)).pending_approvals:
                if call.name == HELD_TOOL and not release:
                    continue
                id = call.call_id.rpartition(".")[2]  # A sub-agent's has a prefix at its parent.
                approved = Random(id).random() < 0.7
                self._record("decisions", run=run_of(id), call=id, approved=approved)
                try:
                    await (run.approve if approved else run.deny)(call.call_id)
                except PerdureError as error:
                    # If the decision didn't arrive, the next status lists the call again.
                    if error.kind not in ("unavailable", "invalid_input", "run_ended"):
                        raise

    async def _answer(self, plan: Plan, ending: asyncio.Task[None]) -> None:
        """Each call gets an answer of the wrong type, then two at once, and then a late one."""
        run = self._client.get_run(plan.id)
        while not (await asyncio.wait([ending], timeout=POLL_SECONDS))[0]:
            if not self._model.sound_replies[plan.name]:
                continue
            # If no answer has arrived, the next status lists the call again.
            for call in (await self.insist(run.status)).pending_calls:
                first, rival, late = (f"answer {uuid.uuid4().hex}" for _ in range(3))
                for answers in ([404], [first, rival], [late]):
                    await asyncio.gather(*(self._respond(plan, call.call_id, a) for a in answers))

    async def _respond(self, plan: Plan, call_id: str, answer: object) -> None:
        prefix, _, id = call_id.rpartition(".")
        outcome, began = "unknown", time.monotonic()
        try:
            await self._client.get_run(plan.id).respond(call_id, answer)
            if not prefix or time.monotonic() - began < VERDICT_SECONDS:
                outcome = "accepted"
        except PerdureError as error:
            if error.kind in ("invalid_input", "run_ended"):
                outcome = "refused"
            elif error.kind != "unavailable":
                raise
        finally:
            self._record("answers", run=run_of(id), call=id, answer=answer, outcome=outcome)

    async def _follow(self, plan: Plan, when: str, via: str, resume_after: int | None) -> None:
        """Read the whole stream, hanging up once if `resume_after` says so."""
        updates: list[dict[str, Any]] = []

        async def read(via: str, count: int | None) -> bool:
            after = updates[-1]["offset"] if updates else 0
            with suppress(RunError):  # The last update has said how the run ended.
                async with self._clients[via].get_run(plan.id).stream(after) as stream:
                    async for update in stream:
                        updates.append(update.to_dict())
                        if len(updates) == count and not update.event:
                            return False
            return True

        if not await self.insist(lambda: read(via, resume_after)):
            # Reading through Temporal costs the most, so few subscribers move there.
            when, via = "resumed", OTHER[via] if resume_after == 9 else via
            await self.insist(lambda: read(via, None))
        self._record("subscribers", run=plan.name, when=when, via=via, updates=updates)
