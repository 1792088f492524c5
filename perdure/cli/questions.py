"""Putting an agent's questions to the person at the terminal."""

import asyncio
import os
import select
import sys
from contextlib import suppress
from typing import Self

from temporalio.service import RPCError

from perdure import PerdureError, Run
from perdure.cli.hints import Hints, chosen
from perdure.cli.terminal import note, stderr
from perdure.protocol.status import PendingCall
from perdure.protocol.updates import AgentResponseUpdate

FIRST_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 30.0
MAX_LINE_BYTES = 65_536
PASTE_SECONDS = 0.02
"""A line that comes this soon after another belongs to the same paste."""


def can_ask() -> bool:
    """Whether a person can see a question and type the answer."""
    return sys.platform != "win32" and os.isatty(0) and stderr.file.isatty()


def _is_background_job() -> bool:
    """The shell would suspend such a job for touching the terminal."""
    with suppress(OSError):  # The terminal need not be the one that controls this process.
        return os.tcgetpgrp(0) != os.getpgrp()
    return False


class Asker:
    """Asks a run's questions one at a time, while the run's updates go on being shown.

    The stream only says when to look. The status says which question waits, because a question
    can also expire or be answered elsewhere, and a joined run's stream repeats old ones.
    """

    def __init__(self, run: Run, hints: Hints) -> None:
        self._run = run
        self._hints = hints
        self._task: asyncio.Task[None] | None = None
        self._question: PendingCall | None = None
        self._wakers: asyncio.Queue[bytes | None] = asyncio.Queue()
        """What was typed, or None if the run has changed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._task:
            self._task.cancel()
            self._show(None)

    def takes(self, update: AgentResponseUpdate) -> bool:
        """Whether the update is a question that will be asked here."""
        event = update.event
        is_question = bool(event and event.call and event.call.is_question)
        if is_question and not self._task and not _is_background_job():
            self._task = asyncio.create_task(self._ask())
        if not self._task or self._task.done():
            return False
        may_have_changed = update.role == "tool" or (event and event.type == "progress")
        if (is_question or may_have_changed) and self._wakers.empty():
            self._wakers.put_nowait(None)
        return is_question

    async def _ask(self) -> None:
        """Go on until the person ends the input. The status lags the stream, so it is polled."""
        pause = FIRST_POLL_SECONDS
        waiting: list[PendingCall] = []
        while True:
            # A line that has been typed belongs to the question on show, so that one must stay.
            with suppress(PerdureError, RPCError):
                waiting = [c for c in (await self._run.status()).pending_calls if c.is_question]
                if self._wakers.empty() and self._question not in waiting:
                    self._show(waiting[0] if waiting else None)
            try:
                typed = await asyncio.wait_for(self._wakers.get(), pause)
            except TimeoutError:
                pause = min(pause * 2, MAX_POLL_SECONDS)
                continue
            pause = FIRST_POLL_SECONDS
            if typed == b"":
                break
            if typed:
                await self._answer(typed.decode(sys.stdin.encoding, "replace").strip())
        self._show(None)
        for call in waiting:
            note(self._hints.pending_call(call), "bold magenta")

    def _show(self, question: PendingCall | None) -> None:
        import termios  # Windows doesn't have it.

        self._question = question
        asyncio.get_running_loop().remove_reader(0)
        # What was typed so far is no answer to the next question, and no command for the shell.
        if not _is_background_job():
            termios.tcflush(0, termios.TCIFLUSH)
        if question:
            note(self._hints.prompt(question), "bold magenta")
            asyncio.get_running_loop().add_reader(0, self._read)

    def _read(self) -> None:
        """Take all the lines of a paste, since the shell would run those that are left."""
        asyncio.get_running_loop().remove_reader(0)
        lines = [os.read(0, MAX_LINE_BYTES)]
        while lines[-1] and select.select([0], [], [], PASTE_SECONDS)[0]:
            lines.append(os.read(0, MAX_LINE_BYTES))
        self._wakers.put_nowait(b"".join(lines))

    async def _answer(self, text: str) -> None:
        """A question that still waits afterwards is asked again."""
        question, self._question = self._question, None
        if not (question and text):
            return
        try:
            await self._run.respond(question.call_id, chosen(question, text))
        except (PerdureError, RPCError) as error:
            note(f"! the answer was not taken: {error}", "yellow")
