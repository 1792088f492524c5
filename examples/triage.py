"""A job that runs a test suite, looks into each failure, waits for CI, and returns a report."""

import asyncio
import os
import signal
from contextlib import suppress
from datetime import timedelta
from subprocess import DEVNULL, PIPE, STDOUT
from urllib.parse import quote

from pydantic import BaseModel

from perdure import Agent, Content, ToolContext, tool
from perdure.tools import ask_user

# The model's text arrives as "$1", so the shell never parses it. Don't format it into the command.
TEST_COMMAND = 'python -u -m pytest --capture=no --tb=short -vv -k="$1"'
GATEWAY = "http://localhost:8000"


@tool(retry_safe=True, timeout=timedelta(hours=1), max_result=20_000)
async def run_tests(keyword: str, ctx: ToolContext) -> str:
    """Run the tests whose names match a keyword expression, and return the log."""
    command = ("sh", "-c", TEST_COMMAND, "sh", keyword)
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, start_new_session=True, limit=2**24
    )
    assert process.stdout
    log = []
    try:
        async for raw in process.stdout:
            line = raw.decode(errors="replace").rstrip()
            log.append(line)
            await ctx.emit(line[:1000])
        return "\n".join([*log, f"The exit status is {await process.wait()}."])
    finally:
        # A cancel or the timeout must also stop whatever the shell has started.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


class Build(BaseModel):
    """What CI's webhook must send. Any other answer is refused, and the call goes on waiting."""

    passed: bool
    url: str


@tool(external=True, retry_safe=True, timeout=timedelta(days=1))
async def check_ci(branch: str, ctx: ToolContext) -> Build:
    """Wait for CI's build of a branch."""
    # Start your build here, and give it this address and id for its webhook.
    url = f"{GATEWAY}/runs/{quote(ctx.run_id, safe='')}/respond"
    await ctx.emit({"branch": branch, "url": url, "call_id": ctx.call_id})


@tool(retry_safe=True)
def hand_in(report: str, ctx: ToolContext) -> str:
    """Give the user the report, which is in Markdown."""
    ctx.attach(Content.from_data(report.encode(), "text/markdown", name="triage.md"))
    return "The user has the report."


analyst = Agent(
    "analyst",
    model="openai:gpt-5.4-mini",
    description="Names the likely cause of one failure. Give it the test's lines from the log.",
    instructions="Name the likely cause of this test failure in one sentence.",
)

triage = Agent(
    "triage",
    model="openai:gpt-5.4",
    instructions=(
        "Run the tests. If any fail, ask the user which branch to compare with, and check CI for "
        "it. Search the log for FAILED, and hand every failure to an analyst, all at once. "
        "Then hand in a report with CI's verdict and the cause of each failure."
    ),
    tools=[run_tests, ask_user, check_ci, analyst.as_tool(max_concurrency=20), hand_in],
    # The analysts draw on this budget as they need it.
    limits={"max_steps": 500, "max_cost": 5},
)
