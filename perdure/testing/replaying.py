"""An exported run as a regression test."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from perdure.activities.runtime import Runtime
from perdure.agents.agent import Agent
from perdure.agents.middleware import Middleware, check_middleware
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.recording import Recording, Subject
from perdure.replay import player


async def replay(
    path: str | os.PathLike[str],
    agents: Agent | Iterable[Agent],
    *,
    middleware: Iterable[Middleware] = (),
    ignore: Subject | Iterable[Subject] = (),
) -> None:
    """Replay a file of `perdure export`, and raise AssertionError at the first difference.

    The recorded answers stand for the model, and the recorded results for the tools. Sub-agents are
    replayed too. It also raises where the record can't tell whether today's code does the same.

    Args:
        path: The exported file.
        agents: The run's agent, and any that it hands off to by name.
        middleware: The worker's, which goes around that of each agent.
        ignore: What may differ, such as `instructions` that tell today's date.
    """
    __tracebackhide__ = True
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    if unknown := set(ignored) - set(get_args(Subject)):
        raise ValueError(f"ignore takes {', '.join(get_args(Subject))}, not {min(unknown)!r}")
    recording = _read(Path(path))
    listed = [agents] if isinstance(agents, Agent) else agents
    worker = Runtime(listed, {}, middleware=check_middleware(middleware))
    report = await player.replay(recording, worker, is_live=False, ignore=ignored)
    if report.difference:
        raise AssertionError(f"{path}: {report.difference}")


def _read(path: Path) -> Recording:
    data = path.read_bytes()
    # Windows PowerShell saves a command's output as UTF-16.
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    with invalid_input(f"{path} is not a file that `perdure export` wrote"):
        recording = Recording.model_validate_json(data.decode(encoding))
    if not recording.steps[0].answer:
        raise PerdureError("invalid_input", f"{path}: the run has no answer to replay")
    return recording
