"""Send a message, resume an answer, and read the history."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

from perdure.client.run import Run
from perdure.gateway.chat.listing import ChatList, list_chats
from perdure.gateway.chat.posted import ChatRequest, UIMessage
from perdure.gateway.chat.session import Chat, out_of_date
from perdure.gateway.chat.turns import Turn, answer_id
from perdure.gateway.grants import answer_refusal
from perdure.gateway.overrides import check_overrides
from perdure.gateway.replies import Replies
from perdure.gateway.routing import EVENT_STREAM, Endpoint
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.gateway.ui.chunks import translate
from perdure.gateway.ui.reader import Reader
from perdure.gateway.ui.responses import UIResponse
from perdure.gateway.ui.tools import ClientTools
from perdure.gateway.ui.translator import Retries, Translator
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.messages import Message
from perdure.protocol.requests import Answer
from perdure.protocol.status import PendingCall


class _Query(BaseModel):
    retries: Retries | None = None
    answer_to: str | None = None

    @classmethod
    def of(cls, call: RequestScope) -> "_Query":
        with invalid_input("the query"):
            return cls.model_validate(dict(call.request.query_params))


async def send_to_chat(call: RequestScope) -> Response:
    """Take a message, an edit, a regeneration or decisions, and stream the answer."""
    posted = await _read_post(call)
    message = posted.subject()
    retries = _Query.of(call).retries or posted.retries or call.gateway.retries
    if message.role == "assistant":
        return await _continue(call, posted, message, retries)

    name, tools = call.request.path_params["name"], posted.tool_names()
    input = {"role": "user", "contents": message.contents()}
    request = call.parse(
        StartRequest, {"agent": name, "id": posted.id, "input": input, "tools": posted.functions()}
    )
    regenerates = posted.trigger == "regenerate-message"
    winds_back = regenerates or posted.message_id == message.id
    chat = await Chat.load(call, posted.id)
    _check_client_tools(call, posted)
    if winds_back:
        chat = await _made_ready_to_wind_back(chat, posted, message)
    turn = chat.turn(message.id)
    if turn and winds_back:
        run = await chat.wind_back(turn, request, regenerates=regenerates, client_tools=tools)
        return _respond(chat, turn.id, run, retries, tools)
    if turn:
        return _replay(chat, turn, retries)

    previous = posted.previous_answer()
    if previous and chat.is_running and (asking := await _turn_that_asked(chat, previous)):
        await _pass_on(chat, asking, previous)
    run = await chat.send(request, message.id, client_tools=tools)
    if run.joined:
        tools += chat.client_tools
    assert isinstance(request.input, list)
    return _respond(chat, message.id, run, retries, tools, sent=request.input[0])


async def _read_post(call: RequestScope) -> ChatRequest:
    try:
        body = await call.json()
    except PerdureError as error:
        if error.kind != "too_large":
            raise
        megabytes = call.gateway.max_body_bytes * 3 / 4 / 1e6  # Files travel in base64.
        advice = f"the message is too large; its files may take about {megabytes:.3g} MB in all"
        raise PerdureError("too_large", f"{advice} ({error.message})") from None
    with invalid_input("request"):
        return ChatRequest.model_validate(body)


def _check_client_tools(call: RequestScope, posted: ChatRequest) -> None:
    """Refuse the agent's external tools that the hook has not said are for this caller."""
    if grant := call.grant_for(posted.id, call.request.path_params["name"]):
        for tool in posted.client_tools:
            if isinstance(tool, str) and tool not in ("ask_user", *grant.may_answer):
                raise answer_refusal(tool)


async def _made_ready_to_wind_back(chat: Chat, posted: ChatRequest, message: UIMessage) -> Chat:
    """End the chat's run, unless the page is out of date. It must lose only what it has shown."""
    _check_up_to_date(chat, posted, message, ("output-available", "output-error"))
    if not chat.is_running:
        return chat
    chat = await Chat.load(chat.call, chat.id, cancel=True)
    # The cancel has stored input and results that were under way, and failed the open calls.
    _check_up_to_date(chat, posted, message, ("output-available",))
    return chat


def _check_up_to_date(
    chat: Chat, posted: ChatRequest, message: UIMessage, results: Collection[str]
) -> None:
    """Refuse to erase a turn, or a tool part in one of the states `results`, that is unseen.

    A page that doesn't say what it shows is taken to show nothing after its `message`.
    """
    shown = posted.last_message_id or message.id
    if shown == message.id and not (chat.turn(message.id) or chat.is_running):
        return  # The page tries a message again that never arrived, which takes nothing back.
    last = chat.turns[-1] if chat.turns else None
    if not last or shown not in (last.id, answer_id(last.id)):
        raise out_of_date("the chat has a later turn than `lastMessageId` shows")
    # An answer keeps its id when it is continued or replaced.
    for id, part in last.tool_parts().items():
        if part["state"] in results and id not in (posted.last_result_ids or ()):
            raise out_of_date("the chat has a tool's result that is not in `lastResultIds`")


async def _continue(
    call: RequestScope, posted: ChatRequest, message: UIMessage, retries: Retries
) -> Response:
    """Take the decisions and the tool output in an assistant's message, and stream what follows."""
    decisions, output = message.decisions(), message.output()
    if not (decisions or output):
        reason = "the last message must be the user's, or hold responses to approvals or an output"
        raise PerdureError("invalid_input", reason)
    chat = await Chat.load(call, posted.id)
    _check_client_tools(call, posted)
    if not chat.turns:
        raise PerdureError("not_found", f"the chat has no message {message.id!r}")
    if not (turn := await _turn_that_asked(chat, message)):
        raise out_of_date("the chat no longer has this call")
    await _pass_on(chat, turn, message)
    settled = turn.settled_approvals()
    answered = {id: settled.get(id, decision.approved) for id, decision in decisions.items()}
    run, tools = chat.run_of(turn), [*chat.client_tools, *posted.tool_names()]
    return _respond(chat, turn.id, run, retries, tools, answered=answered, output=output)


async def _turn_that_asked(chat: Chat, message: UIMessage) -> Turn | None:
    """The turn with the calls that the page responds to. A replaced answer's calls have none."""
    if not (turn := chat.streamed_as(message.id)):
        return None
    settled, stored = turn.settled_approvals(), turn.tool_parts()
    ids = {each.call_id for id, each in message.decisions().items() if id not in settled}
    if output := message.output():
        ids.add(output.call_id)
    if not all(message.agrees_with(stored[id]) for id in ids & stored.keys()):
        return None
    # A sub-agent's calls are in no message of this chat.
    others = ids - stored.keys()
    if others and chat.is_running and (run := chat.run_of(turn)):
        others -= {approval.call_id for approval in (await run.status()).pending_approvals}
    return None if others else turn


async def _pass_on(chat: Chat, turn: Turn, message: UIMessage) -> None:
    settled = turn.settled_approvals()
    for id, decision in message.decisions().items():
        # A stale page must not decide a later call that has the same call id.
        if id not in settled:
            await chat.reply(turn, decision)
    if output := message.output():
        check_overrides(output, chat.call.gateway.overrides)
        await chat.reply(turn, output)


async def resume_chat(call: RequestScope) -> Response:
    """Replay the answer in the making, or the `answer_to` a message even if it has ended."""
    query = _Query.of(call)
    chat = await Chat.load(call, call.request.path_params["id"])
    turn = chat.turn(query.answer_to) if query.answer_to else chat.open_turn
    if not turn:
        return Response(status_code=204)
    return _replay(chat, turn, query.retries or call.gateway.retries)


async def read_chat(call: RequestScope) -> Response:
    """The stored messages as `useChat` holds them, without an answer that is in the making."""
    chat = await Chat.load(call, call.request.path_params["id"])
    messages = []
    for turn in chat.turns:
        messages += [turn.shown_question()] if turn is chat.open_turn else turn.shown()
    return JSONResponse(messages, headers={"cache-control": "no-store"})


def _replay(chat: Chat, turn: Turn, retries: Retries) -> Response:
    return _respond(chat, turn.id, chat.run_of(turn), retries, chat.client_tools)


def _respond(
    chat: Chat,
    question_id: str,
    run: Run | None,
    retries: Retries,
    tools: Collection[str],
    *,
    sent: Message | None = None,
    answered: Mapping[str, bool] | None = None,
    output: Answer | None = None,
) -> Response:
    async def pending() -> list[str]:
        with suppress(PerdureError):  # Without a worker, it is asked again.
            if run:
                status = await run.status()
                calls = [c for c in status.pending_calls if c.is_question or c.name in tools]
                approvals = [approval.call_id for approval in status.pending_approvals]
                return approvals + [call.call_id for call in calls]
        return []

    async def may_run(call: PendingCall) -> bool:
        return bool(run and await Replies(chat.call, run).calls_for_page([call], tools))

    async def claim(call: PendingCall, message_id: str) -> bool:
        return bool(run and await Replies(chat.call, run).claim([call], {call.call_id: message_id}))

    page = ClientTools(may_run, claim, output.call_id if output else None)
    reader = Reader(chat.answer(question_id, run, sent))
    chunks = translate(reader, Translator(retries), answer_id(question_id), answered, pending, page)
    return UIResponse(reader, chunks)


routes = [
    Endpoint(
        "GET",
        "/agents/{name}/chats",
        list_chats,
        responses={200: ChatList},
        query={"limit": int, "after": str},
    ),
    Endpoint(
        "POST",
        "/agents/{name}/chat",
        send_to_chat,
        body=ChatRequest,
        responses={200: EVENT_STREAM},
        query={"retries": Retries},
    ),
    Endpoint(
        "GET",
        "/agents/{name}/chat/{id:path}/stream",
        resume_chat,
        responses={200: EVENT_STREAM, 204: None},
        query={"retries": Retries, "answer_to": str},
    ),
    Endpoint(
        "GET", "/agents/{name}/chat/{id:path}", read_chat, responses={200: list[dict[str, Any]]}
    ),
]
