"""A run in a form that can be replayed, and the report of a replay."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from perdure.protocol.messages import Message
from perdure.protocol.requests import RunRequest
from perdure.protocol.usage import Costed, Limits, Usage
from perdure.protocol.values import SPARSE, Name, Wire

Subject = Literal[
    "instructions",
    "tools",
    "options",
    "output_schema",
    "messages",
    "agent",
    "calls",
    "answer",
    "hooks",
    "sub_agents",
]
"""What a replay compares. The first five are parts of the model's request."""


class RecordedStep(Costed):
    """The model's `answer`, and the `messages` that the transcript had gained before it.

    A run's last step has no answer if its model call brought none, and then perhaps the kind of its
    `error`. `request` has the parts of the model's request that differ from those of the latest
    step that has a request. It is None if the step's request is unknown.
    """

    step: int
    messages: list[Message] = Field(default_factory=list)
    request: dict[Subject, Any] | None = None
    answer: Message | None = None
    model: str | None = None
    usage: Usage | None = None
    agent: str | None = None
    error: str | None = None
    sub_agents: Annotated[list["Recording"], SPARSE] = Field(default_factory=list)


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
    names_hooks: Annotated[bool, SPARSE] = False
    """Whether its messages are marked with the hooks that they have passed."""
    is_unfinished: Annotated[bool, SPARSE] = False
    hidden: dict[str, set[str]] = Field(default_factory=dict, exclude=True)
    """For each agent, the words and phrases that hooks kept from its model."""

    def all_steps(self) -> Iterator[RecordedStep]:
        for step in self.steps:
            yield step
            for sub_agent in step.sub_agents:
                yield from sub_agent.all_steps()

    def final_answer(self, start: RecordedStep) -> Message | None:
        """The first answer without calls, from this step on."""
        answers = (step.answer for step in self.steps if step.step >= start.step)
        return next((answer for answer in answers if answer and not answer.calls), None)


class ReplayRequest(Wire):
    """Asks a worker to replay one run of the conversation `id`, perhaps with another `model`."""

    id: str
    response_id: str
    model: Name | None = None


class ReplaySettings(Wire):
    """What all replays of a job share. It travels as their runs' context."""

    model: Name | None = None
    judge: Name | None = None
    limits: Limits = Field(default_factory=Limits)


class Answers(Wire):
    """The two answers to the latest input, whole. None stands for a run that gave none."""

    question: str = ""
    recorded: str | None = None
    replayed: str | None = None


class Difference(Wire):
    """Where a replay departs from the record. Long values are cut to the part that differs.

    If it `is_unknown`, it is a place where the replay can't tell, for the `reason` given. One of
    words alone has the `answers`, and perhaps a judge's `reason`. `step` is one of the
    `sub_agent`'s, if that is named.
    """

    step: int
    subject: Subject | Literal["failure"]
    recorded: str
    replayed: str
    sub_agent: str | None = None
    is_unknown: Annotated[bool, SPARSE] = False
    reason: str | None = None
    answers: Answers | None = None

    @staticmethod
    def unknown(step: int, subject: Subject, reason: str) -> "Difference":
        return Difference(step=step, subject=subject, recorded="", replayed="").undecided(reason)

    def undecided(self, reason: str) -> "Difference":
        return self.model_copy(update={"is_unknown": True, "reason": reason})

    @property
    def place(self) -> str:
        step = f"step {self.step}" if self.step else "the run"
        return f"{step} of the sub-agent {self.sub_agent}" if self.sub_agent else step

    def __str__(self) -> str:
        if self.is_unknown:
            return f"{self.place} can't be checked: {self.reason}"
        return (
            f"{self.place} differs in its {self.subject}\n"
            f"  recorded: {self.recorded}\n"
            f"  replayed: {self.replayed}"
        ) + (f"\n  judge:    {self.reason}" if self.reason else "")


class Spending(Costed):
    """What some steps took. `cost` is None unless it is known for all, and `known_cost` is not."""

    steps: int = 0
    models: list[str] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    cost: float | None = 0

    @model_validator(mode="before")
    @classmethod
    def _keep_cost_unknown(cls, data: Any) -> Any:
        """JSON leaves out a cost that is None, which must not come back as free."""
        return {"cost": None, **data} if isinstance(data, dict) and "steps" in data else data

    def add(
        self, usage: Usage | None, cost: float | None, model: str | None = None, known: float = 0
    ) -> None:
        if model and model not in self.models:
            self.models.append(model)
        self.known_cost += cost or known
        self.usage += usage or Usage()
        self.cost = None if self.cost is None or cost is None else self.cost + cost

    def add_step(self, step: RecordedStep) -> None:
        self.steps += 1
        self.add(step.usage, step.cost, step.model, step.known_cost)

    def merge(self, other: "Spending") -> None:
        self.steps += other.steps
        self.models = list(dict.fromkeys([*self.models, *other.models]))
        self.add(other.usage, other.cost, known=other.known_cost)


class ReplayReport(Wire):
    """The first `difference`, if any, and what the same steps took in the record and the replay.

    `whole_run` counts the recorded steps that the replay didn't reach too. `changed` lists the
    parts of the model's requests that are not as they were recorded. `differences` has all that
    were found, and one that is known comes first in `difference`. Sub-agents are included.
    """

    difference: Difference | None = None
    recorded: Spending = Field(default_factory=Spending)
    replayed: Spending = Field(default_factory=Spending)
    whole_run: Spending = Field(default_factory=Spending)
    changed: list[Subject] = Field(default_factory=list)
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)
    differences: Annotated[list[Difference], SPARSE] = Field(default_factory=list)
    answers: Answers | None = None
    """The replay's last answer, and the recorded one that it stands for."""

    def add(self, found: Difference) -> None:
        """Keep each difference of words, since each is judged, and the first of any other kind."""
        kinds = {(each.subject, each.is_unknown) for each in self.differences if not each.answers}
        if found.answers or (found.subject, found.is_unknown) not in kinds:
            self.keep([*self.differences, found])

    def keep(self, differences: list[Difference]) -> None:
        self.differences = differences
        self.difference = min(differences, key=lambda each: each.is_unknown, default=None)
