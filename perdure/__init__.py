"""Run LLM agents as durable Temporal jobs."""

import pkgutil
from typing import TYPE_CHECKING

from perdure.client.agent import AgentHandle
from perdure.client.client import Client, connect
from perdure.client.listing import RunInfo
from perdure.client.retention import Pruned
from perdure.client.run import ResponseStream, Run
from perdure.client.sessions import RecordedRun
from perdure.client.tenants import ConversationInfo, UsageTotal
from perdure.protocol.annotations import Annotation
from perdure.protocol.content import Content
from perdure.protocol.errors import Failure, PerdureError, RunError
from perdure.protocol.messages import Message
from perdure.protocol.requests import Receipt
from perdure.protocol.response import AgentResponse
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus, SubAgentStatus
from perdure.protocol.steps import Step
from perdure.protocol.tool_errors import ToolError
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Limits, Usage
from perdure.protocol.values import get_namespaced_value, with_namespaced_value
from perdure.workflows.run_agent import run_agent

# These load at their first use, so a service that only starts runs never pays for them.
_LAZY = {
    "Agent": "perdure.agents.agent:Agent",
    "Middleware": "perdure.agents.middleware:Middleware",
    "Price": "perdure.agents.prices:Price",
    "RunContext": "perdure.agents.context:RunContext",
    "Tool": "perdure.agents.tool:Tool",
    "ToolContext": "perdure.agents.context:ToolContext",
    "retry": "perdure.retry:",
    "tool": "perdure.agents.tool:tool",
}

if TYPE_CHECKING:
    from perdure import retry
    from perdure.agents.agent import Agent
    from perdure.agents.context import RunContext, ToolContext
    from perdure.agents.middleware import Middleware
    from perdure.agents.prices import Price
    from perdure.agents.tool import Tool, tool
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'perdure' has no attribute {name!r}")
        value = globals()[name] = pkgutil.resolve_name(_LAZY[name])
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Agent",
    "AgentHandle",
    "AgentResponse",
    "AgentResponseUpdate",
    "Annotation",
    "Client",
    "Content",
    "ConversationInfo",
    "Failure",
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
    "ResponseStream",
    "Run",
    "RunContext",
    "RunError",
    "RunEvent",
    "RunInfo",
    "RunStatus",
    "Step",
    "SubAgentStatus",
    "Tool",
    "ToolContext",
    "ToolError",
    "Usage",
    "UsageTotal",
    "connect",
    "get_namespaced_value",
    "retry",
    "run_agent",
    "tool",
    "with_namespaced_value",
]
