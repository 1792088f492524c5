"""The real tool objects of the OpenAI Agents SDK, pydantic-ai and LangChain.

Each test imports its framework, so that collecting this file costs nothing.
"""

import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import pytest
from calling import calling, results_in
from pydantic import BaseModel, Field

from perdure import Agent, RunContext, ToolContext, ToolError, tool
from support import MODEL, agent, status_when, waiting

pytestmark = pytest.mark.slow
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
CONTEXT = {"user_id": "ada", "role": "clerk"}


@dataclass
class User:
    user_id: str
    role: str = "guest"


@dataclass
class Connected:
    lock: asyncio.Lock


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING"):
        monkeypatch.setenv(f"{name}_V2", "false")
        monkeypatch.delenv(name, raising=False)


async def call(source, context=CONTEXT, attached=None, **arguments):
    attach = None if attached is None else attached.append
    return await tool(source).bind(arguments)(
        ToolContext(context=context, call_id="c1", _attach=attach)
    )


def offered(rig):
    return {each["name"]: each for each in rig.provider.requests[0].body["tools"]}


async def test_agents_sdk_tools_run(rig):
    from agents import RunContextWrapper, function_tool

    async def is_large(ctx, arguments, call_id):
        return arguments["amount"] > 100

    @function_tool(needs_approval=is_large)
    def refund(ctx: RunContextWrapper[User], amount: int) -> str:
        """Refund an order."""
        return f"{ctx.context.user_id} got {amount}"

    @function_tool(is_enabled=lambda ctx, agent: ctx.context["role"] == "admin")
    async def wipe() -> str:
        return "wiped"

    @function_tool(failure_error_function=lambda ctx, error: f"sorry: {error}")
    async def fail(reason: str = "closed") -> str:
        raise ValueError(reason)

    @function_tool
    def leak() -> str:
        raise ValueError("a secret")

    @function_tool(timeout=0.05, timeout_error_function=lambda ctx, error: "too slow")
    async def slow() -> str:
        await asyncio.Event().wait()

    calls = [("refund", {"amount": a}) for a in (5, 500, "x")] + ["wipe", "fail", "leak", "slow"]
    handle = await rig.serve(calling(*calls), agent(refund, wipe, fail, leak, slow))
    run = await handle.start("Go", context=CONTEXT)
    [asked] = (await waiting(run)).pending_approvals
    assert asked.arguments == {"amount": 500}
    await run.approve(asked.call_id)
    small, large, invalid, wiped, failed, leaked, late = results_in(await run.result())
    assert (small, large) == ("ada got 5", "ada got 500")
    assert "Invalid arguments for refund: $.amount" in invalid
    assert "no tool 'wipe'" in wiped
    assert failed.endswith("sorry: closed") and late.endswith("too slow")
    assert leaked.startswith("Error") and "secret" not in leaked
    assert list(offered(rig)) == ["refund", "fail", "leak", "slow"]
    assert offered(rig)["refund"]["description"] == "Refund an order."
    assert list(offered(rig)["refund"]["parameters"]["properties"]) == ["amount"]


async def test_agents_sdk_results_and_settings():
    from agents import FunctionTool, ToolOutputImage, ToolOutputText, function_tool

    @function_tool(timeout=3, needs_approval=True)
    async def draw():
        return [ToolOutputText(text="a"), ToolOutputImage(image_url="data:image/png;base64,AAAA")]

    text, image = await call(draw)
    assert (text.text, image.media_type) == ("a", "image/png")
    made = tool(retry_safe=True, name="paint", approval=False)(draw)
    assert (made.name, made.retry_safe, made.timeout) == ("paint", True, 3)
    assert made.may_need_approval

    async def echo(ctx, text):
        return [ctx.tool_call_id, ctx.context, json.loads(text)]

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    assert await call(FunctionTool("echo", "", schema, echo), n=1) == ["c1", CONTEXT, {"n": 1}]


async def test_agents_sdk_namespaces_annotations_and_nested_defaults():
    import agents

    class Page(BaseModel):
        number: int
        size: int = 10
        after: str | None = None

    def read(ctx: Annotated[agents.RunContextWrapper[User], "who"], page: Page):
        return [ctx.context.user_id, page.size, page.after]

    [source] = agents.tool_namespace(
        name="crm", description="d", tools=[agents.function_tool(read)]
    )
    assert tool(source).full_name == "crm.read"
    assert await call(source, page={"number": 1}) == ["ada", 10, None]
    for page in ({}, {"number": 1, "other": 2}):
        with pytest.raises(ValueError, match="page"):
            await call(source, page=page)


async def test_pydantic_ai_strict_tools_and_revealed_tools():
    import pydantic_ai as ai

    def load(first: int, /, *others: int):
        return ai.ToolReturn(str([first, *others]), tools=["refund"])

    source = ai.Tool(load, strict=True)
    texts = [item.text for item in await call(source, first=1, others=[2])]
    assert texts == ["[1, 2]", "You can now use these tools: refund."]
    with pytest.raises(ToolError, match="first"):
        await call(source, first="1", others=[])


async def test_langchain_injects_typed_values_and_skips_an_async_stub():
    from langchain_core import tools as lc

    class Whose(lc.BaseTool):
        name: str = "whose"
        description: str = "d"

        def _run(self, user: Annotated[User, lc.InjectedToolArg]):
            return user.user_id

        async def _arun(self, *args, **kwargs):
            raise NotImplementedError("This tool has no async form.")

    assert await call(Whose(), {"user": CONTEXT}) == "ada"
    with pytest.raises(ToolError, match="wrong type"):
        await call(Whose(), {"user": 7})


async def test_pydantic_ai_tools_run(rig):
    import pydantic_ai as ai

    paid = []

    def refund(ctx: ai.RunContext[User], amount: int) -> str:
        return f"{ctx.deps.user_id} got {amount}"

    async def pay(ctx: ai.RunContext[User], amount: int) -> str:
        if amount > 100 and not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        paid.append(amount)
        return "paid"

    def search(query: str, everywhere: bool = False) -> str:
        raise ai.ModelRetry("Try a longer query.")

    async def narrow(ctx: ai.RunContext[User], definition):
        del definition.parameters_json_schema["properties"]["everywhere"]
        definition.description = f"For a {ctx.deps.role}."
        return definition

    searching = ai.Tool(search, prepare=narrow)
    tools = [ai.Tool(refund, requires_approval=True), ai.Tool(pay)]
    tools += [ai.Tool(lambda: "wiped", name="wipe", prepare=lambda ctx, definition: None)]
    calls = [("refund", {"amount": 5}), ("pay", {"amount": 1}), ("pay", {"amount": 500})]
    calls += [("search", {"query": "a"}), ("search", {"query": "a", "everywhere": True}), "wipe"]
    handle = await rig.serve(calling(*calls), agent(*tools, optional_tools=[searching]))
    run = await handle.start("Go", context=CONTEXT, tools=[searching])
    status = await status_when(run, lambda status: len(status.pending_approvals) == 2)
    assert 500 not in paid
    for asked in status.pending_approvals:
        await run.approve(asked.call_id)
    *results, retry, hidden, wiped = results_in(await run.result())
    assert results == ["ada got 5", "paid", "paid"] and paid == [1, 500]
    assert retry.endswith("Try a longer query.")
    assert "no parameter 'everywhere'" in hidden and "no tool 'wipe'" in wiped
    assert offered(rig)["search"]["description"] == "For a clerk."
    assert list(offered(rig)["search"]["parameters"]["properties"]) == ["query"]
    assert "everywhere" in searching.function_schema.json_schema["properties"]


async def test_pydantic_ai_validation_and_results():
    import pydantic_ai as ai

    def draw(ctx: ai.RunContext[str], size: Annotated[int, Field(gt=0)]):
        picture = ai.BinaryContent(PNG, media_type="image/png")
        return ai.ToolReturn(ctx.deps, content=[picture], metadata={"size": size})

    def check(ctx, size):
        if size == 13:
            raise ai.ModelRetry("unlucky")

    source, files = ai.Tool(draw, args_validator=check, timeout=2), []
    text, image = await call(source, {"deps": "ada"}, files, size="2")
    assert (text.text, image.data, json.loads(files[0].data)) == ("ada", PNG, {"size": 2})
    assert tool(source).timeout == 2
    with pytest.raises(ValueError, match="size"):
        await call(source, size=0)
    with pytest.raises(ToolError, match="unlucky"):
        await call(source, {"deps": "ada"}, size=13)
    with pytest.raises(ToolError, match="is no str"):
        await call(source, size=1)
    assert not await tool(source, enabled=lambda ctx: False).is_enabled(RunContext())


async def test_langchain_tools_run(rig):
    from langchain_core import tools as lc
    from langchain_core.runnables import RunnableConfig

    @lc.tool(response_format="content_and_artifact")
    def orders(
        limit: int,
        user_id: Annotated[str, lc.InjectedToolArg],
        call_id: Annotated[str, lc.InjectedToolCallId],
        config: RunnableConfig,
    ):
        """List orders."""
        return f"{limit} of {user_id}, {config['configurable']['role']}, {call_id}", {"rows": [1]}

    @lc.tool
    async def fail() -> str:
        """Fail."""
        raise lc.ToolException("out of stock")

    @lc.tool(return_direct=True)
    async def finish() -> str:
        """Finish."""
        return "All done."

    calls = [("orders", {"limit": 2}, "c7"), ("orders", {"limit": 2, "user_id": "eve"})]
    handle = await rig.serve(calling(*calls, "fail", "finish"), agent(orders, fail, finish))
    response = await handle.run("Go", context=CONTEXT)
    listed, forged, failed, _ = results_in(response)
    assert listed == "2 of ada, clerk, c7"
    assert "no parameter 'user_id'" in forged and failed.endswith("out of stock")
    assert response.answer == "All done." and len(rig.provider.requests) == 1
    assert [json.loads(file.data) for file in response.files] == [{"rows": [1]}]
    assert list(offered(rig)["orders"]["parameters"]["properties"]) == ["limit"]
    with pytest.raises(ToolError, match="context lacks"):
        await call(orders, {}, limit=1)
    with pytest.raises(TypeError, match="'user_id' is filled by another framework"):
        tool(orders.func)
    assert list(Agent("one", model=MODEL, tools=orders).offered) == ["orders"]


async def test_every_form_of_langchain_tool_hides_what_is_injected():
    from langchain_core import tools as lc

    def whose(n: int, user_id: Annotated[str, lc.InjectedToolArg]):
        return f"{n} {user_id}"

    class Open(BaseModel):
        n: int
        user_id: str

    class Subclass(lc.BaseTool):
        name: str = "whose"
        description: str = "d"

        def _run(self, n: int, user_id: Annotated[str, lc.InjectedToolArg]):
            return whose(n, user_id)

    schemas = (None, Open, Open.model_json_schema(), {"properties": {"n": {"type": "integer"}}})
    sources = [lc.StructuredTool.from_function(whose, None, "w", "d", False, s) for s in schemas]
    for source in (*sources, Subclass()):
        assert "user_id" not in json.dumps(tool(source).spec.parameters)
        assert await call(source, n=1) == "1 ada"
        with pytest.raises(ValueError, match="no parameter 'user_id'"):
            await call(source, n=1, user_id="eve")


async def test_langchain_handlers_and_results():
    from langchain_core import tools as lc

    @lc.tool
    def draw(size: int):
        """Draw."""
        if not size:
            raise lc.ToolException("raw")
        return [{"type": "image", "base64": "AAAA", "mime_type": "image/png"}]

    draw.handle_tool_error, draw.handle_validation_error = "handled", "give a number"
    assert [item.media_type for item in await call(draw, size=1)] == ["image/png"]
    for size, message in ((0, "handled"), ("x", "give a number")):
        with pytest.raises(ToolError, match=message):
            await call(draw, size=size)
    assert await call(lc.Tool("shout", str.upper, "Shout."), __arg1="a") == "A"


def test_what_cannot_be_honoured_is_refused_by_name():
    import pydantic_ai as ai
    from langchain_core import tools as lc
    from pydantic_ai.ext.langchain import tool_from_langchain

    import agents

    class InjectedStore(lc.InjectedToolArg):
        pass

    class Inner(BaseModel):
        owner: Annotated[str, lc.InjectedToolArg]

    def plain():
        """Do nothing."""

    def stored(store: Annotated[dict, InjectedStore()]):
        """Use a store."""

    def nested(inner: list[Inner]):
        """Take a class."""

    def connected(ctx: ai.RunContext[Connected]): ...

    def wrapped(ctx: agents.RunContextWrapper[Connected]): ...

    def marked(user_id: Annotated[str, lc.InjectedToolArg]):
        """Take a user."""

    def locked(lock: Annotated[asyncio.Lock, lc.InjectedToolArg]):
        """Take a lock."""

    # This stands for a release of the SDK that has renamed what the adapter reads.
    renamed = agents.function_tool(plain, needs_approval=lambda *_: False)
    renamed.__class__ = type(
        "Renamed", (agents.FunctionTool,), {"needs_approval": property(lambda self: self.approval)}
    )
    guard = agents.tool_input_guardrail(lambda data: None)
    refused = [
        (agents.function_tool(plain, tool_input_guardrails=[guard]), "tool_input_guardrails"),
        (agents.function_tool(wrapped), "Connected can't be made"),
        (agents.WebSearchTool(), "WebSearchTool"),
        (agents.Agent(name="other").as_tool("other", "d"), "as_tool"),
        (ai.FunctionToolset([plain]), "FunctionToolset"),
        (ai.WebSearchTool(), "WebSearchTool"),
        (ai.Tool(connected), "Connected can't be made"),
        (ai.Tool(plain, sequential=True), "sequential"),
        (ai.Tool(plain, max_retries=2), "max_retries"),
        (renamed, "this release of the OpenAI Agents SDK"),
        (agents.function_tool(marked), "doesn't fill the parameter 'user_id'"),
        (ai.Tool(marked), "doesn't fill the parameter 'user_id'"),
        (tool_from_langchain(lc.tool(marked)), "tool_from_langchain"),
        (lc.tool(locked), "'lock' can't be made"),
        (lc.tool(stored), "InjectedStore"),
        (lc.tool(nested), "inner.owner"),
        (connected, "filled by another framework"),
        (wrapped, "filled by another framework"),
    ]
    for source, cause in refused:
        with pytest.raises((TypeError, ValueError), match=cause):
            agent(source)


def test_no_framework_is_imported_for_ordinary_tools():
    program = """
import sys, perdure, perdure.tools, perdure.worker
Own = type("Own", (), {"__module__": "agents.tool", "__call__": lambda self: 1})
perdure.Agent("a", model="openai:x", tools=[Own()])
assert not {"a2a", "agents", "langchain_core", "pydantic_ai"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
