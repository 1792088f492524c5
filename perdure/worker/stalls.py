"""Reports when the worker's event loop stalls, and which tool is the likely cause."""

import asyncio
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType

from perdure import calling
from perdure.calling import Call
from perdure.log import log
from perdure.timings import TIMINGS

BUSY_SHARE = 0.1
"""A thread that was on a CPU for this share of a stall was working, not waiting."""

_LOOP_MODULES = (calling.__name__, "asyncio.base_events", "asyncio.runners")
"""Frames outside these only started the loop. uvloop has no frames, so there it is the runner."""

_watches: dict[asyncio.AbstractEventLoop, "_LoopWatch"] = {}


@contextmanager
def reporting_stalls() -> Iterator[None]:
    """Watch the running loop during the block. Workers that share a loop share one watch."""
    loop = asyncio.get_running_loop()
    watch = _watches[loop] = _watches.get(loop) or _LoopWatch(loop)
    watch.workers += 1
    try:
        yield
    finally:
        watch.workers -= 1
        if not watch.workers:
            _watches.pop(loop).stop()


@dataclass(frozen=True)
class _Sample:
    """What the threads were doing while the tick that was `due` was late."""

    due: float
    call_on_loop: Call | None
    locations: dict[int, str | None]
    gil_was_free: bool


class _LoopWatch:
    """A timer on the loop measures a stall, and a thread looks at the stacks while it lasts."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.workers = 0
        self._loop, self._loop_thread = loop, threading.get_ident()
        self._sample: _Sample | None = None
        self._reported: float | None = None
        self._stopped = threading.Event()
        self._schedule()
        threading.Thread(target=self._observe, name="perdure stalls", daemon=True).start()

    def stop(self) -> None:
        self._timer.cancel()
        self._stopped.set()

    def _schedule(self) -> None:
        self._due, self._cpu = time.monotonic() + TIMINGS.stall_tick, time.thread_time()
        self._timer = self._loop.call_later(TIMINGS.stall_tick, self._tick)

    def _tick(self) -> None:
        due, cpu = self._due, time.thread_time() - self._cpu
        self._schedule()
        if (seconds := time.monotonic() - due) >= TIMINGS.stall:
            self._report("the event loop stalled", due, seconds, cpu > seconds * BUSY_SHARE)

    def _observe(self) -> None:
        woke = time.monotonic()
        while not self._stopped.wait(TIMINGS.stall_tick):
            due, slept_at, woke = self._due, woke, time.monotonic()
            seconds = woke - due
            is_sampled = self._sample and self._sample.due == due and self._sample.gil_was_free
            if seconds >= TIMINGS.stall / 2 and not is_sampled:
                frames = sys._current_frames()
                on_loop = frames.get(self._loop_thread)
                call = calling.call_running_in(on_loop) if on_loop else None
                locations = {thread: _location(frame) for thread, frame in frames.items()}
                self._sample = _Sample(due, call, locations, woke - slept_at < TIMINGS.stall / 2)
                del frames, on_loop  # They would keep every thread's variables alive.
            elif seconds >= TIMINGS.stuck:
                self._report("the event loop stalled, and is still stuck", due, seconds, True)

    def _report(self, event: str, due: float, seconds: float, loop_was_busy: bool) -> None:
        if self._reported == due:
            return
        self._reported = due
        sample = self._sample
        if sample is None or sample.due != due:
            sample = _Sample(due, None, {}, gil_was_free=False)
        # If no thread could run and the loop did no work, then another thread held the GIL.
        holder = None if sample.gil_was_free or loop_was_busy else _gil_holder(due, seconds)
        call = holder or sample.call_on_loop
        location = sample.locations.get((holder and holder.thread) or self._loop_thread)
        culprit = {
            "tool": call and call.name,
            "run_id": call and call.run_id,
            "location": location or (call and _definition(call)),
        }
        log.warning(event, seconds=round(seconds, 1), **{k: v for k, v in culprit.items() if v})


def _gil_holder(due: float, seconds: float) -> Call | None:
    """Python doesn't say, so take the busiest call, or one that has just ended, or the newest."""

    def suspicion(call: Call) -> tuple[float, bool, float]:
        cpu = call.final_cpu or 0.0
        if call.final_cpu is None and call.cpu_clock is not None:
            with suppress(OSError):  # The thread has just ended.
                cpu = time.clock_gettime(call.cpu_clock)
        return cpu if cpu > seconds * BUSY_SHARE else 0.0, call.final_cpu is not None, call.began

    calls = [call for call in calling.calls_in_threads.copy() if call.began < due + seconds / 2]
    return max(calls, key=suspicion, default=None)


def _location(innermost: FrameType) -> str | None:
    """The innermost line of a stack outside the standard library, unless no user's code runs."""
    for frame, line in traceback.walk_stack(innermost):
        module = str(frame.f_globals.get("__name__"))
        if module in _LOOP_MODULES:
            break
        if module.partition(".")[0] not in sys.stdlib_module_names:
            return f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
    return None


def _definition(call: Call) -> str | None:
    code = getattr(inspect.unwrap(getattr(call.function, "func", call.function)), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno} in {code.co_name}" if code else None
