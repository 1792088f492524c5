"""The stories of jobs, batches and budgets, and the provider's part in them."""

import asyncio
from collections import Counter
from functools import partial
from random import Random
from typing import Any

from chaos.model import FAILURE_RATE, PACE, REFUSALS, STREAM_FAULTS, USUAL, dollars_of
from chaos.records import Recorder
from chaos.users import PAUSE_SECONDS, Users
from perdure import Job, PerdureError, RunError
from perdure.testing import Fault, Reply, Request, ScriptedProvider, ToolCall

PREFIX = "job-"
"""How the names, the inputs and the workflow ids of all these stories begin."""
RUNS_PER_SET = 200
CALL = dollars_of(USUAL)
LIMIT = 3.5 * CALL
PADDING = " word" * 800
"""It makes an input as long as the provider says it is, since a budget estimates from that."""
HOLD_SECONDS = (0.5, 4)
"""How long the vendor works on a batch."""
MISHAP_RATE = 0.15
"""How often a batch expires, and how often the next one's creation goes wrong."""


class JobStory:
    """A job whose items call an unsafe tool. One is refused, and is retried after the job's end."""

    kind = "job"
    agent = "packer"
    size = 5
    calls_tool = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.items = [f"{name}-item{number}" for number in range(self.size)]
        self.labels = {"tenant": name}
        self.refused: set[str] = set()
        """The items that the provider refuses for now."""

    async def play(self, users: Users) -> None:
        self.refused.add(self.items[1])
        job = await self._map(users, concurrency=3)
        await users.insist(job.wait)
        self.refused.clear()
        await users.insist(job.retry_failed)
        await self._collect(users, job)

    async def _map(self, users: Users, **settings: Any) -> Job:
        """Start the job, and send it again as a caller would who has lost the reply."""
        inputs = {item: item + PADDING for item in self.items}
        start = partial(
            users.client.agent(self.agent).map, inputs, id=self.name, labels=self.labels, **settings
        )
        await users.insist(start)
        await asyncio.sleep(PAUSE_SECONDS)
        return await users.insist(start)

    async def _collect(self, users: Users, job: Job) -> None:
        """Read the results as they come. After an outage, go on from the last one."""
        cursor = 0

        async def read() -> None:
            nonlocal cursor
            async for item in job.results(after=cursor):
                cursor = item.cursor
                answer = item.response and item.response.answer
                error = item.error and item.error.kind
                users.record("items", run=self.name, item=item.key, answer=answer, error=error)

        await users.insist(read)
        status = await users.insist(job.status)
        users.record(
            "job_ends",
            run=self.name,
            state=status.state,
            completed=status.completed,
            known_cost=status.known_cost,
        )


class BatchedOnOpenAI(JobStory):
    """A job whose model calls go through OpenAI's batches, before and after the tool."""

    kind = "batched job"
    agent = "openai-packer"
    size = 4

    async def play(self, users: Users) -> None:
        await self._collect(users, await self._map(users, batch=True))


class BatchedOnAnthropic(BatchedOnOpenAI):
    """The same at a vendor whose batches have no tag by which they could be found."""

    agent = "anthropic-packer"


class CappedJob(JobStory):
    """A job that reaches its `max_cost` with all items under way, and then gets a higher one."""

    kind = "capped job"
    size = 8
    calls_tool = False

    async def play(self, users: Users) -> None:
        job = await self._map(users, limits={"max_cost": LIMIT})
        try:
            await users.insist(job.wait)
        except PerdureError as error:
            if error.kind != "paused":
                raise
        status = await users.insist(job.status)
        users.record("limits", run=self.name, limit=LIMIT, call=CALL, answers=status.completed)
        await users.insist(partial(job.resume, limits={"max_cost": 100}))
        await self._collect(users, job)


class Budgeted(JobStory):
    """Runs race for a tenant's budget. They are then deleted, and the last run comes after that."""

    kind = "budget"
    size = 9
    calls_tool = False

    async def play(self, users: Users) -> None:
        *racers, latecomer = self.items
        await users.insist(partial(users.client.budgets.set, self.labels, max_cost=LIMIT))
        answers = sum(await asyncio.gather(*(self._run(users, item) for item in racers)))
        users.record("limits", run=self.name, limit=LIMIT, call=CALL, answers=answers)
        before = await self._spend(users)
        for item in racers:
            await _delete(users, item)
        after = await self._spend(users)
        admitted = await self._run(users, latecomer)
        users.record("spends", run=self.name, before=before, after=after, admitted=admitted)
        users.record("job_ends", run=self.name)

    async def _run(self, users: Users, item: str) -> bool:
        """Return whether the run got an answer."""
        start = partial(users.client.agent(self.agent).start, item + PADDING, labels=self.labels)
        # The input's id makes it safe to send the turn again.
        run = await users.insist(partial(start, session=item, input_id=item))
        answer, error = None, None
        try:
            answer = (await users.insist(run.result)).answer
        except RunError as failure:
            error = failure.kind
        users.record("items", run=self.name, item=item, answer=answer, error=error)
        return error is None

    async def _spend(self, users: Users) -> dict[str, float]:
        budget = await users.insist(partial(users.client.budgets.get, self.labels))
        totals = await users.insist(partial(users.client.usage, labels=self.labels))
        return {
            "the budget": budget.spent if budget else 0,
            "the usage": sum(total.known_cost for total in totals),
        }


async def _delete(users: Users, id: str) -> None:
    """A conversation may be gone after a lost reply, or its run may have yet to close."""
    while True:
        try:
            await users.insist(partial(users.client.delete, id))
            return
        except PerdureError as error:
            if error.kind == "not_found":
                return
            if error.kind != "already_running":
                raise
        await asyncio.sleep(PAUSE_SECONDS)


JOB_KINDS = (JobStory, BatchedOnOpenAI, BatchedOnAnthropic, CappedJob, Budgeted)


def plan_jobs(runs: int, first: int, stories: int) -> dict[int, list[JobStory]]:
    """One story of each kind, several times, by the number of the story that they begin with."""
    sets = max(1, runs // RUNS_PER_SET)
    return {
        first + (stories - first) * set // sets: [
            kind(f"{PREFIX}{set}-{number}") for number, kind in enumerate(JOB_KINDS)
        ]
        for set in range(sets)
    }


class ItemModel:
    """Plays the model for these stories' runs, and the vendors for their batches."""

    def __init__(self, seed: int, stories: list[JobStory], record: Recorder) -> None:
        self._seed, self._record = seed, record
        self._stories = {item: story for story in stories for item in story.items}
        self._requests: Counter[str] = Counter()

    def serves(self, request: Request) -> bool:
        return request.user_texts[0].startswith(PREFIX)

    def __call__(self, request: Request) -> Reply | Fault:
        item = request.user_texts[0].split()[0]
        story, step = self._stories[item], len(request.tool_results)
        self._requests[item] += 1
        name = f"{item}_{self._requests[item]}"
        random = Random(f"{self._seed}/{name}")
        faults = ["rate_limit", "overload", *(() if request.batch else STREAM_FAULTS)]
        fault = random.choice(faults) if random.random() < FAILURE_RATE else ""
        fault = "refusal" if item in story.refused else fault
        calls = [f"{name}_0"] if story.calls_tool and not step else []
        self._record(
            "item_requests",
            run=story.name,
            item=item,
            step=step,
            batch=request.batch,
            text=f"Reply {name}",
            calls=calls,
            fault=fault,
            dollars=CALL / (2 if request.batch else 1),
        )
        return {**REFUSALS, "refusal": Fault(400)}.get(fault) or Reply(
            f"Reply {name}",
            [ToolCall("charge", {"order": call}, call) for call in calls],
            usage=USUAL,
            delay=0 if request.batch else 2 * PACE,
            fault=STREAM_FAULTS.get(fault),
        )

    async def work_on_batches(self, provider: ScriptedProvider) -> None:
        """End each batch after a while, and spoil some creations, until this is cancelled."""
        random, seen = Random(self._seed), 0
        provider.hold_batches = True
        provider.batch_faults += ["lost", "lost"]

        async def end(number: int) -> None:
            batch = provider.batches[number]
            await asyncio.sleep(random.uniform(*HOLD_SECONDS))
            if batch.status != "in_progress":
                return
            if random.random() < MISHAP_RATE:
                batch.expire(answered=len(batch.custom_ids) // 2)
            else:
                batch.release()

        async with asyncio.TaskGroup() as group:
            while True:
                await asyncio.sleep(0.2)
                for number in range(seen, seen := len(provider.batches)):
                    group.create_task(end(number))
                    if random.random() < MISHAP_RATE:
                        provider.batch_faults.append(
                            "lost" if random.random() < 0.5 else REFUSALS["rate_limit"]
                        )


def note_batches(provider: ScriptedProvider, record: Recorder) -> None:
    """Record what the vendors still hold, now that all pools have ended."""
    for batch in provider.batches:
        facts = {"api": batch.api, "status": batch.status, "deleted": batch.deleted}
        record("batches", run="all", batch=batch.id, **facts)
    for file in provider.files:
        record("vendor_files", run="all", file=file)
