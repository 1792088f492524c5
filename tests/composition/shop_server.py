"""An MCP server: over stdio, or over HTTP on the port in its argument."""

import asyncio
import base64
import os
import sys
from pathlib import Path

import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.responses import Response

KEY = os.environ["SHOP_KEY"]
NAMES = ["orders.find", "pid", "refuse", "files", "crash", "hang", "large", "broken"]
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}


def text(value):
    return types.TextContent(text=str(value))


def blob(name, media_type, data):
    encoded = base64.b64encode(data).decode()
    file = types.BlobResourceContents(uri=f"file:///{name}", mime_type=media_type, blob=encoded)
    return types.EmbeddedResource(resource=file)


async def list_tools(context, params):
    page = int((params and params.cursor) or 0)
    if "SHOP_ENDLESS" in os.environ:
        tools = [types.Tool(name=f"t{page}-{n}", input_schema=SCHEMA) for n in range(500)]
        return types.ListToolsResult(tools=tools, next_cursor=str(page + 1))
    broken = {"type": "object", "properties": {"order": {"type": "whole"}}}
    tool = types.Tool(name=NAMES[page], input_schema=broken if NAMES[page] == "broken" else SCHEMA)
    return types.ListToolsResult(
        tools=[tool], next_cursor=str(page + 1) if NAMES[page + 1 :] else None
    )


async def call_tool(context, params):
    match params.name:
        case "orders.find":
            return types.CallToolResult(
                content=[text("Found.")], structured_content=params.arguments
            )
        case "refuse":
            print(f"refusing {KEY}", file=sys.stderr, flush=True)
            return types.CallToolResult(content=[text(f"{KEY} may not")], is_error=True)
        case "files":
            image = types.ImageContent(data="aW1hZ2U=", mime_type="image/png")
            files = [
                ("a.pdf", "application/pdf"),
                ("b.csv", "text/csv"),
                ("c.zip", "application/zip"),
            ]
            return types.CallToolResult(content=[image, *(blob(*file, b"1,2") for file in files)])
        case "large":
            return types.CallToolResult(content=[text("x" * 2_500_000)])
        case "hang":
            await asyncio.Event().wait()
        case "crash" if not (mark := Path(os.environ["SHOP_MARK"])).exists():
            mark.touch()
            os._exit(1)
    return types.CallToolResult(
        content=[text(pid := os.getpid())], structured_content={"result": pid}
    )


server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def replaying(first, receive):
    unread = [first]

    async def replay():
        return unread.pop() if unread else await receive()

    return replay


def over_http(port):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), app
        if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {KEY}".encode():
            answer = Response(status_code=401)
        elif "SHOP_SESSIONS" in os.environ and headers.get(b"mcp-method") == b"server/discover":
            answer = Response(status_code=400)  # As servers of the older protocol do.
        elif scope["type"] == "http" and b"mcp-session-id" in headers:
            request = await receive()
            receive = replaying(request, receive)
            if b'"order":400' in request.get("body", b""):
                with open(os.environ["SHOP_MARK"], "a") as mark:
                    mark.write("refused")
                answer = Response(status_code=400)
        await answer(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="critical", interface="asgi3")


over_http(int(sys.argv[1])) if sys.argv[1:] else asyncio.run(over_stdio())
