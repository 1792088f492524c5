"""Requests to a remote agent, through the official SDK, and its tasks as tool results."""

import ssl
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import NamedTuple

import httpx
from a2a import types
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
from a2a.helpers.proto_helpers import new_data_part
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.constants import TransportProtocol
from google.protobuf.json_format import MessageToDict
from pydantic_core import to_json

from perdure.agents.mcp.target import Target
from perdure.protocol.content import Content, TextContent
from perdure.protocol.files import media_type_of
from perdure.protocol.remote_calls import RemoteCall
from perdure.protocol.values import shorten
from perdure.providers.errors import ModelError

KEEP_CARD_SECONDS = 300
MAX_LINKS = 1000
MAX_DESCRIPTION = 4000
SEARCHED_PAGES = 10
_TIMEOUT = httpx.Timeout(30, connect=10)
_SEND_TIMEOUT = httpx.Timeout(600, connect=10)
"""A server may ignore the wish for an early answer, and finish the task first."""
_BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
_ASKING = (TaskState.TASK_STATE_INPUT_REQUIRED, TaskState.TASK_STATE_AUTH_REQUIRED)
_FAILED = {
    TaskState.TASK_STATE_FAILED: "failed",
    TaskState.TASK_STATE_CANCELED: "was cancelled",
    TaskState.TASK_STATE_REJECTED: "was rejected",
}


class LinkError(ModelError):
    """A failed request. Its message quotes no URL, and no header."""

    def __init__(self, message: str, *, is_final: bool, is_unsent: bool) -> None:
        super().__init__("invalid_input" if is_final else "tool_unavailable", message)
        self.is_final = is_final
        """Whether the server has refused the request, and would do so again."""
        self.is_unsent = is_unsent
        """Whether the server has certainly not acted on it."""


class TaskView(NamedTuple):
    """What a caller needs of a task. With neither `contents` nor an `error`, it is under way."""

    id: str | None
    contents: list[Content] | None = None
    error: str | None = None
    asked: str | None = None
    """If it waits for a reply, what tells its question from others. That can be empty."""


class Links:
    """The links to one agent. Each set of headers has its own, since cards can differ by caller."""

    def __init__(self) -> None:
        self._links: dict[frozenset[tuple[str, str]], Link] = {}
        _tls()  # Loading the certificates later would stall the worker.

    def to(self, target: Target) -> "Link":
        key = frozenset(target.headers.items())
        link = self._links.pop(key) if key in self._links else Link(target)
        self._links[key] = link
        if len(self._links) > MAX_LINKS:
            del self._links[next(iter(self._links))]
        return link


class Link:
    """Talks to one agent. No request goes to another server, whatever a card or a redirect says."""

    def __init__(self, target: Target) -> None:
        self._target, self._url = target, httpx.URL(target.url)
        self._card: types.AgentCard | None = None
        self._card_expires = 0.0

    async def card(self) -> types.AgentCard:
        """Return the agent's card. While the server is away, the last one will do."""
        if self._card is None or time.monotonic() > self._card_expires:
            self._card_expires = time.monotonic() + KEEP_CARD_SECONDS
            try:
                self._card = await self._fetch_card()
            except LinkError as error:
                if self._card is None:
                    error.is_unsent = True
                    raise
        return self._card

    async def description(self) -> str:
        card = await self.card()
        skills = [one for one in card.skills if one.description != card.description]
        lines = [card.description, *(f"- {one.name}: {one.description}" for one in skills)]
        return shorten(self._target.redact_credentials("\n".join(lines).strip()), MAX_DESCRIPTION)

    async def send(self, call: RemoteCall) -> TaskView:
        """Send the message. A new task gets a context of its own, by which it can be found."""
        try:
            return await self._send(call, "" if call.task_id else call.message_id)
        except LinkError as error:
            if call.task_id or not (error.is_final and error.is_unsent):
                raise
        return await self._send(call, "")  # A server may insist on naming its contexts.

    async def get(self, task_id: str) -> TaskView:
        return self._view(await self._task(task_id))

    async def cancel(self, task_id: str) -> None:
        async with self._client() as client:
            await client.cancel_task(types.CancelTaskRequest(id=task_id))

    async def find(self, call: RemoteCall) -> str | None:
        """Return the id of the task that has taken the message, if the server shows one."""
        if call.task_id:
            task = await self._task(call.task_id)
            has_moved_on = task.status.state not in _ASKING
            return task.id if has_moved_on or _has_taken(task, call) else None
        for search in (self._named_like_context, self._in_context, self._latest):
            try:
                async for task in search(call.message_id):
                    if _has_taken(task, call):
                        return task.id
            except LinkError as error:
                if not error.is_final:
                    raise
        return None

    async def _named_like_context(self, context: str) -> AsyncIterator[types.Task]:
        """Perdure's gateway takes a context's id for that of its latest task."""
        yield await self._task(context)

    async def _in_context(self, context: str) -> AsyncIterator[types.Task]:
        for task in (await self._list(types.ListTasksRequest(context_id=context))).tasks:
            yield task

    async def _latest(self, _: str) -> AsyncIterator[types.Task]:
        request = types.ListTasksRequest(history_length=100)
        for _page in range(SEARCHED_PAGES):
            page = await self._list(request)
            for task in page.tasks:
                yield task
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def _list(self, request: types.ListTasksRequest) -> types.ListTasksResponse:
        async with self._client() as client:
            return await client.list_tasks(request)

    async def _task(self, task_id: str) -> types.Task:
        async with self._client() as client:
            return await client.get_task(types.GetTaskRequest(id=task_id))

    async def _send(self, call: RemoteCall, context: str) -> TaskView:
        message = types.Message(
            message_id=call.message_id,
            context_id=context,
            task_id=call.task_id or "",
            role=types.Role.ROLE_USER,
            parts=[types.Part(text=call.text), *([new_data_part(call.data)] if call.data else [])],
        )
        async with self._client(_SEND_TIMEOUT) as client:
            request = types.SendMessageRequest(message=message)
            [answer] = [each async for each in client.send_message(request)]
        if answer.HasField("task"):
            return self._view(answer.task)
        return TaskView(None, self._contents(answer.message.parts))

    async def _fetch_card(self) -> types.AgentCard:
        path = self._url.path.rstrip("/")
        url = self._url.copy_with(
            path=path if path.endswith(".json") else f"{path}/.well-known/agent-card.json"
        )
        async with self._http(_TIMEOUT) as http:
            return await A2ACardResolver(http, str(url), "").get_agent_card()

    @asynccontextmanager
    async def _client(self, timeout: httpx.Timeout = _TIMEOUT) -> AsyncIterator[Client]:
        card = types.AgentCard()
        card.CopyFrom(await self.card())
        usable = [one for one in card.supported_interfaces if one.protocol_binding in _BINDINGS]
        if not (own := [one for one in usable if self._is_own(one.url)]):
            raise self._refusal("has a card that names no HTTP interface on that same server")
        for interface in [one for one in card.supported_interfaces if one not in own]:
            card.supported_interfaces.remove(interface)
        async with self._http(timeout) as http:
            config = ClientConfig(False, True, http, supported_protocol_bindings=_BINDINGS)
            yield ClientFactory(config).create(card)

    @asynccontextmanager
    async def _http(self, timeout: httpx.Timeout) -> AsyncIterator[httpx.AsyncClient]:
        async def check(request: httpx.Request) -> None:
            if not self._is_own(str(request.url)):
                message = f"{self._target.label} redirects to another server"
                raise LinkError(message, is_final=True, is_unsent=False)

        url = self._url
        try:
            async with httpx.AsyncClient(
                headers=self._target.headers,
                auth=(url.username, url.password) if url.userinfo else None,
                timeout=timeout,
                verify=_tls(),
                follow_redirects=True,
                event_hooks={"request": [check]},
            ) as http:
                yield http
        except LinkError:
            raise
        except Exception as error:
            raise self._explained(error) from None

    def _is_own(self, url: str) -> bool:
        with suppress(httpx.InvalidURL):
            other, own = httpx.URL(url), self._url
            return (other.scheme, other.host, other.port) == (own.scheme, own.host, own.port)
        return False

    def _refusal(self, reason: str) -> LinkError:
        return LinkError(f"{self._target.label} {reason}", is_final=True, is_unsent=True)

    def _explained(self, error: Exception) -> LinkError:
        label, cause = self._target.label, error.__cause__ or error.__context__
        is_unclear = A2AClientError | errors.InternalError | errors.InvalidAgentResponseError
        is_refusal = isinstance(error, errors.A2AError) and not isinstance(error, is_unclear)
        # HTTP+JSON sends a refusal with a status. For a bare 404 the SDK's text quotes the URL.
        has_reason = is_refusal and not isinstance(error, errors.MethodNotFoundError)
        if isinstance(cause, httpx.HTTPStatusError) and not has_reason:
            status = cause.response.status_code
            is_final = status < 500 and status not in (408, 429)
            message = f"{label} answered with HTTP {status}"
            return LinkError(message, is_final=is_final, is_unsent=status < 500)
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return LinkError(f"{label} can't be reached", is_final=False, is_unsent=True)
        if isinstance(error, NotImplementedError):  # Version 0.3 can't list tasks.
            return self._refusal("doesn't support this request")
        if is_refusal:
            return self._refusal(f"refused: {shorten(self._target.redact(str(error)), 1000)}")
        message = f"{label} failed ({type(cause or error).__name__})"
        return LinkError(message, is_final=False, is_unsent=False)

    def _view(self, task: types.Task) -> TaskView:
        status, state = task.status, task.status.state
        said = self._contents(status.message.parts)
        made = [c for one in task.artifacts for c in self._contents(one.parts, one.name)]
        if state in _FAILED:
            texts = (one.text for one in said if isinstance(one, TextContent))
            error = " ".join([f"The remote task {_FAILED[state]}.", *texts])
            return TaskView(task.id, error=error)
        if state in _ASKING:
            need = "input" if state == TaskState.TASK_STATE_INPUT_REQUIRED else "authorization"
            note = (
                f"The task is not finished: the agent needs {need}. To reply, call this tool "
                f"again with task_id={to_json(task.id).decode()}."
            )
            has_time = status.HasField("timestamp")
            asked = status.timestamp.ToJsonString() if has_time else status.message.message_id
            return TaskView(task.id, [Content.from_text(note), *said, *made], asked=asked)
        if state != TaskState.TASK_STATE_COMPLETED:
            return TaskView(task.id)
        if not (made or said):  # Some agents answer only in the task's history.
            last = [one for one in task.history[-1:] if one.role == types.Role.ROLE_AGENT]
            said = self._contents(last[0].parts) if last else []
        return TaskView(task.id, [*(one for one in said if one not in made), *made])

    def _contents(self, parts: Iterable[types.Part], name: str = "") -> list[Content]:
        contents: list[Content] = []
        text = ""
        for part in [*parts, None]:
            if part and part.HasField("text"):
                text += part.text  # An artifact that was streamed has a part for each chunk.
                continue
            contents += [Content.from_text(text)] if text else []
            contents += [_content(part, name)] if part else []
            text = ""
        hide = self._target.redact_credentials
        return [
            Content.from_text(hide(c.text)) if isinstance(c, TextContent) else c for c in contents
        ]


def _content(part: types.Part, artifact: str) -> Content:
    name = part.filename or artifact or None
    if part.HasField("raw"):
        media_type = part.media_type or media_type_of(name or "") or "application/octet-stream"
        return Content.from_data(part.raw, media_type, name=name)
    if part.url.startswith("data:"):
        with suppress(ValueError):
            return Content.from_uri(part.url, part.media_type, name=name)
    if part.HasField("url"):
        # A provider that can't fetch the address would refuse the conversation at every step.
        return Content.from_text(f"{name or 'A file'}: {part.url}")
    return Content.from_text(to_json(_with_integers(MessageToDict(part).get("data"))).decode())


def _with_integers(value: object) -> object:
    """Protobuf has only floats, so a count or an id would reach the model as `7.0`."""
    match value:
        case float() if value.is_integer():
            return int(value)
        case list():
            return [_with_integers(item) for item in value]
        case dict():
            return {key: _with_integers(item) for key, item in value.items()}
    return value


def _has_taken(task: types.Task, call: RemoteCall) -> bool:
    is_in_history = any(message.message_id == call.message_id for message in task.history)
    return is_in_history or task.context_id == call.message_id


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
