"""Reading a run from the store as a recording, and putting requests in a form to compare."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from perdure.activities.model.meter import settings_of
from perdure.activities.tools import excerpts
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message, is_repair, limits_in
from perdure.protocol.names import conversation_key
from perdure.protocol.recording import RecordedStep, Recording, Spending, Subject
from perdure.protocol.steps import Step
from perdure.providers.model import ModelRequest
from perdure.replay import hiding
from perdure.store.endings import read_record
from perdure.store.model_calls import select_sub_agents
from perdure.store.requests import read_shown
from perdure.store.store import Store
from perdure.store.transcripts import Checkpoint

_NOT_SENT = ("model", "retry")
"""Options that choose or repeat a model call, and are no part of what the model is asked."""


async def read_recording(store: Store, namespace: str, id: str, run: str) -> Recording:
    """One run of the conversation `id` with its sub-agents, as far as it has got."""
    key = conversation_key(namespace, id)
    if not (request := await store.settings_of(key, run)):
        raise PerdureError("not_found", f"the store has no run {id!r}")
    transcript = await store.transcripts.up_to_run(key, run)
    start = transcript.start_of(run).position
    calls = await store.steps(namespace, id, run)
    steps, trailing = _steps_of(transcript.messages[start:], transcript.steps[start:], calls)
    if not steps:
        advice = "`perdure runs` lists a session's other runs"
        raise PerdureError("not_found", f"this run of {id!r} has no step to replay; {advice}")
    history = transcript.messages[:start]
    settings = request.settings.model_copy(update={"labels": await store.labels(key)})
    recording = Recording(
        format=1, id=id, settings=settings, history=history, steps=steps, trailing=trailing
    )
    recording.callers = dict(await store.callers(key))
    recording.names_hooks = True
    recording.hidden = await _hidden(store, key, run, transcript.state)
    error = (record := await read_record(store, key, run)) and record.status.error
    recording.is_unfinished = bool(error and error.kind == "end_unknown")
    _add_spending(steps, calls)
    await _add_sub_agents(store, namespace, key, run, steps)

    answered = {step.answer.message_id or "": step for step in steps if step.answer}
    describer = Describer(recording)
    latest: dict[Subject, Any] = {}
    async for sent in store.edits(key, run, answered):
        parts = describer.describe(sent.settings, sent.length, sent.edited)
        if (
            transcript.state.omissions
        ):  # The messages were cut down for a provider that refused them.
            parts["messages"] = None
        changed = {name: part for name, part in parts.items() if part != latest.get(name)}
        answered[sent.call].request = changed
        latest = parts
    return recording


async def _add_sub_agents(
    store: Store, namespace: str, key: str, run: str, steps: Sequence[RecordedStep]
) -> None:
    # The answer that a tool gave has the number of the step that called it.
    by_number = {step.step: step for step in reversed(steps)}
    called = await store.database.read(partial(select_sub_agents, conversation=key, run=run))
    for number, child, child_run in called:
        id = child.removeprefix(conversation_key(namespace, ""))
        try:
            if step := by_number.get(number):
                step.sub_agents.append(await read_recording(store, namespace, id, child_run))
        except PerdureError as error:
            if error.kind != "not_found":  # The player knows which sub-agents it must not miss.
                raise


async def _hidden(store: Store, key: str, run: str, state: Checkpoint) -> dict[str, set[str]]:
    """For each agent, the words that its conversation had and none of its requests did."""
    # What was left out to fit a model was not hidden from it.
    fitted = {*state.shortened, *(id for one in state.omissions.values() for id in one.messages)}
    shown: dict[str, dict[int, Message]] = defaultdict(dict)
    withheld: dict[str, dict[int, Message]] = defaultdict(dict)
    async for agent, window, sent in read_shown(store.database, store.bodies, key, run):
        shown[agent] |= (present := {id(message): message for message in sent})
        absent = (m for m in window if id(m) not in present and m.message_id not in fitted)
        withheld[agent] |= {id(message): message for message in absent}
    hidden = {}
    for agent in filter(withheld.get, withheld):
        old, new = [
            [await store.bodies.with_files(message) for message in messages[agent].values()]
            for messages in (withheld, shown)
        ]
        hidden[agent] = hiding.hidden_in(old, hiding.words_in(new))
    return hidden


def _steps_of(
    messages: Sequence[Message], numbers: Sequence[int], calls: Sequence[Step]
) -> tuple[list[RecordedStep], list[Message]]:
    """The steps, and the messages after them with which the model was never called.

    An answer that was repaired, or that its model went on with, doesn't end a step.
    """
    steps, start = [], 0
    for index, message in enumerate(messages):
        following = messages[index + 1 : index + 2]
        is_draft = any(is_repair(later) or excerpts.is_answer(later) for later in following)
        if excerpts.is_answer(message) and not is_draft:
            before = list(messages[start:index])
            steps.append(RecordedStep(step=numbers[index], messages=before, answer=message))
            start = index + 1
    rest = list(messages[start:])
    # A call whose answer is not among these messages ended a step above, or was undone by a reset.
    ids = {None, *(message.message_id for message in rest)}
    if calls and (last := calls[-1]).message_id in ids and all(s.step < last.step for s in steps):
        return [*steps, RecordedStep(step=last.step, messages=rest)], []
    return steps, rest


def _add_spending(steps: Sequence[RecordedStep], recorded: Iterable[Step]) -> None:
    """Give each step its spending, with that of the summaries, repairs and lost calls before it."""
    calls = deque(recorded)
    for step in steps:
        spent, is_known = Spending(), True
        while calls and (calls[0].step <= step.step or step is steps[-1]):
            call = calls.popleft()
            spent.add(call.usage, call.cost, known=call.known_cost)
            step.model, step.agent = call.model, call.agent
            step.error = None if step.answer or not call.errors else call.errors[-1]
            is_known &= call.usage is not None
        if is_known:
            step.usage, step.cost, step.known_cost = spent.usage, spent.cost, spent.known_cost


class Describer:
    """Describes one run's requests, in order, in a size that doesn't grow with the transcript.

    Messages are described by their count, and by those that middleware has added or changed and
    that no earlier request had. Excerpts of large results are left out, with the tool that reads
    them, because they depend on the token counts that a model reported.
    """

    def __init__(self, recording: Recording) -> None:
        messages = list(recording.history)
        for step in recording.steps:
            messages += [*step.messages, step.answer] if step.answer else step.messages
        self._known = set(map(_text_of, messages))
        self._shortened = {id for message in messages for id in limits_in(message)}

    def describe_request(self, request: ModelRequest) -> dict[Subject, Any]:
        originals = set(map(id, request.original))
        edited = [message for message in request.messages if id(message) not in originals]
        return self.describe(json.loads(settings_of(request)), len(request.messages), edited)

    def describe(
        self, settings: Mapping[str, Any], count: int, edited: Iterable[Message]
    ) -> dict[Subject, Any]:
        new = []
        for message in edited:
            text = _text_of(message)
            if text not in self._known and message.message_id not in self._shortened:
                self._known.add(text)
                new.append(json.loads(text))
        tools = settings["tools"]
        if self._shortened:
            tools = [t for t in tools if t.get("function", {}).get("name") != excerpts.READER]
        return {
            "instructions": settings["instructions"],
            "tools": tools,
            "options": {k: v for k, v in settings["options"].items() if k not in _NOT_SENT},
            "output_schema": settings["output_schema"],
            "messages": {"count": count, "edited": new},
        }


def _text_of(message: Message) -> str:
    """Return a message as text, without the ids and the time, which are new in each run."""
    contents = [content.to_dict() for content in message.contents]
    return json.dumps({"role": message.role, "contents": contents}, sort_keys=True)
