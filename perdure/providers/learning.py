"""Sending a request until it fits its model, and remembering what the refusals have taught."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from perdure.pacing import off_loop
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest, ToolSpec, paced_encoding
from perdure.providers.profile import Api, Profile, extended, option_values
from perdure.providers.refusals import OptionRefusal
from perdure.timings import TIMINGS

MAX_PROFILES = 4096
"""How many learnt profiles a process keeps. The oldest goes first."""
MAX_VALUES = 64
"""How many refused values one of them keeps, since callers can make up any number."""

# What a model accepts depends on these. For example, many take `temperature` only while they don't
# reason, and refuse it in the same words as those that never take it.
_CONDITIONS = ("reasoning", "thinking", "effort", "betas", "provider_options", "background")


class ModelEndpoint(NamedTuple):
    """One model on one server, as an adapter reaches it for one request."""

    api: Api
    profile: Profile
    identity: Callable[[], object]
    """Returns the model's name, the address and the credentials."""
    fit: Callable[[Profile], tuple[ModelRequest, list[AgentResponseUpdate]]]
    """Returns the request as a profile takes it, with the notices of what was left out."""
    send: Callable[[ModelRequest, Profile], AsyncGenerator[AgentResponseUpdate, None]]
    """Encodes the request, perhaps in a thread. Reading the result sends it."""


class _Learnt(NamedTuple):
    """What refusals have added to a profile, and when that is forgotten."""

    profile: Profile
    expires: float


_learnt: dict[bytes, _Learnt] = {}


@dataclass
class Lessons:
    """What one call knows of its model beyond the profile."""

    known: Profile | None
    """What earlier calls have learnt."""
    learnt: list[Profile] = field(default_factory=list)
    lasting: list[Profile] = field(default_factory=list)
    """Those of the `learnt` that hold for other calls too."""
    refusals: list[str] = field(default_factory=list)
    """A digest of each refusal so far."""

    def added_to(self, profile: Profile) -> Profile:
        return extended(profile, self.known, *self.learnt)


class LearningModel(ABC):
    """The base of the adapters. It repeats a request without an option that the model refuses."""

    _override: Profile | None

    @abstractmethod
    def _endpoint(self, request: ModelRequest) -> ModelEndpoint:
        """Where this request goes."""

    async def stream(self, request: ModelRequest) -> AsyncGenerator[AgentResponseUpdate, None]:
        endpoint = self._endpoint(request)
        lessons = Lessons(self._recalled(endpoint, request))
        noticed: list[AgentResponseUpdate] = []
        while True:
            profile = lessons.added_to(endpoint.profile)
            count = len(request.messages)
            sent, notices = await off_loop(partial(endpoint.fit, profile), messages=count)
            for notice in notices:
                if notice not in noticed:
                    noticed.append(notice)
                    yield notice
            sending = await paced_encoding(sent, partial(endpoint.send, sent, profile))
            async with aclosing(sending) as updates:
                try:
                    first = await anext(updates)
                except ModelError as error:
                    if not self._learn(lessons, error, sent, endpoint):
                        raise
                    continue
                self._keep(lessons, endpoint, request)
                yield first
                async for update in updates:
                    yield update
                return

    def _recalled(self, endpoint: ModelEndpoint, request: ModelRequest) -> Profile | None:
        return _recall(self._key(endpoint, request)) if _learnt else None

    def _learn(
        self, lessons: Lessons, error: ModelError, sent: ModelRequest, endpoint: ModelEndpoint
    ) -> bool:
        """Add a lesson that may cure this error, and say whether there was one."""
        refusal = OptionRefusal(error)
        found = refusal.lessons(sent, endpoint.api, lessons.added_to(endpoint.profile))
        untried = (one for one in found if one not in lessons.learnt)
        lesson = next(filter(self._may_learn, untried), None)
        said = hashlib.sha256(ascii(error.message).encode()).hexdigest()[:16]
        # The same refusal again shows that the last lesson was a wrong guess.
        if lesson is None or said in lessons.refusals:
            return False
        lessons.refusals.append(said)
        lessons.learnt.append(lesson)
        if refusal.outlasts(lesson, sent, endpoint.api):
            lessons.lasting.append(lesson)
        return True

    def _keep(self, lessons: Lessons, endpoint: ModelEndpoint, request: ModelRequest) -> None:
        """Remember the lessons once there is an answer, which proves that they were right."""
        if lessons.lasting:
            _remember(self._key(endpoint, request), lessons.lasting)

    def _may_learn(self, lesson: Profile) -> bool:
        """A user's own profile has the last word, but what it leaves out can be added to."""
        own = self._override or Profile()
        if lesson.unsupported_options or lesson.unsupported_values:
            is_set = "unsupported_options" in own.model_fields_set
            return not is_set or bool(own.unsupported_options)
        return lesson.model_fields_set.isdisjoint(own.model_fields_set)

    def _key(self, endpoint: ModelEndpoint, request: ModelRequest) -> bytes:
        """A digest of all that a refusal can depend on, besides the option that it names."""
        options = request.options
        tools = {"" if isinstance(t, ToolSpec) else str(t.get("type")) for t in request.tools}
        conditions = [options.get(name) or None for name in _CONDITIONS]
        conditions.append(sorted(option_values(options)))  # Some are refused only beside another.
        output = (request.output_schema, bool(options.get("response_format")))
        facts = (endpoint.api, endpoint.identity(), self._override, conditions, sorted(tools))
        return hashlib.sha256(ascii((facts, output)).encode()).digest()


def _recall(key: bytes) -> Profile | None:
    found = _learnt.get(key)
    return found.profile if found and time.monotonic() < found.expires else None


def _remember(key: bytes, lessons: list[Profile]) -> None:
    known = _recall(key)
    if known and len(known.unsupported_values) >= MAX_VALUES:
        known = known.model_copy(update={"unsupported_values": frozenset()})
    _learnt.pop(key, None)
    expires = time.monotonic() + TIMINGS.keep_refusal
    _learnt[key] = _Learnt(extended(Profile(), known, *lessons), expires)
    if len(_learnt) > MAX_PROFILES:
        del _learnt[next(iter(_learnt))]
