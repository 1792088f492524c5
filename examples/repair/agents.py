"""An agent that repairs a Python project, and runs its tests in the sandbox."""

from perdure import Agent
from perdure.tools import todos
from perdure.workspace import Workspace

coder = Agent(
    "coder",
    model="openai:gpt-5.4",
    instructions=(
        "Repair the project in your workspace. Run its tests with `python3 -B -m unittest`, before "
        "and after your change. Don't edit the tests. Add a line to CHANGES.md."
    ),
    tools=[todos],
    workspace=Workspace(),
    limits={"max_steps": 40},
)
