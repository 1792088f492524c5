"""Moved to `reader`."""

from perdure.workflows.reader import AgentRunReplay as AgentRunReplay
