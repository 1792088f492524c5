"""A chat as it stands: its stored turns, and the run that is answering."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import Self

from temporalio.client import WorkflowExecutionStatus

from perdure.client.inspector import Inspector
from perdure.client.run import Run, polled
from perdure.gateway.replies import Replies
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.gateway.threads.endings import (
    add_unnoted_endings,
    earlier_ending,
    ending_of,
    first_update,
    has_written,
)
from perdure.gateway.threads.events import Ask, TakesBack, TurnEvent, open_calls
from perdure.gateway.threads.follow import GatewayCaller, turn_events
from perdure.gateway.threads.turns import (
    ChatTurn,
    Notes,
    paced_turns,
    page_id,
    with_page_id,
)
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.messages import Message
from perdure.protocol.requests import FROM_START, Answer, Decision
from perdure.protocol.status import RunStatus
from perdure.protocol.updates import AgentResponseUpdate
from perdure.timings import TIMINGS

POLL_SECONDS = 0.25
SUPERSEDED = "The user sent a new message instead."
QUEUED = f"{SUPERSEDED} You will get it once you end this turn, so end it now."
MAY_HAVE_RUN = "The page may have run this call already."


@dataclass(frozen=True)
class FollowedTurn:
    """The turn that a response shows."""

    id: str
    run: Run | None
    """The run that answers it. Without one, the answer comes from the transcript."""
    client_tools: Collection[str] = ()
    sent: Message | None = None
    """Its question, if this request has sent it."""


@dataclass
class Chat:
    """A session's turns and its latest run, as one request finds them."""

    call: RequestScope
    agent: str
    id: str
    run: Run | None
    is_running: bool
    turns: list[ChatTurn]
    latest: list[ChatTurn]
    """The turns that the run has taken."""
    regenerated: str | None = None
    """The id of the turn that the run answers again. Its question is not in the run's stream."""

    @classmethod
    async def load(cls, call: RequestScope, agent: str, id: str, *, cancel: bool = False) -> Self:
        """Read the chat. With `cancel`, first end its run if that is still going."""
        chat = await cls._read(call, agent, id, cancel)
        last = chat.latest[-1] if chat.regenerated and chat.latest[-1].is_blank else None
        error = last.ending.error if last and last.ending else None
        if not (error and error.kind in ("terminated", "timed_out")):
            return chat
        # A regeneration that Temporal has ended can't put the old answer back. The next run does.
        empty = StartRequest(agent=agent, id=id, session=True, add_only=True)
        async with _time_limit(id):
            with suppress(PerdureError):  # Another request may have been first.
                await (await call.start(empty, if_busy="reject")).result()
        return await cls._read(call, agent, id, cancel)

    @classmethod
    async def _read(cls, call: RequestScope, agent: str, id: str, cancel: bool) -> Self:
        run = await call.find(id, agent)
        inspector = await call.inspector()
        async with _time_limit(id):
            if run:
                # The run is checked first. If it has ended, the transcript has its whole answer.
                chat = cls(call, agent, id, run, await _goes_on(inspector, run, cancel), [], [])
                await chat._read_turns(inspector, run)
            else:
                turns = await paced_turns(await inspector.stored_transcript(id))
                chat = cls(call, agent, id, None, False, turns, [])
            await add_unnoted_endings(inspector, id, chat.turns)
        return chat

    async def _read_turns(self, inspector: Inspector, run: Run) -> None:
        """Read the turns, and find out which are the run's and how the last one ended."""
        again = await _regenerated_by(inspector, run) if self.is_running else None
        # This waits until the run has begun, so that a quick reload finds what it sent.
        first = await first_update(run, lambda update: again or update.message_id)
        transcript = await run.transcript()
        self.turns = await paced_turns(transcript)

        def turns_from(message_id: str | None) -> list[ChatTurn]:
            own = set(dropwhile(lambda id: id != message_id, (m.message_id for m in transcript)))
            return [turn for turn in self.turns if turn.question.message_id in own]

        self.latest = turns_from(first.message_id) if first else []
        if not (self.is_running or self.latest):
            again = await _regenerated_by(inspector, run)
        turns = turns_from(again) if again else []
        is_question = turns and turns[0].question.message_id == again
        if is_question and (self.is_running or not await _was_put_back(run, turns)):
            self.latest, self.regenerated = turns, turns[0].id
        if self.is_running or not self.turns:
            return
        last = self.turns[-1]
        last.ending = await (
            ending_of(run) if self.latest else earlier_ending(inspector, run, last)
        )

    @property
    def open_turn(self) -> ChatTurn | None:
        return self.latest[-1] if self.is_running and self.latest else None

    @property
    def client_tools(self) -> list[str]:
        """The tools that pages answer in the latest run, whichever of its messages named them."""
        return [name for turn in self.latest for name in Notes.of(turn.question).client_tools]

    def turn(self, id: str) -> ChatTurn | None:
        return next((turn for turn in reversed(self.turns) if turn.id == id), None)

    def as_streamed(self, id: str) -> ChatTurn | None:
        """Return the turn with all that its response streams.

        Input from a tool or an operator begins a new turn, but only a page's ends the response.
        """
        turn = self.turn(id)
        if not (turn and self.run_of(turn)):
            return turn
        later = self.latest[self.latest.index(turn) + 1 :]
        added = takewhile(lambda each: not page_id(each.question), later)
        return replace(turn, answer=[m for each in (turn, *added) for m in each.answer])

    def run_of(self, turn: ChatTurn) -> Run | None:
        return self.run if any(turn.question is each.question for each in self.latest) else None

    def following(self, turn: ChatTurn, client_tools: Collection[str] = ()) -> FollowedTurn:
        """Follow a turn that the chat has, for a caller who may bring more client-side tools."""
        return FollowedTurn(turn.id, self.run_of(turn), [*self.client_tools, *client_tools])

    async def has_run_beside_a_wait(self) -> bool:
        """Whether one call of the open step waits, and another has been decided or has run.

        The transcript gets the results of a step only once all its calls have ended.
        """
        answer = self.turns[-1].answer if self.is_running and self.turns else []
        calls = open_calls(answer[-1]) if answer and answer[-1].role == "assistant" else []
        if not self.run or len(calls) < 2:
            return False
        status = await self.run.status()
        asks: list[Ask] = [*status.pending_approvals, *status.pending_calls]
        waiting = {each.run_id or each.call_id for each in asks}
        return 0 < len(waiting) < len(calls)

    async def send(
        self, request: StartRequest, id: str, client_tools: Collection[str]
    ) -> FollowedTurn:
        """Start or join a run with the request's message, which the page knows as `id`."""
        if self.run and self.is_running and (await self.run.status()).state == "paused":
            reason = f"the run {self.id!r} is paused; resume or cancel it first"
            raise PerdureError("paused", reason)
        previous = self.turns[-1].ending if self.turns else None
        notes = Notes(previous=previous, is_early=self.is_running, client_tools=list(client_tools))
        sent = _annotate(request, id, notes)
        request.session = True
        run = await self.call.start(request, input_id=id)
        tools = [*client_tools, *(self.client_tools if run.joined else ())]
        return FollowedTurn(id, run, tools, sent)

    async def wind_back(
        self,
        turn: ChatTurn,
        request: StartRequest,
        *,
        regenerates: bool,
        client_tools: Collection[str],
    ) -> FollowedTurn:
        """Replace `turn` and all that follows, with the request's message or with its own."""
        request.session = True
        if regenerates:
            # A fork without input is undone if it ends without an answer.
            request.input, point, self.regenerated = [], turn.question.message_id, turn.id
        else:
            notes = Notes.of(turn.question).model_copy(update={"client_tools": list(client_tools)})
            _annotate(request, turn.id, notes)
            point, self.regenerated = turn.after or FROM_START, None
        try:
            run = await self.call.start(request, fork_from=point, if_busy="reject")
        except PerdureError as error:
            if error.kind != "already_running":
                raise
            raise out_of_date("another turn has just begun") from None
        return FollowedTurn(turn.id, run, client_tools)

    async def reply(self, turn: ChatTurn, reply: Decision | Answer) -> None:
        """Decide or answer a call of this turn. If somebody else was first, the stream shows it."""
        if (run := self.run_of(turn)) and self.is_running:
            await Replies(self.call, run).offer(reply)

    def events(
        self, turn: FollowedTurn, takes_back: TakesBack, *, takes_one_call: bool = False
    ) -> AsyncGenerator[TurnEvent, None]:
        """Yield a turn's events from its start, until it ends or waits for this caller."""
        caller = None
        if turn.run:
            caller = GatewayCaller(Replies(self.call, turn.run), turn.client_tools, takes_one_call)
        return turn_events(self._updates(turn), takes_back, caller)

    async def _updates(self, turn: FollowedTurn) -> AsyncGenerator[AgentResponseUpdate, None]:
        """Yield the updates that answer the turn: from its run, or else from the transcript."""
        if run := turn.run:
            cut = _TurnCut(turn.id, is_regenerated=turn.id == self.regenerated and not turn.sent)
            releasing = asyncio.create_task(self._release_waits(run, turn))
            try:
                async with run.stream() as updates:
                    async for update in updates:
                        if cut.includes(update):
                            yield update
                        elif cut.is_over:
                            return
                        elif cut.is_found:
                            releasing.cancel()
            finally:
                releasing.cancel()
            if cut.is_found:
                return
            self.turns = await paced_turns(await run.transcript())  # It was a resend after all.
        if not (stored := self.turn(turn.id)):
            raise out_of_date(f"an edit has just taken back the message {turn.id!r}")
        for update in stored.updates():
            yield update

    async def _release_waits(self, run: Run, turn: FollowedTurn) -> None:
        """End the waits for the page, and interrupt a sleep, so that a new message gets its answer.

        A message that has queued does this only to a run of the same user.
        """
        if not (turn.sent and (ahead := run if run.joined else await self._own_run_ahead_of(run))):
            return
        async with aclosing(polled(ahead.status, max_pause=POLL_SECONDS)) as statuses:
            async for status in statuses:
                with suppress(PerdureError):  # Somebody else has decided.
                    await self._dismiss(Replies(self.call, ahead), status, has_joined=run.joined)
                    if status.state == "sleeping" and run.joined:
                        # It is delivered only once.
                        await run.send(turn.sent, mode="interrupt", id=turn.id)

    async def _dismiss(self, replies: Replies, status: RunStatus, *, has_joined: bool) -> None:
        """Deny or fail what waits for the page. A message that has joined answers questions."""
        reason = SUPERSEDED if has_joined else QUEUED
        for approval in status.pending_approvals:
            await replies.decide(Decision(call_id=approval.call_id, approved=False, reason=reason))
        for call in status.pending_calls:
            if call.name in self.client_tools and replies.may_answer(call):
                error = reason if call.retry_safe else f"{reason} {MAY_HAVE_RUN}"
                await replies.answer(Answer(call_id=call.call_id, error=error))
            elif call.is_question and not has_joined:
                await replies.answer(Answer(call_id=call.call_id, error=reason))

    async def _own_run_ahead_of(self, run: Run) -> Run | None:
        """The caller's run that `run` has queued behind, unless the hook asked for the queue."""
        if not (run.turn_id and self.run and self.is_running):
            return None
        grant = self.call.grant_for(self.id, self.agent)
        if grant and grant.if_busy:
            return None
        return self.run if await self.call.owns(self.run) else None


@dataclass
class _TurnCut:
    """Picks the updates of one turn out of those of a run, which can answer several."""

    id: str
    is_regenerated: bool
    """Whether the run answers the turn again, so that its updates lack the question."""
    is_found: bool = False
    is_over: bool = False
    _is_inside: bool = False

    def includes(self, update: AgentResponseUpdate) -> bool:
        was_inside, is_start = self._is_inside, bool(update.event and update.event.type == "start")
        if self.is_regenerated and is_start:
            self.is_found = self._is_inside = True
            return was_inside
        if self.id in (page_id(update), update.message_id):
            self.is_found = self._is_inside = True
            return False
        # A page's next message has a response of its own.
        self.is_over = was_inside and bool(page_id(update))
        # A run that was reset starts over, with its earlier turns too.
        self._is_inside = was_inside and not is_start
        return was_inside and not self.is_over


def out_of_date(reason: str) -> PerdureError:
    return PerdureError("out_of_date", f"this page is out of date: {reason}; load the chat again")


def _annotate(request: StartRequest, id: str, notes: Notes) -> Message:
    """Put the page's id and the notes on the request's message, and return that message."""
    assert isinstance(request.input, list)
    message = notes.attach(with_page_id(request.input[0], id))
    request.input = [message]
    return message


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


async def _regenerated_by(inspector: Inspector, run: Run) -> str | None:
    """The message that this run answers again, if it is a fork without input of its own."""
    request = await inspector.request_of(run)
    if request and request.session and not request.input and isinstance(request.fork_from, str):
        return request.fork_from
    return None


async def _was_put_back(run: Run, turns: list[ChatTurn]) -> bool:
    """Whether a regeneration that is over has left `turns` as they were, with something to show."""
    first, *later = turns
    return bool(later) or not (first.is_blank or await has_written(run, first))
