"""Send a message, resume an answer, and read the history."""

from collections.abc import Collection
from functools import partial
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

from perdure.gateway.ai_sdk.encoder import TAKES_BACK, ChunkEncoder
from perdure.gateway.ai_sdk.listing import ChatList, list_chats
from perdure.gateway.ai_sdk.messages import (
    ANSWER_PREFIX,
    settled_approvals,
    shown_question,
    shown_turn,
    tool_parts,
)
from perdure.gateway.ai_sdk.posted import QUESTION_TOOL, ChatRequest, UIMessage
from perdure.gateway.ai_sdk.responses import chunk_response, encoded
from perdure.gateway.bodies import EVENT_STREAM
from perdure.gateway.grants import answer_refusal
from perdure.gateway.overrides import check_overrides
from perdure.gateway.routing import Endpoint, list_response
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.gateway.threads.events import Retries
from perdure.gateway.threads.session import Chat, FollowedTurn, out_of_date
from perdure.gateway.threads.turns import ChatTurn
from perdure.pacing import off_loop, paced
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import Answer


class _ChatQuery(BaseModel):
    """How a response shows retries."""

    retries: Retries | None = None


class _ResumeQuery(_ChatQuery):
    """Which answer to replay."""

    answer_to: str | None = None


async def send_to_chat(call: RequestScope, body: ChatRequest, query: _ChatQuery) -> Response:
    """Take a message, an edit, a regeneration or decisions, and stream the answer."""
    message = body.subject()
    retries = query.retries or body.retries
    if message.role == "assistant":
        return await _continue(call, body, message, retries)

    name, tools = call.request.path_params["name"], body.tool_names()
    input = {"role": "user", "contents": message.contents()}
    request = call.parse(
        StartRequest, {"agent": name, "id": body.id, "input": input, "tools": body.functions()}
    )
    regenerates = body.trigger == "regenerate-message"
    winds_back = regenerates or body.message_id == message.id
    chat = await _load(call, body.id)
    _check_client_tools(call, body)
    if winds_back:
        chat = await _made_ready_to_wind_back(chat, body, message)
    if not (turn := chat.turn(message.id)):
        await _pass_on_unsent(chat, body.previous_answer())
        followed = await chat.send(request, message.id, tools)
    elif winds_back:
        followed = await chat.wind_back(turn, request, regenerates=regenerates, client_tools=tools)
    else:
        followed = chat.following(turn)
    return _respond(chat, followed, retries)


async def _load(call: RequestScope, id: str, *, cancel: bool = False) -> Chat:
    return await Chat.load(call, call.request.path_params["name"], id, cancel=cancel)


def _check_client_tools(call: RequestScope, posted: ChatRequest) -> None:
    """Refuse the agent's external tools that the hook has not said are for this caller."""
    if grant := call.grant_for(posted.id, call.request.path_params["name"]):
        for tool in posted.client_tools:
            if isinstance(tool, str) and tool not in (QUESTION_TOOL, *grant.may_answer):
                raise answer_refusal(tool)


async def _made_ready_to_wind_back(chat: Chat, posted: ChatRequest, message: UIMessage) -> Chat:
    """End the chat's run, unless the page is out of date. It must lose only what it has shown."""
    _check_up_to_date(chat, posted, message, ("output-available", "output-error"))
    if not chat.is_running:
        return chat
    if await chat.has_run_beside_a_wait():
        raise PerdureError(
            "out_of_date",
            "a call has been decided or has run beside one that still waits, and this would erase "
            "its record; reply to the call that waits, or stop the run, first",
        )
    chat = await _load(chat.call, chat.id, cancel=True)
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
    if not last or shown not in (last.id, ANSWER_PREFIX + last.id):
        raise out_of_date("the chat has a later turn than `lastMessageId` shows")
    # An answer keeps its id when it is continued or replaced.
    for id, state in {part["toolCallId"]: part["state"] for part in tool_parts(last)}.items():
        if state in results and id not in (posted.last_result_ids or ()):
            raise out_of_date("the chat has a tool's result that is not in `lastResultIds`")


async def _continue(
    call: RequestScope, posted: ChatRequest, message: UIMessage, retries: Retries | None
) -> Response:
    """Take the decisions and the outputs in an assistant's message, and stream what follows."""
    decisions, outputs = message.decisions(), message.outputs()
    if not (decisions or outputs):
        reason = "the last message must be the user's, or hold responses to approvals or an output"
        raise PerdureError("invalid_input", reason)
    chat = await _load(call, posted.id)
    _check_client_tools(call, posted)
    if not chat.turns:
        raise PerdureError("not_found", f"the chat has no message {message.id!r}")
    if not (turn := await _turn_that_asked(chat, message)):
        raise out_of_date("the chat no longer has this call")
    await _pass_on(chat, turn, message, outputs)
    settled = settled_approvals(turn)
    encoder = ChunkEncoder(
        answered={id: settled.get(id, decision.approved) for id, decision in decisions.items()},
        outputs=[output.call_id for output in outputs],
        shown=message.shown_approvals(),
    )
    return _respond(chat, chat.following(turn, posted.tool_names()), retries, encoder)


async def _turn_that_asked(chat: Chat, message: UIMessage) -> ChatTurn | None:
    """Find the turn with the calls that the page replies to. A replaced answer has none."""
    question_id = message.id.removeprefix(ANSWER_PREFIX)
    if question_id == message.id or not (turn := chat.as_streamed(question_id)):
        return None
    settled = settled_approvals(turn)
    stored = {part["toolCallId"]: part for part in tool_parts(turn)}
    ids = {each.call_id for id, each in message.decisions().items() if id not in settled}
    ids |= {output.call_id for output in message.outputs()}
    if not all(message.agrees_with(stored[id]) for id in ids & stored.keys()):
        return None
    # A sub-agent's calls are in no message of this chat.
    others = ids - stored.keys()
    if others and chat.is_running and (run := chat.run_of(turn)):
        others -= {approval.call_id for approval in (await run.status()).pending_approvals}
    return None if others else turn


async def _pass_on(chat: Chat, turn: ChatTurn, message: UIMessage, outputs: list[Answer]) -> None:
    for output in outputs:
        check_overrides(output, chat.call.gateway.overrides)
    settled = settled_approvals(turn)
    # A stale page must not decide a later call that has the same call id.
    for id, decision in message.decisions().items():
        if id not in settled:
            await chat.reply(turn, decision)
    for output in outputs:
        await chat.reply(turn, output)


async def _pass_on_unsent(chat: Chat, previous: UIMessage | None) -> None:
    """Pass on the replies that a page has held back, before its new message ends the waits."""
    if not (previous and chat.run and chat.is_running):
        return
    if turn := await _turn_that_asked(chat, previous):
        outputs = previous.outputs()
        # A question that was answered long ago looks the same, and may be somebody else's.
        calls = (await chat.run.status()).pending_calls if outputs else []
        waiting = {call.call_id for call in calls}
        await _pass_on(chat, turn, previous, [o for o in outputs if o.call_id in waiting])


async def resume_chat(call: RequestScope, query: _ResumeQuery) -> Response:
    """Replay the answer in the making, or the `answer_to` a message even if it has ended."""
    chat = await _load(call, call.request.path_params["id"])
    turn = chat.turn(query.answer_to) if query.answer_to else chat.open_turn
    if not turn:
        return Response(status_code=204)
    return _respond(chat, chat.following(turn), query.retries)


async def read_chat(call: RequestScope) -> Response:
    """The stored messages as `useChat` holds them, without an answer that is in the making."""
    chat = await _load(call, call.request.path_params["id"])
    messages: list[dict[str, Any]] = []
    async for turn in paced(chat.turns):
        if turn is chat.open_turn:
            messages.append(shown_question(turn))
        else:
            messages += await off_loop(partial(shown_turn, turn), messages=len(turn.answer))
    response = await list_response(messages)
    response.headers["cache-control"] = "no-store"
    return response


def _respond(
    chat: Chat, turn: FollowedTurn, retries: Retries | None, encoder: ChunkEncoder | None = None
) -> Response:
    # A page posts as soon as it has one output, and could then not report a second call.
    events = chat.events(
        turn, TAKES_BACK[retries or chat.call.gateway.retries], takes_one_call=True
    )
    return chunk_response(encoded(events, encoder or ChunkEncoder(), ANSWER_PREFIX + turn.id))


routes = [
    Endpoint("GET", "/agents/{name}/chats", list_chats, responses={200: ChatList}),
    Endpoint("POST", "/agents/{name}/chat", send_to_chat, responses={200: EVENT_STREAM}),
    Endpoint(
        "GET",
        "/agents/{name}/chat/{id:path}/stream",
        resume_chat,
        responses={200: EVENT_STREAM, 204: None},
    ),
    Endpoint(
        "GET", "/agents/{name}/chat/{id:path}", read_chat, responses={200: list[dict[str, Any]]}
    ),
]
