"""A research job that can take days. It pauses when it runs out of budget or quota."""

from datetime import timedelta

from perdure import Agent
from perdure.tools import wait

researcher = Agent(
    "researcher",
    model="openai:gpt-5.4-mini",
    description="Answers one question from the web. Several can work at once.",
    instructions="Search the web, and answer in under 300 words. Give a URL for each claim.",
    tools=[{"type": "web_search"}],
)

research = Agent(
    "research",
    model="openai:gpt-5.4",
    instructions=(
        "Split the topic into questions, and hand each to a researcher. Follow up on gaps and "
        "contradictions. If you are asked to track something over time, wait between rounds. "
        "End with a report that cites its sources."
    ),
    tools=[researcher, wait],
    # The researchers' steps and cost count too.
    limits={"max_steps": 200, "max_cost": 5, "max_seconds": timedelta(days=14).total_seconds()},
    on_failure="pause",
)
