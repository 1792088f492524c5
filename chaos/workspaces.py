"""The kinds of run that change files and `ctx.state`, and are forked or reset."""

from dataclasses import replace
from random import Random

from chaos import kinds
from chaos.plan import LOG, Plan
from chaos.users import HELD_TOOL, Users
from perdure import PerdureError

WRITERS = ("shell", "scribble", "tally", "tally", "charge")


def _building(run: Plan, random: Random, rounds: int, *last: list[str]) -> Plan:
    """The run as the builder's. Each round has several calls that depend on their order."""
    calls = [random.sample(WRITERS, random.randint(3, 5)) for _ in range(rounds)]
    return replace(run, rounds=[*calls, *last], agent="builder")


async def _note_files(users: Users, run: Plan) -> None:
    try:
        text = await users.insist(lambda: users.handle(run, run.late).workspace.read(LOG))
    except PerdureError as error:
        if error.kind != "not_found":
            raise
        text = b""  # A message can interrupt every call.
    users.record("files", run=run.name, lines=text.decode().split())


class ForkedWorkspace(kinds.Forked):
    """A run with files and state, and a fork that goes on with those of its step."""

    kind = "forked workspace"
    needs_upgrade = True

    def plan(self, run: Plan) -> list[Plan]:
        source, fork = super().plan(run)
        return [_building(source, self.random, 2), _building(fork, self.random, 1)]

    async def play(self, users: Users) -> None:
        await super().play(users)
        for run in self.plans:
            await _note_files(users, run)


class ResetWorkspace(kinds.Reset):
    """A run with files and state, which a reset must wind back with the transcript."""

    kind = "reset workspace"

    def plan(self, run: Plan) -> list[Plan]:
        return [_building(run, self.random, 2, [HELD_TOOL])]

    async def play(self, users: Users) -> None:
        await super().play(users)
        await _note_files(users, self.plans[0])
