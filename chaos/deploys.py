"""The kinds of run that wait while a deploy changes their agents. agents.py has the changes."""

import asyncio
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from chaos.kinds import Story
from chaos.plan import Plan
from chaos.users import HELD_TOOL, PAUSE_SECONDS, POLL_SECONDS, Users

SETTLE_SECONDS = 20
"""How long the other calls may take to begin their waits. A fault can end one before it does."""


class Caught(Story):
    """A run that waits for an approval from before the deploy until after it.

    It gets no messages, since an interrupt would be a good reason for a missing result.
    """

    needs_upgrade = True
    agent = "broker"
    rounds: Sequence[Sequence[str]] = ()
    """One of them has the held tool, and a call beside it that finishes at once."""
    fields: Mapping[str, object] = MappingProxyType({})
    """What its caller adds to the start."""
    waits = 1
    """How many decisions and answers it waits for at the deploy."""

    def plan(self, run: Plan) -> list[Plan]:
        rounds = [self.random.sample(calls, len(calls)) for calls in self.rounds]
        return [replace(run, rounds=rounds, letters=[], agent=self.agent)]

    async def play(self, users: Users) -> None:
        [run] = self.plans
        try:
            await users.start(run, **self.fields)
            await self._await_waits(users, run)
            finished = await users.await_tool_results(run, self._results_before_deploy)
            users.record("caught", run=run.name, finished=finished)
        finally:
            users.ready_for_deploy.add(run.name)
        await users.deployed.wait()
        await users.attend(run, self._answer(users, run))

    @property
    def _results_before_deploy(self) -> int:
        held = next(number for number, calls in enumerate(self.rounds) if HELD_TOOL in calls)
        return sum(map(len, self.rounds[:held])) + 1

    async def _await_waits(self, users: Users, run: Plan) -> None:
        await users.await_approval(run, HELD_TOOL)
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            status = await users.insist(users.handle(run).status)
            if len(status.pending_approvals) + len(status.pending_calls) >= self.waits:
                return
            await asyncio.sleep(PAUSE_SECONDS)

    async def _answer(self, users: Users, run: Plan) -> None:
        """Send only answers of the right type, since a tool that has changed can't judge one."""
        while run.tools & {"poll", "verify"}:
            for call in (await users.insist(users.handle(run).status)).pending_calls:
                await users.respond(run, call.call_id, f"answer {uuid.uuid4().hex}")
            await asyncio.sleep(POLL_SECONDS)


class ToolsChanged(Caught):
    """Tools are added, removed and changed in kind, while calls of them wait or have finished."""

    kind = "tools changed"
    rounds = (
        ("retire", "revoke", "poll", "verify", "settle", HELD_TOOL),
        ("retire", "track", "poll", "verify", "settle"),
    )
    waits = 5


class OptionalToolGone(Caught):
    """The optional tool that the run's caller asked for is removed."""

    kind = "optional tool gone"
    rounds = (("coupon", HELD_TOOL), ("coupon", "charge"))
    fields = MappingProxyType({"tools": ["coupon"]})


class HandoffTargetGone(Caught):
    """The agent that was handed the run is removed, while its background sub-agent waits."""

    kind = "handoff target gone"
    agent = "triage"
    rounds = (("transfer",), ("notary",), ("charge", HELD_TOOL), ("charge",))
    waits = 2


class SubAgentsGone(Caught):
    """The run loses two sub-agents that wait. No worker serves one of them for a while."""

    kind = "sub-agents gone"
    rounds = (("charge", "witness", "appraiser", HELD_TOOL), ("witness", "charge"))
    waits = 3
