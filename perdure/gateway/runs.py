"""The routes that start, steer and read runs."""

import asyncio
from typing import Annotated, Any

from pydantic import Field
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from perdure.gateway.replies import Replies
from perdure.gateway.routing import Endpoint, json_response
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.protocol.errors import Failure, PerdureError, invalid_input
from perdure.protocol.messages import Message
from perdure.protocol.requests import Answer, Decision, Injection, Pause, Receipt, Request, Resume
from perdure.protocol.response import AgentResponse
from perdure.protocol.status import AnswerReceipt, DecisionReceipt, RunStatus
from perdure.protocol.values import Wire


class Started(Wire):
    """A run that was started. `joined` is true if a busy session's run took the input instead.

    A queued turn has a `turn_id`. In place of `id`, it makes any route concern that turn's run.
    """

    id: str
    joined: bool
    turn_id: str | None = None


class Accepted(Wire):
    """Temporal has the request, and the run's status will show its effect."""

    id: str


class Cancel(Request):
    """A request to cancel. With `keep_text`, the text that the model has streamed stays."""

    keep_text: bool = False


class _ResultQuery(Wire):
    """How many seconds a request waits for a result."""

    wait: Annotated[float, Field(gt=0, le=3600)] = 60


async def start(call: RequestScope) -> Response:
    """Start a run, or join or wait for the one that a session has going."""
    run = await call.start(call.parse(StartRequest, await call.json()))
    started = Started(id=run.id, joined=run.joined, turn_id=run.turn_id)
    return json_response(started.to_dict(), 200 if run.joined else 201)


async def status(call: RequestScope) -> Response:
    """Say where a run stands."""
    run = await call.run(call.request.path_params["id"])
    return json_response((await run.status()).to_dict())


async def result(call: RequestScope) -> Response:
    """Wait for a run's response, for at most `wait` seconds. A run that failed gives a 424."""
    with invalid_input("query"):
        wait = _ResultQuery.model_validate(dict(call.request.query_params)).wait
    run = await call.run(call.request.path_params["id"])
    ending, leaving = (
        asyncio.create_task(run.result()),
        asyncio.create_task(_disconnected(call.request)),
    )
    try:
        await asyncio.wait([ending, leaving], timeout=wait, return_when=asyncio.FIRST_COMPLETED)
        if ending.done():
            return json_response(ending.result().to_dict())
    finally:
        ending.cancel()
        leaving.cancel()
    return json_response(Failure(kind="still_running", message="the run goes on; ask again"), 202)


async def transcript(call: RequestScope) -> Response:
    """Read the conversation, with input and a session's earlier runs."""
    run = await call.run(call.request.path_params["id"])
    return json_response([message.to_dict() for message in await run.transcript()])


async def send(call: RequestScope) -> Response:
    """Give input to a run that is going."""
    run = await call.run(call.request.path_params["id"])
    await call.check_may_join(run)
    injection = call.parse(Injection, await call.json())
    input: Any = injection.input
    return json_response(await run.send(input, mode=injection.mode, id=injection.id))


async def approve(call: RequestScope) -> Response:
    """Approve or deny a call that waits for a decision."""
    run = await call.run(call.request.path_params["id"])
    decision = call.parse(Decision, await call.json())
    await Replies(call, run).decide(decision)
    return json_response(DecisionReceipt(call_id=decision.call_id, approved=decision.approved))


async def respond(call: RequestScope) -> Response:
    """Answer an external call with a `result` or an `error`."""
    run = await call.run(call.request.path_params["id"])
    answer = call.parse(Answer, await call.json())
    if answer.stored:
        raise PerdureError("invalid_input", "send the `result` itself; the gateway stores it")
    await Replies(call, run).answer(answer, may_be_early=True)
    return json_response(AnswerReceipt(call_id=answer.call_id))


async def cancel(call: RequestScope) -> Response:
    """Ask a run to stop."""
    run = await call.run(call.request.path_params["id"])
    await run.cancel(keep_text=call.parse(Cancel, await call.json()).keep_text)
    return json_response(Accepted(id=run.id), 202)


async def pause(call: RequestScope) -> Response:
    """Pause a run once the calls in progress have finished."""
    run = await call.run(call.request.path_params["id"])
    call.parse(Pause, await call.json())
    await run.pause()
    return json_response(Accepted(id=run.id), 202)


async def resume(call: RequestScope) -> Response:
    """Continue a paused run."""
    run = await call.run(call.request.path_params["id"])
    await run.resume(**call.parse(Resume, await call.json()).to_dict())
    return json_response(Accepted(id=run.id), 202)


async def _disconnected(request: HttpRequest) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


_RUN = "/runs/{id:path}"

routes = [
    Endpoint("POST", "/runs", start, StartRequest, {201: Started, 200: Started}),
    Endpoint("POST", f"{_RUN}/send", send, Injection, {200: Receipt}),
    Endpoint("POST", f"{_RUN}/approve", approve, Decision, {200: DecisionReceipt}),
    Endpoint("POST", f"{_RUN}/respond", respond, Answer, {200: AnswerReceipt}),
    Endpoint("POST", f"{_RUN}/cancel", cancel, Cancel, responses={202: Accepted}),
    Endpoint("POST", f"{_RUN}/pause", pause, responses={202: Accepted}),
    Endpoint("POST", f"{_RUN}/resume", resume, Resume, {202: Accepted}),
    Endpoint(
        "GET",
        f"{_RUN}/result",
        result,
        responses={200: AgentResponse, 202: Failure},
        query={"wait": float},
    ),
    Endpoint("GET", f"{_RUN}/transcript", transcript, responses={200: list[Message]}),
    # Last, since it matches every path of a run.
    Endpoint("GET", _RUN, status, responses={200: RunStatus}),
]
