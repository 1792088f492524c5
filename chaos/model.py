"""The provider's script: it follows each run's plan, fails at times, and records what it saw."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from random import Random

from chaos.plan import Plan
from chaos.records import Recorder
from perdure.testing import Fault, Reply, ToolCall
from perdure.testing.request import Request
from perdure.testing.script import StreamFault

FAILURE_RATE = 0.12
STREAM_FAULTS: dict[str, StreamFault] = {"drop": "cut", "stall": "stall", "truncate": "truncate"}
REFUSALS = {
    "rate_limit": Fault(429, "rate_limit_exceeded", headers={"retry-after": "1"}),
    "overload": Fault(503),
}
WORDS, PACE = 5, 0.15


class Model:
    def __init__(self, seed: int, plans: Sequence[Plan], record: Recorder) -> None:
        self._seed, self._record = seed, record
        self._plans = {plan.id: plan for plan in plans}
        self._requests: Counter[str] = Counter()
        self._callers: list[asyncio.Future[str]] = []

    async def next_caller(self) -> str:
        """The next worker to be in the middle of a sound answer."""
        self._callers.append(caller := asyncio.get_running_loop().create_future())
        worker: str = await caller
        await asyncio.sleep(PACE)
        return worker

    def __call__(self, request: Request) -> Reply | Fault:
        plan = self._plans[request.user_texts[0]]
        self._requests[plan.id] += 1
        # No two replies are alike, so the checker can tell which one a text or a call is from.
        name = f"{plan.id}_{self._requests[plan.id]}"
        random = Random(f"{self._seed}/{name}")
        fails = random.random() < FAILURE_RATE
        fault = random.choice([*STREAM_FAULTS, *REFUSALS]) if fails else ""
        turn = sum(bool(message.calls) for message in request.messages)
        tools = plan.rounds[turn] if turn < len(plan.rounds) else []
        calls = [ToolCall(tool, {"order": name}, f"{name}_{i}") for i, tool in enumerate(tools)]
        words = [f"{name}.{number} " for number in range(WORDS)]
        worker = request.headers["authorization"].removeprefix("Bearer ")
        self._record(
            "provider",
            run=plan.id,
            worker=worker,
            saw=[[message.role, message.text] for message in request.messages],
            text="".join(words),
            calls=[call.id for call in calls],
            fault=fault,
            seconds=0 if fault in REFUSALS else PACE * (WORDS - 1),
        )
        while self._callers and not fault:
            if not (caller := self._callers.pop()).done():
                caller.set_result(worker)
        return REFUSALS.get(fault) or Reply(
            words, calls, delay=PACE, fault=STREAM_FAULTS.get(fault)
        )
