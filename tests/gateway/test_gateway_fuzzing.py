"""Requests made from the OpenAPI document never get a 5xx. FUZZ_EXAMPLES makes the run longer."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, STDOUT

import pytest

from perdure.gateway.overrides import OVERRIDES
from support import kill

pytestmark = pytest.mark.slow

# Half of the requests name a real agent and run, or few would get past the lookup.
CONFIG = """
[dictionaries.agents]
values = ["agent"]
[dictionaries.runs]
values = ["{run}"]
[parameters]
"path.id" = {{ dictionary = "runs", probability = 0.5 }}
"path.name" = {{ dictionary = "agents", probability = 0.5 }}
"body.agent" = {{ dictionary = "agents", probability = 0.5 }}
"""


async def test_schemathesis_finds_no_server_error(rig, gateway):
    run = await (await rig.serve(lambda request: "Hello")).start("Hi")
    await run.result()
    # Options are still parsed, but must not name a model other than the scripted one.
    http = await gateway(allow_overrides=set(OVERRIDES) - {"options"}, authorize=lambda *_: True)
    (rig.folder / "schemathesis.toml").write_text(CONFIG.format(run=run.id))
    fuzzer = await asyncio.create_subprocess_exec(
        *(
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            str(http.base_url.join("/openapi.json")),
        ),
        "--checks=not_a_server_error,status_code_conformance,response_schema_conformance",
        *("--phases=fuzzing", "--seed=1", "--suppress-health-check=all", "--no-shrink"),
        f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 15)}",
        cwd=rig.folder,
        stdout=PIPE,
        stderr=STDOUT,
    )
    try:
        report = (await fuzzer.communicate())[0].decode()
    finally:
        await kill(fuzzer)
    print(report)
    assert fuzzer.returncode == 0 and "passed" in report
