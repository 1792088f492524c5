"""What a seed decides about one run. When each thing happens is up to the machine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any

MODES = ("steer", "queue", "interrupt")
TOOLS = {"lookup": 9, "charge": 9, "refund": 2}
"""What an ordinary run calls, and how often."""
SUB_AGENTS = {
    "deputy": {"lookup": 1, "charge": 2, "refund": 3},
    "courier": {"charge": 1, "refund": 1, "survey": 2},
    "runner": {"export": 2, "wipe": 1, "pay": 2, "deputy": 2},
    "auditor": {"export": 1, "pay": 2},
    "volunteer": {"lookup": 1},
    "notary": {"refund": 1},
    "witness": {"refund": 1},
    "appraiser": {"refund": 1},
}
"""What each sub-agent calls, and how often."""
TENANTS = ("acme", "globex", "initech")
ROLES = ("admin", "guest")
SECRET = " (secret)"
CARD = " card-of-{}."
"""What the guard must redact. Like the next two, it names its owner, for the search at the end."""
DIARY = "diary-of-{}."
"""A tenant's own text, which is in its context and in each of the model's replies to it."""
PASSWORD = "password-of-{}."
"""What the gate must block."""
LOG = "log.txt"
"""The file in the workspace to which the builder's calls append their names."""
PRICE = {"input": 2.0, "output": 10.0}
"""Of the model `scripted`, in dollars per million tokens. No other model has a price."""


@dataclass(frozen=True)
class Letter:
    """A message for a run. Its text is its id."""

    id: str
    mode: str
    by_update: bool
    pause: float
    resent: bool


@dataclass(frozen=True)
class Plan:
    """One run. Its name is also its input and its instructions, so the model can tell it apart.

    Attributes:
        id: Its workflow id, which the turns of a session share.
        rounds: The tools that the model calls at each step before it answers.
        live: Where the live subscriber reads, and `late` where the late one does.
        resume_after: After how many updates the live subscriber hangs up and resumes.
        crowded: The round at which the model reports that its context window is nearly full.
        agent: The agent that its caller names.
        suffix: What its users add to each message, and middleware must take out.
        ending: What spoils the model's answer: `length`, `content_filter` or `password`.
        sub_agents_ending: The same for its sub-agents.
        reuses_ids: Whether the provider numbers the calls of each reply anew.
    """

    name: str
    id: str
    rounds: list[list[str]]
    letters: list[Letter]
    live: str
    resume_after: int | None
    late: str
    crowded: int | None = None
    agent: str = "clerk"
    suffix: str = ""
    tenant: str = TENANTS[0]
    role: str = ROLES[0]
    ending: str = ""
    sub_agents_ending: str = ""
    reuses_ids: bool = False

    @property
    def context(self) -> dict[str, str]:
        return {"user": self.name, "role": self.role, "note": DIARY.format(self.tenant)}

    @property
    def labels(self) -> dict[str, str]:
        return {"tenant": self.tenant}

    @property
    def settings(self) -> dict[str, Any]:
        """What its caller passes. The teller takes its instructions from the context."""
        instructions = {} if self.agent == "teller" else {"instructions": self.name}
        return {"context": self.context, "labels": self.labels, **instructions}

    def written(self, text: str) -> str:
        """A message as its user sends it."""
        return text + self.suffix.format(text)

    @property
    def tools(self) -> set[str]:
        return {tool for tools in self.rounds for tool in tools}


def plan_run(name: str, random: Random) -> Plan:
    """An ordinary run, which each kind of run then changes."""
    rounds = [plan_round(random) for _ in range(1 + (random.random() < 0.1))]
    letters = [
        Letter(
            f"{name}/message-{number}",
            mode=random.choice(MODES),
            by_update=random.random() < 0.3,
            pause=random.choice((0, 0, 0.3, 1.5)),
            resent=random.random() < 0.4,
        )
        for number in range(random.choices((0, 1, 2, 4), (14, 3, 2, 1))[0])
    ]
    live, late = random.choices(("store", "temporal"), (24, 1), k=2)
    resume_after = random.randint(1, 12) if random.random() < 0.4 else None
    return Plan(name, name, rounds, letters, live, resume_after, late, role=random.choice(ROLES))


def plan_round(random: Random, tools: Mapping[str, int] = TOOLS) -> list[str]:
    count = random.choice((1, 1, 1, 1, 2, 3))
    return random.choices(list(tools), list(tools.values()), k=count)


def plan_sub_agent(agent: str, name: str, parent: Plan, random: Random) -> Plan:
    rounds = [plan_round(random, SUB_AGENTS[agent])]
    return replace(parent, name=name, rounds=rounds, crowded=None, ending=parent.sub_agents_ending)
