"""The agents of the stage `wide`. A tool's `size` is in KB, or in hundreds of rows."""

import os
import sys

from benchmarks.mcp_server import MCP_TOOLS
from benchmarks.script import INSTRUCTIONS, MODEL, RESULT_MARK, filler, lookup
from perdure import Agent, Content, ToolContext, tool
from perdure.tools import MCPServer
from perdure.workspace import Workspace


async def report(step: int, size: int) -> str:
    """Write a long report."""
    return RESULT_MARK + f'{filler(84)} "café"\t1.50\n' * (10 * size)


def query(step: int, size: int) -> list[object]:
    """Read a table."""
    return [
        RESULT_MARK,
        *({"id": n, "name": f"Customer {n}", "paid": True} for n in range(100 * size)),
    ]


async def attach(step: int, size: int, ctx: ToolContext) -> str:
    """Give the user a file."""
    ctx.attach(Content.from_data(filler(1000 * size).encode(), "application/pdf", name="a.pdf"))
    return RESULT_MARK + filler(size)


@tool(workspace=True)
def revise(step: int, size: int, ctx: ToolContext) -> str:
    """Add a line to every tenth file."""
    for path in ctx.workspace.glob("*/*0.txt"):
        path.write_text(path.read_text() + "Revised\n")
    return RESULT_MARK


def agent_of(name: str, *tools: object, workspace: Workspace | None = None) -> Agent:
    # The provider's answer depends on the whole transcript, so there is no compaction.
    return Agent(
        name,
        model=f"openai:{MODEL}",
        instructions=INSTRUCTIONS,
        tools=tools,
        limits={"max_steps": 1000},
        compaction=False,
        workspace=workspace,
    )


agent = agent_of("bench", *map(tool(retry_safe=True), (lookup, report, query, attach)))
coder = agent_of("coder", revise, workspace=Workspace())
SERVER = [sys.executable, "-m", "benchmarks.mcp_server"]
few, many = (agent_of(f"mcp-{count}", MCPServer([*SERVER, str(count)])) for count in MCP_TOOLS)
spare = agent_of(
    "spare", *(tool(name=f"tool_{n}")(lookup) for n in range(int(os.getenv("BENCH_TOOLS", 0))))
)
