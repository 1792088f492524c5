"""The provider's script: it follows each run's plan, fails at times, and records what it saw."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from random import Random

from chaos.plan import DIARY, LOG, PASSWORD, PRICE, SUB_AGENTS, Plan, plan_sub_agent
from chaos.records import Recorder
from perdure.protocol.usage import Usage
from perdure.testing import Fault, Reply, ToolCall
from perdure.testing.script import StreamFault
from perdure.testing.wire import Request

FAILURE_RATE = 0.08
STREAM_FAULTS: dict[str, StreamFault] = {"drop": "cut", "stall": "stall", "truncate": "truncate"}
REFUSALS = {
    "rate_limit": Fault(429, "rate_limit_exceeded", headers={"retry-after": "1"}),
    "overload": Fault(503),
    "image": Fault(400),
}
LEFT_OUT = "\n(The provider refused a file"
WORDS, PACE = 5, 0.15
USUAL = Usage(input_token_count=1000, output_token_count=10, total_token_count=1010)
CROWDED = Usage(input_token_count=90_000, output_token_count=10, total_token_count=90_010)


class Model:
    """Plays the model for all runs. A reply's name begins its text and the names of its calls."""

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
        calls = {f"{name}_{index}": tool for index, tool in enumerate(tools)}
        ending = "" if tools or is_summary else plan.ending
        words = [f"{name}.{number} " for number in range(WORDS - 1)]
        words.append(
            PASSWORD.format(plan.name) if ending == "password" else DIARY.format(plan.tenant)
        )
        usage = CROWDED if tools and done == plan.crowded else USUAL
        worker = request.headers["authorization"].removeprefix("Bearer ")
        self._record(
            "provider",
            run=plan.name,
            worker=worker,
            model=request.model,
            stamp=request.body.get("user"),
            guards=request.body.get("metadata", {}).get("guards", "0"),
            state=request.body.get("metadata", {}).get("state"),
            offered=request.tools,
            saw=[
                [message.role, message.text.partition(LEFT_OUT)[0]] for message in request.messages
            ],
            text="".join(words),
            calls=list(calls),
            ending=ending,
            dollars=dollars_of(usage) if request.model == "scripted" else None,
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
        return REFUSALS.get(fault) or Reply(
            words,
            [self._call(plan, tool, call) for call, tool in calls.items()],
            usage=usage,
            delay=PACE,
            fault=STREAM_FAULTS.get(fault),
            finish_reason=ending if ending in ("length", "content_filter") else None,
        )

    def _plan_of(self, request: Request, is_summary: bool) -> Plan:
        if is_summary:
            return self._plans[re.findall(r"(run-[\w-]+?)_\d+\.0 ", request.user_texts[0])[-1]]
        # A sub-agent has no instructions, and is known by its input. A workspace's come first.
        return self._plans[(request.instructions or request.user_texts[0]).rpartition("\n")[2]]

    def _rounds_done(self, plan: Plan, request: Request) -> int:
        """It goes by the replies that the request holds, of which a summary is one."""
        text = " ".join(message.text for message in request.messages)
        replies = re.findall(rf"({plan.name}_\d+)\.0 ", text)
        return max((self._rounds_after[reply] for reply in replies), default=0)

    def _call(self, plan: Plan, tool: str, name: str) -> ToolCall:
        id = f"call_{name.rpartition('_')[2]}" if plan.reuses_ids else name
        if tool in SUB_AGENTS:
            self._plans[name] = plan_sub_agent(tool, name, plan, Random(f"{self._seed}/{name}"))
            return ToolCall(tool, {"input": name}, id)
        arguments: dict[str, dict[str, object]] = {
            "transfer": {},
            "shell": {"command": f"echo {name} >> {LOG}; sleep 0.5; cat {LOG}"},
            "wait": {"seconds": 86_400},
            "ask_user": {"question": name},
            "pay": {"order": name, "amount": 100},
        }
        return ToolCall(tool, arguments.get(tool, {"order": name}), id)


def dollars_of(usage: Usage) -> float:
    return (
        usage.input_token_count * PRICE["input"] + usage.output_token_count * PRICE["output"]
    ) / 1e6
