"""Keeping a run in step with its replay, where Temporal's SDK would let the two differ.

A query that waited for a worker arrives with events that no workflow task has handled: none has
started, or a worker that has died holds it. Temporal's SDK applies them as if it were replaying,
and sends the resulting commands with the next task. A real replay applies them together with that
task's own events, which can give other commands or another order, and the run is then stuck
permanently. So the copy that may have run ahead answers the query and is dropped, and the next task
starts from the history.

A reset sends a run's later updates and signals again, all in one task. The SDK applies them in the
order in which they first came, but a replay applies the signals first. So a reply to a call is
always put after the signals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from temporalio.bridge.proto.workflow_activation import WorkflowActivation, WorkflowActivationJob
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import Worker, WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

from perdure.protocol import names
from perdure.temporal.internals import evict, with_single_batch
from perdure.workflows.bursts import bundle_signals


@dataclass
class EvictingRunner(WorkflowRunner):
    """Evicts from these workers' caches each workflow that a query has run ahead."""

    runner: WorkflowRunner
    workers: list[Worker]

    def prepare_workflow(self, defn: Any) -> None:
        self.runner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        if is_run := det.defn.name == names.RUN_WORKFLOW:
            # Otherwise a task's signals run before its cancel is known, and a rollover loses it.
            det = with_single_batch(det)
        instance = self.runner.create_instance(det)
        instance.activate = _Activator(instance.activate, self._evict, is_run)  # type: ignore[method-assign]
        return instance

    def _evict(self, run_id: str) -> None:
        for worker in self.workers:
            evict(worker, run_id)


@dataclass
class _Activator:
    """Wraps a workflow's `activate`, to notice a query that follows replayed events."""

    activate: Callable[[WorkflowActivation], WorkflowActivationCompletion]
    evict: Callable[[str], None]
    takes_bundles: bool
    may_be_ahead: bool = False
    """Events that a task has handled look the same. Dropping such a copy costs only a replay."""

    def __call__(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        if not act.jobs[0].HasField("query_workflow"):
            self.may_be_ahead = act.is_replaying
        elif self.may_be_ahead:
            self.evict(act.run_id)
        if self.takes_bundles:
            bundle_signals(act)
        _put_replies_after_signals(act)
        return self.activate(act)


def _put_replies_after_signals(act: WorkflowActivation) -> None:
    """Move replies behind the last signal. Input keeps its place: no command depends on it."""
    jobs = list(act.jobs)
    end = max((i for i, job in enumerate(jobs) if job.HasField("signal_workflow")), default=0)
    if any(map(_is_reply, jobs[:end])):
        jobs[: end + 1] = sorted(jobs[: end + 1], key=_is_reply)
        ordered = WorkflowActivation(jobs=jobs)
        del act.jobs[:]
        act.jobs.extend(ordered.jobs)


def _is_reply(job: WorkflowActivationJob) -> bool:
    return job.HasField("do_update") and job.do_update.name in ("decide", "respond")
