"""For `perdure worker`, which runs with its default settings."""

import os

from benchmarks import script
from perdure import Agent, tool

lookup = tool(read_only=True) if script.LIGHT_TOOLS else tool(retry_safe=True)
agent = Agent(
    "bench",
    model=f"{script.VENDOR}:{script.MODEL}",
    instructions=script.INSTRUCTIONS,
    tools=[lookup(script.lookup), tool(approval=True)(script.refund)],
    # Otherwise it sends the whole transcript at every step, like the peers.
    compaction=bool(os.environ.get("BENCH_COMPACTION")),
)

if path := os.environ.get("BENCH_COMMIT_LOG"):
    from benchmarks.workers.commits import log_commits

    log_commits(path, wakes_readers=not os.environ.get("BENCH_NO_WAKING"))
