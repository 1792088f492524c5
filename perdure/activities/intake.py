"""Taking a turn's input in: fetching it, dropping resends, and passing it through the hooks.

A resend is input that the conversation has received before. It changes nothing, and gets the first
answer.
"""

import asyncio
import uuid
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from perdure.activities import deploys
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.step import TimeLeft, chain_to, context_of, owner_of
from perdure.activities.tools import background
from perdure.activities.unread import histories, rescue_earlier_runs
from perdure.agents.context import RunContext
from perdure.agents.hook_records import screened
from perdure.agents.middleware import Middleware
from perdure.agents.state import State
from perdure.calling import culprit_of
from perdure.pacing import paced
from perdure.protocol import marks
from perdure.protocol.activity_io import ClosingTurn, ModelTurn, Turn
from perdure.protocol.attachments import files_in
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.inputs import InputIds, Stored, check_messages
from perdure.protocol.labels import merge_labels
from perdure.protocol.messages import Message, after_background
from perdure.protocol.requests import Injection
from perdure.protocol.sent_files import SENT_FILES
from perdure.protocol.state_changes import applied, changes_in, state_after, with_changes
from perdure.protocol.tool_errors import describe
from perdure.protocol.values import preview
from perdure.store.attempts import Attempt
from perdure.store.endings import read_record
from perdure.store.uploads import Batch, is_private

INPUT_SECONDS = 60.0
"""How long middleware may take over one input before that counts as refused."""
_LASTING_MARKS: tuple[marks.Mark[Any], ...] = (
    marks.BACKGROUND,
    marks.TOOL_HOOKS,
    marks.RESPONSE,
    SENT_FILES,
)


class Input(NamedTuple):
    """The messages that were sent under one id."""

    id: str
    messages: list[Message]


class _Fetched(NamedTuple):
    """An injection, and the upload that it has come from, if any."""

    injection: Injection
    batch: Batch | None = None


class Intake:
    """The input of one turn, on its way to the transcript.

    `settled` are the messages that the turn adds before it.
    """

    def __init__(
        self,
        runtime: Runtime,
        attempt: Attempt,
        turn: Turn,
        settled: Sequence[Message],
        time_left: TimeLeft | None,
    ) -> None:
        self._runtime, self._attempt, self._run = runtime, attempt, turn.run
        self._inputs, self._request = turn.inputs, turn.request
        self._options = turn.options if isinstance(turn, ModelTurn) else {}
        self._uploads, self._key = runtime.store.uploads, attempt.writer.conversation
        self._time_left = time_left
        self._agent = owner_of(runtime, attempt, settled)
        self._chain = chain_to(attempt, self._agent, settled)
        self._middleware: Sequence[Middleware] = ()
        self._calls_model = isinstance(turn, ModelTurn)
        self._running = reduce(after_background, settled, attempt.transcript.state.running)
        self._values = state_after(attempt.transcript.state.values, settled)
        """`ctx.state`, after the input that has been accepted so far."""
        self._is_first_call = isinstance(turn, ModelTurn) and turn.request is not None
        self._is_failing = isinstance(turn, ClosingTurn) and turn.error is not None
        self._unscreened: dict[str, Batch] = {}
        """The private uploads that still hold their messages as they were sent, by key."""
        self.notices: list[tuple[str, str | None]] = []
        """Texts for the run's status, each with its kind."""
        self.is_resend = False
        """Whether all that the run began with has been answered by an earlier run."""
        self.restarts_stream = False
        """Whether the stream may show that earlier answer, which is no part of the new one."""

    async def take(self) -> list[Input]:
        """Return what to add to the transcript, in order."""
        await self._find_guards()
        if self._request and self._request.session:
            await rescue_earlier_runs(self._runtime, self._run)
        if not self._is_allowed():
            await self._discard_all()
            return []

        own = await self._fetch(self._inputs, is_required=self._is_first_call)
        own = await self._in_order(own)
        seen = await self._delivered(own)
        takers = [seen.get(each.injection.id or "", self._run) for each in own]
        self.is_resend = self._is_first_call and bool(own) and self._run not in takers
        earlier = [] if self.is_resend else await self._left_by_earlier_runs()
        accepted = await self._accept(own, {*seen, *(each.id for each in earlier)})
        await self._overwrite_uploads(earlier + accepted)
        if self.is_resend:
            await _repeat(self._runtime, self._attempt, takers[-1])
            return []

        if self._is_first_call and (accepted or not own):
            left = await background.left_behind(self._attempt, self._running)
            news = [_Fetched(Injection(input=messages, id=id)) for id, messages in left]
            accepted[:0] = await self._accept(news, set())
        if accepted and self._attempt.request.session and not self._has_messages():
            await self._begin_with_input()
        return earlier + accepted

    async def _find_guards(self) -> None:
        """Find the input's middleware. Without it a turn waits or fails, unless its run is failing.

        Such a run has to end, so it refuses the input that it can't screen.
        """
        runtime, attempt, agent = self._runtime, self._attempt, self._agent
        if not self._is_failing and (self._calls_model or self._inputs or self._request):
            time_left = self._time_left or TimeLeft(None)
            await deploys.require(runtime, attempt, agent, self._chain, time_left.seconds)
        chain = await deploys.with_own_guards(runtime, attempt, agent, self._chain)
        self._middleware = runtime.guards(agent, chain).middleware

    async def _in_order(self, found: list[_Fetched]) -> list[_Fetched]:
        """Restore the order of the messages that a reset has applied again.

        They reach the workflow in one task, where Temporal's SDK handles signals before updates.
        """
        store, run = self._runtime.store, self._run
        if len(found) < 2 or not (execution := await store.link(self._key, run, "reset_into")):
            return found
        ordered = list(found)
        for ranks in await histories().ranks_by_lane(execution):
            own = [(i, each) for i, each in enumerate(found) if each.injection.id in ranks]
            as_sent = sorted((each for _, each in own), key=lambda each: ranks[each.injection.id])
            for (place, _), each in zip(own, as_sent, strict=True):
                ordered[place] = each
        return ordered

    def _is_allowed(self) -> bool:
        """Whether the run may have its agent. If not, this raises, unless the run is failing."""
        allowed = self._attempt.request.allowed_agents
        if allowed is None or self._agent in allowed or self._has_messages():
            return True
        if self._is_failing:
            return False
        reason = "the conversation has been handed to an agent that this turn may not use"
        raise PerdureError("forbidden", reason)

    async def _discard_all(self) -> None:
        for injection in self._inputs:
            if isinstance(injection.input, Stored):
                await self._uploads.discard(self._key, injection.input.stored)

    def _has_messages(self) -> bool:
        return self._attempt.transcript.has_run(self._run)

    async def _begin_with_input(self) -> None:
        """Note that the run is no longer a resend, or a mere wish for another answer."""
        if not self._request:
            self.restarts_stream = bool(await _repeated_run(self._runtime, self._attempt))
        elif self._request.fork_from and self._attempt.writer.turn == 1:
            await self._attempt.keep_fork()  # The input came with the fork.

    async def _left_by_earlier_runs(self) -> list[Input]:
        """Take what the session's terminated runs had accepted, and never delivered."""
        request = self._request
        if not (request and request.session) or request.fork_from:
            return []
        left = await self._uploads.inherit(self._key, self._run)
        found = await self._fetch([Injection(input=stored) for stored in left], is_required=False)
        return await self._accept(found, set(await self._delivered(found)))

    async def _delivered(self, found: Sequence[_Fetched]) -> dict[str, str]:
        return await self._attempt.delivered([each.injection.id or "" for each in found])

    async def _fetch(self, injections: Sequence[Injection], *, is_required: bool) -> list[_Fetched]:
        """The injections, with those of each upload in place of the reference to it."""
        found = []
        stack = [_Fetched(injection) for injection in reversed(injections)]
        while stack:
            injection, batch = stack.pop()
            if not await self._take_labels(injection):
                continue
            if not isinstance(injection.input, Stored):
                found.append(_Fetched(injection, batch))
                continue
            try:
                batch = await self._open(injection.input, injection.id)
                stack += [_Fetched(inner, batch) for inner in reversed(batch.injections)]
            except PerdureError as error:
                # Input that can't be found fails only a run that has nothing else to do.
                if error.kind != "invalid_input" or is_required:
                    raise
                self.notices.append((error.message, None))
                if lost := background.lost(self._running, injection.id or ""):
                    found.append(_Fetched(Injection(input=lost, id=injection.id)))
        return found

    async def _open(self, stored: Stored, id: str | None) -> Batch:
        """Read an upload. An injection without an id takes the `id` of the reference."""
        batch = await self._uploads.read(self._key, stored)
        for injection in batch.injections:
            injection.id = injection.id or id
        if batch.screened_by == self._key:
            for input_id, reason in batch.refusals.items():
                self._report_refusal(input_id, reason, "blocked")
        elif is_private(stored):
            self._unscreened[stored.stored] = batch
        return batch

    async def _take_labels(self, injection: Injection) -> bool:
        """Give the conversation the sender's labels. Return False if it is someone else's."""
        request = self._attempt.request
        try:
            if (merged := merge_labels(request.labels, injection.labels)) != request.labels:
                await self._runtime.store.label(self._key, injection.labels)
                request.labels = merged
        except PerdureError as error:
            if error.kind != "invalid_input":
                raise
            self._report_refusal(injection.id or "", error.message, error.kind)
            return False
        return True

    async def _accept(self, found: Sequence[_Fetched], seen: set[str]) -> list[Input]:
        """The inputs that are not among the `seen`, as the hooks keep them."""
        accepted = []
        for injection, batch in found:
            id = injection.id or uuid.uuid4().hex
            if id in seen or isinstance(injection.input, Stored) or not injection.input:
                continue
            seen.add(id)
            is_screened = batch and batch.screened_by == self._key
            kept = injection.input if is_screened else await self._admit(id, injection.input, batch)
            self._values = state_after(self._values, kept)
            accepted += [Input(id, kept)] if kept else []
        return accepted

    async def _admit(self, id: str, messages: list[Message], batch: Batch | None) -> list[Message]:
        """What the transcript gets for one input, with only those changes that a worker made."""
        brought = await background.changes_of(self._attempt, self._running, id, messages)
        kept = await self._screen(messages, State(reduce(applied, brought, self._values)))
        if isinstance(kept, str):
            self._report_refusal(id, kept, "blocked")
            if batch:
                batch.refusals[id] = kept
            kept = background.withheld(self._running, id)
        if brought and kept:
            kept[0] = with_changes(kept[0], brought + changes_in(kept[0]))
        return kept

    async def _overwrite_uploads(self, accepted: Sequence[Input]) -> None:
        """Leave in each private upload only what the hooks kept, which a reset delivers again."""
        kept = dict(accepted)
        for key, batch in self._unscreened.items():
            for injection in batch.injections:
                if not isinstance(injection.input, Stored):
                    injection.input = kept.get(injection.id or "", [])
            batch.screened_by = self._key
            await self._uploads.overwrite(self._key, key, batch)

    async def _screen(self, messages: list[Message], state: State) -> list[Message] | str:
        """The messages of one input as middleware keeps them, or else why it refuses them all."""
        if not self._middleware:
            return [with_changes(message, ()) async for message in paced(messages)]
        ctx = context_of(self._attempt, self._agent, self._options, state)
        left = self._time_left.seconds if self._time_left else INPUT_SECONDS
        deadline = asyncio.timeout(seconds := min(max(left, 1), INPUT_SECONDS))
        try:
            async with deadline:
                kept = [await self._kept(ctx, state, message) async for message in paced(messages)]
            with invalid_input("the message that middleware returned"):
                check_messages(kept)
        except PerdureError as error:
            return error.message
        except Exception as error:
            if deadline.expired():
                return f"middleware took more than {seconds:.0f} s to check it"
            return f"{culprit_of(error)} raised {describe(error)}"
        return list(map(_with_marks_of, messages, kept))

    async def _kept(self, ctx: RunContext, state: State, message: Message) -> Message:
        """Pass one message through the hooks, and mark it with them and with their changes."""
        kept, passed = await screened(self._middleware, ctx, message)
        changes = state.take_changes()
        if passed:
            passed = dict.fromkeys(passed, True) if changes else passed
            properties = marks.INPUT_HOOKS.properties(passed, kept.additional_properties)
            kept = kept.model_copy(update={"additional_properties": properties})
        return with_changes(kept, changes)

    def _report_refusal(self, input_id: str, reason: str, kind: str) -> None:
        self.notices.append((f"the input {preview(input_id)!r} was refused: {reason}", kind))


def _with_marks_of(sent: Message, kept: Message) -> Message:
    """Keep an input's files and its other lasting marks, even if a hook has built a new message."""
    for mark in _LASTING_MARKS:
        if value := mark.of(sent):
            properties = mark.properties(value, kept.additional_properties)
            kept = kept.model_copy(update={"additional_properties": properties})
    return kept


async def find_resends(runtime: Runtime, inputs: InputIds) -> InputIds:
    """Tell the workflow which of these inputs the transcript already has."""
    delivered = await runtime.store_of(inputs.store).delivered(conversation(), inputs.ids)
    return InputIds(ids=list(delivered))


async def _repeat(runtime: Runtime, attempt: Attempt, first: str) -> None:
    """Make this run end as the run `first` did. It raises that run's error, if it had one."""
    record = await read_record(runtime.store, attempt.writer.conversation, first)
    if record and (failure := record.status.error):
        raise PerdureError(failure.kind, failure.message)
    await attempt.note_repeat(first)


async def _repeated_run(runtime: Runtime, attempt: Attempt) -> str | None:
    """The earlier run whose answer this one gives again."""
    return await runtime.store.link(attempt.writer.conversation, attempt.writer.run, "repeats")


async def first_answer(
    runtime: Runtime, attempt: Attempt
) -> tuple[list[Message], str | None] | None:
    """The messages and the finish reason of the run that this one repeats, if it repeats one."""
    if not (first := await _repeated_run(runtime, attempt)):
        return None
    key, store = attempt.writer.conversation, runtime.store
    record = await read_record(store, key, first)
    whole = await store.transcripts.load(key, attempt.transcript.head, whole=True)
    own = (message for message, run in zip(whole.messages, whole.runs, strict=True) if run == first)
    # Of its inputs, only a background call's result can hold files for the response.
    messages = [message for message in own if not message.input_id or files_in([message])]
    return messages, record.result.get("finish_reason") if record and record.result else None
