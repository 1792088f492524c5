"""Ready tools, and tools whose work is done somewhere else."""

from perdure.agents.a2a.tool import a2a_tool
from perdure.agents.agent import handoff
from perdure.agents.delegates import activity_tool, wait, workflow_tool
from perdure.agents.external import ask_user
from perdure.agents.mcp.server import MCPServer
from perdure.agents.todos import todos
from perdure.agents.tool import Toolset

__all__ = [
    "MCPServer",
    "Toolset",
    "a2a_tool",
    "activity_tool",
    "ask_user",
    "handoff",
    "todos",
    "wait",
    "workflow_tool",
]
