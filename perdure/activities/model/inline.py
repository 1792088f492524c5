"""Read-only tools, which run inside the activity of the model that has called them.

Such a call may start as soon as its arguments are complete, because it does no harm if the message
is then withdrawn. If it finishes in time, its result is stored together with the message. Otherwise
it becomes an ordinary step with a claim of its own. So an activity can take over at any time: it
waits for that claim's result, or runs the tool again.
"""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

from perdure.activities.claims import is_running
from perdure.activities.model.answer import Draft
from perdure.activities.runtime import Runtime
from perdure.activities.step import ResolvedAgent
from perdure.activities.tools import results
from perdure.activities.tools.call_tool import Progress, call_tool, report, result_of
from perdure.agents.tool import Tool, full_name
from perdure.log import log
from perdure.protocol.activity_io import PlannedCall, ToolInput
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.attempts import Attempt
from perdure.store.database import Fenced
from perdure.timings import TIMINGS

GRACE_SECONDS = 0.05
"""How long the commit of the model's message waits for the calls, which spares them a claim."""
MAX_CALLS = 64
"""Later calls of a message get activities, which the workflow runs this many at a time."""
MAX_LOOKS = 200
"""Each look for complete arguments reads the whole message. Later calls start at its end."""


class _Started(NamedTuple):
    """A call that has begun before the end of its message."""

    call: FunctionCallContent
    result: asyncio.Task[Progress]


class InlineCalls:
    """The read-only calls of one attempt at a model call."""

    def __init__(
        self, runtime: Runtime, attempt: Attempt, agent: ResolvedAgent, draft: Draft
    ) -> None:
        self._runtime, self._attempt, self._agent, self._draft = runtime, attempt, agent, draft
        # It may have been one of these tools that killed the worker of an earlier attempt.
        self._is_allowed = runtime.runs_tools and attempt.number == 1
        has_tools = any(tool.read_only for tool in agent.agent.offered.values())
        self._looks_left = MAX_LOOKS if self._is_allowed and has_tools else 0
        self._started: dict[int, _Started] = {}
        if self._looks_left and (own_task := asyncio.current_task()):
            own_task.add_done_callback(self._drop_unused)

    def watch(self, update: AgentResponseUpdate) -> None:
        """Start the calls whose arguments this update of the draft has completed."""
        if not (self._looks_left and any(map(_may_end_arguments, update.contents))):
            return
        self._looks_left -= 1
        message, follows_a_write = self._draft.so_far(), False
        for index, call in enumerate(message.calls[:MAX_CALLS]):
            tool = self._agent.agent.offered.get(full_name(call.namespace, call.name))
            is_in_line = bool(tool and tool.workspace and follows_a_write)
            follows_a_write |= bool(tool and tool.writes_files)
            if not (is_in_line or index in self._started) and self._can_start_early(call, tool):
                name = results.result_id(message, index)
                step = self._input(index, call.name)
                work = result_of(self._runtime, self._attempt.for_step(name), step, message)
                self._started[index] = _Started(call, asyncio.create_task(work))

    async def collect(self, message: Message, plans: list[PlannedCall]) -> dict[str, Message]:
        """Return the results to store with the message, by step, and mark them `finished`."""
        found = ((plan, self._work_on(message, plan.index)) for plan in self._open(plans))
        working = {work: plan for plan, work in found if work}
        if working:
            await asyncio.wait(working, timeout=GRACE_SECONDS)
        finished = {}
        for work, plan in working.items():
            has_returned = work.done() and not work.cancelled() and not work.exception()
            if has_returned and isinstance(result := work.result(), Message):
                step = self._input(plan.index, plan.summary)
                finished[results.step_name(step.result_id)] = result
                plan.finished = report(step, result)
        return finished

    async def finish(self, message: Message, plans: list[PlannedCall]) -> None:
        """Note in the plans which calls have `finished`. The others go on without this activity."""
        tasks = [
            self._runtime.start_chore(self._finish(plan, self._take(message, plan.index)))
            for plan in self._open(plans)
        ]
        if tasks:
            _, slow = await asyncio.wait(tasks, timeout=TIMINGS.inline_patience)
            if slow:
                self._runtime.start_chore(self._end_with_run(slow))

    async def _end_with_run(self, tasks: set[asyncio.Task[None]]) -> None:
        """Cancel the calls when the run ends. Temporal can't, since their activity is over."""
        while tasks and await is_running(self._attempt.writer.run):
            _, tasks = await asyncio.wait(tasks, timeout=TIMINGS.run_check)
        for task in tasks:
            task.cancel()

    async def _finish(self, plan: PlannedCall, result: asyncio.Task[Progress] | None) -> None:
        try:
            step = self._input(plan.index, plan.summary)
            outcome = await call_tool(self._runtime, step, result)
            # A request for approval is in the store, where the call's own activity finds it.
            plan.finished = None if outcome.asks else outcome
        except (Fenced, PerdureError) as error:
            log.info("left a read-only call to an activity", reason=type(error).__name__)
        finally:
            if result:
                result.cancel()

    def _open(self, plans: list[PlannedCall]) -> list[PlannedCall]:
        """The calls that may run here, and have not finished."""
        allowed = plans[:MAX_CALLS] if self._is_allowed else []
        reads = (plan for plan in allowed if plan.read_only)
        return [plan for plan in reads if not (plan.approval or plan.after or plan.finished)]

    def _take(self, message: Message, index: int) -> asyncio.Task[Progress] | None:
        """Take the call's work out of those that end with this activity."""
        return self._started.pop(index).result if self._work_on(message, index) else None

    def _work_on(self, message: Message, index: int) -> asyncio.Task[Progress] | None:
        """The work that has begun for a call, unless middleware has since changed the call."""
        started = self._started.get(index)
        if started and _identity(started.call) == _identity(message.calls[index]):
            return started.result
        return None

    def _drop_unused(self, _: object) -> None:
        for started in self._started.values():
            started.result.cancel()

    def _can_start_early(self, call: FunctionCallContent, tool: Tool[..., Any] | None) -> bool:
        """Whether this read-only call can start before its message ends.

        It can't if users' code has to be asked about it first.
        """
        if tool and tool.read_only and not tool.may_need_approval and _may_end_arguments(call):
            with suppress(ValueError):
                call.parse_arguments()
                # The state is not final until the message's hooks and earlier calls have ended.
                return self._agent.declares(tool) and not self._agent.uses_state(tool)
        return False

    def _input(self, index: int, summary: str) -> ToolInput:
        turn = self._attempt.writer
        return ToolInput(
            run=turn.run,
            step=turn.step,
            turn=turn.turn + 1,
            head=self._draft.id,
            index=index,
            call=summary,
            retry_safe=True,
            model=self._agent.ctx.model,
        )


def _may_end_arguments(content: object) -> bool:
    if not isinstance(content, FunctionCallContent):
        return False
    return not isinstance(content.arguments, str) or content.arguments.rstrip().endswith("}")


def _identity(call: FunctionCallContent) -> tuple[str | None, ...]:
    return call.call_id, call.namespace, call.name, call.arguments_json.strip()
