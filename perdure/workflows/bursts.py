"""Handling a backlog of signals within the time that a workflow task has.

Temporal's SDK reports a deadlock when a task takes two seconds, and makes an asyncio task for each
signal, which alone costs about a second of CPU for the 10,000 that an execution can get. So a
worker bundles neighbouring signals into one. The run handles them in their order and issues the
same commands, so a history replays with or without bundles.

A reply to a call may wait, and takes longer the more calls are open. So those of a burst go to a
`Backlog`, which starts a few hundred in each workflow task.
"""

import asyncio
import uuid
from collections.abc import Callable, Coroutine, Iterator, Sequence
from itertools import count, groupby

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.workflow_activation import WorkflowActivation, WorkflowActivationJob
from temporalio.common import RawValue

from perdure.timings import TIMINGS
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.versions import Patch

_BUNDLE = f"perdure-signals-{uuid.uuid4().hex}"
"""A bundle's name. It is in no history, and is random so that no caller's signal has it."""
_MAY_WAIT = ("approve", "respond")
"""The signals whose handlers can wait, and so need tasks of their own."""

Work = Callable[[], Coroutine[None, None, None]]


class Backlog:
    """Starts work in order, a batch in each workflow task. The execution lasts until it is done."""

    def __init__(self, runner: ActivityRunner) -> None:
        self._runner = runner
        self._waiting: list[Work] = []

    def add(self, work: Work) -> None:
        if not self._waiting:
            self._runner.pinned += 1  # The loop may get its turn before the new task does.
            self._draining = asyncio.create_task(self._drain())
        self._waiting.append(work)

    async def _drain(self) -> None:
        tasks: list[asyncio.Task[None]] = []
        size = TIMINGS.rollover_messages
        try:
            while self._waiting:
                if tasks:
                    await workflow.sleep(0.01, summary="handle a burst of replies")
                batch, self._waiting = self._waiting[:size], self._waiting[size:]
                tasks += [asyncio.create_task(work()) for work in batch]
            await asyncio.gather(*tasks)
        finally:
            self._runner.pinned -= 1


def bundle_signals(act: WorkflowActivation) -> None:
    """Replace each series of signals in a large activation with one signal that holds them."""
    if len(act.jobs) <= TIMINGS.rollover_messages:
        return
    patches = (job.notify_has_patch.patch_id for job in act.jobs)
    has_backlog = not act.is_replaying or Patch.PACE_REPLIES.value in patches
    numbers = count(1)

    def can_share_a_task(job: WorkflowActivationJob) -> bool:
        if not job.HasField("signal_workflow"):
            return False
        is_put_off = next(numbers) > TIMINGS.rollover_messages and has_backlog
        return is_put_off or job.signal_workflow.signal_name not in _MAY_WAIT

    bundled = WorkflowActivation()
    for is_series, jobs in groupby(act.jobs, can_share_a_task):
        if is_series:
            series = WorkflowActivation(jobs=jobs)
            signal = bundled.jobs.add().signal_workflow
            signal.CopyFrom(series.jobs[0].signal_workflow)
            signal.signal_name = _BUNDLE
            del signal.input[:]
            signal.input.append(Payload(data=series.SerializeToString()))
        else:
            bundled.jobs.extend(jobs)
    del act.jobs[:]
    act.jobs.extend(bundled.jobs)


def signals_in(
    name: str, arguments: Sequence[RawValue]
) -> Iterator[tuple[str, Sequence[RawValue]]]:
    """The name and the arguments of each signal in a bundle, or else of this signal itself."""
    if name != _BUNDLE:
        yield name, arguments
        return
    for job in WorkflowActivation.FromString(arguments[0].payload.data).jobs:
        signal = job.signal_workflow
        yield signal.signal_name, [RawValue(payload) for payload in signal.input]
