"""The work that every system is given. Every environment imports this, so it needs no package."""

import json
import os
import time
from dataclasses import asdict, dataclass
from typing import Self

VENDOR, MODEL = os.environ.get("BENCH_MODEL", "openai:gpt-5.4").split(":")
INSTRUCTIONS = os.environ.get("BENCH_INSTRUCTIONS", "Be brief.")
TOPIC = "events"
JOB_MARK, RESULT_MARK = "[[job ", "[[result]]"
LIGHT_TOOLS = bool(os.environ.get("BENCH_LIGHT_TOOLS"))
"""Whether this worker's `lookup` is read-only (Perdure) or a local activity (the peers)."""


@dataclass(frozen=True)
class Job:
    """A prompt that tells the provider how to answer, so that it keeps no state for a run."""

    steps: int = 0
    """Tool calls before the answer, one for each model call."""
    tool: str = "lookup"
    result_bytes: int = 20
    tokens: int = 20
    rate: int = 0
    """Tokens a second, each with the time of its sending. With 0 they come at once."""
    gate: str = ""
    """The provider counts requests under this name."""
    held: bool = False
    """Whether the answer waits until the gate is opened."""
    talks: bool = False
    """Whether paced tokens come before each tool call too."""
    context_bytes: int = 0
    """A longer request is refused as too long for the model. With 0 there is no limit."""

    def prompt(self, padding: int = 0) -> str:
        # As hex, it reads the same however a system escapes its JSON.
        return f"{JOB_MARK}{json.dumps(asdict(self)).encode().hex()}]]" + filler(padding)

    @classmethod
    def find(cls, text: bytes) -> Self:
        """The latest job in a request. One for a summary has none, and gets a plain answer."""
        if (mark := text.rfind(JOB_MARK.encode())) < 0:
            return cls()
        start = mark + len(JOB_MARK)
        return cls(**json.loads(bytes.fromhex(text[start : text.index(b"]]", start)].decode())))

    @property
    def words(self) -> list[str]:
        return [f"{self.steps}-{number} " for number in range(self.tokens)]

    def check(self, answer: str) -> None:
        if answer.split() != "".join(self.words).split():
            raise RuntimeError(f"wrong answer: {answer[:80]!r}")


def filler(size: int) -> str:
    return ("lorem ipsum " * (size // 12 + 1))[:size]


def note_step(step: int) -> None:
    """The worker reads its own CPU clock, which is finer than what others can see of it."""
    if path := os.environ.get("BENCH_STEP_LOG"):
        with open(path, "a") as log:
            log.write(f"{step} {time.time()} {time.process_time()}\n")


async def lookup(step: int, size: int) -> str:
    """Look a record up."""
    note_step(step)
    return RESULT_MARK + filler(size - len(RESULT_MARK))


async def refund(step: int, size: int) -> str:
    """Refund an order."""
    return await lookup(step, size)
