"""An MCP server with this many tools, over stdio: `python -m benchmarks.mcp_server COUNT`.

It speaks JSON-RPC by itself, because importing the SDK would take longer than all that is measured.
"""

import json
import sys
from typing import Any

from benchmarks.script import RESULT_MARK, filler

MCP_TOOLS = (10, 500)
"""How many tools the servers of the two agents have."""


def listed(number: int) -> dict[str, Any]:
    fields = {name: {"type": "integer", "description": filler(60)} for name in ("step", "size")}
    fields[f"filter_{number}"] = {"type": "array", "items": {"enum": ["open", "paid", "void"]}}
    schema = {"type": "object", "properties": fields, "required": ["step", "size"]}
    return {"name": f"find_{number}", "description": filler(200), "inputSchema": schema}


def answer(method: str, params: dict[str, Any], count: int) -> dict[str, Any]:
    match method:
        case "initialize":
            server = {"serverInfo": {"name": "bench", "version": "1"}}
            version = {"protocolVersion": params["protocolVersion"]}
            return {"result": {"capabilities": {"tools": {}}, **server, **version}}
        case "tools/list":
            return {"result": {"tools": list(map(listed, range(count)))}}
        case "tools/call":
            text = RESULT_MARK + filler(1000 * params["arguments"]["size"])
            return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params", {}), int(sys.argv[1]))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
