"""The activity that makes one request to a remote agent, for the workflow that follows its task."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pydantic_core import to_json
from temporalio import activity

from perdure.activities.children import not_yet
from perdure.activities.runtime import Runtime, conversation
from perdure.agents.a2a.tool import Peer, RemoteAgentTool
from perdure.agents.context import RunContext
from perdure.calling import named_failure
from perdure.protocol.activity_io import Returned
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.messages import Message
from perdure.protocol.remote_calls import RemoteCall, RemoteNews
from perdure.protocol.requests import Injection
from perdure.protocol.values import shorten
from perdure.store.database import while_store_is_away
from perdure.timings import TIMINGS

if TYPE_CHECKING:
    from perdure.agents.a2a.link import Link, TaskView


async def call_remote(runtime: Runtime, call: RemoteCall) -> RemoteNews:
    """Take the call's step. If it has to be tried again this fails, and Temporal's retries wait."""
    try:
        link = await _link(runtime, call)
    except Exception as error:
        reason = failure_of(named_failure(error)).message
        if call.step == "send":
            return RemoteNews(unsent=reason)
        raise not_yet(reason) from None
    from perdure.agents.a2a.link import LinkError  # The tool's declaration has loaded the SDK.

    try:
        return await _take_step(runtime, link, call)
    except LinkError as error:
        if not error.is_final and call.step == "send" and error.is_unsent:
            return RemoteNews(unsent=error.message)
        if not error.is_final:
            raise not_yet(error.message) from None
        lost = f"Outcome unknown for the task {call.task_id}"
        lead = lost if call.step == "poll" else "The message was not sent"
        return RemoteNews(returned=Returned(error=f"{lead}: {error.message}"))


async def _link(runtime: Runtime, call: RemoteCall) -> "Link":
    agent = runtime.agent(call.agent)
    named = [tool.peer for tool in agent.offered.values() if isinstance(tool, RemoteAgentTool)]
    for peer in (*named, *agent.toolsets):
        if isinstance(peer, Peer) and peer.key == call.peer:
            key = conversation(call.run_id)
            request = await runtime.store.settings_of(key, call.run)
            ctx = RunContext(
                agent=call.agent,
                run_id=call.run_id,
                context=request.context if request else {},
                labels=await runtime.store.labels(key),
            )
            return await peer.link(ctx)
    raise PerdureError(
        "unknown_agent", f"{call.agent} has no A2A tool {call.peer!r} on this worker"
    )


async def _take_step(runtime: Runtime, link: "Link", call: RemoteCall) -> RemoteNews:
    task_id = call.task_id or ""
    match call.step:
        case "check":
            return await _check(link, task_id)
        case "find":
            return RemoteNews(task_id=await link.find(call))
        case "cancel":
            await link.cancel(task_id)
            return RemoteNews()
        case "send":
            task = await link.send(call)
            if task.id and task.error is None and (task.contents is None or call.task_id):
                return RemoteNews(task_id=task.id)
        case "poll":
            task = await link.get(task_id)
            if (task.contents is None and task.error is None) or _is_old_question(task, call):
                raise not_yet(f"the remote task {task_id} is under way")
    return RemoteNews(task_id=task.id, returned=await _returned(runtime, call, task))


async def _check(link: "Link", task_id: str) -> RemoteNews:
    """Find what would keep the message from being taken, while requests can still be repeated."""
    await link.card()
    if not task_id or (asked := (await link.get(task_id)).asked) is None:
        error = "That task doesn't wait for a reply. Leave out task_id to start a new one."
        return RemoteNews(returned=Returned(error=error) if task_id else None)
    return RemoteNews(asked=asked)


def _is_old_question(task: "TaskView", call: RemoteCall) -> bool:
    """Whether the task may have yet to read the reply. It may also have found that no answer."""
    waited = (datetime.now(UTC) - activity.info().scheduled_time).total_seconds()
    is_same = call.asked is not None and task.asked in (call.asked, "")
    return is_same and waited < TIMINGS.remote_reply


async def _returned(runtime: Runtime, call: RemoteCall, task: "TaskView") -> Returned:
    """Put the result in the store, since files can be too large for a payload."""
    if task.error:
        return Returned(error=shorten(task.error, 10_000))
    json = to_json([content.to_dict() for content in task.contents or ()]).decode()
    save = while_store_is_away().wraps(runtime.store.uploads.save)
    upload = [Injection(input=[Message("user", json)])]
    return Returned(
        stored=await save(conversation(call.run_id), upload, private=True, run=call.run)
    )
