"""Handling a backlog of signals within the time that a workflow task has.

Temporal's SDK reports a deadlock when a task takes two seconds, and makes an asyncio task for each
signal, which alone costs about a second of CPU for the 10,000 that an execution can get. So a
worker bundles neighbouring signals into one. The run handles them in their order and issues the
same commands, so a history replays with or without bundles.
"""

import uuid
from collections.abc import Iterator, Sequence
from itertools import groupby

from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.workflow_activation import WorkflowActivation, WorkflowActivationJob
from temporalio.common import RawValue

from perdure.timings import TIMINGS

_BUNDLE = f"perdure-signals-{uuid.uuid4().hex}"
"""A bundle's name. It is in no history, and is random so that no caller's signal has it."""
_MAY_WAIT = ("approve", "respond")
"""The signals whose handlers can wait, and so need tasks of their own."""


def bundle_signals(act: WorkflowActivation) -> None:
    """Replace each series of signals in a large activation with one signal that holds them."""
    if len(act.jobs) <= TIMINGS.rollover_messages:
        return
    bundled = WorkflowActivation()
    for is_series, jobs in groupby(act.jobs, _can_share_a_task):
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


def _can_share_a_task(job: WorkflowActivationJob) -> bool:
    return job.HasField("signal_workflow") and job.signal_workflow.signal_name not in _MAY_WAIT
