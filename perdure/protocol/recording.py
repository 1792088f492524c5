"""A run in a form that can be replayed, and the report of a replay."""

from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.protocol.messages import Message
from perdure.protocol.requests import RunRequest
from perdure.protocol.usage import Costed, Usage
from perdure.protocol.values import SPARSE, Name, Wire

Subject = Literal[
    "instructions", "tools", "options", "output_schema", "messages", "agent", "calls", "answer"
]
"""What a replay compares. The first five are parts of the model's request."""


class RecordedStep(Costed):
    """The model's `answer`, and the `messages` that the transcript had gained before it.

    A run's last step has no answer if its model call brought none. `request` has the parts of the
    model's request that differ from those of the latest step that has a request. It is None if the
    step's request is unknown.
    """

    step: int
    messages: list[Message] = Field(default_factory=list)
    request: dict[Subject, Any] | None = None
    answer: Message | None = None
    model: str | None = None
    usage: Usage | None = None


class Recording(Wire):
    """One run, with the `history` that it inherited from its session or from a fork's source.

    `trailing` has the messages after the last step, with which no model was called. This is the
    format of the file that `perdure export` writes. `callers` are the agents that led to it as a
    sub-agent, whose guards cover it.
    """

    format: Literal[1]
    id: str
    settings: RunRequest
    history: list[Message] = Field(default_factory=list)
    steps: Annotated[list[RecordedStep], Field(min_length=1)]
    trailing: Annotated[list[Message], SPARSE] = Field(default_factory=list)
    callers: Annotated[dict[str, bool], SPARSE] = Field(default_factory=dict)


class ReplayRequest(Wire):
    """Asks a worker to replay one run of the conversation `id`, perhaps with another `model`."""

    id: str
    response_id: str
    model: Name | None = None


class Difference(Wire):
    """Where a replay departs from the record. Long values are cut to the part that differs."""

    step: int
    subject: Subject | Literal["failure"]
    recorded: str
    replayed: str

    def __str__(self) -> str:
        return (
            f"step {self.step} differs in its {self.subject}\n"
            f"  recorded: {self.recorded}\n"
            f"  replayed: {self.replayed}"
        )


class Spending(Costed):
    """What some steps took. `cost` is None unless it is known for all, and `known_cost` is not."""

    steps: int = 0
    models: list[str] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    cost: float | None = 0

    def add(
        self, usage: Usage | None, cost: float | None, model: str | None = None, known: float = 0
    ) -> None:
        if model and model not in self.models:
            self.models.append(model)
        self.known_cost += cost or known
        self.usage += usage or Usage()
        self.cost = None if self.cost is None or cost is None else self.cost + cost


class ReplayReport(Wire):
    """The first `difference`, if any, and what the same steps took in the record and the replay.

    `whole_run` counts the recorded steps that the replay didn't reach too. `changed` lists the
    parts of the model's requests that are not as they were recorded.
    """

    difference: Difference | None = None
    recorded: Spending = Field(default_factory=Spending)
    replayed: Spending = Field(default_factory=Spending)
    whole_run: Spending = Field(default_factory=Spending)
    changed: list[Subject] = Field(default_factory=list)
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)
