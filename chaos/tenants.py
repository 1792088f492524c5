"""The kinds of run that put rights, guards, resends, erasure and whole answers to the test."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from temporalio.client import (
    ScheduleIntervalSpec,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
    ScheduleUpdateInput,
)

from chaos.checker.run import text_of
from chaos.kinds import ENDLESS, Session, Story
from chaos.plan import CARD, DIARY, Letter, Plan, plan_round, plan_run
from chaos.users import HELD_TOOL, PAUSE_SECONDS, POLL_SECONDS, Users
from perdure import PerdureError

GUARDED_TOOLS = {"export": 2, "wipe": 1, "pay": 3, "charge": 1}
DUE = timedelta(seconds=20)
"""How long after it was asked for an erased tenant's pending work would begin."""
NEVER = timedelta(days=1)


class Turn(Story):
    """A run that Perdure's client starts, as the first turn of a session."""

    needs_upgrade = True

    async def play(self, users: Users) -> None:
        await users.begin(self.plans[0])
        await users.attend(self.plans[0])


class SharedSession(Turn):
    """A guest writes to a session that is busy with an admin's run. Only their contexts differ."""

    kind = "shared session"

    def plan(self, run: Plan) -> list[Plan]:
        run = replace(run, agent="teller", suffix=CARD)
        admin = replace(run, role="admin", rounds=[["wipe"], [HELD_TOOL]], letters=[])
        guest = replace(admin, name=f"{run.name}-guest", role="guest")
        return [admin, replace(guest, rounds=[["wipe", "export", "charge"]])]

    async def play(self, users: Users) -> None:
        admin, guest = self.plans
        await users.begin(admin)
        await users.pin(admin)
        await users.await_model(admin, calls=self.random.choice((1, 2)))
        run = await users.submit(guest)
        if run.joined:
            users.record("joins", run=guest.name, other=admin.name)
        await users.attend(admin)
        await users.look_back(admin, guest)
        users.record("turns", run=guest.name, previous=admin.name)
        await users.await_start(guest, run)
        await users.attend(guest)


class Guarded(Turn):
    """A run whose guard must follow it into sub-agents and past a handoff."""

    kind = "guarded"

    def plan(self, run: Plan) -> list[Plan]:
        # The other calls may be refused or denied before they reach the guard.
        rounds = [["transfer"], [*plan_round(self.random, GUARDED_TOOLS), "charge"]]
        sub_agent = self.random.choice(("runner", "runner", "auditor"))
        rounds.insert(self.random.randint(0, len(rounds)), [sub_agent])
        return [replace(run, rounds=rounds, agent="teller", suffix=CARD)]


class Gated(Turn):
    """After a handoff, the new agent says what the first one's gate forbids."""

    kind = "gated"

    def plan(self, run: Plan) -> list[Plan]:
        return [replace(run, rounds=[["transfer"]], letters=[], agent="teller", ending="password")]


class CutOff(Turn):
    """The provider cuts off or filters the answer of a run, or of its sub-agent."""

    kind = "cut off"

    def plan(self, run: Plan) -> list[Plan]:
        ending = self.random.choice(("length", "content_filter"))
        if self.random.random() < 0.3:
            return [replace(run, rounds=[["deputy"]], sub_agents_ending=ending)]
        return [replace(run, letters=[], ending=ending)]


class Billed(Turn):
    """A run whose cost is read in every view. Its sub-agent's model may have no price."""

    kind = "billed"
    has_own_tenant = True

    def plan(self, run: Plan) -> list[Plan]:
        sub_agent = self.random.choice(("volunteer", "volunteer", "deputy"))
        return [replace(run, rounds=[[sub_agent]], letters=[])]

    async def play(self, users: Users) -> None:
        await super().play(users)
        [plan] = self.plans
        run = users.handle(plan, plan.late)
        [total] = await users.insist(partial(users.client.usage, labels=plan.labels))
        views: dict[str, Any] = {
            "the response": await users.insist(run.result),
            "the status": await users.insist(run.status),
            "the tenant's total": total,
        }
        for view, shown in views.items():
            users.record(
                "costs", run=plan.name, view=view, cost=shown.cost, known_cost=shown.known_cost
            )


class ReusedIds(Session):
    """A session whose provider calls each first call `call_0`, and whose users approve late."""

    kind = "reused call ids"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        rest = self.random.choice(([["refund", "charge"]], ENDLESS))
        first = replace(run, rounds=[["refund"], *rest], reuses_ids=True)
        rounds = self.random.choice(([["refund"]], [["deputy"], ["deputy"]]))
        return [first, replace(first, name=f"{run.name}-turn2", rounds=rounds, letters=[])]


class Resent(Turn):
    """A finished turn and its messages are sent again while the next turn sleeps or asks."""

    kind = "resent turn"

    def plan(self, run: Plan) -> list[Plan]:
        letter = Letter(f"{run.name}/urgent", "interrupt", self.random.random() < 0.5, 0, False)
        first = replace(run, letters=[letter, *run.letters], agent="manager")
        rounds = [[self.random.choice(("wait", "ask_user"))]]
        return [first, replace(first, name=f"{run.name}-turn2", rounds=rounds, letters=[])]

    async def play(self, users: Users) -> None:
        first, second = self.plans
        await super().play(users)
        await users.note_ending("resends", first, await users.submit(first))
        await users.look_back(first)
        users.record("turns", run=second.name, previous=first.name)
        await users.begin(second)
        await users.await_model(second, calls=1)
        run = users.handle(second)
        while (await users.insist(run.status)).state not in ("sleeping", "waiting"):
            await asyncio.sleep(PAUSE_SECONDS)
        resent = [await users.submit(plan) for plan in self.plans]
        letters = [letter for letter in first.letters if letter.id in users.accepted]
        await users.write(replace(first, letters=letters))
        await asyncio.sleep(POLL_SECONDS)  # A resend that ends the wait needs time to show.
        users.record("releases", run=second.name)
        await users.attend(second, self._release(users, second))
        for plan, run in zip(self.plans, resent, strict=True):
            await users.note_ending("resends", plan, run)

    async def _release(self, users: Users, plan: Plan) -> None:
        if "wait" in plan.tools:
            letter = Letter(f"{plan.name}/alarm", "interrupt", False, 0, False)
            await users.write(replace(plan, letters=[letter]))
        while calls := (await users.insist(users.handle(plan).status)).pending_calls:
            await users.respond(plan, calls[0].call_id, f"answer {uuid.uuid4().hex}")
            await asyncio.sleep(POLL_SECONDS)


class Scheduled(Turn):
    """A turn that a schedule or a delay starts, with the rights of the caller who asked for it."""

    kind = "scheduled"

    def plan(self, run: Plan) -> list[Plan]:
        rounds = [plan_round(self.random, GUARDED_TOOLS), [HELD_TOOL]]
        return [replace(run, rounds=rounds, agent="teller")]

    async def play(self, users: Users) -> None:
        [plan] = self.plans
        if self.random.random() < 0.3:
            await users.submit(plan, delay=timedelta(seconds=3))
        else:
            await _schedule(users, plan, plan.name, datetime.now(UTC) + NEVER, session=plan.id)
            handle = users.client.temporal.get_schedule_handle(plan.id)
            await users.insist(partial(handle.update, _tick_once))
        await users.await_model(plan, calls=1)
        users.latest[plan.id] = plan
        await users.attend(plan)


class Erased(Turn):
    """A tenant is erased, with a session, a sub-agent, a fork, delayed runs and a schedule."""

    kind = "erased"
    has_own_tenant = True

    def plan(self, run: Plan) -> list[Plan]:
        id = f"{run.name}-erased"
        chat = replace(run, id=id, rounds=[["deputy", "charge"]], tenant=self.tenant)
        self.pending = [
            replace(chat, name=f"{run.name}-{what}", id=f"{id}-{what}", rounds=[])
            for what in ("delayed", "turn", "ticks")
        ]
        fork = plan_run(f"{run.name}-fork", self.random)
        return [chat, replace(fork, id=f"{id}-fork", rounds=[])]

    async def play(self, users: Users) -> None:
        chat, fork = self.plans
        await super().play(users)
        await users.fork(fork, chat, step=None, finished=[])
        await users.attend(fork)
        users.erased[self.tenant] = [chat.id]
        for plan in self.plans:
            await users.look_back(users.latest.pop(plan.id))
        for each in await users.insist(partial(users.client.conversations, labels=chat.labels)):
            if each.parent:
                messages = await users.transcript(each.id)
                users.record("transcripts", run=text_of(messages[0]), messages=messages)
                users.erased[self.tenant].append(each.id)
        await self._leave_work_pending(users, chat)
        await self._erase(users, chat)
        users.record("erasures", run=chat.name, pending=[plan.name for plan in self.pending])
        await asyncio.sleep(DUE.total_seconds() + POLL_SECONDS)
        await self._try_to_read(users, chat)

    async def _leave_work_pending(self, users: Users, chat: Plan) -> None:
        delayed, turn, ticks = self.pending
        diary = DIARY.format(self.tenant)
        start = users.client.agent(chat.agent).start
        large = f"{diary} " * 20_000  # So large that the client uploads it to the store.
        await _is_refused(
            users, partial(start, large, id=delayed.id, delay=DUE, **delayed.settings)
        )
        await users.submit(replace(turn, id=self.random.choice((chat.id, turn.id))), delay=DUE)
        session = self.random.choice(({}, {"session": ticks.id}))
        await _schedule(users, ticks, diary, datetime.now(UTC) + DUE, **session)

    async def _erase(self, users: Users, chat: Plan) -> None:
        """After an outage the pending work may be running, and the erasure must wait for it."""
        while await _is_refused(users, partial(users.client.delete, labels=chat.labels)):
            await asyncio.sleep(PAUSE_SECONDS)

    async def _try_to_read(self, users: Users, chat: Plan) -> None:
        found: list[object] = []
        found += await users.insist(partial(users.client.conversations, labels=chat.labels))
        for plan in self.plans:
            for read in (users.handle(plan).result, users.handle(plan).transcript):
                with suppress(PerdureError):
                    if answer := await users.insist(read):
                        found.append(answer)
        if found:
            where = repr(found)[:200]
            users.record("traces", run=chat.name, mark="diary", place="the client", where=where)


async def _schedule(users: Users, plan: Plan, input: str, first: datetime, **more: Any) -> None:
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(DUE / 2)], start_at=first)
    schedule = users.client.agent(plan.agent).schedule
    await _is_refused(users, partial(schedule, plan.id, input, spec=spec, **plan.settings, **more))


def _tick_once(current: ScheduleUpdateInput) -> ScheduleUpdate | None:
    """A pause would not do: if Temporal crashes at a tick, it can start the next one beside it."""
    schedule = current.description.schedule
    if schedule.state.limited_actions:
        return None
    schedule.spec.start_at = None
    schedule.state = ScheduleState(limited_actions=True, remaining_actions=1)
    return ScheduleUpdate(schedule)


async def _is_refused(users: Users, action: Callable[[], Awaitable[object]]) -> bool:
    """Do it, and say whether the answer was `already_running`, as it is after a lost reply."""
    try:
        await users.insist(action)
    except PerdureError as error:
        if error.kind != "already_running":
            raise
        return True
    return False
