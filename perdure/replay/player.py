"""The replay itself: a run's own model steps, in a scratch store, between recorded messages.

`call_model` makes each step and `RunState` decides on retries, repairs and summaries, as in a run.
Where a run would call tools or wait for input, the player appends what the record has. Stand-ins
replace all else that could have an effect, and in a test also the model.
"""

import asyncio
import copy
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from temporalio import activity
from temporalio.converter import PayloadCodec
from temporalio.testing import ActivityEnvironment

from perdure.activities.model.call_model import call_model
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.tools import excerpts
from perdure.agents.agent import Agent
from perdure.agents.context import RunContext
from perdure.agents.external import cancel_background
from perdure.agents.middleware import Middleware
from perdure.agents.tool import Tool, Toolset, full_name
from perdure.protocol import marks
from perdure.protocol.activity_io import ModelTurn, Outcome
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message, new_id
from perdure.protocol.moves import CallTools, Finish, Later, move_of
from perdure.protocol.recording import Difference, RecordedStep, Recording, ReplayReport, Subject
from perdure.protocol.requests import CallerFunction
from perdure.protocol.response import answer_of
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate
from perdure.protocol.values import preview
from perdure.providers.capabilities import has_side_effects
from perdure.providers.model import ModelRequest
from perdure.providers.registry import check_model_name, names_provider
from perdure.replay import comparison
from perdure.replay.reading import Describer
from perdure.store.attempts import Entry
from perdure.store.transactions import Writer
from perdure.workflows.activity_inputs import model_turn
from perdure.workflows.state import RunState

RUN = "replay"


async def replay(
    recording: Recording,
    worker: Runtime,
    *,
    model: str | None = None,
    is_live: bool = True,
    ignore: Collection[Subject] = (),
    codec: PayloadCodec | None = None,
) -> ReplayReport:
    """Replay with the `worker`'s agents and middleware, for as long as the record can answer.

    If the replay `is_live` the model is called, and a changed request is expected. Otherwise the
    recorded answers stand for the model, and a changed request is a difference. The temporary
    store is written through the `codec`.
    """
    worker.agent(recording.settings.agent)
    if model and names_provider(model):
        check_model_name(model)
    player = _Player(recording, worker, model, is_live, ignore)
    environment = ActivityEnvironment()
    environment.info = replace(environment.info, workflow_id=recording.id)
    return await environment.run(player.play, codec)


class _Player:
    """One replay, from the first step to the first whose calls the record can't answer."""

    def __init__(
        self,
        recording: Recording,
        worker: Runtime,
        model: str | None,
        is_live: bool,
        ignore: Collection[Subject],
    ) -> None:
        self._recording, self._is_live, self._ignore = recording, is_live, ignore
        self._tap = _Interceptor(recording)
        self._runtime = _ReplayRuntime(worker, recording, self._tap, fixed_model=bool(model))
        self._state = RunState(run=RUN, started=datetime.now(UTC), agent=recording.settings.agent)
        self._state.options = {"model": model} if model else {}
        self._report = ReplayReport()
        self._recorded_ids: dict[str, str] = {}
        """The recorded id of each replayed call."""

    async def play(self, codec: PayloadCodec | None) -> ReplayReport:
        report = self._report
        with tempfile.TemporaryDirectory(prefix="perdure-replay-") as folder:
            await self._runtime.open(f"sqlite:///{folder}/store.db", codec, 0)
            try:
                await self._play_steps()
                namespace, id = activity.info().namespace, self._recording.id
                for call in await self._runtime.store.steps(namespace, id, RUN):
                    report.replayed.add(call.usage, call.cost, call.model, call.known_cost)
            finally:
                await self._runtime.close()
        for step in self._recording.steps:
            report.whole_run.steps += 1
            report.whole_run.add(step.usage, step.cost, step.model, step.known_cost)
        report.notices = list(self._tap.notices)
        return report

    async def _play_steps(self) -> None:
        steps, report = self._recording.steps, self._report
        await self._begin()
        messages: list[Message] | None = steps[0].messages
        later = [*(step.messages for step in steps[1:]), self._recording.trailing]
        for step, following in zip(steps, later, strict=True):
            if messages is None or not (step.answer or self._is_live):
                return
            report.recorded.steps += 1
            report.replayed.steps += 1
            report.recorded.add(step.usage, step.cost, step.model, step.known_cost)
            self._state.step = step.step
            await self._append(
                comparison.given_from_outside(messages) if self._is_live else messages
            )
            try:
                answer, outcome = await self._answer(step)
            except PerdureError as error:
                self._fail(step, str(error))
                return
            messages = self._compare(step, answer, outcome, following)

    async def _begin(self) -> None:
        """Store the run and its history. A first turn would look for a fork's source instead."""
        execution = activity.info().workflow_run_id or ""
        writer = Writer(
            conversation(), RUN, execution, scheduled_at=0, started_at=0, turn=0, step=0
        )
        await self._runtime.store.begin(writer, self._recording.settings)
        await self._runtime.store.add_callers(writer.conversation, self._recording.callers)
        await self._append(self._recording.history, run="earlier")

    async def _append(self, messages: Sequence[Message], run: str = RUN) -> None:
        # The transcript knows a summary by its id.
        entries = [Entry((m.is_summary and m.message_id) or new_id(), run, m) for m in messages]
        await self._runtime.attempt(self._next_turn(), lambda attempt: attempt.commit(entries))
        if any(marks.HANDOFF.of(message) for message in messages):
            self._state.attempts.fallbacks = 0

    def _next_turn(self) -> ModelTurn:
        self._state.begin_turn(closes=False)
        return model_turn(self._state, datetime.now(UTC))

    async def _answer(self, step: RecordedStep) -> tuple[Message, Outcome]:
        """Call the model until it has finished a message. Raises if the run would fail."""
        state, tap = self._state, self._tap
        tap.recorded |= step.request or {}
        tap.answer = None if self._is_live else step.answer
        tap.sent = None
        while True:
            turn = self._next_turn()
            outcome = await call_model(self._runtime, turn)
            state.record(turn, outcome, datetime.now(UTC))
            if isinstance(move := move_of(outcome), CallTools | Finish):
                transcript = await self._runtime.store.transcripts.load(conversation(), state.head)
                said = (m for m in reversed(transcript.window) if m.role == "assistant")
                return await self._runtime.store.bodies.with_files(next(said)), outcome
            await asyncio.sleep(move.seconds if isinstance(move, Later) else 0)

    def _compare(
        self, step: RecordedStep, answer: Message, outcome: Outcome, following: list[Message]
    ) -> list[Message] | None:
        """Return the recorded messages that follow the answer, or None if they don't fit it."""
        self._compare_request(step)
        if not (recorded := step.answer):
            self._note(comparison.difference(step.step, "answer", None, answer_of(answer)))
            return None
        if recorded.author_name != answer.author_name:
            names = recorded.author_name, answer.author_name
            self._note(comparison.difference(step.step, "agent", *names))
        calls = comparison.calls_in(answer)
        if calls and outcome.finish_reason in CUT_OFF:
            self._fail(step, f"the model's calls were cut off ({outcome.finish_reason})")
            return None
        places = comparison.pair_calls(recorded, answer, self._recorded_ids)
        if places is None:
            # The replay ends here, so this difference can't be ignored.
            found = comparison.calls_difference(step.step, recorded, answer)
            self._report.difference = self._report.difference or found
            return None
        if not calls and (old := comparison.meaning(recorded)) != (
            new := comparison.meaning(answer)
        ):
            self._note(comparison.difference(step.step, "answer", old, new))
        if len(following) < len(calls):
            return None  # The calls were still open when the record was read.
        recorded_calls = comparison.calls_in(recorded)
        for call, place in zip(calls, places, strict=True):
            self._recorded_ids[call.call_id] = recorded_calls[place].call_id
        results = [following[place] for place in places]
        self._compare_handling(step, answer, outcome, results)
        return [*map(comparison.readdressed, results, calls), *following[len(calls) :]]

    def _compare_request(self, step: RecordedStep) -> None:
        tap, report = self._tap, self._report
        if step.request is None or tap.sent is None:
            return
        for part, sent in tap.sent.items():
            # A live model's messages are its own, so they always differ.
            is_unknown = part == "messages" and (self._is_live or not tap.recorded.get(part))
            if is_unknown or sent == tap.recorded.get(part):
                continue
            if part not in report.changed:
                report.changed.append(part)
            if not self._is_live:
                self._note(comparison.difference(step.step, part, tap.recorded.get(part), sent))

    def _compare_handling(
        self, step: RecordedStep, answer: Message, outcome: Outcome, results: list[Message]
    ) -> None:
        offered = self._runtime.agent(answer.author_name or "").offered
        for call, plan, result in zip(answer.calls, outcome.calls, results, strict=False):
            if tool := offered.get(name := full_name(call.namespace, call.name)):
                for old, new in comparison.changes_in_handling(call, plan, tool, result):
                    texts = f"{name} {old}", f"{name} {new}"
                    self._note(comparison.difference(step.step, "calls", *texts))

    def _note(self, found: Difference) -> None:
        if not self._report.difference and found.subject not in self._ignore:
            self._report.difference = found

    def _fail(self, step: RecordedStep, reason: str) -> None:
        recorded = "an answer" if step.answer else "no answer"
        if self._report.difference:
            self._tap.notices[f"step {step.step} failed: {preview(reason, 500)}"] = None
        self._note(
            Difference(step=step.step, subject="failure", recorded=recorded, replayed=reason)
        )


class _Interceptor(Middleware):
    """The innermost middleware. It keeps each request, and passes on only what is harmless.

    While it has an `answer`, it gives that and the model isn't called.
    """

    inherit = False  # Each agent has it as its own, which keeps it innermost.

    def __init__(self, recording: Recording) -> None:
        self._describer = Describer(recording)
        self.answer: Message | None = None
        self.recorded: dict[Subject, Any] = {}
        """The parts of the current step's recorded request."""
        self.sent: dict[Subject, Any] | None = None
        self.notices: dict[str, None] = {}

    async def model(
        self,
        ctx: RunContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]],
    ) -> AsyncIterator[AgentResponseUpdate]:
        self.sent = self._describer.describe_request(request)
        if self.answer:
            answer = self.answer.model_copy(deep=True)  # Middleware may edit it in place.
            yield AgentResponseUpdate(
                contents=answer.contents,
                additional_properties=answer.additional_properties,
                finish_reason=marks.CUT_OFF.of(answer),
            )
            return
        harmless = [tool for tool in request.tools if self._is_harmless(tool)]
        async for update in call_next(replace(request, tools=harmless)):
            yield update

    def _is_harmless(self, tool: Any) -> bool:
        if not isinstance(tool, Mapping):
            return True
        # Code that runs in an existing container can change its files.
        if has_side_effects(ModelRequest([], tools=[tool])) or isinstance(
            tool.get("container"), str
        ):
            kind = tool.get("type")
            self.notices[f"the provider's {kind} tool was left out: it can have effects"] = None
            return False
        return True


class _RecordedToolset(Toolset):
    """Stands for an agent's MCP servers. It has the recorded tools that aren't `declared`."""

    def __init__(self, tap: _Interceptor, declared: Iterable[str]) -> None:
        self._tap = tap
        self._declared = {*declared, cancel_background.name, excerpts.READER}

    async def tools(self, ctx: RunContext) -> Sequence[Tool[..., Any]]:
        if not self._tap.recorded:
            self._tap.notices["MCP tools were left out: the record doesn't list them"] = None
        specs = [s for tool in self._tap.recorded.get("tools", ()) if (s := tool.get("function"))]
        # A limit has the reader of shortened results offered from the first step, as it was then.
        has_reader = any(spec["name"] == excerpts.READER for spec in specs)
        return [
            Tool(
                _never_called,
                name=spec["name"],
                description=spec["description"],
                parameters=spec["parameters"],
                max_result=excerpts.HUGE if has_reader else None,
            )
            for spec in specs
            if full_name(spec.get("namespace"), spec["name"]) not in self._declared
        ]

    async def close(self) -> None:
        """There is no connection to close."""


def _never_called(arguments: Mapping[str, Any]) -> None:
    raise AssertionError("a replay calls no tool")


class _ReplayRuntime(Runtime):
    """Serves copies of a worker's agents, which reach no MCP server and pass through the `tap`.

    With `fixed_model`, no function of the context overrides the model that the run's options name.
    """

    runs_tools = False

    def __init__(
        self, worker: Runtime, recording: Recording, tap: _Interceptor, fixed_model: bool
    ) -> None:
        super().__init__((), worker.retry, middleware=worker._middleware)
        definitions = (tool for tool in recording.settings.tools if isinstance(tool, dict))
        callers = [CallerFunction.of(d).name for d in definitions if d.get("type") == "function"]
        for name, original in worker._agents.items():
            agent: Agent = copy.copy(original)
            agent.middleware = (*agent.middleware, tap)
            if agent.toolsets:
                agent.toolsets = [_RecordedToolset(tap, [*agent.offered, *callers])]
            if fixed_model:
                agent.choose_models = None
            self._agents[name] = agent
