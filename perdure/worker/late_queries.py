"""Keeping a late query from spoiling the run that it asks about.

A query that waited for a worker arrives with events that no workflow task has handled: none has
started, or a worker that has died holds it. Temporal's SDK applies them as if it were replaying,
and sends the resulting commands with the next task. A real replay applies them together with that
task's own events, which can give other commands or another order, and the run is then stuck
permanently. So the copy that may have run ahead answers the query and is dropped, and the next task
starts from the history.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import Worker, WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

from perdure.protocol import names
from perdure.temporal_internals import evict, with_single_batch


@dataclass
class EvictingRunner(WorkflowRunner):
    """Evicts from these workers' caches each workflow that a query has run ahead."""

    runner: WorkflowRunner
    workers: list[Worker]

    def prepare_workflow(self, defn: Any) -> None:
        self.runner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        if det.defn.name == names.RUN_WORKFLOW:
            # Otherwise a task's signals run before its cancel is known, and a rollover loses it.
            det = with_single_batch(det)
        instance = self.runner.create_instance(det)
        instance.activate = _Watch(instance.activate, self._evict)  # type: ignore[method-assign]
        return instance

    def _evict(self, run_id: str) -> None:
        for worker in self.workers:
            evict(worker, run_id)


@dataclass
class _Watch:
    """Wraps a workflow's `activate`, to notice a query that follows replayed events."""

    activate: Callable[[WorkflowActivation], WorkflowActivationCompletion]
    evict: Callable[[str], None]
    may_be_ahead: bool = False
    """Events that a task has handled look the same. Dropping such a copy costs only a replay."""

    def __call__(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        if not act.jobs[0].HasField("query_workflow"):
            self.may_be_ahead = act.is_replaying
        elif self.may_be_ahead:
            self.evict(act.run_id)
        return self.activate(act)
