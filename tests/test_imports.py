"""What a process loads depends on what it does."""

import asyncio
import sys

import pytest

import perdure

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
}


@pytest.mark.slow
async def test_starting_a_run_loads_nothing_that_serves_agents(temporal):
    address = temporal.client.service_client.config.target_host
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", STARTS_A_RUN, address, stdout=asyncio.subprocess.PIPE
    )
    loaded = set((await process.communicate())[0].decode().split())
    assert "perdure.client.run" in loaded
    assert not loaded & ONLY_FOR_SERVING


def test_every_exported_name_is_listed_and_resolves():
    assert set(perdure.__all__) <= set(dir(perdure))
    for name in perdure.__all__:
        assert getattr(perdure, name).__name__.removeprefix("perdure.") == name
    assert not hasattr(perdure, "Agnet")
