"""The replay itself: a run's own model steps, between recorded messages.

`call_model` makes each step and `RunState` decides on retries, repairs and summaries, as in a run.
Where a run would call tools or wait for input, the player appends what the record has. A sub-agent
gets a player of its own.

A replay that pays for its model is a conversation in the worker's store. So its calls count against
limits and budgets, and a later attempt takes over the steps that are finished. Any other replay
has a temporary store.
"""

import asyncio
import copy
import tempfile
import uuid
from collections import deque
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from temporalio import activity
from temporalio.converter import PayloadCodec
from temporalio.testing import ActivityEnvironment

from perdure.activities.model.call_model import call_model
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.step import REPLAYED_ID
from perdure.agents.agent import AgentTool
from perdure.agents.context import ToolContext
from perdure.agents.hook_records import identity, with_hook
from perdure.agents.middleware import Middleware
from perdure.agents.tool import full_name
from perdure.protocol import marks
from perdure.protocol.activity_io import Delegation, ModelTurn, Outcome
from perdure.protocol.budgets import BudgetSpent, names_a_budget
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.messages import Message, is_internal, new_id
from perdure.protocol.moves import CallTools, Fail, Finish, Later, move_of
from perdure.protocol.recording import (
    Answers,
    Difference,
    RecordedStep,
    Recording,
    ReplayReport,
    Subject,
)
from perdure.protocol.response import answer_of
from perdure.protocol.updates import CUT_OFF
from perdure.protocol.usage import Budget, Spent
from perdure.providers.registry import check_model_name, names_provider
from perdure.replay import comparison, stand_ins
from perdure.replay.screening import Screen, Stopped
from perdure.store import replays
from perdure.store.attempts import Attempt, Entry
from perdure.store.transactions import Writer
from perdure.workflows.activity_inputs import model_turn
from perdure.workflows.state import RunState

AGENTS_OWN = (
    "blocked",
    "content_filter",
    "context_overflow",
    "cut_off",
    "guard_unavailable",
    "hook_failed",
    "invalid_output",
)
"""The kinds of failure that are today's agent's own. Any other fails the replay itself."""
_CUT_SHORT = (None, "interrupted", "worker_lost")


@dataclass
class Replay:
    """The replay of a run and its sub-agents, with the `worker`'s agents and middleware.

    If it `is_live` the model is called, and a changed request is expected. Otherwise the recorded
    answers stand for the model, and a changed request is a difference. With a `home` it is kept in
    the worker's store, and otherwise in a temporary one, through the `codec`.
    """

    worker: Runtime
    is_live: bool = True
    ignore: Collection[Subject] = ()
    codec: PayloadCodec | None = None
    home: replays.Home | None = None
    budget: Budget = field(default_factory=dict)
    report: ReplayReport = field(default_factory=ReplayReport)
    spent: Spent = field(default_factory=Spent)
    hidden: set[str] = field(default_factory=set)
    """The words that hooks have hidden, then or now. Only recorded answers show all of today's."""

    async def play(self, recording: Recording, model: str | None = None) -> ReplayReport:
        """Replay for as long as the record can answer."""
        self.worker.agent(recording.settings.agent)
        if model and names_provider(model):
            check_model_name(model)
        for step in recording.all_steps():
            self.report.whole_run.add_step(step)
        await self.play_one(recording, model, is_sub_agent=False)
        return self.report

    async def play_one(self, recording: Recording, model: str | None, is_sub_agent: bool) -> None:
        # It is the same for each attempt, and has the form of a Temporal run id.
        run = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.home and self.home.name}/{recording.id}"))
        environment = ActivityEnvironment(client=activity.client() if self.home else None)
        info, id = activity.info() if self.home else environment.info, f"perdure-replay-{run}"
        environment.info = replace(info, workflow_id=id, workflow_run_id=run, attempt=1)
        player = _Player(self, recording, run, model, is_sub_agent)
        await asyncio.create_task(environment.run(player.play))


async def replay(
    recording: Recording,
    worker: Runtime,
    *,
    model: str | None = None,
    is_live: bool = True,
    ignore: Collection[Subject] = (),
    codec: PayloadCodec | None = None,
) -> ReplayReport:
    """Make a `Replay` that leaves nothing behind."""
    return await Replay(worker, is_live, ignore, codec).play(recording, model)


class _Player:
    """One run's replay, from the first step to the first whose calls the record can't answer."""

    def __init__(
        self, whole: Replay, recording: Recording, run: str, model: str | None, is_sub_agent: bool
    ) -> None:
        self._whole, self._report, self._is_live = whole, whole.report, whole.is_live
        self._recording, self._run, self._is_sub_agent = recording, run, is_sub_agent
        self._tap = tap = stand_ins.Interceptor(recording)
        self._observer = observer = stand_ins.Observer(tap)
        self._runtime = stand_ins.harmless_runtime(
            whole.worker, recording, observer, tap, fixed_model=bool(model)
        )
        self._screen = Screen(self._runtime, is_live=whole.is_live)
        self._state = RunState(run=run, started=datetime.now(UTC), agent=recording.settings.agent)
        self._state.options = {"model": model} if model else {}
        self._finished: deque[Outcome] = deque()
        """How the steps ended that an earlier attempt has made, and this one has yet to pass."""
        self._question = ""
        self._recorded_ids: dict[str, str] = {}
        """The recorded id of each replayed call."""

    async def play(self) -> None:
        REPLAYED_ID.set(self._recording.id)
        async with self._store():
            try:
                await self._play_steps()
            except Stopped as stop:
                self._note(stop.difference)
            info = activity.info()
            id = info.workflow_id or ""
            for call in await self._runtime.store.steps(info.namespace, id, self._run):
                self._report.replayed.add(call.usage, call.cost, call.model, call.known_cost)
        self._report.notices = list(dict.fromkeys([*self._report.notices, *self._tap.notices]))
        hidden = self._screen.hidden, self._observer.hidden, *self._recording.hidden.values()
        self._whole.hidden.update(*hidden)

    @asynccontextmanager
    async def _store(self) -> AsyncIterator[None]:
        runtime = self._runtime
        if home := self._whole.home:
            await replays.adopt(runtime.store.database, conversation(), home)
            yield
            return
        runtime.rate_limits, runtime._chores = {}, set()
        with tempfile.TemporaryDirectory(prefix="perdure-replay-") as folder:
            await runtime.open(f"sqlite:///{folder}/store.db", self._whole.codec, 0)
            try:
                yield
            finally:
                await runtime.close()

    async def _play_steps(self) -> None:
        steps = self._recording.steps
        await self._begin()
        messages: list[Message] | None = steps[0].messages
        later = [*(step.messages for step in steps[1:]), self._recording.trailing]
        for step, following in zip(steps, later, strict=True):
            if messages is None or not self._can_make(step):
                return
            self._state.step = step.step
            await self._append(
                comparison.given_from_outside(messages) if self._is_live else messages, step
            )
            self._report.recorded.add_step(step)
            self._report.replayed.steps += 1
            try:
                answer, outcome = await self._answer(step)
            except RunError as error:
                self._fail(step, error)
                return
            messages = await self._compare(step, answer, outcome, following)
        if messages:  # No model was sent the last results, but hooks have seen them.
            self._state.step += 1
            await self._append(messages)
        if self._is_live and self._recording.is_unfinished and not self._is_sub_agent:
            self._unknown("answer", "the run has not ended, or was terminated")

    def _can_make(self, step: RecordedStep) -> bool:
        """Whether the step can be replayed. If not, this notes why the verdict isn't known."""
        self._state.step = step.step
        if limit := self._whole.spent.exhausts(self._whole.budget):
            self._unknown("answer", f"the replay reached {limit}")
            return False
        # A run that is paused or retrying will make its failed call again.
        has_failed = step.error not in _CUT_SHORT and not self._recording.is_unfinished
        if step.answer or (self._is_live and has_failed):
            return True
        if step.error == "blocked":
            self._unknown("hooks", "the answer that a guard blocked is not on record")
        elif self._is_live and not self._is_sub_agent:
            self._unknown("answer", "the run's last model call had not ended")
        return False

    async def _begin(self) -> None:
        """Store the run and its history. A first turn would look for a fork's source instead."""
        store, key, recording = self._runtime.store, conversation(), self._recording
        self._state.turn, outcomes = await replays.turns_of(store, key)
        moves = [(outcome, move_of(outcome)) for outcome in outcomes]
        self._finished += (one for one, move in moves if isinstance(move, CallTools | Finish))
        if not self._state.turn:
            writer = Writer(key, self._run, self._run, scheduled_at=0, started_at=0, turn=0, step=0)
            # The labels of a stored replay come from its home.
            labels = {} if self._whole.home else recording.settings.labels
            changes = {"batch": False, "labels": labels}
            await store.begin(writer, recording.settings.model_copy(update=changes))
            await store.add_callers(key, recording.callers)
        await self._append(recording.history)

    async def _append(self, messages: Sequence[Message], step: RecordedStep | None = None) -> None:
        """Add the messages that come before the current step, unless an earlier attempt has."""
        await self._runtime.attempt(self._next_turn(), partial(self._add, messages, step))
        if any(marks.HANDOFF.of(message) for message in messages):
            self._state.attempts.fallbacks = 0

    async def _add(
        self, messages: Sequence[Message], step: RecordedStep | None, attempt: Attempt
    ) -> None:
        number, screen = self._state.step, self._screen
        if is_there := self._was_added(
            attempt
        ):  # The agent and its guards are those that the step had.
            attempt = await self._as_of(attempt, number)
        try:
            if self._recording.names_hooks and (number or self._is_live):
                messages = await screen.take(attempt, messages, number)
        finally:
            self._note_screening()
        asked = (m.text for m in reversed(messages) if m.role == "user" and not is_internal(m))
        self._question = next(asked, self._question)
        if step and step.answer:
            self._compare_model_hooks(step.answer, screen.agent(attempt, messages).middleware)
        if not is_there:
            run = self._run if number else "earlier"
            # The transcript knows a summary by its id.
            await attempt.commit(
                [Entry((m.is_summary and m.message_id) or new_id(), run, m) for m in messages]
            )

    def _was_added(self, attempt: Attempt) -> bool:
        """Whether an earlier attempt has got past the start of the current step."""
        transcript, state = attempt.transcript, self._state
        if state.head:
            return transcript.head != state.head
        return bool(transcript.steps) and transcript.steps[-1] >= state.step

    async def _as_of(self, attempt: Attempt, step: int) -> Attempt:
        """Return a view of the attempt whose transcript ends before this step's messages."""
        view = copy.copy(attempt)
        view.transcript = await replays.transcript_before(self._runtime.store, conversation(), step)
        return view

    def _note_screening(self) -> None:
        for found in self._screen.differences:
            if found.subject == "messages":
                self._note_request("messages", found)
            else:
                self._note(found)
        self._screen.differences.clear()

    def _compare_model_hooks(self, answer: Message, middleware: Sequence[Middleware]) -> None:
        """Check the hooks that have taken something out which the record therefore lacks."""
        if not (mark := marks.MODEL_HOOKS.of(answer)):
            return
        step, ours = self._state.step, (self._tap, self._observer)
        today = [item for item in with_hook(middleware, "model") if item not in ours]
        if self._is_live and mark.get("edited_instructions"):
            for found in comparison.lost_hooks(step, mark["hooks"], today, "the instructions"):
                raise Stopped(found)
        if not mark.get("edited_answer"):
            return
        for found in comparison.lost_hooks(step, mark["hooks"], today, "the answer"):
            self._note(found)
        if not self._is_live and {*map(identity, today)} > {*mark["hooks"]}:
            self._unknown("hooks", "there is a new hook, and the model's own answer isn't recorded")

    def _next_turn(self) -> ModelTurn:
        self._state.begin_turn(closes=False)
        return model_turn(self._state, datetime.now(UTC))

    async def _answer(self, step: RecordedStep) -> tuple[Message, Outcome]:
        """Call the model until it has finished a message. Raises if the run would fail."""
        state, tap, store = self._state, self._tap, self._runtime.store
        tap.recorded |= step.request or {}
        tap.answer = None if self._is_live else step.answer
        tap.hidden = self._recording.hidden.get(step.agent or "", ())
        tap.request = tap.sent = None
        self._whole.spent.steps += 1
        while True:
            turn = self._next_turn()
            was_made = bool(self._finished)
            outcome = (
                self._finished.popleft() if was_made else await call_model(self._runtime, turn)
            )
            self._whole.spent += Spent.of(outcome.usage, outcome.cost)
            if isinstance(move := move_of(outcome), Fail) and names_a_budget(move.failure.message):
                # The run that makes this replay pauses or fails, as it would at a call of its own.
                budget = move.failure.message.removeprefix("reached ")
                raise BudgetSpent(budget, pauses=move.pauses == "always")
            state.record(turn, outcome, datetime.now(UTC))
            if isinstance(move, CallTools | Finish):
                transcript = await store.transcripts.load(conversation(), state.head)
                said = (m for m in reversed(transcript.window) if m.role == "assistant")
                return await store.bodies.with_files(next(said)), outcome
            await asyncio.sleep(move.seconds if isinstance(move, Later) else 0)

    async def _compare(
        self, step: RecordedStep, answer: Message, outcome: Outcome, following: list[Message]
    ) -> list[Message] | None:
        """Return the recorded messages that follow the answer, or None if they don't fit it."""
        self._compare_request(step)
        calls, recorded = comparison.calls_in(answer), step.answer
        if not (calls or self._is_sub_agent):
            self._report.answers = self._answers(self._recording.final_answer(step), answer)
        if not recorded:
            self._note(comparison.difference(step.step, "answer", None, answer_of(answer)))
            return None
        if recorded.author_name != answer.author_name:
            names = recorded.author_name, answer.author_name
            self._note(comparison.difference(step.step, "agent", *names))
        if calls and outcome.finish_reason in CUT_OFF:
            reason = f"the model's calls were cut off ({outcome.finish_reason})"
            self._fail(step, RunError("cut_off", reason))
            return None
        places = comparison.pair_calls(recorded, answer, self._recorded_ids)
        if places is None:
            # The replay ends here, so this difference can't be ignored.
            self._note(comparison.calls_difference(step.step, recorded, answer), always=True)
            return None
        if not calls:
            self._compare_words(step.step, recorded, answer)
        if len(following) < len(calls):
            if self._is_live:
                self._unknown("calls", "the run's calls had not ended")
            return None
        recorded_calls = comparison.calls_in(recorded)
        for call, place in zip(calls, places, strict=True):
            self._recorded_ids[call.call_id] = recorded_calls[place].call_id
        results = [following[place] for place in places]
        self._screen.remember(recorded)
        self._screen.remember(answer)
        self._compare_handling(step, answer, outcome, results)
        await self._play_sub_agents(step, answer, results)
        return [*map(comparison.readdressed, results, calls), *following[len(calls) :]]

    def _answers(self, recorded: Message | None, replayed: Message) -> Answers:
        old = answer_of(recorded) if recorded else None
        return Answers(question=self._question, recorded=old, replayed=answer_of(replayed))

    def _compare_words(self, step: int, recorded: Message, replayed: Message) -> None:
        if (old := comparison.meaning(recorded)) != (new := comparison.meaning(replayed)):
            found = comparison.difference(step, "answer", old, new)
            found.answers = self._answers(recorded, replayed)
            self._note(found)

    def _compare_request(self, step: RecordedStep) -> None:
        tap = self._tap
        if tap.has_left_out_tools and step.answer and comparison.has_hosted_effects(step.answer):
            self._unknown("tools", "the run used a provider's tool that can have effects")
        if stand_ins.NO_MCP_TOOLS in tap.notices:
            self._unknown("tools", stand_ins.NO_MCP_TOOLS)
        if tap.sent is None:
            return
        if step.request is None:
            if not self._is_live:
                self._unknown("messages", "the record lacks the request of this step")
            return
        for part, sent in tap.sent.items():
            # A live model's messages are its own, so they always differ.
            is_unknown = part == "messages" and (self._is_live or not tap.recorded.get(part))
            if not is_unknown and sent != (old := tap.recorded.get(part)):
                self._note_request(part, comparison.difference(step.step, part, old, sent))

    def _note_request(self, part: Subject, found: Difference) -> None:
        if part not in self._report.changed:
            self._report.changed.append(part)
        if not self._is_live:
            self._note(found)

    def _compare_handling(
        self, step: RecordedStep, answer: Message, outcome: Outcome, results: list[Message]
    ) -> None:
        offered = self._runtime.agent(answer.author_name or "").offered
        tools = self._tap.request.tools if self._tap.request and self._is_live else None
        for call, plan, result in zip(answer.calls, outcome.calls, results, strict=False):
            name = full_name(call.namespace, call.name)
            tool = offered.get(name)
            changes = [*comparison.changes_in_handling(call, plan, tool, result)] if tool else []
            if tools is not None and not (comparison.is_among(name, tools) or _has_failed(result)):
                changes.append(("was offered", "is not offered"))
            for old, new in changes:
                self._note(
                    comparison.difference(step.step, "calls", f"{name} {old}", f"{name} {new}")
                )

    async def _play_sub_agents(
        self, step: RecordedStep, answer: Message, results: list[Message]
    ) -> None:
        offered = self._runtime.agent(answer.author_name or "").offered
        left = list(step.sub_agents)
        by_success = sorted(
            zip(answer.calls, results, strict=False), key=lambda p: _has_failed(p[1])
        )
        for call, result in by_success:
            tool = offered.get(name := full_name(call.namespace, call.name))
            child = next((one for one in left if comparison.was_called_as(one, call.name)), None)
            left = [other for other in left if other is not child]
            if child and isinstance(tool, AgentTool):
                await self._whole.play_one(await _as_called(child, tool), None, True)
            elif child and tool:
                texts = f"{name} was a sub-agent", f"{name} is none"
                self._note(comparison.difference(step.step, "calls", *texts))
            elif child or (isinstance(tool, AgentTool) and _has_run(result)):
                self._unknown("sub_agents", f"the sub-agent {name} is not on record, or not served")

    def _unknown(self, subject: Subject, reason: str) -> None:
        self._note(Difference.unknown(self._state.step, subject, reason))

    def _note(self, found: Difference, *, always: bool = False) -> None:
        if always or found.subject not in self._whole.ignore:
            found.sub_agent = self._recording.settings.agent if self._is_sub_agent else None
            self._report.add(found)

    def _fail(self, step: RecordedStep, error: RunError) -> None:
        if error.message == stand_ins.WOULD_REVEAL:
            self._note(comparison.difference(step.step, "hooks", "hidden", error.message))
        elif self._is_live and error.kind not in AGENTS_OWN:
            raise PerdureError(error.kind, error.message)
        elif step.answer is None and step.error == error.kind:
            return  # The run failed in the same way.
        elif not (error.kind in ("cut_off", "content_filter") and _was_cut_off(step)):
            recorded = "an answer" if step.answer else "no answer"
            self._note(
                Difference(
                    step=step.step, subject="failure", recorded=recorded, replayed=str(error)
                )
            )


def _was_cut_off(step: RecordedStep) -> bool:
    return bool(step.answer and marks.CUT_OFF.of(step.answer))


def _has_failed(result: Message) -> bool:
    return bool(getattr(result.contents[-1], "exception", None))


def _has_run(result: Message) -> bool:
    """Whether a result is sure to have come from its tool, and not from a hook or a refusal."""
    return not (_has_failed(result) or any((marks.TOOL_HOOKS.of(result) or {}).values()))


async def _as_called(child: Recording, tool: AgentTool) -> Recording:
    """Return a sub-agent's record with the agent and the options that today's tool asks for."""
    # The tool's function only describes the work.
    work = await tool.bind({"input": "The record has the task."})(ToolContext())
    assert isinstance(work, Delegation) and work.request
    today = {"agent": work.request.agent, "options": work.request.options}
    return child.model_copy(update={"settings": child.settings.model_copy(update=today)})
