"""What the store has on record of a run's model calls."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from perdure.protocol.content import FunctionCallContent
from perdure.protocol.messages import Message
from perdure.protocol.usage import Costed, Usage
from perdure.protocol.values import SPARSE, Wire


class Step(Costed):
    """One model call of the run `run_id`, with all of its attempts. What is None is unknown.

    `seconds`, `usage` and `cost` add up the attempts, and leave out `sub_agents`, which has the
    steps of the sub-agents that this step called. `agent`, `version` and `model` are those of the
    last attempt. `errors` says why attempts brought no answer: an error's kind, `interrupted` or
    `worker_lost`. `message_id` names the answer. A summary is listed apart, under the number of the
    step that it made room for. Where `cost` is None, `known_cost` is the part that is known.
    """

    run_id: str
    step: int
    agent: str | None = None
    version: str | None = None
    model: str | None = None
    is_summary: Annotated[bool, SPARSE] = False
    started_at: datetime | None = None
    seconds: float | None = None
    attempts: int | None = None
    errors: Annotated[list[str], SPARSE] = Field(default_factory=list)
    usage: Usage | None = None
    message_id: str | None = None
    tool_calls: list[FunctionCallContent] = Field(default_factory=list)
    sub_agents: list["Step"] = Field(default_factory=list)


def walk(steps: Iterable[Step], depth: int = 0) -> Iterator[tuple[int, Step]]:
    """Each step with its depth in the tree, followed by the steps of its sub-agents."""
    for step in steps:
        yield depth, step
        yield from walk(step.sub_agents, depth + 1)


class SentRequest(Wire):
    """A model request as JSON. Each of its `tools` has one key, `function` or `hosted`."""

    instructions: str | None = None
    messages: list[Message] = Field(default_factory=list)
    tools: list[dict[str, dict[str, Any]]] = Field(default_factory=list)
    options: dict[str, Any] = Field(default_factory=dict)
    output_schema: dict[str, Any] | None = None
