"""Finding the run that a posted history is about: one that waits for it, or else a new one."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple, Self

from pydantic_core import to_json

from perdure.client.run import Run
from perdure.gateway.openai.completion_request import CompletionRequest
from perdure.gateway.openai.posted import answer_for, as_report, permitted, read_items
from perdure.gateway.openai.starting import COMPLETION_PREFIX, check_model, start_once
from perdure.gateway.openai.tickets import Ticket, digest_of
from perdure.gateway.replies import Replies
from perdure.gateway.scope import RequestScope, is_permitted
from perdure.gateway.threads.asks import decision_in
from perdure.gateway.threads.events import Ask, calls_in
from perdure.gateway.threads.session import SUPERSEDED
from perdure.pacing import off_loop
from perdure.protocol.content import FunctionResultContent, TextContent
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.inputs import check_messages
from perdure.protocol.messages import Message, text_of
from perdure.protocol.requests import Answer, Decision, ForkPoint
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.temporal.executions import is_open


class Followed(NamedTuple):
    """The run that answers a request."""

    run: Run
    shown: int = 0
    """How many of its steps the client has had."""
    is_behind: bool = False
    """Whether the run has gone on without this request, as after an earlier try of it."""


@dataclass(frozen=True)
class Sequel:
    """What a history has after a response that ended because its run waits."""

    ticket: Ticket
    asked: Message
    """That response."""
    results: dict[str, FunctionResultContent]
    """The results of its calls, by their tickets' digests."""
    words: list[Message]
    """What the user has said since."""

    @classmethod
    def of(cls, messages: list[Message]) -> Self | None:
        places = [index for index, each in enumerate(messages) if each.role == "assistant"]
        if not places:
            return None
        asked, *later = messages[places[-1] :]
        tickets = {each.call_id: Ticket.of_call(each.call_id) for each in asked.calls}
        ticket = next(iter(tickets.values())) if tickets else Ticket.of_text(asked.text)
        results = {
            found.digest: content
            for content in (content for message in later for content in message.contents)
            if isinstance(content, FunctionResultContent) and (found := tickets[content.call_id])
        }
        words = [message for message in later if message.role == "user"]
        return cls(ticket, asked, results, words) if ticket and (results or words) else None

    @property
    def decision(self) -> bool | None:
        """Whether the user approves, if they were asked for that and have said nothing else."""
        if self.results or not self.ticket.is_approval:
            return None
        parts = [content for message in self.words for content in message.contents]
        return decision_in(self.words[0].text) if len(parts) == 1 else None

    def input_id(self) -> str:
        """Return an id under which the run takes this in only once."""
        said = to_json([self.results, self.words])
        return f"{self.ticket}-{hashlib.sha256(said).hexdigest()[:16]}"

    def report(self, digest: str) -> Message:
        result = self.results[digest]
        name = next(each.name for each in self.asked.calls if each.call_id == result.call_id)
        return as_report(name, result)


async def run_for(call: RequestScope, body: CompletionRequest) -> Followed:
    """Go on with the run that the history's last answer names, or start one on the history."""
    size = len(await call.request.body())
    messages = await off_loop(lambda: read_items(body.messages, "messages"), size=size)
    with invalid_input("the messages"):
        await off_loop(lambda: check_messages(messages), messages=len(messages))
    sequel = Sequel.of(messages)
    if sequel and (run := await call.find(sequel.ticket.run_id, body.model)):
        if not await Replies(call, run).are_allowed():
            raise PerdureError("forbidden", f"you have no access to the run {run.id!r}")
        return await _go_on(call, body, messages, sequel, run)
    await check_model(call, body.model)
    request = await body.start(call, messages)
    run, is_retry = await start_once(call, request, COMPLETION_PREFIX)
    return Followed(run, is_behind=is_retry)


async def _go_on(
    call: RequestScope, body: CompletionRequest, history: list[Message], sequel: Sequel, run: Run
) -> Followed:
    """Give the run the replies that it waits for. All else that is new becomes a message."""
    asks: list[Ask] = []
    if is_going := is_open(await (await call.inspector()).describe(run)):
        status = await run.status()
        asks = [*status.pending_approvals, *status.pending_calls]
    transcript = await run.transcript()
    made_in = {id: each.message_id or "" for each in transcript for id in _calls_of(each)}
    waiting = {digest_of(ask, made_in): ask for ask in asks}
    replies = _replies(call, sequel, waiting)
    news = _news(sequel, transcript)
    id = await off_loop(sequel.input_id, size=len(await call.request.body()))
    if any(message.input_id == id for message in transcript):
        news = []
    put = waiting.get(sequel.ticket.digest)
    # A caller who may add no input to a run can still answer its question.
    is_question = isinstance(put, PendingCall) and put.is_question
    if put and is_question and news and not await is_permitted(call.check_may_join(run)):
        items = [part for message in await permitted(call, news) for part in message.contents]
        has_files = not all(isinstance(item, TextContent) for item in items)
        fields = {"result": text_of(items), "items": items if has_files else []}
        said = FunctionResultContent.model_validate({"call_id": put.call_id, **fields})
        replies, news = [answer_for(call, put.call_id, said)], []

    if news and not (is_going and await _send(call, run, news, id)):
        # The fork has the results of the agent's own tools, which the client's history lacks.
        prompts = [message for message in history if message.role == "system"]
        kept = prompts if "instructions" in call.gateway.overrides else []
        request = await body.start(call, [*kept, *news], source=run)
        request.fork_from = ForkPoint(id=run.id)
        fork, is_retry = await start_once(call, request, COMPLETION_PREFIX)
        return Followed(fork, is_behind=is_retry)
    for reply in replies:
        await Replies(call, run).offer(reply)
    return Followed(run, sequel.ticket.steps, is_behind=not (replies or (news and put)))


def _calls_of(message: Message) -> list[str]:
    return [] if message.input_id or message.role != "assistant" else list(calls_in(message))


def _replies(
    call: RequestScope, sequel: Sequel, waiting: dict[str, Ask]
) -> list[Decision | Answer]:
    """Return the results, and the decision. Any other words deny the call that was put."""
    replies: list[Decision | Answer] = [
        answer_for(call, ask.call_id, result)
        for digest, result in sequel.results.items()
        if isinstance(ask := waiting.get(digest), PendingCall) and ask.is_for_caller
    ]
    put = waiting.get(sequel.ticket.digest)
    is_blind = sequel.ticket.is_unshown and sequel.decision
    if isinstance(put, PendingApproval) and not (sequel.results or is_blind):
        reason = SUPERSEDED if sequel.decision is None else None
        replies.append(Decision(call_id=put.call_id, approved=bool(sequel.decision), reason=reason))
    return replies


def _news(sequel: Sequel, transcript: list[Message]) -> list[Message]:
    """Return what is no reply: the user's words, and results that came after their calls ended."""
    ended: set[str] = set()
    made: dict[str, tuple[str, str]] = {}
    for message in transcript:
        for each in message.calls:
            made[each.call_id] = (each.name, message.message_id or "")
        for content in message.contents:
            if isinstance(content, FunctionResultContent) and content.exception:
                name, origin = made.get(content.call_id, ("", ""))
                ask = PendingCall(call_id=content.call_id, name=name)
                ended.add(digest_of(ask, {ask.call_id: origin}))
    late = [sequel.report(digest) for digest in sequel.results if digest in ended]
    return late + sequel.words if sequel.decision is None else []


async def _send(call: RequestScope, run: Run, news: list[Message], id: str) -> bool:
    """Add messages to the run, which also answers its questions. Return False if it has ended."""
    await call.check_may_join(run)
    try:
        await run.send(await permitted(call, news), id=id)
    except PerdureError as error:
        if error.kind != "run_ended":
            raise
        return False
    return True
