"""Repairs project/ with a scripted model, and prints the patch. It needs no key."""

import asyncio
from pathlib import Path

from agents import coder
from perdure.testing import Reply, ToolCall, environment
from perdure.testing.wire import Request

PROJECT = Path(__file__).with_name("project")
MONEY = "invoices/money.py"
RUN_TESTS = ToolCall("shell", {"command": "python3 -B -m unittest"})
SPLIT = """share, rest = divmod(cents, parts)
    return [share + 1] * rest + [share] * (parts - rest)"""


def plan(status: str) -> ToolCall:
    return ToolCall("todos", {"items": [{"content": "Make the tests pass", "status": status}]})


def edit(old: str, new: str) -> ToolCall:
    return ToolCall("edit_file", {"path": MONEY, "old": old, "new": new})


STEPS = [
    [plan("in_progress"), RUN_TESTS],
    [ToolCall("read_file", {"path": MONEY})],
    [
        edit("Decimal(text)", 'Decimal(text.replace(",", ""))'),
        edit("return [cents // parts] * parts", SPLIT),
    ],
    [ToolCall("shell", {"command": "echo '- Lose no cents, and read commas.' >> CHANGES.md"})],
    [plan("completed"), RUN_TESTS],
]


def script(request: Request) -> Reply | str:
    """Play the model: make each step's calls, and then report what the tests last said."""
    done = sum(bool(message.calls) for message in request.messages)
    if done < len(STEPS):
        return Reply(calls=STEPS[done])
    has_passed = "OK" in request.tool_results[-1].splitlines()
    return "The tests pass now." if has_passed else f"They still fail:\n{request.tool_results[-1]}"


async def main() -> None:
    async with environment([coder], script) as env:
        run = await env.client.agent("coder").start("Fix the failing tests", files=PROJECT)
        print(await run.result())
        print(await run.workspace.diff())


if __name__ == "__main__":
    asyncio.run(main())
