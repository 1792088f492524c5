"""Where a model's commands run, and what they may use there."""

import os
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path, PurePosixPath
from typing import Protocol, runtime_checkable

from perdure.agents.tool import check_timeout
from perdure.agents.workspace.processes import find_bash, run_process
from perdure.protocol.workspace_entries import WORKSPACE

Mounts = Mapping[str, str | os.PathLike[str]] | Iterable[str | os.PathLike[str]]
PLAIN_TERMINAL = {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "PYTHONUNBUFFERED": "1"}
"""Asks programs to write plain text, and to write it at once."""

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True, kw_only=True)
class SandboxSettings:
    """What one command may reach and use. Sizes are in bytes.

    A `Sandbox` applies `network`, `env`, `mounts`, `max_memory` and `max_processes`. The `shell`
    tool applies the other limits, with any sandbox.
    """

    network: bool = False
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """By its path in the sandbox, each of the worker's files or folders that can be read."""
    timeout: float = 600.0
    max_memory: int = 4_000_000_000
    max_processes: int = 1024
    """Each thread counts as a process."""
    max_output: int = 8_000_000
    max_disk: int = 10_000_000_000
    """The size of the workspace."""
    max_files: int = 500_000

    def __post_init__(self) -> None:
        if not isinstance(self.network, bool):
            raise TypeError(f"network is True or False, not {self.network!r}")
        for name in (each.name for each in fields(self) if each.name.startswith("max_")):
            if type(limit := getattr(self, name)) is not int or limit < 1:
                raise ValueError(f"{name} must be a whole number above 0, not {limit!r}")
        object.__setattr__(self, "timeout", check_timeout(self.timeout))
        object.__setattr__(self, "env", _check_env(self.env))
        object.__setattr__(self, "mounts", check_mounts(self.mounts))


@runtime_checkable
class Sandbox(Protocol):
    """Runs a model's commands apart from the worker."""

    async def run(
        self, command: str, folder: Path, settings: SandboxSettings, output: Callable[[bytes], None]
    ) -> int:
        """Run a bash command in `folder`, mounted at /workspace, and return its exit code.

        Pass what it prints to `output`, from any thread, and let that function's exceptions
        through. However the call ends, by a cancel too, no process of the command may be left.
        """


class Unsandboxed:
    """Runs commands with all the rights of the worker's user, for a worker that is isolated itself.

    Commands have the network, and no limit on memory or processes. Nothing is mounted, so the
    workspace and `mounts` are at their paths on the worker.
    """

    async def run(
        self, command: str, folder: Path, settings: SandboxSettings, output: Callable[[bytes], None]
    ) -> int:
        """Run the command as a child of the worker."""
        env = {name: os.environ[name] for name in ("HOME", "LANG", "TMPDIR") if name in os.environ}
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        env |= {**PLAIN_TERMINAL, **settings.env}
        return await run_process([find_bash(), "-c", command], output, cwd=folder, env=env)


class CommandStopped(Exception):
    """A command was stopped at a limit. The message completes "The command was stopped: "."""


def in_units(size: int) -> str:
    """Return a number of bytes as a person would write it."""
    for unit, name in ((10**9, "GB"), (10**6, "MB")):
        if size >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size:,} bytes"


def check_mounts(mounts: Mounts) -> dict[str, Path]:
    """Return the worker's paths by their paths in the sandbox. Those of a list keep their own."""
    if isinstance(mounts, str | os.PathLike) or not isinstance(mounts, Iterable):
        raise TypeError(f"mounts is a list of paths or a mapping, not {mounts!r}")
    if not isinstance(mounts, Mapping):
        mounts = {os.path.abspath(os.path.expanduser(path)): path for path in mounts}
    checked = {}
    for given, source in mounts.items():
        if not posixpath.isabs(given):
            raise ValueError(f"mounts: a key is an absolute path in the sandbox, not {given!r}")
        inside = posixpath.normpath("/" + os.fspath(given).lstrip("/"))
        if inside == "/" or PurePosixPath(inside).is_relative_to(WORKSPACE):
            raise ValueError(
                f"mounts: {inside} would overlap the workspace, which is at {WORKSPACE}. "
                f"Give it another path, as in {{'/data': {os.fspath(source)!r}}}"
            )
        checked[inside] = Path(source).expanduser().absolute()
    return checked


def _check_env(env: Mapping[str, str]) -> dict[str, str]:
    """Return a copy. No error repeats a value, which may be a secret."""
    if not isinstance(env, Mapping):
        raise TypeError(f"env maps names to values, and is not a {type(env).__name__}")
    for name, value in env.items():
        if not (isinstance(name, str) and _VARIABLE.fullmatch(name)):
            raise ValueError("env: a name has letters, digits and `_`, and starts with no digit")
        if not isinstance(value, str) or "\0" in value:
            raise ValueError(f"env: the value of {name} must be a string without NUL")
    return dict(env)
