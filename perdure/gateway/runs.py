"""The routes that start, steer and read runs, and download their files."""

import asyncio
from typing import Any
from urllib.parse import quote

from pydantic import Field
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from perdure.client.run import Run
from perdure.gateway.replies import Replies
from perdure.gateway.routing import Endpoint, json_response, list_response
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.pacing import off_loop
from perdure.protocol.attachments import File, file_id, safe_name
from perdure.protocol.content import DataContent
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.requests import (
    Answer,
    CallerRequest,
    Decision,
    Injection,
    Pause,
    Receipt,
    Resume,
)
from perdure.protocol.response import AgentResponse
from perdure.protocol.state_changes import without_changes
from perdure.protocol.status import AnswerReceipt, DecisionReceipt, RunStatus
from perdure.protocol.values import Wire, preview

BYTES = "application/octet-stream"
"""The type of every download. A file's own could make a browser run it, as a script or a page."""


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


class Cancel(CallerRequest):
    """A request to cancel. With `keep_text`, the text that the model has streamed stays."""

    keep_text: bool = False


class FileEntry(Wire):
    """An attached file. One with a `size` can be downloaded by `id`, and a link has a `uri`."""

    id: str
    name: str
    media_type: str | None = None
    size: int | None = None
    uri: str | None = None


class _FileQuery(Wire):
    """Which file to download."""

    file: str = ""


class _ResultQuery(Wire):
    """How many seconds a request waits for a result."""

    wait: float = Field(60, gt=0, le=3600)


async def start(call: RequestScope, body: StartRequest) -> Response:
    """Start a run, or join or wait for the one that a session has going."""
    run = await call.start(body)
    started = Started(id=run.id, joined=run.joined, turn_id=run.turn_id)
    return json_response(started.to_dict(), 200 if run.joined else 201)


async def status(call: RequestScope) -> Response:
    """Say where a run stands."""
    run = await _run(call)
    return json_response((await run.status()).to_dict())


async def result(call: RequestScope, query: _ResultQuery) -> Response:
    """Wait for a run's response, for at most `wait` seconds. A run that failed gives a 424."""
    run = await _run(call)
    ending, leaving = (
        asyncio.create_task(run.result()),
        asyncio.create_task(disconnected(call.request)),
    )
    try:
        await asyncio.wait(
            [ending, leaving], timeout=query.wait, return_when=asyncio.FIRST_COMPLETED
        )
        if ending.done():
            response = ending.result()
            shown = await off_loop(
                lambda: without_changes(response.to_dict()), messages=len(response.messages)
            )
            return json_response(shown)
    finally:
        ending.cancel()
        leaving.cancel()
    return json_response(Failure(kind="still_running", message="the run goes on; ask again"), 202)


async def transcript(call: RequestScope) -> Response:
    """Read the conversation, with input and a session's earlier runs."""
    run = await _run(call)
    return await list_response(without_changes(each.to_dict()) for each in await run.transcript())


async def send(call: RequestScope, body: Injection) -> Response:
    """Give input to a run that is going."""
    run = await _run(call)
    await call.check_may_join(run)
    input: Any = body.input
    files: Any = body.files or None
    return json_response(await run.send(input, mode=body.mode, id=body.id, files=files))


async def approve(call: RequestScope, body: Decision) -> Response:
    """Approve or deny a call that waits for a decision."""
    run = await _run(call)
    await Replies(call, run).decide(body)
    return json_response(DecisionReceipt(call_id=body.call_id, approved=body.approved))


async def respond(call: RequestScope, body: Answer) -> Response:
    """Answer an external call with a `result` or an `error`."""
    run = await _run(call)
    if body.stored:
        raise PerdureError("invalid_input", "send the `result` itself; the gateway stores it")
    await Replies(call, run).answer(body, may_be_early=True)
    return json_response(AnswerReceipt(call_id=body.call_id))


async def cancel(call: RequestScope, body: Cancel) -> Response:
    """Ask a run to stop."""
    run = await _run(call)
    await run.cancel(keep_text=body.keep_text)
    return json_response(Accepted(id=run.id), 202)


async def pause(call: RequestScope, body: Pause) -> Response:
    """Pause a run once the calls in progress have finished."""
    run = await _run(call)
    await run.pause()
    return json_response(Accepted(id=run.id), 202)


async def resume(call: RequestScope, body: Resume) -> Response:
    """Continue a paused run."""
    run = await _run(call)
    await run.resume(**body.to_dict())
    return json_response(Accepted(id=run.id), 202)


async def files(call: RequestScope) -> Response:
    """List the files that tools have attached so far, also in a session's earlier runs."""
    attached = (await _run(call))._files()
    # Hashing and measuring a large file would hold up other requests.
    entries = [await asyncio.to_thread(_file_entry, file) async for file in attached]
    return json_response([entry.to_dict() for entry in entries])


async def download(call: RequestScope, query: _FileQuery) -> Response:
    """Download the attached file whose id is `file`."""
    run = await _run(call)
    wanted = query.file.strip()
    if not wanted:
        raise PerdureError("invalid_input", "name a file with ?file=, by an id from /files")
    async for file in run._files():
        if isinstance(file, DataContent) and file_id(file) == wanted:
            return Response(file.data, media_type=BYTES, headers=download_headers(safe_name(file)))
    raise PerdureError("not_found", f"the run has no file {preview(wanted)!r} to download")


def _file_entry(file: File) -> FileEntry:
    entry = FileEntry(id=file_id(file), name=safe_name(file), media_type=file.media_type)
    if isinstance(file, DataContent):
        entry.size = len(file.data)
    else:
        entry.uri = file.uri
    return entry


def download_headers(name: str) -> dict[str, str]:
    plain = "".join(c if c.isascii() and c not in "%;" else "_" for c in name)
    exact = quote(name, safe="")
    return {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "no-store",
    }


async def _run(call: RequestScope) -> Run:
    return await call.run(call.request.path_params["id"])


async def disconnected(request: HttpRequest) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


RUN = "/runs/{id:path}"

routes = [
    Endpoint("POST", "/runs", start, responses={201: Started, 200: Started}),
    Endpoint("POST", f"{RUN}/send", send, responses={200: Receipt}),
    Endpoint("POST", f"{RUN}/approve", approve, responses={200: DecisionReceipt}),
    Endpoint("POST", f"{RUN}/respond", respond, responses={200: AnswerReceipt}),
    Endpoint("POST", f"{RUN}/cancel", cancel, responses={202: Accepted}),
    Endpoint("POST", f"{RUN}/pause", pause, responses={202: Accepted}),
    Endpoint("POST", f"{RUN}/resume", resume, responses={202: Accepted}),
    Endpoint("GET", f"{RUN}/result", result, responses={200: AgentResponse, 202: Failure}),
    Endpoint("GET", f"{RUN}/transcript", transcript, responses={200: list[Message]}),
    Endpoint("GET", f"{RUN}/files", files, responses={200: list[FileEntry]}),
    Endpoint("GET", f"{RUN}/download", download, responses={200: BYTES}),
    # Last, since it matches every path of a run.
    Endpoint("GET", RUN, status, responses={200: RunStatus}),
]
