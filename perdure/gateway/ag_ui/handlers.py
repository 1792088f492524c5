"""One request: pass on what is new in it, then follow the thread's latest turn."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from itertools import takewhile
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from starlette.responses import Response

from perdure.gateway.ag_ui import waits
from perdure.gateway.ag_ui.encoder import AgUiEncoder
from perdure.gateway.ag_ui.messages import Thread
from perdure.gateway.bodies import EVENT_STREAM, EventStream
from perdure.gateway.replies import Replies
from perdure.gateway.routing import Endpoint
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.gateway.threads.events import Ended, Waiting
from perdure.gateway.threads.follow import STOPPING, reportable
from perdure.gateway.threads.session import Chat, FollowedTurn
from perdure.gateway.threads.turns import ChatTurn, file_content, paced_turns
from perdure.pacing import off_loop
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.messages import Message
from perdure.protocol.requests import Answer, Decision

MAX_NEW_MESSAGES = 20
MAX_MESSAGE_ID_LENGTH = 300


async def run_ag_ui(call: RequestScope, body: dict[str, Any]) -> Response:
    """Take AG-UI's `RunAgentInput`, and stream the thread's latest turn as AG-UI events."""
    with invalid_input("request"):
        size = len(await call.request.body())
        posted = await off_loop(lambda: ag.RunAgentInput.model_validate(body), size=size)
    chat = await Chat.load(call, call.request.path_params["name"], posted.thread_id)
    requests = {m.id: _start_request(call, posted, m) for m in _new_messages(posted, chat)}
    # A client has to cancel its interrupts to send a message. The message goes first then, or the
    # model would be called without it.
    entries = posted.resume or []
    dismissed = [entry for entry in entries if requests and entry.status == "cancelled"]
    await _reply(chat, [entry for entry in entries if entry not in dismissed], posted.messages)
    turn = chat.following(chat.turns[-1]) if chat.turns else None
    for id, request in requests.items():
        turn = await chat.send(request, id, [tool.name for tool in posted.tools or ()])
    if dismissed and chat.run and await Replies(call, chat.run).are_allowed():
        await _reply(chat, dismissed, [])

    events = _events(AgUiEncoder(posted), chat, turn, has_several=len(requests) > 1)
    stopping = EventEncoder().encode(ag.RunErrorEvent(code="unavailable", message=STOPPING))
    body_events = _encoded(events)
    return EventStream(body_events, stopping=stopping.encode(), close=body_events.aclose)


def _new_messages(posted: ag.RunAgentInput, chat: Chat) -> list[ag.UserMessage]:
    """Return the user's new messages after the last answer. A client can't change the history."""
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
    """Return a run's context, by description. Entries that share one become a list."""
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
    status, stored = await chat.run.status(), _transcript(chat.turns)
    thread = await off_loop(lambda: Thread(stored), messages=len(stored))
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
    encoder: AgUiEncoder, chat: Chat, turn: FollowedTurn | None, *, has_several: bool
) -> AsyncGenerator[ag.BaseEvent, None]:
    """Yield what is stored, and then the turn's answer. An empty thread has no turn."""
    yield encoder.start()
    if not turn:
        for each in (*encoder.load([], []), *encoder.encode(Ended(None))):
            yield each
        return
    async with aclosing(chat.events(turn, "steps")) as events:
        turns, event = chat.turns, None
        run = turn.run if turn.sent else None
        if run and (chat.is_running or run.joined or run.turn_id or has_several):
            # Other work comes first, and all of it is stored once this turn's answer begins.
            event = await anext(events)
            try:
                turns = await paced_turns(await run.transcript())
            except Exception as error:
                event = Ended(None, reportable(error))
        earlier, answer = _stored(turns, turn)
        snapshot = encoder.load(earlier, answer)
        for each in await off_loop(lambda: list(snapshot), messages=len(earlier) + len(answer)):
            yield each
        while True:
            event = event or await anext(events)
            for each in encoder.encode(event):
                yield each
            if isinstance(event, Ended | Waiting):
                return
            event = None


def _stored(turns: list[ChatTurn], turn: FollowedTurn) -> tuple[list[Message], list[Message]]:
    """Return the transcript up to and with the turn's question, and its answer so far."""
    if not turn.sent:
        return [*_transcript(turns[:-1]), turns[-1].question], turns[-1].answer
    before = _transcript(takewhile(lambda each: each.id != turn.id, turns))
    return [*before, turn.sent.model_copy(update={"input_id": turn.id})], []


def _transcript(turns: Iterable[ChatTurn]) -> list[Message]:
    return [message for turn in turns for message in (turn.question, *turn.answer)]


async def _encoded(events: AsyncGenerator[ag.BaseEvent, None]) -> AsyncGenerator[bytes, None]:
    encoder = EventEncoder()
    async with aclosing(events):
        async for event in events:
            yield encoder.encode(event).encode()


routes = [Endpoint("POST", "/agents/{name}/ag-ui", run_ag_ui, responses={200: EVENT_STREAM})]
