"""One request: pass on what is new in it, then follow the thread's latest turn."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from starlette.responses import Response

from perdure.client.run import Run
from perdure.gateway.ag_ui import waits
from perdure.gateway.ag_ui.thread import Thread
from perdure.gateway.ag_ui.translator import Translator
from perdure.gateway.chat.posted import file_content
from perdure.gateway.chat.session import Chat
from perdure.gateway.chat.turns import Turn, TurnEnd, turns_of
from perdure.gateway.replies import Replies
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.gateway.ui.chunks import reportable
from perdure.gateway.ui.reader import FIRST_POLL_SECONDS, MAX_POLL_SECONDS, Reader
from perdure.gateway.ui.responses import STOPPING, EventResponse
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.messages import Message
from perdure.protocol.requests import Answer, Decision
from perdure.protocol.status import PendingCall
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate

MAX_NEW_MESSAGES = 20
MAX_MESSAGE_ID_LENGTH = 300


@dataclass
class _Target:
    """The turn that a response follows. An empty thread has none, and so no `id`.

    `sent` is its question, if this request brought it. It `is_behind` if other work comes first.
    """

    id: str | None = None
    run: Run | None = None
    client_tools: Collection[str] = ()
    sent: Message | None = None
    is_behind: bool = False

    async def updates(self, chat: Chat) -> AsyncGenerator[AgentResponseUpdate, None]:
        if self.id is not None:
            async with aclosing(chat.answer(self.id, self.run, self.sent)) as updates:
                async for update in updates:
                    yield update


async def respond(call: RequestScope) -> Response:
    body = await call.json()
    with invalid_input("request"):
        posted = ag.RunAgentInput.model_validate(body)
    chat = await Chat.load(call, posted.thread_id)
    requests = {m.id: _start_request(call, posted, m) for m in _new_messages(posted, chat)}
    # A client has to cancel its interrupts to send a message. The message goes first then, or the
    # model would be called without it.
    entries = posted.resume or []
    dismissed = [entry for entry in entries if requests and entry.status == "cancelled"]
    await _reply(chat, [entry for entry in entries if entry not in dismissed], posted.messages)
    target = _Target()
    if chat.turns:
        turn = chat.turns[-1]
        target = _Target(turn.id, chat.run_of(turn), chat.client_tools)
    client_tools = [tool.name for tool in posted.tools or ()]
    for id, request in requests.items():
        run = await chat.send(request, id, client_tools=client_tools)
        assert isinstance(request.input, list)
        is_behind = chat.is_running or run.joined or bool(run.turn_id) or len(requests) > 1
        tools = [*client_tools, *chat.client_tools] if run.joined else client_tools
        target = _Target(id, run, tools, request.input[0], is_behind)
    if dismissed and chat.run and await Replies(call, chat.run).are_allowed():
        await _reply(chat, dismissed, [])

    reader = Reader(target.updates(chat))
    stopping = EventEncoder().encode(ag.RunErrorEvent(code="unavailable", message=STOPPING))
    return EventResponse(reader, _encoded(_events(posted, chat, target, reader)), stopping.encode())


def _new_messages(posted: ag.RunAgentInput, chat: Chat) -> list[ag.UserMessage]:
    """The user's new messages after the last answer. A client has no say in the history."""
    known = {turn.id for turn in chat.turns}
    last = takewhile(lambda message: message.role != "assistant", reversed(posted.messages))
    new = [m for m in last if isinstance(m, ag.UserMessage) and m.id not in known]
    if len(new) > MAX_NEW_MESSAGES:
        raise PerdureError("too_large", f"send at most {MAX_NEW_MESSAGES} new messages at once")
    if not all(m.id.isprintable() and 0 < len(m.id) <= MAX_MESSAGE_ID_LENGTH for m in new):
        reason = f"a message's id is printable text of 1 to {MAX_MESSAGE_ID_LENGTH} characters"
        raise PerdureError("invalid_input", reason)
    return new[::-1]


def _start_request(
    call: RequestScope, posted: ag.RunAgentInput, message: ag.UserMessage
) -> StartRequest:
    if not (contents := _contents(message.content)):
        raise PerdureError("invalid_input", f"the message {message.id!r} is empty")
    tools = [
        {"type": "function", **tool.model_dump(include={"name", "description", "parameters"})}
        for tool in posted.tools or ()
    ]
    request = {
        "agent": call.request.path_params["name"],
        "id": posted.thread_id,
        "input": {"role": "user", "contents": contents},
        "tools": tools,
        "context": context_of(posted.context or ()),
    }
    return call.parse(StartRequest, request)


def context_of(entries: Iterable[ag.Context]) -> dict[str, str | list[str]]:
    """A run's context, by description. Entries that share one become a list, in their order."""
    values: dict[str, list[str]] = {}
    for entry in entries:
        values.setdefault(entry.description, []).append(entry.value)
    return {key: found if len(found) > 1 else found[0] for key, found in values.items()}


def _contents(content: str | list[ag.ContentPart]) -> list[dict[str, Any]]:
    contents: list[dict[str, Any]] = []
    for part in [ag.TextPart(text=content)] if isinstance(content, str) else content:
        if isinstance(part, ag.TextPart):
            if part.text.strip():
                contents.append({"type": "text", "text": part.text})
            continue
        url, media_type = part.source.value, part.source.mime_type
        if isinstance(part.source, ag.FileSource):
            raise PerdureError("invalid_input", "send a file as `data` or by its `url`")
        if isinstance(part.source, ag.DataSource):
            url = f"data:{media_type};base64,{url}"
        name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
        contents.append(file_content(url, name if isinstance(name, str) else None, media_type))
    return contents


async def _reply(chat: Chat, entries: list[ag.ResumeEntry], messages: list[ag.Message]) -> None:
    """Pass on decisions, answers and results. Those that no call waits for are left out."""
    call, turn = chat.call, chat.open_turn
    if not (chat.run and turn and (entries or (messages and chat.client_tools))):
        return
    status, thread = await chat.run.status(), Thread(_transcript(chat.turns))
    answers: list[dict[str, Any]] = []
    for call_id, message in waits.results(messages, status, thread, chat.client_tools):
        if message.error:
            answers.append({"call_id": call_id, "error": message.error})
        elif isinstance(message.content, str):
            answers.append({"call_id": call_id, "result": message.content})
        else:
            answers.append({"call_id": call_id, "result": _contents(message.content)})
    # A result counts before the dismissal of its call's interrupt.
    answers += waits.answers(entries, status, thread, chat.client_tools)
    replies: list[Decision | Answer] = [
        *(call.parse(Decision, fields) for fields in waits.decisions(entries, status, thread)),
        *(call.parse(Answer, fields) for fields in answers),
    ]
    for reply in replies:
        await chat.reply(turn, reply)


async def _events(
    posted: ag.RunAgentInput, chat: Chat, target: _Target, reader: Reader
) -> AsyncGenerator[ag.BaseEvent, None]:
    thread_id, run_id = posted.thread_id, posted.run_id
    yield ag.RunStartedEvent(
        thread_id=thread_id, run_id=run_id, protocol_version=ag.PROTOCOL_VERSION
    )
    translator = Translator(posted.messages)
    outcome: ag.RunFinishedOutcome | None = None
    finish_reason: str | None = None
    try:
        for event in translator.load(*await _stored(chat, target, reader)):
            yield event
        while not (outcome := await _outcome_before_next(chat.call, reader, translator, target)):
            if (update := await anext(reader, None)) is None:
                break
            finish_reason = update.finish_reason or finish_reason
            for event in translator.add(update):
                yield event
        for event in translator.finish_message():
            yield event
    except Exception as error:
        for event in translator.withdraw():
            yield event
        failure = reportable(error)
        if failure.kind != "cancelled":
            yield ag.RunErrorEvent(code=failure.kind, message=failure.message)
            return
        outcome = ag.RunFinishedCancelledOutcome()
    is_waiting = outcome is not None and outcome.type != "cancelled"
    for event in translator.leave_sub_agents(is_waiting=is_waiting):
        yield event
    is_cut_off = not outcome and finish_reason in CUT_OFF
    yield ag.RunFinishedEvent(
        thread_id=thread_id,
        run_id=run_id,
        outcome=outcome or ag.RunFinishedSuccessOutcome(),
        metadata=TurnEnd(finish_reason=finish_reason).metadata() if is_cut_off else None,
    )


async def _stored(
    chat: Chat, target: _Target, reader: Reader
) -> tuple[list[Message], list[Message]]:
    """The transcript up to and with the target's question, and its answer so far."""
    turns = chat.turns
    if not (target.sent and target.run):
        if not turns:
            return [], []
        return [*_transcript(turns[:-1]), turns[-1].question], turns[-1].answer
    if target.is_behind:
        await reader.peek()  # All that precedes the question is stored once its answer begins.
        turns = turns_of(await target.run.transcript())
    before = _transcript(takewhile(lambda turn: turn.id != target.id, turns))
    return [*before, target.sent.model_copy(update={"input_id": target.id})], []


async def _outcome_before_next(
    call: RequestScope, reader: Reader, translator: Translator, target: _Target
) -> ag.RunFinishedOutcome | None:
    """Wait for the next update, unless it turns out that the run waits for the client."""
    if not (target.run and translator.may_wait):
        return None
    replies, thread = Replies(call, target.run), translator.thread
    polling = asyncio.create_task(_waits(replies, translator, target.client_tools))
    try:
        either: list[asyncio.Future[Any]] = [reader.peek(), polling]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if reader.peek().done():
            return None
        interrupts, calls = polling.result()
    finally:
        polling.cancel()
    if interrupts:
        return ag.RunFinishedInterruptOutcome(interrupts=interrupts)
    # A claim can't be taken back, so it is made only once the response is sure to end here.
    return waits.handover(calls, await replies.claim(calls, thread.made_in), thread)


async def _waits(
    replies: Replies, translator: Translator, client_tools: Collection[str]
) -> tuple[list[ag.Interrupt], list[PendingCall]]:
    """Wait until the run needs a person or a front-end tool, and return what it needs.

    A request is in the stream a moment before the run knows of it, so this has to ask again.
    """
    thread = translator.thread
    asked = translator.asked
    pause = FIRST_POLL_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = min(pause * 2, MAX_POLL_SECONDS)
        with suppress(PerdureError):  # No worker is up.
            status = await replies.run.status()
            # The stream may be behind, and the client must have a call before it is asked about it.
            status.pending_calls = [c for c in status.pending_calls if c.call_id in asked]
            status.pending_approvals = [
                a for a in status.pending_approvals if a.call_id in asked or a.consent_link
            ]
            own = [call for call in status.pending_calls if call.call_id in thread.calls]
            calls = await replies.calls_for_page(own, client_tools)
            if (interrupts := waits.interrupts(status, thread)) or calls:
                return interrupts, calls


def _transcript(turns: Iterable[Turn]) -> list[Message]:
    return [message for turn in turns for message in (turn.question, *turn.answer)]


async def _encoded(events: AsyncGenerator[ag.BaseEvent, None]) -> AsyncGenerator[bytes, None]:
    encoder = EventEncoder()
    async with aclosing(events):
        async for event in events:
            yield encoder.encode(event).encode()
