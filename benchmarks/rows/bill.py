"""What 20 runs of one agent pay for their input, by the vendors' rules for prompt caches."""

import json

from benchmarks.lab import Lab
from benchmarks.script import Job
from benchmarks.systems import FLOOR
from perdure.testing import Request, ScriptedProvider
from perdure.testing.prompt_cache import PromptCache
from perdure.testing.provider import PROMPTS
from perdure.testing.wire import tokens

MODELS = {"bill_anthropic": "anthropic:claude-sonnet-4-6", "bill_openai": "openai:gpt-6.2-sol"}
FIGURES = tuple(MODELS)
DEADLINE = 240
RUNS = 20
POLICY = "Follow the shop's policy. " * 1500
READ, WRITE = 0.1, 1.25
LONG_WRITE = {"anthropic": 2, "responses": 2.5, "chat": 2.5}
"""Like `READ` and `WRITE`, these are multiples of the price of uncached input."""


async def measure(lab: Lab, system: str) -> None:
    if system == FLOOR:
        return
    runs = 3 if lab.quick else RUNS
    for figure, model in MODELS.items():
        # Each run asks another question, so only the tools and the instructions are shared.
        jobs = [Job(tokens=number) for number in range(1, runs + 1)]
        async with ScriptedProvider(["".join(job.words) for job in jobs]) as provider:
            settings = {**provider.env, "BENCH_MODEL": model, "BENCH_INSTRUCTIONS": POLICY}
            async with lab.worker(system, **settings) as worker:
                for job in jobs:
                    await worker.complete(job)
        check_instructions(provider.requests, runs)
        lab.results.record(system, **{figure: share_of_uncached(provider.requests)})


def check_instructions(requests: list[Request], runs: int) -> None:
    if sum(POLICY.strip() in json.dumps(each.body) for each in requests) != runs:
        raise RuntimeError("the model was not sent the instructions once for each run")


def share_of_uncached(requests: list[Request]) -> float:
    """Price the requests as they arrived, so that no system's own accounting counts."""
    cache = PromptCache()
    bills = [input_bill(request, cache) for request in requests]
    return sum(paid for paid, _ in bills) / sum(total for _, total in bills)


def input_bill(request: Request, cache: PromptCache) -> tuple[float, int]:
    """Return what the input costs, counted in uncached tokens, and how many tokens it has."""
    size = tokens(len(json.dumps(request.body, separators=(",", ":"))))
    total, read, written, long = cache.use(PROMPTS[request.api](request.body), size, now=0)
    writes = WRITE * (written - long) + LONG_WRITE[request.api] * long
    return total - read - written + READ * read + writes, total
