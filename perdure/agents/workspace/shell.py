"""The `shell` tool, and the check that its sandbox works."""

import asyncio
import codecs
import os
import re
import shlex
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Unpack

from pydantic import Field

from perdure.agents.context import ToolContext
from perdure.agents.tool import MAX_TIMEOUT, Tool, ToolSettings
from perdure.agents.workspace.bubblewrap import Bubblewrap, scratch_size
from perdure.agents.workspace.masks import MIN_SECRET_LENGTH, mask, masks_of
from perdure.agents.workspace.processes import in_own_thread
from perdure.agents.workspace.sandbox import (
    CommandStopped,
    Sandbox,
    SandboxSettings,
    Unsandboxed,
    in_units,
)
from perdure.protocol.errors import PerdureError
from perdure.protocol.tool_errors import ToolError
from perdure.protocol.workspace_entries import WORKSPACE
from perdure.timings import TIMINGS

MAX_COMMAND_BYTES = 128_000
"""Linux allows no longer argument."""
SHOWN_CHARACTERS = 20_000
LIVE_CHARACTERS = 1_000_000
"""Progress ends here, since the store keeps it as well as the result."""
EVENT_CHARACTERS = 20_000
SPARE_SECONDS = 60
"""The tool gets this much longer than its command, so that a timeout still returns the output."""
CHECK_SECONDS = 60
RECOUNT_SECONDS = 10

_HOW_TO_GET_ONE = (
    "The default sandbox needs Linux, bubblewrap 0.8 or later (`apt install bubblewrap` or "
    "`dnf install bubblewrap`) and the right to make user namespaces. In Docker, that takes "
    "`--security-opt` with `seccomp=unconfined`, `apparmor=unconfined` and "
    "`systempaths=unconfined`. Ubuntu 24.04 needs an AppArmor profile for bwrap: see "
    "docs/reference/sandbox.md. Or pass a `Sandbox` of your own. To run commands with all of "
    "the worker's rights, pass `Workspace(sandbox=Unsandboxed())`."
)


def shell_tool(
    sandbox: Sandbox, settings: SandboxSettings, **overrides: Unpack[ToolSettings]
) -> Tool[..., Any]:
    """Make the tool `shell`. It runs again after a crash if it can change only the workspace."""

    async def shell(
        command: Annotated[str, Field(min_length=1), "A bash command, or a script of many lines."],
        ctx: ToolContext,
    ) -> str:
        return await run_command(sandbox, settings, command, ctx.workspace, ctx)

    defaults: ToolSettings = {
        "description": _description(sandbox, settings),
        "workspace": True,
        "retry_safe": not (settings.network or isinstance(sandbox, Unsandboxed)),
        "timeout": min(settings.timeout + SPARE_SECONDS, MAX_TIMEOUT),
        "max_result": SHOWN_CHARACTERS,
    }
    return Tool(shell, **(defaults | overrides))


def _description(sandbox: Sandbox, settings: SandboxSettings) -> str:
    sentences = [
        "Run a bash command in the workspace, and get its output and exit code.",
        "Each call starts a new shell without input, and ends every process that it has started.",
        f"A command may take {settings.timeout:g} seconds.",
    ]
    if not isinstance(sandbox, Unsandboxed):
        sentences.append(f"The workspace is {WORKSPACE}, and only its files last between calls.")
        sentences.append(f"There is {'' if settings.network else 'no '}network access.")
        if settings.mounts:
            sentences.append(f"You can also read {', '.join(settings.mounts)}.")
    if settings.env:
        sentences.append(f"These variables are set: {', '.join(settings.env)}.")
    return " ".join(sentences)


async def run_command(
    sandbox: Sandbox, settings: SandboxSettings, command: str, folder: Path, ctx: ToolContext
) -> str:
    """Run a command within its limits. Return what it printed, and a last line on how it ended."""
    _check_command(command)
    printed, disk = _Printed(settings), _DiskWatch(folder, settings)
    running = asyncio.create_task(sandbox.run(command, folder, settings, printed.add))
    watching = asyncio.create_task(in_own_thread(disk.watch, disk.stop))
    showing = asyncio.create_task(printed.show(ctx))
    try:
        try:
            ended, _ = await asyncio.wait(
                [running, watching], timeout=settings.timeout, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            await _end([running, watching])
        printed.close()
        await showing
    finally:
        showing.cancel()
    text = printed.text()
    try:
        if not ended:
            raise CommandStopped(f"it took more than {settings.timeout:g} s, which is the limit")
        printed.check()
        code = (running if running in ended else watching).result()
        ending = f"Exit code {code}{_hint(text, sandbox, settings) if code else ''}"
    except CommandStopped as limit:
        ending = f"The command was stopped: {limit}."
    separator = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{separator}[{ending}]"


def _check_command(command: str) -> None:
    if re.search("[\0\ud800-\udfff]", command):
        raise ToolError("a command can't hold NUL or half a surrogate pair; write it as an escape")
    if (size := len(command.encode())) > MAX_COMMAND_BYTES:
        raise ToolError(
            f"the command has {size:,} bytes, and the limit is {MAX_COMMAND_BYTES:,}. "
            "Put it in a file with write_file, and run that."
        )


async def _end(tasks: Sequence[asyncio.Task[Any]]) -> None:
    """Cancel the tasks and wait for them, so that nothing writes to the folder afterwards."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _hint(text: str, sandbox: Sandbox, settings: SandboxSettings) -> str:
    """Name the limit behind an error that a command got from the kernel."""
    if not isinstance(sandbox, Bubblewrap):
        return ""
    memory, disk = in_units(settings.max_memory), in_units(settings.max_disk)
    hints = {
        "MemoryError|annot allocate|out of memory|bad_alloc": f"Memory is limited to {memory}.",
        "fork: |Resource temporarily unavailable|can't start new thread": (
            f"Processes and threads are limited to {settings.max_processes:,}."
        ),
        "No space left on device": f"/tmp is limited to {in_units(scratch_size(settings))}.",
        "File too large|File size limit exceeded": f"The workspace is limited to {disk}.",
        "Read-only file system": f"Only {WORKSPACE} and /tmp can be written.",
    }
    if not settings.network:
        hints["Network is unreachable|name resolution|not resolve"] = "There is no network access."
    found = [hint for signs, hint in hints.items() if re.search(signs, text[-4000:])]
    return f". {' '.join(found)}" if found else ""


class _Printed:
    """A command's output. It arrives as bytes from any thread, and is read as text."""

    def __init__(self, settings: SandboxSettings) -> None:
        self._limit = settings.max_output
        self._bytes = bytearray()
        self._offered = self._taken = 0
        self._masks = masks_of(settings.env)
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._parts: list[str] = []
        self._closed = asyncio.Event()

    def add(self, chunk: bytes) -> None:
        self._offered += len(chunk)
        self._bytes += chunk[: self._limit - len(self._bytes)]
        self.check()

    def check(self) -> None:
        """Raise if output has been cut off."""
        if self._offered > self._limit:
            raise CommandStopped(
                f"it printed more than {in_units(self._limit)}, which is the limit. "
                "Send long output to a file"
            )

    def close(self) -> None:
        self._closed.set()

    def text(self) -> str:
        """Return the whole output, once `show` has ended."""
        return "".join(self._parts)

    async def show(self, ctx: ToolContext) -> None:
        """Publish the output as progress, a few times a second, until it is closed."""
        room, is_last = LIVE_CHARACTERS, False
        while not is_last:
            with suppress(TimeoutError):
                async with asyncio.timeout(TIMINGS.command_progress):
                    await self._closed.wait()
            text = self._take(is_last := self._closed.is_set())
            if not text:
                continue
            self._parts.append(text)
            live = text[: max(room, 0)]
            if 0 <= room < len(text):
                live += "\n[The rest of the output is only in the result.]\n"
            room -= len(text)
            for start in range(0, len(live), EVENT_CHARACTERS):
                await ctx.emit({"output": live[start : start + EVENT_CHARACTERS]})

    def _take(self, is_last: bool) -> str:
        """Return the new text, except an end that may yet become a secret or a character."""
        new = bytes(self._bytes[self._taken :])
        data, held = mask(new, self._masks)
        self._taken += len(new) - len(held)
        if is_last:
            # Output that was cut off can end in most of a secret.
            data += b"..." if len(held) >= MIN_SECRET_LENGTH else held
        return self._decoder.decode(data, is_last).replace("\0", "\\x00")


class _DiskWatch:
    """Stops a command whose workspace has outgrown its limits, before that fills the disk.

    Counting a folder is slow, so it is done when the whole disk has grown, and seldom otherwise.
    """

    def __init__(self, folder: Path, settings: SandboxSettings) -> None:
        self._folder, self._settings = folder, settings
        self._stopped = threading.Event()
        self._at_start = self._disk_usage()

    def stop(self) -> None:
        self._stopped.set()

    def watch(self) -> None:
        """Raise `CommandStopped`, or return once it is stopped."""
        max_disk, max_files = self._settings.max_disk, self._settings.max_files
        (known_size, known_files), counted_at = self._at_start, time.monotonic()
        while not self._stopped.wait(TIMINGS.sandbox_check):
            size, files = self._disk_usage()
            known_size, known_files = min(known_size, size), min(known_files, files)
            has_grown = size - known_size > max_disk / 8 or files - known_files > max_files / 8
            if not has_grown and time.monotonic() < counted_at + RECOUNT_SECONDS:
                continue
            known_size, known_files = size, files
            size, files = self._count()
            counted_at = time.monotonic()
            if size > max_disk or files > max_files:
                limit = in_units(max_disk) if size > max_disk else f"{max_files:,} files"
                raise CommandStopped(f"the workspace grew beyond {limit}, which is the limit")

    def _disk_usage(self) -> tuple[int, int]:
        usage = os.statvfs(self._folder)
        return (usage.f_blocks - usage.f_bfree) * usage.f_frsize, usage.f_files - usage.f_ffree

    def _count(self) -> tuple[int, int]:
        """Return the bytes and the entries in the folder, without following links."""
        size, files, folders = 0, 0, [str(self._folder)]
        while folders and not self._stopped.is_set():
            try:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        files += 1
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                        else:
                            size += _size_of(entry)
            except (FileNotFoundError, NotADirectoryError):
                continue  # The command is still at work.
            except OSError:
                # All that the disk has gained may be in a folder that can't be read.
                used, entries_used = self._disk_usage()
                size = max(size, used - self._at_start[0])
                files = max(files, entries_used - self._at_start[1])
        return size, files


def _size_of(entry: os.DirEntry[str]) -> int:
    """A file's length, or the space that is reserved for it if that is far more."""
    try:
        stat = entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return 0
    return max(stat.st_size, stat.st_blocks * 512 - 65_536)


async def check_sandbox(
    agent: str, sandbox: Sandbox, settings: SandboxSettings, private: Sequence[Path] = ()
) -> None:
    """Raise unless a command runs and can write a file, and can't see the `private` paths."""
    is_isolated = not isinstance(sandbox, Unsandboxed)
    for source in settings.mounts.values():
        if not source.exists():
            raise PerdureError(
                "invalid_input", f"agent {agent!r} mounts {source}, which is missing"
            )
        for path in private if is_isolated else ():
            if path.resolve().is_relative_to(source.resolve()):
                problem = f"agent {agent!r} mounts {source}, so its commands could read {path}"
                raise PerdureError("invalid_input", f"{problem}. Mount less, or move that.")
    if fault := await _probe(sandbox, settings, private if is_isolated else ()):
        advice = f" {_HOW_TO_GET_ONE}" if isinstance(sandbox, Bubblewrap) else ""
        message = f"agent {agent!r} has a workspace, but its sandbox doesn't work: {fault}."
        raise PerdureError("invalid_input", message + advice)


async def _probe(
    sandbox: Sandbox, settings: SandboxSettings, private: Sequence[Path]
) -> str | None:
    """Return what is wrong with a sandbox, if anything."""
    paths = [shlex.quote(str(path.resolve())) for path in private]
    tests = [
        f"if [ -e {path} ]; then echo commands can read {path}; exit 1; fi; " for path in paths
    ]
    settings = replace(settings, timeout=CHECK_SECONDS, max_output=SHOWN_CHARACTERS)
    with tempfile.TemporaryDirectory(prefix="perdure-check-") as parent:
        (folder := Path(parent, "workspace")).mkdir()
        try:
            command = "".join(tests) + ": > written"
            result = await run_command(sandbox, settings, command, folder, ToolContext())
        except Exception as error:
            return str(error) or type(error).__name__
        if not result.endswith("[Exit code 0]"):
            return " ".join(result.split())
        return None if (folder / "written").exists() else "a command's file is not in the workspace"
