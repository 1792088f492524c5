"""What a process loads depends on what it does."""

import ast
import asyncio
import inspect
import json
import subprocess
import sys

import pytest
import typer

import perdure
from perdure.cli import app
from support import agent

STARTS_A_RUN = """
import asyncio, sys, perdure

async def main():
    async with await perdure.connect(sys.argv[1], task_queue="unserved") as client:
        await client.agent("agent").start("Hello")

asyncio.run(main())
print(*sys.modules)
"""
ONLY_FOR_SERVING = {
    *("perdure.agents", "perdure.activities", "perdure.workflows.run", "temporalio.worker"),
    *("structlog", "rich", "jsonschema", "regex", "httpx", "httpx2", "openai", "psycopg"),
    "perdure.snapshots",
}
ONLY_AT_FIRST_USE = {
    *(f"perdure.client.{name}" for name in ("budgets", "jobs", "replays", "workspace")),
    *("perdure.staging", "perdure.protocol.recording"),
}
REPORT = """
import atexit, json, sys

@atexit.register
def report():
    def below(kind):
        return [found for child in kind.__subclasses__() for found in (child, *below(child))]

    values = sys.modules.get("perdure.protocol.values")
    types = below(values.Wire) if values else []
    unbuilt = [kind.__name__ for kind in types if not kind.__pydantic_complete__]
    print(json.dumps([list(sys.modules), len(types) - len(unbuilt), unbuilt]))
"""
COMMAND = "from perdure.cli import app; app()"
FIRST_USE_IN_A_WORKFLOW = """
from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    import perdure

@workflow.defn
class Caller:
    @workflow.run
    async def run(self) -> str:
        return (await perdure.run_agent("agent", "Hi", task_queue=workflow.info().workflow_id)).text
"""
RUNS_THAT_WORKFLOW = """
import asyncio, os, sys
from temporalio.client import Client
from temporalio.worker import Worker
from caller import Caller

async def main():
    client, queue = await Client.connect(os.environ["TEMPORAL_ADDRESS"]), sys.argv[1]
    async with Worker(client, task_queue=f"{queue}-own", workflows=[Caller]):
        assert await client.execute_workflow(Caller.run, id=queue, task_queue=f"{queue}-own") == "A"
    from perdure.workflows.run_agent import run_agent
    assert sys.modules["perdure"].run_agent is run_agent

asyncio.run(main())
"""


async def work_of(program, *arguments, **options):
    """The modules that a program loads, how many wire types it builds, and those that it leaves."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", REPORT + program, *arguments),
        stdout=asyncio.subprocess.PIPE,
        **options,
    )
    output, _ = await process.communicate()
    assert process.returncode == 0
    modules, built, unbuilt = json.loads(output.splitlines()[-1])
    return set(modules), built, unbuilt


async def test_importing_the_package_loads_nothing_else():
    modules, _, _ = await work_of("import perdure")
    ours = {name for name in modules if name.startswith(("perdure", "pydantic", "temporalio"))}
    assert ours == {"perdure"}


async def test_the_list_of_commands_loads_none_of_them():
    modules, _, _ = await work_of(COMMAND, "--help")
    assert not modules & {"temporalio", "pydantic", "perdure.cli.command"}


def test_the_list_describes_each_command_as_its_own_help_does():
    group = typer.main.get_command(app)
    group.get_help(group.context_class(group))
    for name, listed in group.commands.items():
        assert listed.help.splitlines()[0] == group.get_command(None, name).help.splitlines()[0]


@pytest.mark.slow
async def test_a_client_command_loads_no_worker_and_builds_few_schemas(rig):
    run = await (await rig.serve(["A"], agent())).start("Hi")
    await run.result()
    modules, built, _ = await work_of(COMMAND, "status", run.id, env=rig.env)
    assert not modules & (ONLY_FOR_SERVING - {"rich"})
    assert not modules & ONLY_AT_FIRST_USE
    assert 0 < built < 10


@pytest.mark.slow
async def test_a_worker_leaves_no_schema_for_a_workflow_task_to_build(rig):
    program = "from perdure.worker import PerdurePlugin; PerdurePlugin([])"
    _, built, unbuilt = await work_of(program, env=rig.env)
    assert built and not unbuilt


@pytest.mark.slow
async def test_a_name_can_have_its_first_use_in_a_sandboxed_workflow(rig):
    await rig.serve(["A"], agent())
    (rig.folder / "caller.py").write_text(FIRST_USE_IN_A_WORKFLOW)
    _, _, unbuilt = await work_of(RUNS_THAT_WORKFLOW, rig.task_queue, env=rig.env, cwd=rig.folder)
    assert not unbuilt


@pytest.mark.slow
async def test_starting_a_run_loads_nothing_that_serves_agents(temporal):
    address = temporal.client.service_client.config.target_host
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", STARTS_A_RUN, address, stdout=asyncio.subprocess.PIPE
    )
    loaded = set((await process.communicate())[0].decode().split())
    assert "perdure.client.run" in loaded
    assert not loaded & (ONLY_FOR_SERVING | ONLY_AT_FIRST_USE)


def test_every_exported_name_is_listed_and_resolves():
    assert set(perdure.__all__) <= set(dir(perdure))
    for name in perdure.__all__:
        assert getattr(perdure, name).__name__.removeprefix("perdure.") == name
    assert not hasattr(perdure, "Agnet")


def test_editors_are_told_of_every_exported_name_and_of_its_home():
    source = ast.parse(inspect.getsource(perdure))
    [block] = [node for node in source.body if isinstance(node, ast.If)]
    homes = {alias.name: line.module for line in block.body for alias in line.names}
    assert homes.keys() == set(perdure.__all__)
    for name, home in homes.items():
        assert getattr(perdure, name) is getattr(sys.modules[home], name)


@pytest.mark.parametrize(
    ("module", "missing", "extra"),
    [
        ("perdure.gateway", "starlette", "gateway"),
        ("perdure.telemetry.opentelemetry", "opentelemetry", "telemetry"),
        ("perdure.telemetry.prometheus", "prometheus_client", "telemetry"),
    ],
)
@pytest.mark.slow
def test_a_module_without_its_extra_says_what_to_install(module, missing, extra):
    program = f"import sys; sys.modules[{missing!r}] = None; import {module}"
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert failed.stderr.strip().endswith(f"pip install 'perdure[{extra}]'")
