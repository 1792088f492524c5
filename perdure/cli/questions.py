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
from perdure.client.run import statuses
from perdure.protocol.status import PendingCall
from perdure.protocol.updates import AgentResponseUpdate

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
        self._waiting: list[PendingCall] = []
        self._changed = asyncio.Event()
        self._typed: asyncio.Queue[bytes] = asyncio.Queue()
        self._is_answering = False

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
        if is_question or may_have_changed:
            self._changed.set()
        return is_question

    async def _ask(self) -> None:
        """Send each line that is typed as an answer, until the person ends the input."""
        watching = asyncio.create_task(self._watch())
        try:
            while typed := await self._typed.get():
                await self._answer(typed.decode(sys.stdin.encoding, "replace").strip())
                self._is_answering = False
                self._changed.set()
        finally:
            watching.cancel()
        self._show(None)
        for call in self._waiting:
            note(self._hints.pending_call(call), "bold magenta")

    async def _watch(self) -> None:
        """Keep a question that waits on show."""
        async for status in statuses(self._run, max_pause=MAX_POLL_SECONDS, wake=self._changed):
            self._waiting = [call for call in status.pending_calls if call.is_question]
            # A line that has been typed belongs to the question on show, so that one must stay.
            is_stale = self._is_answering or self._changed.is_set()
            if not is_stale and self._question not in self._waiting:
                self._show(self._waiting[0] if self._waiting else None)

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
        self._is_answering = True
        self._typed.put_nowait(b"".join(lines))

    async def _answer(self, text: str) -> None:
        """A question that still waits afterwards is asked again."""
        question, self._question = self._question, None
        if not (question and text):
            return
        try:
            await self._run.respond(question.call_id, chosen(question, text))
        except (PerdureError, RPCError) as error:
            note(f"! the answer was not taken: {error}", "yellow")
