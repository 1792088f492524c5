"""The people around a run: they start it, write to it, decide and answer, and follow it."""

import asyncio
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from random import Random
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from chaos.checker.run import parts_of, said_in
from chaos.model import Model
from chaos.plan import Letter, Plan
from chaos.records import Recorder, run_of
from perdure import Client, PerdureError, Run, RunError, RunStatus

T = TypeVar("T")

PAUSE_SECONDS = 1.0
POLL_SECONDS = 3.0
MAX_POLL_SECONDS = 20.0
OTHER = {"store": "temporal", "temporal": "store"}
HELD_TOOL = "close"
"""It needs an approval, which a story can hold back."""
DECIDED_TOOLS = {"refund", "pay", "deputy", "courier", "runner", "auditor", HELD_TOOL}
ANSWERED_TOOLS = {"survey", "inquire", "courier"}
VERDICT_SECONDS = 15
"""After this long, a parent confirms an answer that its sub-agent has yet to judge."""
MISTAKES = (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.UNIMPLEMENTED)


class Users:
    """They try again when a server is unavailable. Any other surprise is recorded as an error."""

    def __init__(self, direct: Client, remote: Client, model: Model, record: Recorder) -> None:
        self._clients = {"store": direct, "temporal": remote}
        self.client = direct
        self.record = record
        self._model = model
        self._pinned: dict[tuple[str, str], Run] = {}
        self._shown: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        """The id and the name of each call whose approval a conversation has asked for."""
        self._requests: Counter[str] = Counter()
        """How often each run's stream has shown a request for a decision or an answer."""
        self.accepted: set[str] = set()
        """The ids of the letters that a run has accepted."""
        self.abandoned: list[str] = []
        """The workflow ids of the stories that were given up."""
        self.erased: dict[str, list[str]] = {}
        """How the workflow ids of each erased tenant begin."""
        self.latest: dict[str, Plan] = {}
        """The run that each workflow id has had last."""
        self.ready_for_deploy: set[str] = set()
        """The runs that the deploy is to catch, and need wait for no longer."""
        self.deployed = asyncio.Event()

    async def start(self, plan: Plan, **fields: object) -> None:
        """Start it as a caller without Perdure would."""
        request = {"agent": plan.agent, "input": plan.written(plan.name), **plan.settings, **fields}
        with suppress(WorkflowAlreadyStartedError):
            await self.insist(
                lambda: self.client.temporal.start_workflow(
                    "AgentRun",
                    request,
                    id=plan.id,
                    task_queue=self.client.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            )
        self.latest[plan.id] = plan

    async def submit(self, plan: Plan, **more: Any) -> Run:
        """Send it as a turn of its session, as a caller who keeps the defaults would."""
        start = self.client.agent(plan.agent).start
        settings = {"session": plan.id, "input_id": plan.name, **plan.settings, **more}
        return await self.insist(lambda: start(plan.written(plan.name), **settings))

    async def await_start(self, plan: Plan, run: Run) -> None:
        while (await self.insist(run.status)).state == "queued":
            await asyncio.sleep(PAUSE_SECONDS)
        self.latest[plan.id] = plan

    async def begin(self, plan: Plan, **more: Any) -> None:
        await self.await_start(plan, await self.submit(plan, **more))

    def handle(self, plan: Plan, via: str = "store") -> Run:
        return self._pinned.get((plan.name, via)) or self._clients[via].get_run(plan.id)

    async def pin(self, plan: Plan) -> None:
        """Keep handles on a turn, since the next one will begin before its users are done."""
        for via in self._clients:
            run = self._pinned[plan.name, via] = self.handle(plan, via)
            await self.insist(run.status)

    async def start_turn(self, plan: Plan, previous: Plan | None, *, queues: bool) -> None:
        async def first_run_id() -> str | None:
            try:
                description = await self.client.temporal.get_workflow_handle(plan.id).describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return None
            return description.raw_description.workflow_execution_info.first_run_id

        async def start() -> None:
            # A resend after the turn has ended would begin another run, which has nothing to do.
            if await first_run_id() == before:
                await self.client.agent("clerk").start(
                    plan.name, session=plan.id, input_id=plan.name, **plan.settings
                )

        async def has_left_queue() -> bool:
            """Each look sends the turn again, which must be harmless."""
            run = await self.client.agent("clerk").start(
                plan.name,
                session=plan.id,
                input_id=plan.name,
                if_busy="queue",
                **plan.settings,
            )
            return (await run.status()).state != "queued"

        if previous:
            await self.look_back(previous)
            self.record("turns", run=plan.name, previous=previous.name)
        before = await self.insist(first_run_id) if previous else None
        if queues:
            while not await self.insist(has_left_queue):
                await asyncio.sleep(PAUSE_SECONDS)
        else:
            await self.insist(start)
        self.latest[plan.id] = plan

    async def fork(self, plan: Plan, source: Plan, step: int | None, finished: list[str]) -> None:
        """`finished` names calls whose results the source's stream has shown."""
        self.record("forks", run=plan.name, source=source.name, step=step, finished=finished)
        # It must get its labels from its source.
        await self.start(plan, fork_from={"id": source.id, "step": step}, labels={})

    async def attend(self, plan: Plan, *meanwhile: Awaitable[None], release: bool = True) -> None:
        """See a run to its end. Unless `release`, nobody decides on its held tool."""

        async def alone(work: Awaitable[None]) -> None:
            with self.reporting(plan):
                await work

        async with asyncio.TaskGroup() as group:
            ending = group.create_task(alone(self.note_ending("results", plan, self.handle(plan))))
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
        self.record("cancels", run=plan.name)
        await self.insist(self.handle(plan).cancel)

    async def reset(self, plan: Plan, random: Random) -> None:
        """Reset it to any workflow task of its latest execution that has one."""
        temporal = self.client.temporal
        while True:
            latest = await self.insist(temporal.get_workflow_handle(plan.id).describe)
            handle = temporal.get_workflow_handle(plan.id, run_id=latest.run_id)
            events = (await self.insist(handle.fetch_history)).events
            if tasks := [
                e for e in events if e.HasField("workflow_task_completed_event_attributes")
            ]:
                break
            await asyncio.sleep(PAUSE_SECONDS)
        point, attempts, began = random.choice(tasks), 0, time.time()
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
        self.record(
            "resets", run=plan.name, event=point.event_id, to=to, began=began, attempts=attempts
        )

    async def await_model(self, plan: Plan, calls: int) -> None:
        while self._model.sound_replies[plan.name] < calls:
            await asyncio.sleep(0.1)

    async def await_approval(self, plan: Plan, tool: str | None = None) -> None:
        """Wait until the run, or a sub-agent of it, asks for one: for this tool, or for any."""
        await self.await_model(plan, calls=1)
        while True:
            status = await self.insist(self.handle(plan).status)
            if any(tool in (None, call.name) for call in status.pending_approvals):
                return
            await asyncio.sleep(POLL_SECONDS)

    async def await_tool_results(self, plan: Plan, count: int) -> dict[str, str]:
        """Return the first results in the stream, by the ids of their calls."""

        async def read() -> dict[str, str]:
            results = {}
            async with self.handle(plan).stream() as stream:
                async for update in stream:
                    for part in parts_of("function_result", [update.to_dict()]):
                        results[part["call_id"]] = part["result"]
                    if len(results) >= count:
                        return results
            raise LookupError(f"the run has ended with {len(results)} of {count} results")

        return await self.insist(read)

    async def look_back(self, plan: Plan, next_turn: Plan | None = None) -> None:
        """Read an ended run. If its `next_turn` has begun, the transcript is cut off there."""
        with self.reporting(plan):
            await self._follow(plan, "late", plan.late, None)
            messages = await self.transcript(plan.id, plan.late)
            if next_turn:
                input = ["user", next_turn.name]
                messages = list(takewhile(lambda each: said_in([each]) != [input], messages))
            self.record("transcripts", run=plan.name, messages=messages)
            steps = await self.insist(self.handle(plan, plan.late).steps)
            self.record("steps", run=plan.name, steps=[step.to_dict() for step in steps])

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
                self.record("unavailable", error=error.message)
            except RPCError as error:
                if error.status in MISTAKES:
                    raise
                self.record("unavailable", error=error.message)
            await asyncio.sleep(PAUSE_SECONDS)

    @contextmanager
    def reporting(self, plan: Plan) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.record("errors", run=plan.name, error=repr(error))

    async def note_ending(self, party: str, plan: Plan, run: Run) -> None:
        try:
            response = await self.insist(run.result)
        except RunError as error:
            self.record(
                party,
                run=plan.name,
                end=error.kind,
                error=error.message,
                partial=error.partial_text,
            )
        else:
            self.record(party, run=plan.name, end="completed", response=response.to_dict())

    async def _send(self, plan: Plan, letter: Letter) -> None:
        run, outcome = self.handle(plan), "unknown"
        send: Any = run.send if letter.by_update else run.inject
        try:
            await send(plan.written(letter.id), mode=letter.mode, id=letter.id)
            outcome = "accepted"
            self.accepted.add(letter.id)
        except PerdureError as error:
            if error.kind != "run_ended":
                raise
            outcome = "refused"
        finally:
            self.record("senders", run=plan.name, text=letter.id, mode=letter.mode, outcome=outcome)

    async def _statuses(self, plan: Plan, ending: asyncio.Task[None]) -> AsyncIterator[RunStatus]:
        """Look soon after the stream has asked for something, and then ever less often.

        Each look is a query, and steady polling by all users would starve the runs' own tasks.
        """
        run, asked, looked, pause = self.handle(plan), 0, time.monotonic(), MAX_POLL_SECONDS
        while not (await asyncio.wait([ending], timeout=PAUSE_SECONDS))[0]:
            if asked < self._requests[plan.name]:
                asked, pause = self._requests[plan.name], PAUSE_SECONDS
            if time.monotonic() >= looked + pause:
                yield await self.insist(run.status)
                looked, pause = time.monotonic(), min(pause * 3, MAX_POLL_SECONDS)

    async def _decide(self, plan: Plan, ending: asyncio.Task[None], release: bool) -> None:
        run, shown = self.handle(plan), self._shown[plan.id]
        async for status in self._statuses(plan, ending):
            calls = status.pending_approvals
            waiting = {(call.call_id, call.arguments["order"]) for call in calls}
            stale = shown - waiting if plan.reuses_ids and waiting - shown else set()
            shown |= waiting
            # Old requests are approved late. If that runs a new call, it has no decision on record.
            for id, name in stale:
                self.record("stale_decisions", run=plan.name, call=name)
                await self._tell(run.approve, id)
            for call in () if stale else calls:
                if call.name == HELD_TOOL and not release:
                    continue
                name = call.arguments["order"]
                approved = Random(name).random() < 0.7
                self.record(
                    "decisions",
                    run=run_of(name),
                    call=name,
                    approved=approved,
                    shown=call.arguments,
                )
                await self._tell(run.approve if approved else run.deny, call.call_id)

    async def _tell(self, decide: Callable[[str], Awaitable[None]], call_id: str) -> None:
        try:
            await decide(call_id)
        except PerdureError as error:
            # If the decision didn't arrive, the next status lists the call again.
            if error.kind not in ("unavailable", "invalid_input", "run_ended"):
                raise

    async def _answer(self, plan: Plan, ending: asyncio.Task[None]) -> None:
        """Each call gets an answer of the wrong type, then two at once, and then a late one."""
        async for status in self._statuses(plan, ending):
            # If no answer has arrived, the next status lists the call again.
            for call in status.pending_calls:
                first, rival, late = (f"answer {uuid.uuid4().hex}" for _ in range(3))
                for answers in ([404], [first, rival], [late]):
                    await asyncio.gather(*(self.respond(plan, call.call_id, a) for a in answers))

    async def respond(self, plan: Plan, call_id: str, answer: object) -> None:
        prefix, _, id = call_id.rpartition(".")  # A sub-agent's call has a prefix at its parent.
        outcome, began = "unknown", time.monotonic()
        try:
            await self.handle(plan).respond(call_id, answer)
            if not prefix or time.monotonic() - began < VERDICT_SECONDS:
                outcome = "accepted"
        except PerdureError as error:
            if error.kind in ("invalid_input", "run_ended"):
                outcome = "refused"
            elif error.kind != "unavailable":
                raise
        finally:
            self.record("answers", run=run_of(id), call=id, answer=answer, outcome=outcome)

    async def _follow(self, plan: Plan, when: str, via: str, resume_after: int | None) -> None:
        """Read the whole stream, hanging up once if `resume_after` says so."""
        updates: list[dict[str, Any]] = []

        async def read(via: str, count: int | None) -> bool:
            after = updates[-1]["offset"] if updates else 0
            with suppress(RunError):  # The last update has said how the run ended.
                async with self.handle(plan, via).stream(after) as stream:
                    async for update in stream:
                        updates.append(update.to_dict())
                        asks = update.event and update.event.type in ("approval", "pending_call")
                        self._requests[plan.name] += bool(asks or update.user_input_requests)
                        if len(updates) == count and not update.event:
                            return False
            return True

        if not await self.insist(lambda: read(via, resume_after)):
            # Reading through Temporal costs the most, so few subscribers move there.
            when, via = "resumed", OTHER[via] if resume_after == 9 else via
            await self.insist(lambda: read(via, None))
        self.record("subscribers", run=plan.name, when=when, via=via, updates=updates)
