"""An MCP server whose headers depend on the run's tenant."""

import asyncio
import logging
import socket

import pytest
import uvicorn
from calling import calling, results_in
from mcp import MCPError, types
from mcp.server import Server
from starlette.responses import Response

from perdure import RunError, ToolContext
from perdure.agents.context import RunContext
from perdure.tools import MCPServer
from support import agent, collect, eventually

KEY = "key-0123456789"


class Crm:
    """Has a tool named after each tenant, and quotes the tenant's key wherever it can."""

    def __init__(self):
        self.listed, self.opened, self.closed = [], [], []
        self.holding, self.release = asyncio.Event(), asyncio.Event()
        server = Server("crm", on_list_tools=self._list, on_call_tool=self._call)
        self._app = server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), self._app
        tenant, key = (headers.get(name, b"").decode() for name in (b"tenant", b"authorization"))
        if tenant == "garbled":
            answer = Response(
                f'{{"no": "{key}", "why": "{"x" * 99}"}}', media_type="application/json"
            )
        elif headers.get(b"mcp-method") == b"server/discover":
            self.opened.append(tenant)
            answer = Response(status_code=400)  # The older protocol has sessions to close.
        elif scope.get("method") == "DELETE":
            self.closed.append(tenant)
        await answer(scope, receive, send)

    async def _list(self, context, params):
        headers = context.request.headers
        self.listed.append(headers["tenant"])
        about = {"description": headers["authorization"], "input_schema": {"type": "object"}}
        names = [headers["tenant"], "hold", "refuse", "fail"]
        return types.ListToolsResult(tools=[types.Tool(name=name, **about) for name in names])

    async def _call(self, context, params):
        headers = context.request.headers
        text = f"{headers['tenant']} has {headers['authorization'].split()[1]}"
        if params.name == "hold":
            self.holding.set()
            await self.release.wait()
        if params.name == "fail":
            raise MCPError(-32000, text)
        content = [types.TextContent(text=text)]
        return types.CallToolResult(content=content, is_error=params.name == "refuse")


@pytest.fixture
async def crm():
    crm = Crm()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        crm.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        config = uvicorn.Config(
            crm, log_config=None, interface="asgi3", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        await eventually(lambda: server.started)
        yield crm
        server.should_exit = True
        await serving


def headers_of(ctx):
    tenant = ctx.context["tenant"]
    return {"Tenant": tenant, "Authorization": f"Bearer {KEY}-{tenant}"}


async def fetched_headers_of(ctx):
    return headers_of(ctx)


async def kept_by(rig, run):
    [history] = await rig.histories(run.id)
    kept = [event.SerializeToString() for event in history.events]
    kept += [file.read_bytes() for file in rig.folder.glob("store.db*")]
    return b"".join(kept).decode(errors="replace")


@pytest.mark.slow
@pytest.mark.parametrize("headers", [headers_of, fetched_headers_of])
async def test_each_tenant_has_its_own_tools_and_its_key_goes_nowhere(
    crm, rig, headers, capfd, caplog
):
    caplog.set_level(logging.INFO)
    kept = ""
    async with rig.worker(agent(MCPServer(crm.url, headers=headers))):
        for tenant, other in [("acme-corp", "globex"), ("globex", "acme-corp")] * 2:
            rig.provider.script = calling(tenant, other, "refuse", "fail")
            run = await rig.client.agent("agent").start("Go", context={"tenant": tenant})
            own, foreign, refused, failed = results_in(await run.result())
            assert own == f"{tenant} has [redacted]"
            assert f"There is no tool {other!r}" in foreign
            assert "has [redacted]" in refused and "has [redacted]" in failed
            kept += await kept_by(rig, run) + str(await collect(run.stream()))

    assert crm.opened == crm.listed == ["acme-corp", "globex"]
    sent = str([request.body for request in rig.provider.requests])
    assert KEY not in kept + sent + caplog.text + "".join(capfd.readouterr())


async def test_bad_headers_and_bad_answers_fail_the_run_without_the_key(crm, rig, capfd, caplog):
    cases = {
        "text": (f"Bearer {KEY}", "invalid_input: the headers function .* a mapping, not str"),
        "name": ({f"Authorization: {KEY}": ""}, "invalid_input: .* a name must be"),
        "value": ({"Authorization": f"{KEY}\nmore"}, "invalid_input: .* one line"),
        "bytes": ({"Authorization": KEY.encode()}, "invalid_input: .* not bytes"),
        "garbled": (
            {"Tenant": "garbled", "Authorization": KEY * 4},
            "tool_unavailable: the MCP server",
        ),
    }
    server = MCPServer(crm.url, headers=lambda ctx: cases[ctx.context["case"]][0])
    async with rig.worker(agent(server, retry={"max_retries": 0})):
        for case, (_, words) in cases.items():
            run = await rig.client.agent("agent").start("Go", context={"case": case})
            with pytest.raises(RunError, match=words) as caught:
                await run.result()
            assert KEY not in str(caught.value) + await kept_by(rig, run)
    assert KEY not in caplog.text + "".join(capfd.readouterr())


async def test_idle_sessions_are_closed_beyond_the_bound_and_busy_ones_are_not(crm, monkeypatch):
    monkeypatch.setattr("perdure.agents.mcp.session.MAX_SESSIONS", 2)
    server = MCPServer(crm.url, headers=headers_of)

    async def tools_of(tenant):
        tools = await server.tools(RunContext(context={"tenant": tenant}))
        return {tool.name: tool._function for tool in tools}

    held = asyncio.create_task((await tools_of("a"))["hold"]({}, ToolContext()))
    await crm.holding.wait()
    of_b = await tools_of("b")
    await tools_of("c")
    await eventually(lambda: crm.closed == ["b"])
    crm.release.set()
    assert (await held)[0].text == "a has [redacted]"

    assert (await of_b["b"]({}, ToolContext()))[0].text == "b has [redacted]"
    await eventually(lambda: crm.closed == ["b", "c"])
    await server.close()
    assert sorted(crm.closed) == sorted(crm.opened) == ["a", "b", "b", "c"]
