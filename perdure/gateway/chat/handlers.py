"""Send a message, resume an answer, and read the history."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

from perdure.client.run import Run
from perdure.gateway.call import Call, StartRequest
from perdure.gateway.chat.posted import ChatRequest, UIMessage
from perdure.gateway.chat.session import Chat
from perdure.gateway.chat.turns import answer_id, with_page_id
from perdure.gateway.routing import EVENT_STREAM, Endpoint
from perdure.gateway.ui import Retries, ui_message_stream_response
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.messages import Message


class _Query(BaseModel):
    retries: Retries | None = None
    answer_to: str | None = None

    @classmethod
    def of(cls, call: Call) -> "_Query":
        with invalid_input("the query"):
            return cls.model_validate(dict(call.request.query_params))


async def send_to_chat(call: Call) -> Response:
    """Take a message, an edit, a regeneration or decisions, and stream the answer."""
    body = await call.json()
    with invalid_input("request"):
        posted = ChatRequest.model_validate(body)
    message = posted.subject()
    retries = _Query.of(call).retries or posted.retries or call.gateway.retries
    regenerates = posted.trigger == "regenerate-message"
    if message.role == "assistant":
        return await _decide(call, posted.id, message, retries)

    name, contents = call.request.path_params["name"], message.contents()
    input = {"role": "user", "contents": contents}
    request = call.parse(StartRequest, {"agent": name, "id": posted.id, "input": input})
    assert isinstance(request.input, list)
    winds_back = regenerates or posted.message_id == message.id
    chat = await Chat.load(call, posted.id, cancel=winds_back)
    turn = chat.turn(message.id)
    if turn and not winds_back:
        return _respond(chat, turn.id, chat.run_of(turn), retries)

    question = turn.question if turn and regenerates else request.input[0]
    request.input = [with_page_id(question, message.id)]
    if turn:
        # Not as a session: this must join no run, and starts clean if nothing came before.
        return _respond(chat, turn.id, await call.start(request, fork_from=turn.after), retries)
    if chat.run and chat.is_running and (await chat.run.status()).state == "paused":
        raise PerdureError("paused", f"the run {chat.id!r} is paused; resume or cancel it first")
    request.session = True
    run = await call.start(request, input_id=message.id)
    return _respond(chat, message.id, run, retries, sent=request.input[0])


async def _decide(call: Call, chat_id: str, message: UIMessage, retries: Retries) -> Response:
    if not (decisions := message.decisions()):
        reason = "the last message must be the user's, or hold responses to approvals"
        raise PerdureError("invalid_input", reason)
    chat = await Chat.load(call, chat_id)
    turn = next((turn for turn in reversed(chat.turns) if answer_id(turn.id) == message.id), None)
    if not turn:
        raise PerdureError("not_found", f"the chat has no message {message.id!r}")
    run, settled = chat.run_of(turn), turn.settled_approvals()
    for id, decision in decisions.items():
        # A stale page must not decide a later call that has the same call id.
        if run and chat.is_running and id not in settled:
            decide = run.approve if decision.approved else run.deny
            try:
                await decide(decision.call_id, reason=decision.reason)
            except PerdureError as error:
                # Then somebody else was first, and the stream shows what came of it.
                if error.kind not in ("invalid_input", "run_ended"):
                    raise
    answered = {id: settled.get(id, decision.approved) for id, decision in decisions.items()}
    return _respond(chat, turn.id, run, retries, answered=answered)


async def resume_chat(call: Call) -> Response:
    """Replay the answer in the making, or the `answer_to` a message even if it has ended."""
    query = _Query.of(call)
    chat = await Chat.load(call, call.request.path_params["id"])
    turn = chat.turn(query.answer_to) if query.answer_to else chat.open_turn
    if not turn:
        return Response(status_code=204)
    return _respond(chat, turn.id, chat.run_of(turn), query.retries or call.gateway.retries)


async def read_chat(call: Call) -> Response:
    """The stored messages as `useChat` holds them, without an answer that is in the making."""
    chat = await Chat.load(call, call.request.path_params["id"])
    return JSONResponse(chat.history(), headers={"cache-control": "no-store"})


def _respond(
    chat: Chat,
    question_id: str,
    run: Run | None,
    retries: Retries,
    *,
    sent: Message | None = None,
    answered: Mapping[str, bool] | None = None,
) -> Response:
    async def pending() -> list[str]:
        with suppress(PerdureError):  # Without a worker, it is asked again.
            if run:
                status = await run.status()
                questions = [call.call_id for call in status.pending_calls if call.is_question]
                return [approval.call_id for approval in status.pending_approvals] + questions
        return []

    return ui_message_stream_response(
        chat.answer(question_id, run, sent),
        message_id=answer_id(question_id),
        retries=retries,
        answered=answered,
        pending=pending,
    )


routes = [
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
