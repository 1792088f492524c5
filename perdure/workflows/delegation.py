"""Running what a tool delegates: an activity, a workflow, or another agent.

Each runs as a child workflow that Temporal leaves alone when the run's execution closes. After a
rollover the next execution is no longer its parent, so it asks an activity how the child ended.
"""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from datetime import timedelta
from typing import Any

from temporalio import exceptions, workflow
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy

from perdure.protocol import names
from perdure.protocol.activity_io import Assignment, Caller, Delegation, Report, Returned
from perdure.protocol.markdown import label
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.requests import Answer, Decision, RunRequest
from perdure.protocol.status import ARGUMENT_BYTES
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Spent
from perdure.protocol.values import preview
from perdure.timings import TIMINGS
from perdure.workflows.children import run_activity
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.indexing import inherited_labels
from perdure.workflows.limits import grant, outlook
from perdure.workflows.open_calls import OpenCall, SubAgent
from perdure.workflows.state import RunState
from perdure.workflows.versions import Patch
from perdure.workflows.waiting import is_cancelled, signal_run, until

SUB_AGENT_POLL_INTERVAL = timedelta(minutes=5)
"""A sub-agent reports its own end, so polling has to find only one that was terminated."""


class Children:
    """Starts the child workflows of one execution, and waits for them."""

    def __init__(self, state: RunState, runner: ActivityRunner) -> None:
        self._state = state
        self._runner = runner
        self._guard: asyncio.Task[Any] | None = None
        self._needs_early_guard = False
        self._is_guarded_early = False
        self._slots: dict[str, asyncio.Semaphore] = {}

    @property
    def ids(self) -> list[str]:
        return _children_of(self._state.open_calls)

    def slot(self, call: OpenCall) -> AbstractAsyncContextManager[None]:
        """Wait until fewer than `max_concurrency` calls of this tool are running."""
        if call.detaches or not (call.tool and call.max_concurrency):
            return nullcontext()
        return self._slots.setdefault(call.tool, asyncio.Semaphore(call.max_concurrency))

    async def run(
        self, call: OpenCall, work: Delegation, stopping: asyncio.Event, seed: int
    ) -> Returned | None:
        """Do the work, or return None if it may have been started before a reset.

        `seed` is the workflow's random seed from before the work was planned. Only a reset changes
        that. Temporal refuses the child's id too, but only while it retains the child.
        """
        work.task_queue = work.task_queue or workflow.info().task_queue
        if is_carried := bool(work.workflow_id) and Patch.CARRY_WORK.applies():
            await self.start_guard()
        await self._runner.make_room(len(work.to_json()))
        if is_carried and seed != workflow.random_seed() and Patch.RECHECK_AFTER_RESET.applies():
            return None
        place = f"the {work.kind} {work.name} on task queue {work.task_queue}"
        call.delegated_to = work.place or place
        watch, seed = None, workflow.random_seed()
        try:
            async with nullcontext() if is_carried else self._runner.pin():
                if work.kind == "activity" and not is_carried:
                    return Returned.from_result(work, await run_activity(work, call.summary))
                child = await self._start(call, work, is_carried=is_carried)
                if is_carried and call.child:
                    watch = asyncio.create_task(self._poll_after_reset(call.child, child, seed))
                if call.sub_agent:
                    await self._supervise(call, call.sub_agent, child, stopping)
                return Returned.from_result(work, await child)
        except exceptions.FailureError as error:
            if is_carried and isinstance(error, exceptions.WorkflowAlreadyStartedError):
                call.child = call.sub_agent = None
                return None
            if watch and watch.done():
                return _with_run_id(unpack(watch.result(), Returned), work)
            return _with_run_id(Returned.from_failure(work, error.cause or error), work)
        finally:
            if watch:
                _drop(watch)

    async def rejoin(self, call: OpenCall, work: Delegation, stopping: asyncio.Event) -> Returned:
        """Wait for a child that an earlier execution started."""
        await self.start_guard()
        ending = _poll(work)
        if call.sub_agent:
            call.sub_agent.prefix = call.sub_agent.prefix and _prefix_of(work)
            ending = await self._supervise(call, call.sub_agent, ending, stopping, polled=work)
        return _with_run_id(unpack(await ending, Returned), work)

    async def cancel(self, calls: Sequence[OpenCall]) -> None:
        """Cancel the calls' children. One that has already ended refuses, which does no harm."""
        outlive_calls = self._guard or self._state.carried or any(call.origin for call in calls)
        for child in _children_of(calls) if outlive_calls else ():
            with suppress(exceptions.ApplicationError):
                await workflow.get_external_workflow_handle(child).cancel()

    async def start_guard(self) -> None:
        """Start the workflow that acts for this execution if it is terminated, unless it runs."""
        self._guard = self._guard or asyncio.create_task(_start_guard(_new_guard_id()))
        await asyncio.shield(self._guard)

    async def secure_input(self) -> None:
        """Wait until a session's next turn would find this execution's input after a termination.

        The store leads to an execution only once an activity has claimed a step. Until the run has
        heard of that, the guard does. A handler must issue no command, so `guard_early` starts it.
        """
        if self._is_unknown_to_store():
            self._needs_early_guard = True
            with suppress(asyncio.CancelledError):  # A run that is cancelled delivers its input.
                await until(lambda: self._is_guarded_early or is_cancelled(), None, "")

    async def guard_early(self) -> None:
        """Start the guard under an id that the next turn knows, once `secure_input` needs it."""
        if self._state.carried and self._state.received:  # A guard ends with its execution.
            self._needs_early_guard |= self._is_unknown_to_store()
        try:
            await workflow.wait_condition(lambda: self._needs_early_guard)
            Patch.GUARD_RECEIPT.applies()
            async with self._runner.pin():
                self._guard = self._guard or asyncio.create_task(_start_early_guard())
                await self.start_guard()
        finally:
            self._is_guarded_early = True

    def _is_unknown_to_store(self) -> bool:
        """Whether this is a session's run that the store may not know."""
        state = self._state
        return state.is_session and not state.store and Patch.GUARD_RECEIPT.would_apply()

    async def _start(
        self, call: OpenCall, work: Delegation, *, is_carried: bool
    ) -> asyncio.Task[RawValue]:
        name, arguments, seconds = work.name, work.arguments, work.seconds
        if work.kind == "activity":
            name, arguments, seconds = names.ACTIVITY_WORKFLOW, [work], None
        elif work.request and work.workflow_id:
            call.sub_agent = SubAgent(id=work.workflow_id, told=self._state.switches)
            call.sub_agent.prefix = _prefix_of(work)
            orders = grant(self._state, call, call.sub_agent)
            assignment = Assignment(request=self._with_deadline(work.request), orders=orders)
            name, arguments = names.RUN_WORKFLOW, [{"assigned": assignment.to_dict()}]
        call.child = work.model_copy(update={"arguments": [], "request": None})
        policy = workflow.ParentClosePolicy
        async with self._runner.pin():
            return await workflow.start_child_workflow(
                name,
                args=[pack(argument) for argument in arguments],
                id=work.workflow_id,
                # A reset to this very task would otherwise repeat a child that has ended.
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                search_attributes=inherited_labels() if name == names.RUN_WORKFLOW else None,
                result_type=RawValue,
                task_queue=work.task_queue if work.kind == "workflow" else None,
                execution_timeout=timedelta(seconds=seconds) if seconds else None,
                cancellation_type=workflow.ChildWorkflowCancellationType.TRY_CANCEL,
                parent_close_policy=policy.ABANDON if is_carried else policy.REQUEST_CANCEL,
                static_summary=label(call.summary),
            )

    def _with_deadline(self, request: RunRequest) -> RunRequest:
        """Keep a sub-agent from waiting for batches until this run's time is up."""
        batch, end = request.batch_settings, self._state.deadline
        if not (batch and end and (seconds := self._state.limits.max_seconds)):
            return request
        return request.model_copy(update={"batch": batch.within(end, seconds)})

    async def _poll_after_reset(
        self, work: Delegation, child: asyncio.Task[RawValue], seed: int
    ) -> RawValue:
        """After a reset, find out how the child ends, and then end the wait for it.

        Temporal never reports the end of a child that came between a termination and the reset.
        """
        patch, runner = Patch.POLL_AFTER_RESET, self._runner
        await workflow.wait_condition(
            lambda: seed != workflow.random_seed() and patch.would_apply() and not child.done()
        )
        async with runner.pin():
            patch.applies()
            ending = _poll(work)
        result = await ending
        await workflow.wait_condition(lambda: not runner.has_rolled_over)
        child.cancel()
        return result

    async def _supervise(
        self,
        call: OpenCall,
        agent: SubAgent,
        ending: asyncio.Task[RawValue],
        stopping: asyncio.Event,
        polled: Delegation | None = None,
    ) -> asyncio.Task[RawValue]:
        """Pass replies, orders and budget on to a sub-agent, and return its `ending`."""
        state = self._state
        known = agent.report

        def is_closing() -> bool:
            return bool(polled and agent.report and agent.report.is_last and agent.report != known)

        def is_owed_budget() -> bool:
            return agent.asks and outlook(state) in ("available", "spent")

        def has_news() -> bool:
            has_orders = state.switches != agent.told or is_owed_budget()
            return bool(agent.decisions) or has_orders or is_closing()

        try:
            while not ending.done():
                if stopping.is_set():
                    raise asyncio.CancelledError
                await workflow.wait_condition(lambda: ending.done() or has_news())  # noqa: B023
                if agent.decisions:
                    await self._forward(agent)
                elif (switches := state.switches) != agent.told:
                    await signal_run(agent.id, names.ORDERS_SIGNAL, grant(state, call, agent))
                    agent.told = switches
                elif is_owed_budget():
                    async with self._runner.pin():
                        await signal_run(agent.id, names.BUDGET_SIGNAL, grant(state, call, agent))
                elif polled and is_closing() and not ending.done():
                    _drop(ending)
                    ending = _poll(polled)
                    known = agent.report
            return ending
        finally:
            _drop(ending)
            call.sub_agent = None
            call.is_agent = False
            if agent.answered:
                call.problem = "the sub-agent ended before it had checked the answer"
            if agent.report:
                state.spent += agent.report.spent
            if not (agent.report and agent.report.is_last):
                state.spent += Spent.unknown()  # It was stopped, and may have spent more.

    async def _forward(self, agent: SubAgent) -> None:
        # It stays in the state until it is sent, so that a rollover can't lose it.
        match reply := agent.decisions[0]:
            case Decision():
                is_late = not await signal_run(agent.id, "approve", reply)
                what = f"the decision on {preview(reply.call_id)!r}"
            case Answer():
                is_late = not await signal_run(agent.id, "respond", reply.to_argument())
                what = f"the answer to {preview(reply.call_id)!r}"
            case _:
                is_late = not await signal_run(agent.id, "inject", reply)
                what = "a reply"
        if is_late and Patch.CARRY_WORK.applies():
            self._state.notice(workflow.now(), f"{what} came after {agent.id!r} had ended")
        agent.decisions.pop(0)


def _new_guard_id() -> str:
    return f"perdure-guard-{workflow.uuid4()}"


async def _start_guard(id: str) -> None:
    info = workflow.info()
    await workflow.start_child_workflow(
        names.GUARD_WORKFLOW,
        pack(Caller(id=info.workflow_id, execution=info.run_id)),
        id=id,
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
        static_summary="cancel this run's children and keep its input if it is terminated",
    )


async def _start_early_guard() -> None:
    try:
        await _start_guard(names.early_guard_id(workflow.info().workflow_id))
    except exceptions.WorkflowAlreadyStartedError:  # An earlier execution's is still at work.
        await _start_guard(_new_guard_id())


def _prefix_of(work: Delegation) -> str | None:
    return work.prefix if work.prefix and Patch.UNIQUE_PREFIX.applies() else None


def _with_run_id(returned: Returned, work: Delegation) -> Returned:
    """Name a sub-agent's run even if it has failed, since it may have attached files."""
    if work.kind == "agent":
        returned.run_id = work.workflow_id
    return returned


def _children_of(calls: Sequence[OpenCall]) -> list[str]:
    return [call.child.workflow_id for call in calls if call.child and call.child.workflow_id]


def _poll(work: Delegation) -> asyncio.Task[RawValue]:
    """Wait for a child through Temporal's retries, which hold no worker and add no history."""
    interval = (
        SUB_AGENT_POLL_INTERVAL if work.kind == "agent" else timedelta(seconds=TIMINGS.child_poll)
    )
    return workflow.start_activity(
        names.AWAIT_CHILD,
        pack(work),
        result_type=RawValue,
        summary=label(f"wait for {work.workflow_id}"),
        start_to_close_timeout=timedelta(seconds=20),
        retry_policy=RetryPolicy(maximum_interval=interval),
    )


def _drop(task: asyncio.Task[RawValue]) -> None:
    """Cancel a task that nobody may await. Otherwise asyncio would log its end as an error."""
    task.cancel()
    task.add_done_callback(lambda _: task.cancelled() or task.exception())


def take_report(state: RunState, report: Report) -> None:
    """Keep a sub-agent's report, unless it is outdated or its call has ended."""
    for call in state.open_calls:
        agent = call.sub_agent
        if not agent or agent.id != report.id:
            continue
        if agent.report and agent.report.number >= report.number:
            return
        status = report.status
        known = set(_waits_of(call)) & set(agent.announced)
        waiting = {approval.call_id for approval in status.pending_approvals}
        is_same_step = agent.report and agent.report.status.step == status.step
        agent.decided = [i for i in agent.decided if i in waiting] if is_same_step else []
        # An answer has been judged once its call has gone, or counts one more wrong answer.
        # A run that is cut short drops its calls without a verdict.
        if status.state not in ("failed", "cancelled"):
            before = agent.report.status.pending_calls if agent.report else []
            unchanged = {pending.call_id for pending in status.pending_calls if pending in before}
            agent.answered = [call_id for call_id in agent.answered if call_id in unchanged]
        agent.report = report
        agent.announced = [key for key in _waits_of(call) if key in known]
        reason = f", for {status.waiting_for}" if status.state != "running" else ""
        progress = f"{status.agent} is {status.state} at step {status.step}"
        message = progress + (reason if status.waiting_for else "")
        state.announce(RunEvent(type="progress", run_id=report.id, message=message))


def announce_waits(state: RunState) -> None:
    """Add as many of the sub-agents' new waits to the events as one payload can take."""
    room = ARGUMENT_BYTES
    for call in state.open_calls:
        if not (agent := call.sub_agent):
            continue
        known = set(agent.announced)
        for key, event in _waits_of(call).items():
            if room <= 0:
                return
            if key not in known:
                event.run_id = agent.id
                state.events.append(event)
                agent.announced.append(key)
                room -= len(event.to_json())


def _waits_of(call: OpenCall) -> dict[str, RunEvent]:
    """An event for each decision and each answer that the call's sub-agent waits for."""
    stage = call.stage
    approvals = {a.call_id: RunEvent(type="approval", approval=a) for a in stage.approvals}
    calls = {f"?{c.call_id}": RunEvent(type="pending_call", call=c) for c in stage.pending_calls}
    return approvals | calls
