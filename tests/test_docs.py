"""Every Python block of the README and docs/ runs, on Temporal and the scripted provider.

A page's blocks share a namespace and run in order, with `await` allowed at the top level. A worker
serves each Agent defined so far, and each `async def test_...` is called. A block with the line
`<!-- compile only -->` above it is not run, and a shell block is run only with `<!-- run -->`. Some
how-tos have a test of their outcome. Links and their anchors are checked too.
"""

import ast
import asyncio
import inspect
import json
import os
import re
import sys
import sysconfig
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from types import ModuleType

import httpx
import pytest
import uvicorn

import reference
from perdure import Agent, Client, RunError
from perdure.testing import Fault, Reply, ToolCall
from perdure.worker.dev_server import find_temporal
from programs import require_program
from servers import free_port
from support import eventually, kill

ROOT = Path(__file__).parent.parent
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
HOW_TO = ROOT / "docs/how-to"
LINKING = sorted({*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/README.md"), *MANUAL})
ANSWER = "Order 7 has shipped."
BLOCK = re.compile(r"^(?:<!-- ([a-z ]+) -->\n+)?```(\w*)[^\n]*\n(.*?)^```$", re.M | re.S)
STEERING = re.compile(r"\.(start|inject|send|cancel|status)\(")
"""The model waits during these statements, so that a run can't end before it has been steered."""


def statements(page):
    """Each top-level statement to run, as source and as code with the page's line numbers.

    A shell block has no code.
    """
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if block[1] == "run":
            yield block[3], None
        if block[2] != "python":
            continue
        source = "\n" * text.count("\n", 0, block.start(3)) + block[3]
        for node in ast.parse(source, page).body:
            code = compile(ast.Module([node], []), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if block[1] != "compile only":
                yield ast.unparse(node), code


def example(schema, root):
    """A value that fits a JSON schema."""
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return example(schema["anyOf"][0], root)
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {name: example(field, root) for name, field in fields.items()}
        case "array":
            return [example(schema.get("items", {}), root)]
        case "integer" | "number":
            return 1
        case "boolean":
            return True
    return schema.get("const", "7")


def reply_to(request):
    """Call the first tool once, then fit the output schema if there is one, or else just answer."""
    tools = [tool for tool in request.body.get("tools", []) if tool["type"] == "function"]
    if tools and not request.tool_results:
        function = tools[0].get("function", tools[0])
        arguments = example(function["parameters"], function["parameters"])
        return Reply(calls=[ToolCall(function["name"], arguments)])
    responses_format = request.body.get("text", {}).get("format", {})
    chat_format = request.body.get("response_format", {}).get("json_schema", {})
    if schema := (responses_format or chat_format).get("schema"):
        return json.dumps(example(schema, schema))
    return ANSWER


@pytest.fixture
async def run_page(rig, monkeypatch):
    """A function that runs a page and returns its names. Its worker stays until the test ends."""
    programs = [sysconfig.get_path("scripts"), str(find_temporal().parent)]
    path = os.pathsep.join([*programs, os.environ["PATH"]])
    for name, value in {**rig.env, "PATH": path}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(rig.folder)
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    answering = asyncio.Event()

    async def script(request):
        await answering.wait()
        return reply_to(request)

    async def run_page(page):
        names, agents, served = vars(module), {}, {}
        for source, code in statements(page):
            if code is None:
                shell = await asyncio.create_subprocess_exec("sh", "-ec", source)
                resources.push_async_callback(kill, shell)
                assert await shell.wait() == 0, source
                continue
            if not code.co_flags & inspect.CO_COROUTINE:
                exec(code, names)
                agents |= {a.name: a for a in names.values() if isinstance(a, Agent)}
                continue
            if agents != served:
                await worker.aclose()
                await worker.enter_async_context(rig.worker(*agents.values()))
                served = dict(agents)
            answering.clear() if STEERING.search(source) else answering.set()
            await eval(code, names)
            for client in (value for value in names.values() if isinstance(value, Client)):
                resources.push_async_callback(client.close)
        answering.set()
        return module

    rig.provider.script = script
    async with AsyncExitStack() as resources, AsyncExitStack() as worker:
        yield run_page
        if workers := vars(module).get("workers"):  # Those that the page has started itself.
            await workers.aclose()


@pytest.mark.slow
async def test_how_to_fastapi(run_page, rig):
    page, seen = await run_page(HOW_TO / "fastapi.md"), asyncio.Event()
    script = [Reply("Withdrawn words", hold=seen, fault="cut"), ANSWER, Fault(401)]
    await rig.serve(script, page.support)
    server = uvicorn.Server(uvicorn.Config(page.app, port=free_port(), log_config=None))
    serving = asyncio.create_task(server.serve())
    url, body = f"http://127.0.0.1:{server.config.port}/tickets/70/messages", {"text": "Where?"}
    try:
        await eventually(lambda: server.started)
        async with httpx.AsyncClient(timeout=None, trust_env=False) as http:
            async with http.stream("POST", url, json=body) as response:
                async for line in response.aiter_lines():
                    if line.startswith("data:"):
                        shown = json.loads(line.removeprefix("data:"))["text"]
                    if "Withdrawn" in line:
                        seen.set()
            failed = await http.post(url, json=body)
    finally:
        server.should_exit = True
        await serving
    assert shown == ANSWER
    assert 'event: error\ndata: {"kind": "auth"}' in failed.text


async def test_how_to_retrieval(run_page, rig, capsys):
    page = await run_page(HOW_TO / "retrieval.md")
    [found] = json.loads(rig.provider.requests[-1].tool_results[0])
    assert found["source"] == "shipping.md"
    assert ANSWER in capsys.readouterr().out
    assert page.search('"NOT* (') == page.search("?") == []


@pytest.mark.slow
async def test_how_to_tenants(run_page, rig, capsys):
    await run_page(HOW_TO / "tenants.md")
    keys = [request.headers["authorization"] for request in rig.provider.requests]
    assert keys == ["Bearer key-of-acme", "Bearer key-of-zeta"]
    output = capsys.readouterr().out
    assert output.count(ANSWER) == 2
    assert re.search(r"acme 0\.\d+\nzeta 0\.\d+", output)


async def test_how_to_schedules(run_page, rig, capsys):
    await run_page(HOW_TO / "schedules.md")
    await rig.temporal.get_schedule_handle("late-orders").delete()
    assert json.loads(rig.provider.requests[-1].tool_results[0]) == [7, 12]
    assert ANSWER in capsys.readouterr().out


async def test_how_to_moving_in(run_page, rig, capsys):
    await run_page(HOW_TO / "moving-in.md")
    asked = [(request.user_texts, request.tool_results) for request in rig.provider.requests]
    assert asked == [(["Where is order 5?", "When will it arrive?"], ["Shipped"])] * 2
    assert capsys.readouterr().out.count(ANSWER) == 2


@pytest.mark.slow
async def test_how_to_jobs(run_page, rig, capsys):
    await run_page(HOW_TO / "jobs.md")
    assert capsys.readouterr().out.count(ANSWER) == 2
    assert (rig.folder / "totals.csv").read_text("utf-8").count(ANSWER) == 2


async def test_how_to_nexus(run_page):
    assert (await run_page(HOW_TO / "nexus.md")).answer == ANSWER


@pytest.mark.slow
async def test_how_to_worker_versioning(run_page, rig):
    page = await run_page(HOW_TO / "worker-versioning.md")

    async def a_new_run_goes_to_the_new_build():
        await page.client.agent("support").run("Hello")
        return rig.provider.requests[-1].instructions == "Be warm."

    rig.provider.script = lambda request: ANSWER
    await eventually(a_new_run_goes_to_the_new_build)


@pytest.mark.slow
async def test_how_to_mcp_server(run_page, rig, capsys):
    page, requests = await run_page(HOW_TO / "mcp-server.md"), rig.provider.requests
    assert ANSWER in capsys.readouterr().out
    assert (page.first.content, len(requests)) == (page.again.content, 1)

    hold = asyncio.Event()
    rig.provider.script = lambda request: Reply(f"Heard {request.user_texts}", hold=hold)
    async with page.mcp.Client(page.server) as caller:

        def ask(question, **more):
            call = caller.call_tool("ask_support", {"question": question, **more})
            return asyncio.create_task(call)

        abandoned = ask("Never mind", request_id="1")
        await eventually(lambda: len(requests) == 2)
        run = rig.client.get_run((await rig.client.conversations())[0].id)
        abandoned.cancel()
        with pytest.raises(RunError) as ended:
            await run.result()
        assert ended.value.kind == "cancelled"
        refused = await ask("Never mind", request_id="1")
        assert (refused.is_error, "cancelled" in refused.content[0].text) == (True, True)

        calls = [ask("A", request_id="1"), ask("A", request_id="1"), ask("A")]
        await eventually(lambda: len(requests) == 4)
        hold.set()
        assert [(await call).content[0].text for call in calls] == ["Heard ['A']"] * 3
        assert len(requests) == 4


@pytest.mark.slow
async def test_how_to_memory(run_page, rig):
    page = await run_page(HOW_TO / "memory.md")
    heading = "Notes from my earlier conversations:"
    # The model saves the note "7" in each conversation, which doesn't change that one's prefix.
    assert [request.user_texts for request in rig.provider.requests] == [
        *[["I wear size 7."]] * 2,
        *[[f"{heading}\n- 7", "Find me boots."]] * 2,
    ]

    async def shown(session, user):
        await page.agent.run("Hello", session=session, labels={"user": user})
        return rig.provider.requests[-1].user_texts[0]

    rig.provider.script = lambda request: ANSWER
    assert await shown("friday", "u-17") == f"{heading}\n- 7"
    assert await shown("saturday", "u-17") == f"{heading}\n- 7\n- 7"
    assert await shown("another", "u-18") == "Hello"
    await page.client.delete(labels={"user": "u-17"}, histories=False)
    assert [each.id for each in await page.client.conversations()] == ["another"]
    assert await shown("sunday", "u-17") == "Hello"


def has_its_own_test(page):
    return page.parent == HOW_TO and f"test_how_to_{page.stem.replace('-', '_')}" in globals()


def path_of(page):
    return str(page.relative_to(ROOT))


OTHER_PAGES = [
    page
    for page in [ROOT / "README.md", *MANUAL]
    if "```python" in page.read_text(encoding="utf-8") and not has_its_own_test(page)
]


@pytest.mark.parametrize("page", OTHER_PAGES, ids=path_of)
async def test_the_examples_run(page, run_page):
    if "workspace=Workspace(" in page.read_text(encoding="utf-8"):
        require_program("bwrap")
    names = vars(await run_page(page))
    for test in [value for name, value in names.items() if name.startswith("test_")]:
        await test()


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def links(page):
    """Each relative link, as the file that it leads to and its anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"<!--.*?-->", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path if path else page).resolve(), anchor


def anchors(page):
    """As GitHub makes them from headings, with a number after one that is repeated."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    names = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {*names, *(f"{name}-{n}" for name, count in names.items() for n in range(1, count))}


@pytest.mark.parametrize("page", LINKING, ids=path_of)
def test_links_and_anchors_lead_somewhere(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.resolve(), *(file for file, _ in links(index))}
    assert [path_of(page) for page in MANUAL if page.resolve() not in listed] == []


@pytest.mark.slow
def test_the_api_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "run `make reference`"


def test_the_table_of_errors_has_every_kind_that_the_source_raises():
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("perdure/**/*.py"))
    raising = r'(?:Perdure|Run|Model|Store)Error\(\s*"(\w+)"|Failure\(\s*kind="(\w+)"'
    kinds = {"".join(found) for found in re.findall(raising, source)}
    rows = re.findall(r"^\| (`.+?) \|", prose(ROOT / "docs/reference/errors.md"), re.M)
    assert "unknown_agent" in kinds
    assert kinds - set(re.findall(r"`(\w+)`", " ".join(rows))) == set()
