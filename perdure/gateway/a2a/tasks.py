"""Runs as A2A tasks: finding, starting, answering and following them within the caller's rights.

A task's id is made of its context and of its first message's id, as a queued turn's id is. So it is
known before the run begins, and a resent message names the same task. A run's own id works too.
"""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import aclosing, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

from a2a import types as a2a
from starlette.exceptions import HTTPException

from perdure.client.run import Run
from perdure.gateway import grants
from perdure.gateway.a2a.encoder import TaskEncoder, TaskEvent
from perdure.gateway.a2a.parts import contents_of
from perdure.gateway.a2a.waits import UNCLEAR, replies_in
from perdure.gateway.replies import Replies
from perdure.gateway.scope import MAX_ID_BYTES, RequestScope, StartRequest
from perdure.gateway.threads.asks import key_of
from perdure.gateway.threads.events import Ask, Ended, StillAsked, TakesBack, Waiting
from perdure.gateway.threads.follow import GatewayCaller, turn_events
from perdure.gateway.threads.projection import Projection
from perdure.pacing import off_loop, paced
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.queue import session_of_turn, turn_id
from perdure.protocol.requests import Answer, Decision, Injection
from perdure.protocol.response import AgentResponse
from perdure.protocol.status import PendingApproval
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import plain, preview
from perdure.temporal.executions import is_open
from perdure.timings import TIMINGS

MAX_MESSAGE_ID_LENGTH = 200
_AS_INPUT, _AS_UNCLEAR = "(input)", "(unclear)"
"""What is noted for a message that has replied to no call."""


@dataclass
class TaskLog:
    """A run's log as far as it was stored when the caller came."""

    projection: Projection
    updates: list[AgentResponseUpdate] = field(default_factory=list)
    offset: int = 0
    events: int = 0
    """How many events the updates have made."""

    @property
    def places(self) -> dict[str, str]:
        """The key of each request that may still wait, by its call's id."""
        calls = self.projection.calls
        return {id: key_of(ask, calls.made_in) for id, ask in calls.asked.items()}

    def add(self, update: AgentResponseUpdate, encoder: TaskEncoder) -> None:
        self.offset = update.offset or self.offset
        try:
            events = list(self.projection.add(update))
        except PerdureError as error:
            if error.kind != "stream_rewritten":
                raise
            encoder.forget(update.message_id)  # This caller has not been sent the step.
            return
        self.updates.append(update)
        self.events += len(events)
        for event in events:
            encoder.catch_up(event)


@dataclass
class RunTask:
    """A run that the caller may reach, under the id by which the caller knows it."""

    call: RequestScope
    id: str
    run: Run
    has_begun: bool = False
    """It is false for a run that this request has started, or that is queued."""
    has_ended: bool = False
    note: str = ""
    """What to tell the caller about its reply, if the task still needs one."""

    @classmethod
    async def find(cls, call: RequestScope, id: str) -> Self:
        """Find a task. One that the caller may not reach is not found either."""
        try:
            if task := await cls._find(call, id):
                return task
        except HTTPException as error:
            if error.status_code != 403:
                raise
        except PerdureError as error:
            if error.kind not in ("forbidden", "invalid_input"):
                raise
        raise PerdureError("not_found", f"no task {preview(id)!r}")

    @classmethod
    async def _find(cls, call: RequestScope, id: str) -> Self | None:
        if not (id.isprintable() and len(id.encode()) <= MAX_ID_BYTES):
            return None
        inspector, session = await call.inspector(), session_of_turn(id)
        # A session whose first turn is still queued has no agent but that turn's.
        agent = await inspector.agent_of_turn(id) if session else None
        run = await call.find(session or id, agent)
        if session:
            run = await inspector.run_of_input(session, unquote(id.rpartition("/")[2]), run)
        return await cls.of(call, id, run) if run else None

    @classmethod
    async def of(cls, call: RequestScope, id: str, run: Run) -> Self:
        """Check the caller's rights with this very run, which need not be its session's latest."""
        await call.authorize_run(run)
        if not await Replies(call, run).are_allowed():
            raise grants.refusal("reach someone else's task", "may_act_for_others=True")
        task = cls(call, id, run)
        await task._look()
        return task

    async def snapshot(self) -> a2a.Task:
        """Return the task as it stands."""
        encoder = TaskEncoder(self.id, self.run.id)
        await self._catch_up(encoder, "nothing")
        return encoder.task

    async def settled(self) -> a2a.Task:
        """Return the task once it has ended, or can't go on without the caller or an operator."""
        encoder = TaskEncoder(self.id, self.run.id)
        async with aclosing(self._events(encoder, "nothing")) as events:
            async for _ in events:
                if encoder.is_paused:
                    break
        return encoder.task

    def events(self, *, is_live: bool = False) -> AsyncGenerator[TaskEvent, None]:
        """Yield the task as it stands, and then its updates until it ends or needs input."""
        encoder = TaskEncoder(self.id, self.run.id, is_live=is_live)
        return self._events(encoder, "drafts" if is_live else "nothing")

    async def cancel(self) -> None:
        """Cancel the run, and wait a while for its end."""
        if self.has_ended:
            return
        try:
            await self.run.cancel()
        except PerdureError as error:
            if error.kind != "run_ended":
                raise
        with suppress(TimeoutError):
            await asyncio.wait_for(self._outcome(), TIMINGS.run_answer)
        await self._look()

    async def take(self, message: a2a.Message) -> None:
        """Pass on a further message: as decisions and answers, or else as input for the run."""
        if self.id == turn_id(self.run.id, message.message_id):
            return  # It is the task's first message, sent again.
        if not (self.has_begun or self.has_ended):
            raise PerdureError("queued", "the task has not begun; send the message when it has")
        inspector, key = await self.call.inspector(), f"{self.id} {message.message_id}"
        # The store notes which calls each message has replied to, if the gateway has the store.
        has_store = bool(await inspector.catalog())
        bound = await inspector.claimed_calls(self.run.id, key) if has_store else []
        if self.has_ended:
            if bound:
                return
            reason = "the task has ended; send the message with only its context's id"
            raise PerdureError("run_ended", reason)
        backlog = await self._read(TaskEncoder(self.id, self.run.id), "nothing")
        requests = await self._requests(backlog)
        places = backlog.places
        if bound:
            await self._take_again(message, requests, places, bound)
            return
        replies = replies_in(message, requests)
        shown = await inspector.claimed_calls(self.run.id, self._shown_key) if has_store else []
        if _decides_unnamed(message, requests, {id for id in places if places[id] not in shown}):
            if not has_store:
                reason = "this gateway has no store, so a decision must name its call's id"
                raise PerdureError("invalid_input", reason)
            replies = None  # It was meant for an earlier call, which has expired or been decided.
        if has_store and backlog.updates:  # Before that, the store has no run to note anything for.
            ids = [places.get(each["call_id"], each["call_id"]) for each in replies or ()]
            ids = ids or [_AS_UNCLEAR if replies is None else _AS_INPUT]
            await inspector.claim_calls(self.run.id, [(key, id) for id in ids])
        if replies is None:
            self.note = UNCLEAR
        else:
            await (self._reply(replies) if replies else self._send(message))

    async def _take_again(
        self,
        message: a2a.Message,
        requests: Sequence[Ask],
        places: Mapping[str, str],
        bound: Sequence[str],
    ) -> None:
        """Finish what a resent message was for. Its "yes" must not approve a later call."""
        self.note = UNCLEAR if _AS_UNCLEAR in bound else ""
        if _AS_INPUT in bound:
            await self._send(message)
            return
        own = [each for each in requests if places[each.call_id] in bound]
        replies = replies_in(message, own) or []
        waiting = {each.call_id for each in own}
        await self._reply([each for each in replies if each["call_id"] in waiting])

    async def _reply(self, replies: Sequence[Mapping[str, Any]]) -> None:
        parsed = [
            self.call.parse(Decision, each) if "approved" in each else self.call.parse(Answer, each)
            for each in replies
        ]
        if any(isinstance(reply, Answer) and reply.stored for reply in parsed):
            raise PerdureError("invalid_input", "send the `result` itself; the gateway stores it")
        sender = Replies(self.call, self.run)
        for reply in parsed:
            await (sender.answer(reply) if isinstance(reply, Answer) else sender.decide(reply))

    async def _send(self, message: a2a.Message) -> None:
        fields = {"input": {"role": "user", "contents": contents_of(message)}}
        input: Any = self.call.parse(Injection, fields).input
        await self.call.check_may_join(self.run)
        await self.run.send(input, id=message.message_id)

    async def _look(self) -> None:
        description = await (await self.call.inspector()).describe(self.run)
        self.has_ended = not is_open(description)
        self.has_begun = not description or description.workflow_type == names.RUN_WORKFLOW

    async def _outcome(self) -> AgentResponse | RunError:
        try:
            return await self.run.result()
        except RunError as error:
            return error

    async def _read(self, encoder: TaskEncoder, takes_back: TakesBack) -> TaskLog:
        inspector = await self.call.inspector()
        updates = await inspector.updates_so_far(self.run) if self.has_begun else []
        backlog = TaskLog(Projection(takes_back))
        async for update in paced(updates):
            backlog.add(update, encoder)
        return backlog

    async def _requests(self, backlog: TaskLog) -> list[Ask]:
        """Return the approvals and questions that wait. A worker is asked only if some may."""
        if not (asked := backlog.projection.calls.asked):
            return []
        return (await self._caller().waits(asked)).for_people

    async def _note_shown(self, requests: Sequence[Ask], backlog: TaskLog | None = None) -> None:
        """Note the approvals that go out to a caller, since a bare "yes" can mean only those."""
        inspector = await self.call.inspector()
        ids = [each.call_id for each in requests if isinstance(each, PendingApproval)]
        if not (ids and await inspector.catalog()):
            return
        self.has_begun = True
        backlog = backlog or await self._read(TaskEncoder(self.id, self.run.id), "nothing")
        key = self._shown_key
        places = {place for id, place in backlog.places.items() if id in ids}
        if new := places.difference(await inspector.claimed_calls(self.run.id, key)):
            await inspector.claim_calls(self.run.id, [(key, place) for place in new])

    @property
    def _shown_key(self) -> str:
        """What the approvals that this caller has been shown are noted under, like a message."""
        return f"(shown) {_digest(_identity(self.call, self.call.grant_for(self.run.id)))}"

    def _caller(self) -> GatewayCaller:
        return GatewayCaller(Replies(self.call, self.run), ())

    async def _catch_up(self, encoder: TaskEncoder, takes_back: TakesBack) -> TaskLog | None:
        """Bring the encoder up to now. Return what was read, unless a stream would end here."""
        backlog = await self._read(encoder, takes_back)
        if self.has_ended:
            list(encoder.end(await self._outcome()))
        elif requests := await self._requests(backlog):
            await self._note_shown(requests, backlog)
            encoder.ask(requests, self.note)
        else:
            return backlog
        return None

    async def _events(
        self, encoder: TaskEncoder, takes_back: TakesBack
    ) -> AsyncGenerator[TaskEvent, None]:
        backlog = await self._catch_up(encoder, takes_back)
        yield deepcopy(task := encoder.task)
        if not backlog:
            # Many clients learn that a stream is whole only from a last update of the status.
            yield a2a.TaskStatusUpdateEvent(
                task_id=task.id, context_id=task.context_id, status=task.status
            )
            return
        known, updates = backlog.events, self._updates(backlog)
        async with aclosing(turn_events(updates, takes_back, self._caller())) as events:
            async for event in events:
                match event:
                    case StillAsked(requests=requests) | Waiting(requests=requests):
                        await self._note_shown(requests)
                        yield encoder.ask(requests)
                        return
                    case Ended(error=error) if error and not isinstance(error, RunError):
                        raise error  # The stream has failed, and the task has not.
                    case Ended():
                        encoded = encoder.end(await self._outcome())
                    case _ if known:
                        known -= 1
                        continue
                    case _:
                        encoded = encoder.encode(event)
                for each in encoded:
                    yield each

    async def _updates(self, backlog: TaskLog) -> AsyncGenerator[AgentResponseUpdate, None]:
        """Yield the updates that have been read, and then those that follow them."""
        async for update in paced(backlog.updates):
            yield update
        backlog.updates.clear()
        async with self.run.stream(backlog.offset) as updates:
            async for update in updates:
                yield update


async def take_message(call: RequestScope, message: a2a.Message) -> RunTask:
    """Start a task with the message, or pass it to the task that it names."""
    id = message.message_id
    if not (id.isprintable() and len(id) <= MAX_MESSAGE_ID_LENGTH):
        reason = f"a message's id is printable text of up to {MAX_MESSAGE_ID_LENGTH} characters"
        raise PerdureError("invalid_input", reason)
    if message.role != a2a.Role.ROLE_USER:
        raise PerdureError("invalid_input", "a caller's message has the user's role")
    size = len(await call.request.body())
    contents = await off_loop(lambda: contents_of(message), size=size)
    if not message.task_id:
        return await _start(call, message, contents, size)
    task = await RunTask.find(call, message.task_id)
    if message.context_id not in ("", task.run.id):
        raise PerdureError("invalid_input", "the task is of another context")
    await task.take(message)
    return task


async def _start(
    call: RequestScope, message: a2a.Message, contents: list[dict[str, Any]], size: int
) -> RunTask:
    """Start a run, or queue one behind a busy session's. A task never joins another."""
    agent, input_id = call.request.path_params["name"], message.message_id
    session = message.context_id or await _new_context(call, agent, [input_id, contents], size)
    if len((id := turn_id(session, input_id)).encode()) > MAX_ID_BYTES:
        raise PerdureError("invalid_input", "the ids of the context and the message are too long")
    input = {"role": "user", "contents": contents}
    fields = {"agent": agent, "id": session, "session": True, "input": input, "input_id": input_id}
    request = await off_loop(lambda: call.parse(StartRequest, fields), size=size)
    inspector = await call.inspector()

    async def first_task() -> RunTask | None:
        """Return the task that this message has started before."""
        if not (latest := await call.find(session, agent)):
            return None
        if first := await inspector.run_of_input(session, input_id, latest):
            return await RunTask.of(call, id, first)
        grant = call.grant_for(session, agent)
        # A hook that sets `if_busy` expects several users in one session.
        if not ((grant and grant.if_busy) or await Replies(call, latest).are_allowed()):
            raise grants.refusal("use someone else's context", "may_act_for_others=True")
        return None

    if task := await first_task():
        return task
    try:
        return RunTask(call, id, await call.start(request, if_busy="reject"))
    except PerdureError as error:
        grant = call.grant_for(session, agent)
        if error.kind != "already_running":
            raise
        if task := await first_task():  # Another replica was quicker with the same message.
            return task
        if grant and grant.if_busy == "reject":
            raise
    return RunTask(call, id, await call.start(request, if_busy="queue"))


async def _new_context(call: RequestScope, agent: str, message: object, size: int) -> str:
    """Name a context after its first message and its caller, so that only a resend finds it."""

    def named(*values: object) -> str:
        return f"{agent}-{_digest(values)}"

    name = await off_loop(lambda: named(message), size=size)
    await call.authorize(agent, name)
    grant = call.grant_for(name, agent)
    return named(name, _identity(call, grant)) if grant else name


def _identity(call: RequestScope, grant: grants.Grant | None) -> object:
    """Return what tells a caller from others. Without a hook, all are the operator's service."""
    if not grant:
        return None
    identity = [dict(grant.context), dict(grant.labels), grant.by]
    # A credential can be renewed before a resend, so it counts only if nothing else names the user.
    credentials = [call.request.headers.get(header) for header in ("authorization", "cookie")]
    return identity if any(identity) else credentials


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:32]


def _decides_unnamed(message: a2a.Message, requests: Sequence[Ask], ids: Collection[str]) -> bool:
    """Whether the message decides one of the calls with these `ids` without naming it."""
    nameless = [
        each.model_copy(update={"call_id": ""})
        if isinstance(each, PendingApproval) and each.call_id in ids
        else each
        for each in requests
    ]
    return any(each["call_id"] == "" for each in replies_in(message, nameless) or ())
