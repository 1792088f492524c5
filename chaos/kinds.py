"""The kinds of run, and how a seed mixes them.

To cover a new feature, add a subclass of `Story` and list it in `KINDS`. If it makes a promise of
its own, record what the users did and add a function to `CHECKS` in checker.py.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from chaos.plan import SECRET, Plan, plan_round, plan_run
from chaos.users import HELD_TOOL, Users

EARLY_SHARE = 0.15
"""The part of the stories that begins before the upgrade is due."""
ENDLESS = [[HELD_TOOL]] * 20
"""Rounds that keep a run from completing, however many of its messages interrupt one."""


class Story:
    """An ordinary run. Each subclass plans other runs, or has its users do other things."""

    kind = "ordinary"
    needs_upgrade = False
    """Whether the first release is known to get it wrong."""

    def __init__(self, name: str, random: Random) -> None:
        self.random = random
        self.plans = self.plan(plan_run(name, random))

    def plan(self, run: Plan) -> list[Plan]:
        return [replace(run, rounds=[]) if self.random.random() < 0.2 else run]

    async def play(self, users: Users) -> None:
        await users.start(self.plans[0])
        await users.attend(self.plans[0])

    async def _some_time(self, users: Users, run: Plan) -> None:
        """Wait until a run that can't complete is in a model call, in a tool, or held."""
        if self.random.random() < 0.3:
            await users.await_approval(run)
        else:
            await users.await_model(run, calls=self.random.choice((1, 1, 2)))
            await asyncio.sleep(self.random.uniform(0, 2))

    async def _attend_and_cancel(self, users: Users, run: Plan) -> None:
        async def cancel() -> None:
            await self._some_time(users, run)
            await users.cancel(run)

        await users.attend(run, cancel(), release=False)


class SubAgents(Story):
    """A run with one or two sub-agents, whose approvals are decided at the parent."""

    kind = "sub-agents"

    def plan(self, run: Plan) -> list[Plan]:
        beside = self.random.choice(([], [], ["charge"], ["deputy"]))
        return [replace(run, rounds=[["deputy", *beside]])]


class Delegated(Story):
    """A run whose tools are another worker's activity and workflow."""

    kind = "delegated"

    def plan(self, run: Plan) -> list[Plan]:
        first = self.random.choice(("reserve", "ship"))
        beside = self.random.choice(([], [], ["charge"], ["reserve"], ["ship"]))
        return [replace(run, rounds=[[first, *beside]])]


class Compacted(Story):
    """A run that fills its context window."""

    kind = "compacted"

    def plan(self, run: Plan) -> list[Plan]:
        rounds = [plan_round(self.random), plan_round(self.random)]
        return [replace(run, rounds=rounds, crowded=self.random.choice((0, 1)))]


class Cancelled(Story):
    """A run that only its cancel can end, so that a lost cancel shows."""

    kind = "cancelled"

    def plan(self, run: Plan) -> list[Plan]:
        first = plan_round(self.random, {"charge": 4, "deputy": 2, "reserve": 1, "ship": 1})
        return [replace(run, rounds=[first, *ENDLESS])]

    async def play(self, users: Users) -> None:
        await users.start(self.plans[0])
        await self._attend_and_cancel(users, self.plans[0])


class Session(Story):
    """Three turns of one conversation. Some only answer, and the first may be cancelled."""

    kind = "session"
    queues = False

    def plan(self, run: Plan) -> list[Plan]:
        if self.random.random() < 0.3:
            run = replace(run, rounds=[*run.rounds, *ENDLESS])
        later = [plan_run(f"{run.name}-turn{number}", self.random) for number in (2, 3)]
        self.random.choice(later).rounds.clear()
        return [run, *(replace(turn, id=run.id) for turn in later)]

    async def play(self, users: Users) -> None:
        previous = None
        for turn in self.plans:
            await users.start_turn(turn, previous, queues=self.queues)
            if HELD_TOOL in turn.tools:
                await self._attend_and_cancel(users, turn)
            else:
                await users.attend(turn)
            previous = turn


class QueuedSession(Session):
    """A session whose turns go through its queue, which must start each of them once."""

    kind = "queued session"
    needs_upgrade = True
    queues = True


class Forked(Story):
    """A run that has completed, and a fork from its first step or its end."""

    kind = "fork"

    def plan(self, run: Plan) -> list[Plan]:
        fork = plan_run(f"{run.name}-fork", self.random)
        return [run, replace(fork, rounds=fork.rounds[: self.random.choice((0, 1))])]

    async def play(self, users: Users) -> None:
        source, fork = self.plans
        await super().play(users)
        await users.fork(fork, source, step=self.random.choice((1, None)), finished=[])
        await users.attend(fork)


class ForkedWhileWaiting(Story):
    """A fork of a run that has finished one call and waits for the approval of another."""

    kind = "fork of a waiting run"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        calls = self.random.sample(["charge", HELD_TOOL], 2)
        fork = plan_run(f"{run.name}-fork", self.random)
        return [replace(run, rounds=[calls], letters=[]), replace(fork, rounds=[])]

    async def play(self, users: Users) -> None:
        source, fork = self.plans
        await users.start(source)
        finished = await users.await_tool_result(source)
        await users.fork(fork, source, step=self.random.choice((1, None)), finished=[finished])
        await users.attend(fork)
        await users.attend(source)


class Reset(Story):
    """A run that is reset to one of its workflow tasks, perhaps while a sub-agent waits."""

    kind = "reset"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        first = plan_round(self.random, {"charge": 3, "deputy": 3, "ship": 1})
        return [replace(run, rounds=[first, [HELD_TOOL]])]

    async def play(self, users: Users) -> None:
        [run] = self.plans
        await users.start(run)
        await users.write(run)
        if self.random.random() < 0.5 and not run.letters:  # A message could end the wait.
            await users.await_approval(run)
        else:
            await users.await_model(run, calls=1)
            await asyncio.sleep(self.random.uniform(0, 3))
        await users.reset(run, self.random)
        await users.attend(replace(run, letters=[]))


class HandedOff(Story):
    """A run that passes to another agent, and perhaps back. Each has its own middleware."""

    kind = "handoff"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        beside = self.random.choice(([], [], ["charge"], ["refund"], ["ship"]))
        back = self.random.choice(([], [["transfer"]]))
        rounds = [["transfer", *beside], plan_round(self.random), *back]
        return [replace(run, rounds=rounds, agent="reception", suffix=SECRET)]


class Refused(Story):
    """A run whose tool returns an image, which the provider refuses in any request."""

    kind = "refused file"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        beside = self.random.choice(([], ["charge"]))
        return [replace(run, rounds=[["photograph", *beside], *run.rounds])]


class External(Story):
    """A run whose calls wait for answers from outside, and get wrong, rival and late ones too."""

    kind = "external"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        beside = self.random.choice(([], ["survey"], ["charge"], ["refund"]))
        return [replace(run, rounds=[["survey", *beside], *run.rounds], agent="manager")]


class Background(Story):
    """A run that goes on while a tool, an external call or a sub-agent works in the background."""

    kind = "background"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        first = self.random.sample(["audit", "inquire", "courier"], self.random.randint(1, 3))
        return [replace(run, rounds=[first, *run.rounds], agent="manager")]


class ReadOnly(Story):
    """A run with calls that begin inside the model's activity. Some of them outlast it."""

    kind = "read-only"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        rounds = [["glance"], *(["glance", *calls] for calls in run.rounds)]
        return [replace(run, rounds=rounds, agent="manager")]


class CancelledWithOpenCalls(Cancelled):
    """A run that is cancelled while it has external or background calls."""

    kind = "cancelled with open calls"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        first = self.random.sample(["survey", "audit", "inquire", "courier"], 2)
        return [replace(run, rounds=[first, *ENDLESS], agent="manager")]


KINDS: dict[type[Story], int] = {
    Story: 16,
    SubAgents: 2,
    Delegated: 2,
    Compacted: 1,
    Cancelled: 2,
    Session: 2,
    QueuedSession: 1,
    Forked: 1,
    ForkedWhileWaiting: 1,
    Reset: 1,
    HandedOff: 2,
    Refused: 1,
    External: 2,
    Background: 2,
    ReadOnly: 2,
    CancelledWithOpenCalls: 1,
}
"""How often each kind is in a deck. The stories are dealt from one shuffled deck after another."""


def plan_stories(seed: int, runs: int) -> list[Story]:
    """Stories with this many runs in all. Turns and forks count, and sub-agents come on top."""
    stories: list[Story] = []
    kinds = _deal(Random(seed))
    while runs:
        name, random = f"run-{len(stories)}", Random(f"{seed}/{len(stories)}")
        story = next(kinds)(name, random)
        if len(story.plans) <= runs:
            stories.append(story)
            runs -= len(story.plans)
    # One that waits for the upgrade must not hold up those that come before it.
    early = [story for story in stories if not story.needs_upgrade][: count_early(stories)]
    return early + [story for story in stories if story not in early]


def count_early(stories: list[Story]) -> int:
    return max(int(len(stories) * EARLY_SHARE), sum(not kind.needs_upgrade for kind in KINDS))


def _deal(random: Random) -> Iterator[type[Story]]:
    yield from random.sample(list(KINDS), len(KINDS))  # So that a short trial has every kind.
    deck = [kind for kind, times in KINDS.items() for _ in range(times)]
    while True:
        yield from random.sample(deck, len(deck))
