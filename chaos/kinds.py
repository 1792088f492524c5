"""The kinds of run that put durability to the test. tenants.py and deploys.py have the others."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from chaos.plan import SECRET, TENANTS, Plan, plan_round, plan_run
from chaos.users import HELD_TOOL, Users

ENDLESS = [[HELD_TOOL]] * 20
"""Rounds that keep a run from completing, however many of its messages interrupt one."""


class Story:
    """An ordinary run. Each subclass plans other runs, or has its users do other things."""

    kind = "ordinary"
    needs_upgrade = False
    """Whether the release that the trial begins with is known to get it wrong."""
    has_own_tenant = False
    pending: Sequence[Plan] = ()
    """Runs that its users ask for and then erase, so that nobody attends them."""

    def __init__(self, name: str, random: Random) -> None:
        self.random = random
        self.tenant = name if self.has_own_tenant else random.choice(TENANTS)
        self.plans = [
            replace(plan, tenant=self.tenant) for plan in self.plan(plan_run(name, random))
        ]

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

    def plan(self, run: Plan) -> list[Plan]:
        calls = self.random.sample(["charge", HELD_TOOL], 2)
        fork = plan_run(f"{run.name}-fork", self.random)
        return [replace(run, rounds=[calls], letters=[]), replace(fork, rounds=[])]

    async def play(self, users: Users) -> None:
        source, fork = self.plans
        await users.start(source)
        finished = list(await users.await_tool_results(source, 1))
        await users.fork(fork, source, step=self.random.choice((1, None)), finished=finished)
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
        status = await users.insist(users.handle(run).status)
        users.record("notices", run=run.name, notices=status.notices)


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

    def plan(self, run: Plan) -> list[Plan]:
        beside = self.random.choice(([], ["charge"]))
        return [replace(run, rounds=[["photograph", *beside], *run.rounds])]


class External(Story):
    """A run whose calls wait for answers from outside, and get wrong, rival and late ones too."""

    kind = "external"

    def plan(self, run: Plan) -> list[Plan]:
        beside = self.random.choice(([], ["survey"], ["charge"], ["refund"]))
        return [replace(run, rounds=[["survey", *beside], *run.rounds], agent="manager")]


class Background(Story):
    """A run that goes on while a tool, an external call or a sub-agent works in the background."""

    kind = "background"

    def plan(self, run: Plan) -> list[Plan]:
        first = self.random.sample(["audit", "inquire", "courier"], self.random.randint(1, 3))
        return [replace(run, rounds=[first, *run.rounds], agent="manager")]


class ReadOnly(Story):
    """A run with calls that begin inside the model's activity. Some of them outlast it."""

    kind = "read-only"

    def plan(self, run: Plan) -> list[Plan]:
        rounds = [["glance"], *(["glance", *calls] for calls in run.rounds)]
        return [replace(run, rounds=rounds, agent="manager")]


class CancelledWithOpenCalls(Cancelled):
    """A run that is cancelled while it has external or background calls."""

    kind = "cancelled with open calls"

    def plan(self, run: Plan) -> list[Plan]:
        first = self.random.sample(["survey", "audit", "inquire", "courier"], 2)
        return [replace(run, rounds=[first, *ENDLESS], agent="manager")]
