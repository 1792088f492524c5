"""One trial of streaming: paced answers, their subscribers, and the delay of every token."""

import asyncio
import time
import uuid
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import psutil

from benchmarks.callers import Run
from benchmarks.lab import Lab, Worker
from benchmarks.processes import cpu_seconds, until
from benchmarks.script import Job

NO_COOLDOWN = 0.001
"""Seconds between a peer's polls. pydantic-ai refuses zero."""
GRACE = 3
"""Seconds past an answer's last token, after which a subscriber has fallen behind for good."""


@dataclass
class Trial:
    runs: list[Run]
    delays: list[float] = field(default_factory=list)
    """In milliseconds, and sorted once the trial is over."""
    complete: bool = False
    """Whether every subscriber got every token in time."""
    on_pace: bool = True
    """Whether the provider kept its rate."""
    cores: dict[str, float] = field(default_factory=dict)

    def percentile(self, share: float) -> float:
        return self.delays[int(len(self.delays) * share)]


async def trial(
    lab: Lab,
    worker: Worker,
    *,
    rate: int,
    seconds: float,
    streams: int = 1,
    subscribers: int = 1,
    cooldown: float = NO_COOLDOWN,
) -> Trial:
    """Tokens flow only once everyone listens, and answers end only once all have arrived.

    So what runs cost to start and to end is in no system's delays.
    """
    job = Job(tokens=int(rate * seconds) + 1, rate=rate, gate=uuid.uuid4().hex)
    result = Trial(await asyncio.gather(*(worker.start(job) for _ in range(streams))))
    await lab.arrival(job.gate, streams)
    heard: list[tuple[Run, list[str]]] = [(run, []) for run in result.runs * subscribers]
    processes = {"worker": worker.process, "provider": lab.provider, "readers": psutil.Process()}

    async def all_listen() -> bool:
        return all(words for _, words in heard)

    async with asyncio.TaskGroup() as group:
        readers = [group.create_task(_read(*one, job, cooldown, result)) for one in heard]
        await until(all_listen)
        before = {name: cpu_seconds(process) for name, process in processes.items()}
        start = time.monotonic()
        await lab.gate(job.gate, "open")
        _, behind = await asyncio.wait(readers, timeout=seconds + GRACE)
        for name, process in processes.items():
            result.cores[name] = (cpu_seconds(process) - before[name]) / (time.monotonic() - start)
        for reader in behind:
            reader.cancel()
    result.complete = not behind
    result.delays.sort()
    if behind:
        await asyncio.gather(*map(lab.terminate, result.runs))
    await lab.gate(job.gate, "finish")
    if behind:
        with suppress(TimeoutError):
            await asyncio.wait_for(until(worker.is_idle), 10)
        return result
    answers = await asyncio.gather(*(run.answer() for run, _ in heard))
    for answer, (_, words) in zip(answers, heard, strict=True):
        if len(words) != job.tokens or answer.split() != words:
            raise RuntimeError("a subscriber's tokens differ from the run's answer")
        result.on_pace &= _sent(words[-1]) - _sent(words[1]) < seconds * 1.1e9
    return result


async def _read(run: Run, words: list[str], job: Job, cooldown: float, into: Trial) -> None:
    async with aclosing(run.text(cooldown)) as pieces:
        async for piece in pieces:
            now = time.monotonic_ns()
            for word in piece.split():
                if words:
                    into.delays.append((now - _sent(word)) / 1e6)
                words.append(word)
            if len(words) >= job.tokens:
                return
    raise RuntimeError(f"a stream ended after {len(words)} of {job.tokens} tokens")


def _sent(word: str) -> int:
    return int(word.partition("@")[2])
