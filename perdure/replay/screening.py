"""Recorded input and results, as today's `input` and `tool` hooks would have left them.

The record has only what the hooks of its time let through. So a hook that is unchanged doesn't run
again, a new one runs on the recorded text, and one that has edited a message has to be still there.
"""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from perdure.activities.intake import INPUT_SECONDS
from perdure.activities.runtime import Runtime
from perdure.activities.step import ResolvedAgent, chain_to, owner_of
from perdure.activities.tools import excerpts, results
from perdure.agents.guards import unavailable
from perdure.agents.hook_records import identity, name_in, with_hook
from perdure.agents.middleware import Middleware, through_input, through_tool
from perdure.pacing import paced
from perdure.protocol import marks
from perdure.protocol.content import Content, FunctionCallContent, FunctionResultContent
from perdure.protocol.messages import Message, is_summary_or_repair
from perdure.protocol.recording import Difference
from perdure.protocol.state_changes import changes_in, with_changes
from perdure.replay import comparison, hiding
from perdure.store.attempts import Attempt

MIN_MASKED = 3
"""A shorter word says nothing by itself, and turns up in too much other text."""


class Stopped(Exception):
    """The replay can't go on past this difference."""

    def __init__(self, difference: Difference) -> None:
        self.difference = difference


class Screen:
    """Passes one run's recorded messages through today's hooks, in their order."""

    def __init__(self, runtime: Runtime, *, is_live: bool) -> None:
        self._runtime, self._is_live = runtime, is_live
        self._step = 0
        """The step that the messages come before. It is 0 for those of earlier runs."""
        self._is_second_edit = False
        """Whether the current message meets a new version of a hook that has edited it."""
        self._calls: dict[str, FunctionCallContent] = {}
        self._makers: dict[str, ResolvedAgent] = {}
        self.differences: list[Difference] = []
        self.hidden: set[str] = set()
        """The words that today's hooks have taken out."""

    def remember(self, message: Message | None) -> None:
        """Note a message's calls, which the hooks are given with their results."""
        self._calls |= {call.call_id: call for call in (message.calls if message else ())}

    async def take(self, attempt: Attempt, messages: Sequence[Message], step: int) -> list[Message]:
        """Return what to add to the transcript. Raises Stopped if a hook lets one not pass."""
        self._step = step
        maker, owner = self.agent(attempt, () if step else messages), self.agent(attempt, messages)
        kept = []
        async for message in paced(messages):
            self.remember(message)
            self._is_second_edit = False
            new = await self._result(maker, message)
            if message.input_id and not (is_summary_or_repair(message) or marks.RESET.of(message)):
                new = await self._input(owner, new)
            kept.append(self._chosen(message, new))
        telling = {word for word in self.hidden if len(word) >= MIN_MASKED and not word.islower()}
        if not (telling and self._is_live):
            return kept
        # The recorded answers and results were made by those who had seen these words.
        mask = hiding.mask_for(telling)
        return [hiding.masked(message, mask) for message in kept]

    def agent(self, attempt: Attempt, coming: Sequence[Message]) -> ResolvedAgent:
        """The agent that has the run once these messages have been added."""
        owner = owner_of(self._runtime, attempt, coming)
        return ResolvedAgent(self._runtime, attempt, {}, owner, chain_to(attempt, owner, coming))

    def _chosen(self, old: Message, new: Message) -> Message:
        if new.contents == old.contents:
            return new
        dropped = hiding.words_in([old]) - hiding.words_in([new])
        self.hidden |= dropped
        # Earlier runs' messages and those edited before stay, unless something has to be hidden.
        if not dropped and (self._is_second_edit or not self._step):
            return old
        found = comparison.difference(self._step, "messages", _shown(old), _shown(new))
        self.differences.append(found)
        return new

    def _new_hooks(
        self, agent: ResolvedAgent, method: str, passed: Mapping[str, bool] | None
    ) -> list[Middleware]:
        """Return the hooks that a message has not `passed`, and note any that it now misses."""
        if missing := agent._guards.missing:  # This is no change of hooks, which can be ignored.
            step, error = max(self._step, 1), str(unavailable(missing))
            raise Stopped(Difference(step=step, subject="failure", recorded="none", replayed=error))
        today, passed = with_hook(agent.middleware, method), passed or {}
        editors = [hook for hook, has_changed in passed.items() if has_changed]
        what = "input" if method == "input" else "a tool call"
        if self._step:
            self.differences += comparison.lost_hooks(self._step, editors, today, what)
        new = [item for item in today if identity(item) not in passed]
        self._is_second_edit |= any(type(item).__name__ in map(name_in, editors) for item in new)
        return new

    async def _input(self, agent: ResolvedAgent, message: Message) -> Message:
        passed = marks.INPUT_HOOKS.of(message)
        if not (hooks := self._new_hooks(agent, "input", passed)):
            return message
        try:
            async with asyncio.timeout(INPUT_SECONDS):
                new = await through_input(hooks, agent.ctx, message.model_copy(deep=True))
        except Exception as error:
            news = f"refused with {type(error).__name__}"
            raise self._stopped("accepted input", news) from None
        if passed is None and _is_repeat(message.text, new.text):
            return message
        return _edited(agent, message, new.contents)

    async def _result(self, agent: ResolvedAgent, message: Message) -> Message:
        if not (old := _result_in(message)) or not (call := self._calls.get(old.call_id)):
            return message
        if marks.STARTED.of(message):
            self._makers[call.call_id] = agent
            return message
        agent, passed = self._makers.pop(call.call_id, agent), marks.TOOL_HOOKS.of(message)
        # An error without a mark may not have come from the tool, like that of a denied call.
        is_foregone = old.exception and passed is None and not self._is_live
        if is_foregone or not (hooks := self._new_hooks(agent, "tool", passed)):
            return message
        if not (new := await self._through(hooks, agent, call, old)):
            return message
        if message.role == "tool":
            return _edited(agent, message, [*message.contents[:-1], new])
        files = [item for item in new.items if item.type != "text"]
        text = Content.from_text(excerpts.introduction(call.call_id) + new.result)
        return _edited(agent, message, [text, *files])

    async def _through(
        self,
        hooks: Sequence[Middleware],
        agent: ResolvedAgent,
        call: FunctionCallContent,
        old: FunctionResultContent,
    ) -> FunctionResultContent | None:
        """Return what the hooks make of a result that stands for the tool, if they change it."""
        asked: list[str] = []

        async def call_next(call: FunctionCallContent) -> object:
            asked.append(results.canonical_arguments(call))
            if old.exception:
                raise results.DelegatedError(old.exception)
            return _value_of(old)

        ctx = agent.tool_context(call.call_id, f"replay-{call.call_id}")
        try:
            async with asyncio.timeout(INPUT_SECONDS):
                value = await through_tool(hooks, ctx, call.model_copy(deep=True), call_next)
            new = results.succeeded(call, value)
        except Exception as error:
            new = results.raised(call, error)
        if old.exception:
            return None if new.exception == old.exception else new
        if new.exception or set(asked) != {results.canonical_arguments(call)}:
            news = "a hook fails it" if new.exception else "a hook changes it, or answers it"
            raise self._stopped(f"the call of {call.name} ran", news)
        return None if new == results.succeeded(call, _value_of(old)) else new

    def _stopped(self, old: str, new: str) -> Stopped:
        if self._step:
            return Stopped(comparison.difference(self._step, "hooks", old, new))
        reason = "a hook doesn't accept what an earlier run left"
        return Stopped(Difference.unknown(self._step, "hooks", reason))


def _result_in(message: Message) -> FunctionResultContent | None:
    """The result that a message brings, also if its call ran in the background."""
    if message.role == "tool" and not message.input_id:
        last = message.contents[-1]
        return last if isinstance(last, FunctionResultContent) else None
    if not (call := marks.background_mark(message)):
        return None
    before, found, text = message.text.partition(excerpts.introduction(call["call_id"]))
    if before or not found:
        return None
    files = [content for content in message.contents if content.type != "text"]
    result = Content.from_function_result(
        call["call_id"], [Content.from_text(text), *files] if files else text
    )
    error = text.removeprefix("Error: ") if call.get("is_error") else None
    return result.model_copy(update={"exception": error})


def _value_of(result: FunctionResultContent) -> object:
    """What the tool has returned, as far as its result tells."""
    if result.items:
        return [item.model_copy() for item in result.items]
    with suppress(ValueError, RecursionError):
        if result.result.startswith(("{", "[")):
            return json.loads(result.result)
    return result.result


def _edited(agent: ResolvedAgent, message: Message, contents: Sequence[Content]) -> Message:
    changes = changes_in(message) + agent.state.take_changes()
    return with_changes(message.model_copy(update={"contents": list(contents)}), changes)


def _is_repeat(old: str, new: str) -> bool:
    """Whether a hook has added what is there already, as in a record that doesn't name hooks."""
    before, found, after = new.partition(old) if old and new != old else ("", "", "")
    return bool(found) and old.startswith(before) and old.endswith(after)


def _shown(message: Message) -> object:
    result = _result_in(message)
    return result.result if result else message.text
