"""Tools whose work is done somewhere else."""

from perdure.agents.delegates import activity_tool, wait, workflow_tool

__all__ = ["activity_tool", "wait", "workflow_tool"]
