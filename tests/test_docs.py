"""Every Python block of the README and docs/ runs, on Temporal and the scripted provider.

A page's blocks share a namespace and run in order, with `await` allowed at the top level. A worker
serves each Agent defined so far, and each `async def test_...` is called. A block with the line
`<!-- compile only -->` above it is not run. Links and their anchors are checked too.
"""

import ast
import asyncio
import inspect
import json
import re
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from types import ModuleType

import pytest

from perdure import Agent, Client
from perdure.testing import Reply, ToolCall

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINKING = [*PAGES, ROOT / "examples/README.md"]
BLOCK = re.compile(r"^(<!-- compile only -->\n+)?```python\b[^\n]*\n(.*?)^```$", re.M | re.S)
STEERING = re.compile(r"\.(start|inject|send|cancel|status)\(")
"""The model waits during these statements, so that a run can't end before it has been steered."""


def statements(page):
    """Each top-level statement to run, as source and as code with the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        source = "\n" * text.count("\n", 0, block.start(2)) + block[2]
        for node in ast.parse(source, page).body:
            code = compile(ast.Module([node], []), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if not block[1]:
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
    return "Order 7 has shipped."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
async def test_the_examples_run(page, rig, monkeypatch):
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(rig.folder)
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    names, agents, served, answering = vars(module), {}, {}, asyncio.Event()

    async def script(request):
        await answering.wait()
        return reply_to(request)

    rig.provider.script = script
    async with AsyncExitStack() as clients, AsyncExitStack() as worker:
        for source, code in statements(page):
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
                clients.push_async_callback(client.close)
        answering.set()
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
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_lead_somewhere(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert [page.name for page in ROOT.glob("docs/*.md") if page.resolve() not in listed] == []
