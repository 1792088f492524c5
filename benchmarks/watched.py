"""The `perdure` command with a watch on its event loop: `python -m benchmarks.watched PORT …`.

The watch begins at SIGUSR1. Each connection to the port then gets a `Strain` as JSON, which covers
the time since the previous connection.
"""

import asyncio
import json
import signal
import sys
import threading
import time
import traceback
from dataclasses import asdict, dataclass

import psutil

from perdure.cli import app

TICK = 0.005
SAMPLE = 0.02


@dataclass
class Strain:
    """What some work did to a process."""

    stall_ms: float = 0
    """The longest time for which a timer was late."""
    busy_ms: float = 0
    """The most CPU that was used while one was late. Other programs' load adds little to it."""
    where: str = ""
    """The innermost frames of the loop's thread during that time."""
    added_mb: float = 0
    """How far resident memory rose above its level at the start."""


class Watch:
    """A timer on the loop measures stalls, and a thread samples the stack and the memory."""

    def __init__(self, port: int) -> None:
        self._loop, self._process = asyncio.get_running_loop(), psutil.Process()
        self._strain, self._rss, self._where = Strain(), self._process.memory_info().rss, ""
        self._schedule()
        self._server = self._loop.create_task(asyncio.start_server(self._tell, "127.0.0.1", port))
        threading.Thread(target=self._sample, args=[threading.get_ident()], daemon=True).start()

    def _schedule(self) -> None:
        self._due, self._cpu = time.monotonic() + TICK, time.process_time()
        self._loop.call_later(TICK, self._tick)

    def _tick(self) -> None:
        strain, late = self._strain, 1000 * (time.monotonic() - self._due)
        busy = min(late, 1000 * (time.process_time() - self._cpu))
        strain.stall_ms = max(strain.stall_ms, late)
        if busy > strain.busy_ms:
            strain.busy_ms, strain.where = busy, self._where
        self._where = ""
        self._schedule()

    def _sample(self, thread: int) -> None:
        while True:
            time.sleep(SAMPLE)
            if time.monotonic() - self._due > SAMPLE:
                self._where = _stack_of(thread)
            added = (self._process.memory_info().rss - self._rss) / 1e6
            self._strain.added_mb = max(self._strain.added_mb, added)

    async def _tell(self, _: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A stall that has just ended counts only once its timer has run.
        await asyncio.sleep(TICK)
        writer.write(json.dumps(asdict(self._strain)).encode())
        writer.close()
        self._strain, self._rss = Strain(), self._process.memory_info().rss


def _stack_of(thread: int) -> str:
    frames = list(traceback.walk_stack(sys._current_frames()[thread]))[:8]
    return " < ".join(f"{frame.f_code.co_qualname}:{line}" for frame, line in frames)


def main(port: int, arguments: list[str]) -> None:
    # A signal's handler runs on the loop's thread, so it finds the loop that the command has made.
    def begin(*_: object) -> None:
        asyncio.get_running_loop().call_soon_threadsafe(Watch, port)

    signal.signal(signal.SIGUSR1, begin)
    app(arguments, prog_name="perdure")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
