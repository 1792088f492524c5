"""A chat as it stands: its stored turns, and the run that is answering."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

from temporalio.client import WorkflowExecutionStatus

from perdure.client.delivery import ANSWER_TIMEOUT
from perdure.client.inspector import Inspector
from perdure.client.run import Run
from perdure.gateway.call import Call
from perdure.gateway.chat.turns import Turn, page_id, turns_of
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate

POLL_SECONDS = 0.25
SUPERSEDED = "The user sent a new message instead."


@dataclass
class Chat:
    """A chat's turns and its latest run. `latest` are the turns that this run has taken."""

    id: str
    run: Run | None
    is_running: bool
    turns: list[Turn]
    latest: list[Turn]

    @classmethod
    async def load(cls, call: Call, id: str, *, cancel: bool = False) -> Self:
        """Read the chat. With `cancel`, first end its run if that is still going."""
        name = call.request.path_params["name"]
        run = await call.find(id, name)
        inspector = await call.inspector()
        # The run is checked first. If it has ended, the transcript then has its whole answer.
        async with _time_limit(id):
            is_running = run is not None and await _goes_on(inspector, run, cancel)
            first = run and await _first_message(run)
            transcript = await (run.transcript() if run else inspector.stored_transcript(id))
        turns = turns_of(transcript)
        ids = [message.message_id for message in transcript]
        own = set(ids[ids.index(first) :] if first in ids else ())
        latest = [turn for turn in turns if turn.question.message_id in own]
        return cls(id, run, is_running, turns, latest)

    @property
    def open_turn(self) -> Turn | None:
        return self.latest[-1] if self.is_running and self.latest else None

    def turn(self, id: str) -> Turn | None:
        return next((turn for turn in reversed(self.turns) if turn.id == id), None)

    def run_of(self, turn: Turn) -> Run | None:
        return self.run if any(turn is each for each in self.latest) else None

    def history(self) -> list[dict[str, Any]]:
        """The page's messages, without an unfinished answer, which the page gets as a stream."""
        messages = []
        for turn in self.turns:
            answer = [] if turn is self.open_turn else turn.shown_answer()
            messages += [turn.shown_question(), *answer]
        return messages

    async def answer(
        self, id: str, run: Run | None, sent: Message | None
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        """The updates that answer the message `id`: from `run`, or else from the transcript.

        `sent` is that message, if it has just been sent.
        """
        is_found = False
        if run:
            making_way = (
                asyncio.create_task(_make_way(run, id, sent)) if sent and run.joined else None
            )
            try:
                async with run.stream() as updates:
                    is_inside = False
                    async for update in updates:
                        if id in (page_id(update), update.message_id):
                            is_found = is_inside = True
                            if making_way:
                                making_way.cancel()
                        elif is_inside and page_id(update):
                            return  # That message has a response of its own.
                        elif is_inside:
                            yield update
                            # A run that was reset starts over, with its earlier turns too.
                            is_inside = not (update.event and update.event.type == "start")
            finally:
                if making_way:
                    making_way.cancel()
            if is_found:
                return
            self.turns = turns_of(await run.transcript())  # It was a resend after all.
        if not (turn := self.turn(id)):
            reason = f"the message {id!r} was taken back by an edit; send it with a new id"
            raise PerdureError("invalid_input", reason)
        for update in turn.updates():
            yield update


@asynccontextmanager
async def _time_limit(id: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ANSWER_TIMEOUT.total_seconds()):
            yield
    except TimeoutError:
        reason = f"no answer about the chat {id!r}; is a worker running?"
        raise PerdureError("unavailable", reason) from None


async def _goes_on(inspector: Inspector, run: Run, cancel: bool) -> bool:
    """Whether the run will answer new input. If it is being cancelled, wait for its end."""
    description = await inspector.describe(run)
    if description is None or description.status != WorkflowExecutionStatus.RUNNING:
        return False
    if cancel:
        await run.cancel()
    elif not description.raw_description.workflow_extended_info.cancel_requested:
        return True
    with suppress(RunError):
        await run.result()
    return False


async def _first_message(run: Run) -> str | None:
    """Wait for the id of the run's first message, so that a quick reload finds what it sent."""
    try:
        async with run.stream() as updates:
            async for update in updates:
                if update.message_id:
                    return update.message_id
    except PerdureError as error:
        # Without its updates, a run's turns are shown from the transcript.
        if not (isinstance(error, RunError) or error.kind == "pruned"):
            raise
    return None


async def _make_way(run: Run, id: str, message: Message) -> None:
    """Deny pending approvals and interrupt a sleep, so that a new message gets its answer."""
    while True:
        with suppress(PerdureError):  # Somebody else has decided, or no worker is up yet.
            status = await run.status()
            for approval in status.pending_approvals:
                await run.deny(approval.call_id, reason=SUPERSEDED)
            if status.state == "sleeping":
                await run.send(message, mode="interrupt", id=id)  # It is delivered only once.
        await asyncio.sleep(POLL_SECONDS)
