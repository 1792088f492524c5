"""The provider's script: it follows each run's plan, fails at times, and records what it saw."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from random import Random

from chaos.plan import SUB_AGENTS, Plan, plan_sub_agent
from chaos.records import Recorder
from perdure.protocol.usage import Usage
from perdure.testing import Fault, Reply, ToolCall
from perdure.testing.request import Request
from perdure.testing.script import StreamFault

FAILURE_RATE = 0.08
STREAM_FAULTS: dict[str, StreamFault] = {"drop": "cut", "stall": "stall", "truncate": "truncate"}
REFUSALS = {
    "rate_limit": Fault(429, "rate_limit_exceeded", headers={"retry-after": "1"}),
    "overload": Fault(503),
    "image": Fault(400),
}
LEFT_OUT = "\n(The provider refused a file"
WORDS, PACE = 5, 0.15
CROWDED = Usage(input_token_count=90_000, output_token_count=10, total_token_count=90_010)


class Model:
    """Plays the model for all runs. Each reply has a name, which begins its text and call ids."""

    def __init__(self, seed: int, plans: Sequence[Plan], record: Recorder) -> None:
        self._seed, self._record = seed, record
        self._plans = {plan.name: plan for plan in plans}
        self._requests: Counter[str] = Counter()
        self._rounds_after: dict[str, int] = {}
        self._callers: list[asyncio.Future[str]] = []
        self.sound_replies: Counter[str] = Counter()
        self.runs_past_tools: set[str] = set()

    async def next_caller(self) -> str:
        """The next worker to be in the middle of a sound answer."""
        self._callers.append(caller := asyncio.get_running_loop().create_future())
        worker: str = await caller
        await asyncio.sleep(PACE)
        return worker

    def __call__(self, request: Request) -> Reply | Fault:
        is_summary = not request.tools
        plan = self._plan_of(request, is_summary)
        self._requests[plan.name] += 1
        # No two replies are alike, so the checker can tell which one a text or a call is from.
        name = f"{plan.name}_{self._requests[plan.name]}"
        random = Random(f"{self._seed}/{name}")
        fails = random.random() < FAILURE_RATE
        fault = random.choice([*STREAM_FAULTS, "rate_limit", "overload"]) if fails else ""
        if "data:image" in str(request.body):
            fault = "image"
        done = self._rounds_done(plan, request)
        tools = plan.rounds[done] if done < len(plan.rounds) and not is_summary else []
        self._rounds_after[name] = done + bool(tools)
        calls = [self._call(tool, f"{name}_{index}") for index, tool in enumerate(tools)]
        words = [f"{name}.{number} " for number in range(WORDS)]
        worker = request.headers["authorization"].removeprefix("Bearer ")
        self._record(
            "provider",
            run=plan.name,
            worker=worker,
            model=request.model,
            stamp=request.body.get("user"),
            saw=[
                [message.role, message.text.partition(LEFT_OUT)[0]] for message in request.messages
            ],
            text="".join(words),
            calls=[call.id for call in calls],
            summary=is_summary,
            fault=fault,
            seconds=0 if fault in REFUSALS else PACE * (WORDS - 1),
        )
        self.sound_replies[plan.name] += not fault
        if done:
            self.runs_past_tools.add(plan.name)
        while self._callers and not fault:
            if not (caller := self._callers.pop()).done():
                caller.set_result(worker)
        usage = CROWDED if tools and done == plan.crowded else None
        return REFUSALS.get(fault) or Reply(
            words, calls, usage=usage, delay=PACE, fault=STREAM_FAULTS.get(fault)
        )

    def _plan_of(self, request: Request, is_summary: bool) -> Plan:
        if is_summary:
            return self._plans[re.findall(r"(run-[\w-]+?)_\d+\.0 ", request.user_texts[0])[-1]]
        # A sub-agent has no instructions, and is known by its input.
        return self._plans[request.instructions or request.user_texts[0]]

    def _rounds_done(self, plan: Plan, request: Request) -> int:
        """It goes by the replies that the request holds, of which a summary is one."""
        text = " ".join(message.text for message in request.messages)
        replies = re.findall(rf"({plan.name}_\d+)\.0 ", text)
        return max((self._rounds_after[reply] for reply in replies), default=0)

    def _call(self, tool: str, id: str) -> ToolCall:
        if tool == "transfer":
            return ToolCall(tool, {}, id)
        if tool not in SUB_AGENTS:
            return ToolCall(tool, {"order": id}, id)
        self._plans[id] = plan_sub_agent(tool, id, Random(f"{self._seed}/{id}"))
        return ToolCall(tool, {"input": id}, id)
