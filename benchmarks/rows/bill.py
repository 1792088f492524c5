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
        if sum(POLICY.strip() in json.dumps(each.body) for each in provider.requests) != runs:
            raise RuntimeError(f"{model} was not sent the instructions once for each run")
        lab.results.record(system, **{figure: share_of_uncached(provider.requests)})


def share_of_uncached(requests: list[Request]) -> float:
    """Price the requests as they arrived, so that no system's own accounting counts."""
    cache, paid, uncached = PromptCache(), 0.0, 0
    for request in requests:
        size = tokens(len(json.dumps(request.body, separators=(",", ":"))))
        total, read, written, long = cache.use(PROMPTS[request.api](request.body), size, now=0)
        paid += total - read - written + READ * read
        paid += WRITE * (written - long) + LONG_WRITE[request.api] * long
        uncached += total
    return paid / uncached
