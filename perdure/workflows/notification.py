"""Moved to `children`."""

from perdure.workflows.children import AgentRunNotification as AgentRunNotification
