"""What real runs pay for their input, by the scripted provider's caches."""

import sys

import pytest

from perdure import RunContext, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import MCPServer
from support import agent

POLICY = "Follow the shop's policy. " * 400
SERVER = """
import json, sys
schema = {"type": "object", "properties": {name: {"type": "string"} for name in sys.argv[1:]}}
tools = [{"name": name, "inputSchema": schema} for name in sys.argv[1:]]
about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
results = {"initialize": {"protocolVersion": "2025-06-18", **about}, "tools/list": {"tools": tools}}
for asked in map(json.loads, sys.stdin):
    result = results.get(asked["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


@tool(max_result=700, read_only=True)
async def logs() -> str:
    """Fetch the log."""
    return "All is well. " * 200


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-4-5", "openai:gpt-6.2-sol"])
async def test_the_agents_prefix_is_written_once_for_all_steps_and_runs(rig, model):
    def script(request):
        return "Done." if request.tool_results else Reply(calls=[ToolCall("logs")])

    handle = await rig.serve(script, agent(logs, model=model, instructions=POLICY))
    first, second = [
        (await handle.run(name, instructions=f"For {name}.")).usage for name in ("Ann", "Bob")
    ]
    size = len(POLICY) // 4
    assert size <= first.cache_creation_input_token_count < 1.5 * size
    assert second.cache_read_input_token_count >= 2 * size


async def test_a_refused_tier_is_not_priced(rig):
    usage = {"input_tokens": 1000, "output_tokens": 0, "total_tokens": 1000}

    def script(request):
        if "service_tier" in request.body:
            return Fault(400, message="Unsupported parameter: 'service_tier'")
        return Reply("Done.", usage=usage)

    handle, costs = await rig.serve(script, agent(model="openai:gpt-5")), []
    for options in ({}, {"service_tier": "flex"}):
        run = await handle.start("Go", options=options)
        await run.result()
        costs.append((await run.status()).cost)
    assert costs[0] == costs[1] > 0


@pytest.mark.slow
async def test_an_mcp_servers_order_does_not_reach_the_prompt():
    offered = []
    for order in (["open", "close"], ["close", "open"]):
        server = MCPServer([sys.executable, "-c", SERVER, *order])
        try:
            tools = await server.tools(RunContext())
        finally:
            await server.close()
        offered.append(repr([one.spec for one in tools]))
    assert offered[0] == offered[1] and "open" in offered[0]
