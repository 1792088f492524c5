"""An agent's card, and the request handler behind the SDK's JSON-RPC transport."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from importlib.metadata import version
from typing import Any, NoReturn
from urllib.parse import quote

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from a2a.utils.task import apply_history_length, validate_history_length
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from perdure.gateway.a2a.encoder import TaskEvent
from perdure.gateway.a2a.tasks import RunTask, take_message
from perdure.gateway.bodies import EventStream, data_event, parse_json, read_body
from perdure.gateway.routing import json_response
from perdure.gateway.scope import RequestScope
from perdure.gateway.threads.follow import STOPPING, is_live, reportable, unless_disconnected
from perdure.pacing import off_loop
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview
from perdure.store.catalog import AgentEntry

_ERRORS: dict[str, type[errors.A2AError]] = {
    "invalid_input": errors.InvalidParamsError,
    "too_large": errors.InvalidParamsError,
    "id_taken": errors.InvalidParamsError,
    "not_found": errors.TaskNotFoundError,
    "pruned": errors.TaskNotFoundError,
    "run_ended": errors.UnsupportedOperationError,
    "queued": errors.UnsupportedOperationError,
    "already_running": errors.UnsupportedOperationError,
}
_REFUSALS = {"unauthorized": 401, "forbidden": 403}
"""A2A leaves these to HTTP."""


async def card(call: RequestScope) -> Response:
    """Answer with the card of an agent that the caller may use."""
    name = call.request.path_params["name"]
    # A hook that ties ids to users refuses every id but those of the caller's own contexts.
    context_id = call.request.query_params.get("context_id")
    await (call.find(context_id, name) if context_id else call.labels_for(name))
    catalog = await (await call.inspector()).catalog()
    if catalog and name not in catalog:
        raise PerdureError("not_found", f"no worker has served an agent {preview(name)!r}")
    access, entry = call.gateway.access, catalog.get(name) or AgentEntry(name=name)
    url = f"{_base_url(call.request)}/agents/{quote(name, safe='')}/a2a"
    described = _card_of(entry, url, is_guarded=bool(access.token or access.authorize))
    response = json_response(agent_card_to_dict(described))
    response.headers["cache-control"] = "no-store"  # It depends on the caller's rights and headers.
    return response


def _card_of(entry: AgentEntry, url: str, *, is_guarded: bool) -> a2a.AgentCard:
    about = entry.description or f"The agent {entry.name}."
    modes = ["text/plain", "application/json", "*/*"]
    described = a2a.AgentCard(
        name=entry.name,
        description=about,
        version=entry.version or version("perdure"),
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=release)
            for release in ("1.0", "0.3")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=modes,
        default_output_modes=modes,
        skills=[a2a.AgentSkill(id=entry.name, name=entry.name, description=about, tags=["agent"])],
    )
    if is_guarded:
        described.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        described.security_requirements.add().schemes["bearer"].SetInParent()
    return described


def _base_url(request: Request) -> str:
    """Return where the caller has reached the gateway. Only that caller is told."""

    def forwarded(name: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    prefix, root = forwarded("prefix").rstrip("/"), quote(request.scope.get("root_path", ""))
    # The server's root path may already be that prefix.
    path = root if f"{root}/".startswith(f"{prefix}/") else prefix + root
    scheme, host = forwarded("proto") or request.url.scheme, forwarded("host") or request.url.netloc
    return f"{scheme}://{host}{path.rstrip('/')}"


async def answer(call: RequestScope) -> Response:
    """Answer one JSON-RPC request."""
    data = await read_body(call.request)
    try:
        body = await off_loop(lambda: parse_json(data), size=len(data))
    except PerdureError as error:
        if error.kind != "invalid_input":
            raise
        return json_response(build_error_response(None, JSONParseError(message=error.message)))
    handler = TaskRequests(call)
    dispatcher = JsonRpcDispatcher(handler, enable_v0_3_compat=True)
    response = await dispatcher.handle_requests(_ParsedRequest(call.request, body))
    if not isinstance(response, EventSourceResponse):
        return response
    stopping = errors.InternalError(STOPPING, {"kind": "unavailable"})
    return EventStream(
        _encoded(response.body_iterator),
        stopping=b"event: error\n" + data_event(build_error_response(body.get("id"), stopping)),
        close=handler.streams.aclose,
    )


async def _encoded(events: AsyncIterable[Any]) -> AsyncGenerator[bytes, None]:
    async for fields in events:
        yield ServerSentEvent(**fields, sep="\n").encode()


class _ParsedRequest(Request):
    """A request for the SDK, whose body has been read within the gateway's limits."""

    def __init__(self, request: Request, body: object) -> None:
        super().__init__(request.scope)
        self._parsed = body

    async def json(self) -> Any:
        return self._parsed


class TaskRequests(RequestHandler):
    """Serves A2A's methods for one HTTP request. It has no task store, since a task is a run."""

    def __init__(self, call: RequestScope) -> None:
        self._call = call
        self.streams = AsyncExitStack()
        """The SDK doesn't close a stream whose reader has left."""

    @validate_request_params
    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        with _protocol_errors():
            task = await self._take(params)
            if params.configuration.return_immediately:
                return apply_history_length(await task.snapshot(), params.configuration)
            settled = await unless_disconnected(self._call, task.settled())
            return apply_history_length(settled, params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[TaskEvent, None]:
        with _protocol_errors():
            wants_drafts = is_live(self._call)
            events = (await self._take(params)).events(is_live=wants_drafts)
            async for event in await self.streams.enter_async_context(aclosing(events)):
                if isinstance(event, a2a.Task):
                    yield apply_history_length(event, params.configuration)
                else:
                    yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[TaskEvent, None]:
        with _protocol_errors():
            task = await RunTask.find(self._call, params.id)
            if task.has_ended:
                raise PerdureError("run_ended", "the task has ended; get it for its result")
            events = task.events(is_live=is_live(self._call))
            async for event in await self.streams.enter_async_context(aclosing(events)):
                yield event

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        validate_history_length(params)
        with _protocol_errors():
            task = await RunTask.find(self._call, params.id)
            return apply_history_length(await task.snapshot(), params)

    @validate_request_params
    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        with _protocol_errors():
            task = await RunTask.find(self._call, params.id)
            await task.cancel()
            found = await task.snapshot()
        if task.has_ended and found.status.state != a2a.TaskState.TASK_STATE_CANCELED:
            raise errors.TaskNotCancelableError("the task has ended")
        return found

    async def on_list_tasks(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("tasks can't be listed; keep their ids")

    async def on_get_extended_agent_card(
        self, params: object, context: ServerCallContext
    ) -> NoReturn:
        raise errors.UnsupportedOperationError("there is no extended card")

    async def _refuse_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push
    on_delete_task_push_notification_config = _refuse_push

    async def _take(self, params: a2a.SendMessageRequest) -> RunTask:
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        return await take_message(self._call, params.message)


@contextmanager
def _protocol_errors() -> Iterator[None]:
    """Raise A2A's own errors. The SDK would send the text of any other to the caller."""
    try:
        yield
    except (errors.A2AError, HTTPException):
        raise
    except Exception as cause:
        error = reportable(cause)
        if status := _REFUSALS.get(error.kind):
            raise HTTPException(status, error.message) from None
        kind = _ERRORS.get(error.kind, errors.InternalError)
        raise kind(error.message, {"kind": error.kind}) from None
