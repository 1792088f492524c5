"""For `perdure worker`, which runs with its default settings."""

from benchmarks import script
from perdure import Agent, tool

agent = Agent(
    "bench",
    model=f"openai:{script.MODEL}",
    instructions=script.INSTRUCTIONS,
    tools=[tool(retry_safe=True)(script.lookup), tool(approval=True)(script.refund)],
    compaction=False,  # Like the peers, it sends the whole transcript at every step.
)
