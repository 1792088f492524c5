"""A chat as it stands: its stored turns, and the run that is answering."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import Self

from temporalio.client import WorkflowExecutionStatus

from perdure.client.inspector import Inspector
from perdure.client.run import Run
from perdure.gateway.call import Call, StartRequest
from perdure.gateway.chat.turns import (
    Ending,
    Notes,
    Turn,
    answer_id,
    page_id,
    turns_of,
    with_page_id,
)
from perdure.protocol.errors import PerdureError, RunError, failure_of
from perdure.protocol.messages import Message
from perdure.protocol.requests import Answer, Decision
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate
from perdure.timings import TIMINGS

POLL_SECONDS = 0.25
SUPERSEDED = "The user sent a new message instead."


@dataclass
class Chat:
    """A chat's turns and its latest run. `latest` are the turns that this run has taken."""

    call: Call
    id: str
    run: Run | None
    is_running: bool
    turns: list[Turn]
    latest: list[Turn]

    @classmethod
    async def load(cls, call: Call, id: str, *, cancel: bool = False) -> Self:
        """Read the chat. With `cancel`, first end its run if that is still going.

        If a regeneration has ended with nothing to show, this puts the old answer back.
        """
        chat = await cls._read(call, id, cancel)
        last = chat.latest[-1] if chat.latest and not chat.is_running else None
        if not (last and (replaced := Notes.of(last.question).replaces) and last.is_blank):
            return chat
        agent = call.request.path_params["name"]
        restore = StartRequest(agent=agent, id=id, fork_from=replaced, add_only=True)
        async with _time_limit(id):
            with suppress(PerdureError):  # Another request may have been first.
                await (await call.start(restore)).result()
        return await cls._read(call, id, cancel)

    @classmethod
    async def _read(cls, call: Call, id: str, cancel: bool) -> Self:
        name = call.request.path_params["name"]
        run = await call.find(id, name)
        inspector = await call.inspector()
        # The run is checked first. If it has ended, the transcript then has its whole answer.
        async with _time_limit(id):
            is_running = run is not None and await _goes_on(inspector, run, cancel)
            # This waits for the run's first message, so that a quick reload finds what it sent.
            first = await _first_update(run, lambda update: update.message_id) if run else None
            transcript = await (run.transcript() if run else inspector.stored_transcript(id))
            turns = turns_of(transcript)
            ids = (message.message_id for message in transcript)
            own = set(dropwhile(lambda id: id != first.message_id, ids)) if first else set()
            latest = [turn for turn in turns if turn.question.message_id in own]
            if run and latest and not is_running:
                latest[-1].ending = await _ending(run)
            elif run and turns and not latest:
                turns[-1].ending = await _restored_ending(inspector, run, turns[-1])
        return cls(call, id, run, is_running, turns, latest)

    @property
    def open_turn(self) -> Turn | None:
        return self.latest[-1] if self.is_running and self.latest else None

    @property
    def client_tools(self) -> list[str]:
        """The tools that pages answer in the latest run, whichever of its messages named them."""
        return [name for turn in self.latest for name in Notes.of(turn.question).client_tools]

    def turn(self, id: str) -> Turn | None:
        return next((turn for turn in reversed(self.turns) if turn.id == id), None)

    def streamed_as(self, message_id: str) -> Turn | None:
        """The turn with all that its response streams under this assistant message's id.

        Input from a tool or an operator begins a new turn, but only a page's ends the response.
        """
        turn = next((t for t in reversed(self.turns) if answer_id(t.id) == message_id), None)
        if not (turn and self.run_of(turn)):
            return turn
        later = self.latest[self.latest.index(turn) + 1 :]
        added = takewhile(lambda each: not page_id(each.question), later)
        return replace(turn, answer=[m for each in (turn, *added) for m in each.answer])

    def run_of(self, turn: Turn) -> Run | None:
        return self.run if any(turn.question is each.question for each in self.latest) else None

    async def send(
        self, request: StartRequest, id: str, *, client_tools: Collection[str] = ()
    ) -> Run:
        """Start or join a run with the request's message, which the page knows as `id`."""
        if self.run and self.is_running and (await self.run.status()).state == "paused":
            reason = f"the run {self.id!r} is paused; resume or cancel it first"
            raise PerdureError("paused", reason)
        previous = self.turns[-1].ending if self.turns else None
        _annotate(request, id, Notes(previous=previous, client_tools=list(client_tools)))
        request.session = True
        return await self.call.start(request, input_id=id)

    async def wind_back(
        self, turn: Turn, request: StartRequest, *, regenerates: bool, client_tools: Collection[str]
    ) -> Run:
        """Replace `turn` and all that follows, with the request's message or with its own."""
        notes = Notes(previous=Notes.of(turn.question).previous, client_tools=list(client_tools))
        if regenerates:
            request.input = [turn.question]
            last = self.turns[-1]
            # If there is no answer to lose, the new attempt's error is the one to show.
            if not (turn is last and turn.is_blank):
                notes.replaces, notes.replaced_ending = last.last_message, last.ending
        _annotate(request, turn.id, notes)
        # Not as a session: this must join no run, and starts clean if nothing came before.
        return await self.call.start(request, fork_from=turn.after)

    async def reply(self, turn: Turn, reply: Decision | Answer) -> None:
        """Decide or answer a call of this turn. If somebody else was first, the stream shows it."""
        if not ((run := self.run_of(turn)) and self.is_running):
            return
        try:
            if isinstance(reply, Answer):
                await run.respond(reply.call_id, reply.result, error=reply.error)
            elif reply.approved:
                await run.approve(reply.call_id, arguments=reply.arguments, reason=reply.reason)
            else:
                await run.deny(reply.call_id, reason=reply.reason)
        except PerdureError as error:
            if error.kind not in ("invalid_input", "run_ended"):
                raise
            # An answer that the call refused must not leave the page waiting.
            if isinstance(reply, Answer):
                for waiting in (await run.status()).pending_calls:
                    if waiting.call_id == reply.call_id:
                        raise

    async def answer(
        self, id: str, run: Run | None, sent: Message | None
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        """The updates that answer the message `id`: from `run`, or else from the transcript.

        `sent` is that message, if it has just been sent.
        """
        is_found = False
        if run:
            making_way = None
            if sent and run.joined:
                making_way = asyncio.create_task(_make_way(run, id, sent, self.client_tools))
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


def out_of_date(reason: str) -> PerdureError:
    return PerdureError("out_of_date", f"this page is out of date: {reason}; load the chat again")


def _annotate(request: StartRequest, id: str, notes: Notes) -> None:
    assert isinstance(request.input, list)
    request.input = [notes.attach(with_page_id(request.input[0], id))]


@asynccontextmanager
async def _time_limit(id: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TIMINGS.run_answer):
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


async def _ending(run: Run) -> Ending | None:
    """How a run that is over ended, if it failed or its answer was cut off."""
    try:
        reason = (await run.result()).finish_reason
    except PerdureError as error:
        if error.kind in ("pruned", "end_unknown"):
            return None
        if not isinstance(error, RunError):
            raise
        return Ending(error=failure_of(error))
    return Ending(finish_reason=reason) if reason in CUT_OFF else None


async def _restored_ending(inspector: Inspector, run: Run, turn: Turn) -> Ending | None:
    """How `turn` had ended, if `run` has put it back. The regeneration before it has a note."""
    if not await inspector.describe(run):
        return None  # A client without a store would wait forever for the earlier runs.
    offset = math.inf
    # Several requests can each have put the turn back, with a run that has no input.
    while (start := await _first_update(run, lambda update: update.offset)) and start.offset:
        if not 1 < start.offset < offset:
            break
        offset = start.offset
        async with aclosing(inspector.runs_of(run.id, start.offset - 1)) as runs:
            run = await anext(runs)
        if question := await _first_update(run, lambda update: update.input_id):
            notes = Notes.of(question)
            return notes.replaced_ending if notes.replaces == turn.last_message else None
    return None


async def _first_update(
    run: Run, matches: Callable[[AgentResponseUpdate], object]
) -> AgentResponseUpdate | None:
    """Wait for the run's first update that matches, or for its end."""
    try:
        async with run.stream() as updates:
            async for update in updates:
                if matches(update):
                    return update
    except PerdureError as error:
        # Without its updates, a run's turns are shown from the transcript.
        if not (isinstance(error, RunError) or error.kind == "pruned"):
            raise
    return None


async def _make_way(run: Run, id: str, message: Message, client_tools: Collection[str]) -> None:
    """End the waits for the page, and interrupt a sleep, so that a new message gets its answer."""
    while True:
        with suppress(PerdureError):  # Somebody else has decided, or no worker is up yet.
            status = await run.status()
            for approval in status.pending_approvals:
                await run.deny(approval.call_id, reason=SUPERSEDED)
            for call in status.pending_calls:
                if call.name in client_tools:
                    await run.respond(call.call_id, error=SUPERSEDED)
            if status.state == "sleeping":
                await run.send(message, mode="interrupt", id=id)  # It is delivered only once.
        await asyncio.sleep(POLL_SECONDS)
