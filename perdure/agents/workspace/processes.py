"""Running a program so that it outlives neither its call nor the worker.

A thread watches each program. The event loop's own subprocesses would not do: uvloop gives them
sockets in place of pipes, on which `> /dev/stdout` fails, and a busy loop would delay the limits.
"""

import asyncio
import os
import selectors
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from perdure.protocol.tool_errors import ToolError
from perdure.timings import TIMINGS

T = TypeVar("T")

_CHUNK = 1 << 20  # One read empties the largest pipe.
# Only the worker can write to the lifeline, so the read ends when the worker does, even by SIGKILL.
# The score makes a kernel that runs out of memory end the program before it ends the worker.
_KEEPER = """
exec 2>/dev/null
{{ read -u {lifeline}; kill -KILL 0; }} >/dev/null &
echo 1000 >/proc/self/oom_score_adj
"$@" 2>&1 {lifeline}<&-
code=$?
kill -KILL $!
wait
exit $code
"""


async def run_process(
    arguments: Sequence[str],
    output: Callable[[bytes], None],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> int:
    """Run a program without input, pass what it prints to `output`, and return its exit code.

    Its process group is killed when it exits, when the call is cancelled and when the worker dies.
    """
    return await Program(arguments, cwd=cwd, env=env).run(output)


class Program:
    """One run of a program, in a session and a process group of its own."""

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        descriptors: Sequence[int] = (),
    ) -> None:
        self._arguments, self._cwd, self._env = arguments, cwd, env
        self._descriptors = descriptors
        self._process: subprocess.Popen[bytes] | None = None
        self._is_cancelled = False

    async def run(self, output: Callable[[bytes], None]) -> int:
        """Return the exit code. A cancel takes effect once the program has ended."""
        return await in_own_thread(lambda: self._run(output), self._cancel)

    def check(self) -> None:
        """Called many times a second while the program runs. An exception stops it."""

    def kill(self) -> None:
        """End the program and all that it has started."""
        self._kill_group()

    def _kill_group(self) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _cancel(self) -> None:
        self._is_cancelled = True
        if self._process and self._process.returncode is None:
            self.kill()

    def _run(self, output: Callable[[bytes], None]) -> int:
        with ExitStack() as stack:
            lifeline, held = os.pipe()
            stack.callback(os.close, lifeline)
            stack.callback(os.close, held)
            keeper = [find_bash(), "-c", _KEEPER.format(lifeline=lifeline), "bash"]
            self._process = process = subprocess.Popen(
                [*keeper, *self._arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=self._cwd,
                env=self._env,
                pass_fds=[lifeline, *self._descriptors],
                start_new_session=True,
            )
            stack.callback(self._kill_group)
            stack.enter_context(process)  # Leaving it waits for the exit.
            try:
                self._follow(process, output)
            finally:
                if process.poll() is None:
                    self.kill()
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def _follow(self, process: subprocess.Popen[bytes], output: Callable[[bytes], None]) -> None:
        """Pass the output on until the program exits. What it has left behind may hold the pipe."""
        assert process.stdout
        due = time.monotonic() + TIMINGS.sandbox_check
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            while not self._is_cancelled:
                has_exited = process.poll() is not None
                if selector.select(0 if has_exited else TIMINGS.sandbox_check):
                    if not (chunk := os.read(process.stdout.fileno(), _CHUNK)):
                        process.wait()  # The keeper holds the pipe until it exits.
                        return
                    output(chunk)
                if has_exited:
                    return
                if time.monotonic() >= due:
                    self.check()
                    due = time.monotonic() + TIMINGS.sandbox_check


async def in_own_thread(work: Callable[[], T], stop: Callable[[], None]) -> T:
    """Return the result of long work. A cancel calls `stop`, and waits for the work to end."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="perdure-command", daemon=True).start()
    ended = asyncio.wrap_future(result)
    try:
        await asyncio.wait([ended])
    except asyncio.CancelledError:
        stop()
        while not ended.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([ended])
        ended.exception()  # Otherwise asyncio logs that nobody has looked at it.
        raise
    return ended.result()


def find_bash() -> str:
    if os.name != "posix" or not (
        path := shutil.which("bash", path=os.defpath) or shutil.which("bash")
    ):
        raise ToolError("commands need bash on Linux or macOS, and the worker has none")
    return path
