"""Run LLM agents as durable Temporal jobs."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

# Each name loads at its first use, so a process pays only for what it does.
_NAMES = {
    "agents.a2a.tool": "a2a_tool",
    "agents.agent": "Agent",
    "agents.context": "RunContext ToolContext",
    "agents.middleware": "Middleware",
    "agents.prices": "Price",
    "agents.tool": "Tool tool",
    "client.agent": "AgentHandle",
    "client.budgets": "Budgets",
    "client.client": "Client connect",
    "client.jobs": "Job",
    "client.listing": "RunInfo",
    "client.replays": "ReplayedRun ReplaySummary",
    "client.retention": "Pruned",
    "client.run": "ResponseStream Run",
    "client.sessions": "RecordedRun",
    "client.tenants": "ConversationInfo UsageTotal",
    "client.workspace": "RunWorkspace",
    "protocol.annotations": "Annotation",
    "protocol.budgets": "BudgetStatus",
    "protocol.content": "Content",
    "protocol.errors": "Failure PerdureError RunError",
    "protocol.jobs": "JobInput JobItem JobStatus",
    "protocol.messages": "Message",
    "protocol.recording": "Answers Difference Spending",
    "protocol.requests": "Receipt",
    "protocol.response": "AgentResponse",
    "protocol.status": "PendingApproval PendingCall RunStatus SubAgentStatus",
    "protocol.steps": "Step",
    "protocol.tool_errors": "ToolError",
    "protocol.updates": "AgentResponseUpdate RunEvent",
    "protocol.usage": "Limits Usage",
    "protocol.values": "get_namespaced_value with_namespaced_value",
    "protocol.workspace_entries": "WorkspaceEntry",
    "workflows.run_agent": "run_agent",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from perdure import retry
    from perdure.agents.a2a.tool import a2a_tool
    from perdure.agents.agent import Agent
    from perdure.agents.context import RunContext, ToolContext
    from perdure.agents.middleware import Middleware
    from perdure.agents.prices import Price
    from perdure.agents.tool import Tool, tool
    from perdure.client.agent import AgentHandle
    from perdure.client.budgets import Budgets
    from perdure.client.client import Client, connect
    from perdure.client.jobs import Job
    from perdure.client.listing import RunInfo
    from perdure.client.replays import ReplayedRun, ReplaySummary
    from perdure.client.retention import Pruned
    from perdure.client.run import ResponseStream, Run
    from perdure.client.sessions import RecordedRun
    from perdure.client.tenants import ConversationInfo, UsageTotal
    from perdure.client.workspace import RunWorkspace
    from perdure.protocol.annotations import Annotation
    from perdure.protocol.budgets import BudgetStatus
    from perdure.protocol.content import Content
    from perdure.protocol.errors import Failure, PerdureError, RunError
    from perdure.protocol.jobs import JobInput, JobItem, JobStatus
    from perdure.protocol.messages import Message
    from perdure.protocol.recording import Answers, Difference, Spending
    from perdure.protocol.requests import Receipt
    from perdure.protocol.response import AgentResponse
    from perdure.protocol.status import PendingApproval, PendingCall, RunStatus, SubAgentStatus
    from perdure.protocol.steps import Step
    from perdure.protocol.tool_errors import ToolError
    from perdure.protocol.updates import AgentResponseUpdate, RunEvent
    from perdure.protocol.usage import Limits, Usage
    from perdure.protocol.values import get_namespaced_value, with_namespaced_value
    from perdure.protocol.workspace_entries import WorkspaceEntry
    from perdure.workflows.run_agent import run_agent
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'perdure' has no attribute {name!r}")
        # The first use may be in a user's workflow, whose sandbox would load a copy of its own.
        # The sandbox hears only of imports that go through `__import__`.
        workflow = getattr(sys.modules.get("temporalio"), "workflow", None)
        with workflow.unsafe.imports_passed_through() if workflow else nullcontext():
            module = __import__(f"perdure.{_HOMES.get(name, name)}", fromlist=["__name__"])
        value = globals()[name] = getattr(module, name) if name in _HOMES else module
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Agent",
    "AgentHandle",
    "AgentResponse",
    "AgentResponseUpdate",
    "Annotation",
    "Answers",
    "BudgetStatus",
    "Budgets",
    "Client",
    "Content",
    "ConversationInfo",
    "Difference",
    "Failure",
    "Job",
    "JobInput",
    "JobItem",
    "JobStatus",
    "Limits",
    "Message",
    "Middleware",
    "PendingApproval",
    "PendingCall",
    "PerdureError",
    "Price",
    "Pruned",
    "Receipt",
    "RecordedRun",
    "ReplaySummary",
    "ReplayedRun",
    "ResponseStream",
    "Run",
    "RunContext",
    "RunError",
    "RunEvent",
    "RunInfo",
    "RunStatus",
    "RunWorkspace",
    "Spending",
    "Step",
    "SubAgentStatus",
    "Tool",
    "ToolContext",
    "ToolError",
    "Usage",
    "UsageTotal",
    "WorkspaceEntry",
    "a2a_tool",
    "connect",
    "get_namespaced_value",
    "retry",
    "run_agent",
    "tool",
    "with_namespaced_value",
]
