"""A run's dealings with remote agents: each request, and the tasks that wait for its reply."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json
from temporalio import activity
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from perdure.activities.children import not_yet
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.tools import results
from perdure.agents.a2a.tool import Peer, RemoteAgentTool
from perdure.agents.agent import Agent
from perdure.agents.context import RunContext
from perdure.calling import named_failure
from perdure.protocol import marks, names
from perdure.protocol.activity_io import Returned
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.messages import Message
from perdure.protocol.payloads import pack
from perdure.protocol.remote_calls import RemoteCall, RemoteNews
from perdure.protocol.requests import Injection
from perdure.protocol.values import shorten
from perdure.store.attempts import Attempt
from perdure.store.database import while_store_is_away
from perdure.timings import TIMINGS

if TYPE_CHECKING:
    from perdure.agents.a2a.link import Link, TaskView

NOT_WAITING = "That task doesn't wait for a reply. Leave out task_id to start a new one."


async def may_send(runtime: Runtime, attempt: Attempt, call: Mapping[str, Any]) -> bool:
    """Whether the fields of a `RemoteCall` start a task, or reply to one of this conversation's.

    The model chooses the id, and a server can't tell apart the tenants that share a key.
    """
    if not (id := call.get("task_id")):
        return True
    tasks = await _tasks_that_asked(runtime, attempt)
    return any((task["peer"], task["task_id"]) == (call["peer"], id) for task in tasks)


async def cancel_waiting_tasks(runtime: Runtime, attempt: Attempt) -> None:
    """Start a workflow for each task that may wait for this run's reply, which cancels it."""
    if not any(map(_peers_of, runtime.agents)):
        return
    info = activity.info()
    for task in await _tasks_that_asked(runtime, attempt):
        if task["run"] != attempt.writer.run:
            continue
        call = RemoteCall(
            step="cancel", run_id=info.workflow_id or "", message_id="", text="", **task
        )
        with suppress(WorkflowAlreadyStartedError):
            await activity.client().start_workflow(
                names.REMOTE_WORKFLOW,
                pack(call),
                id=f"perdure-cancel-{hashlib.sha256(to_json(task)).hexdigest()[:32]}",
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                task_queue=info.task_queue,
                static_summary="cancel a remote task whose run was cancelled",
            )


async def _tasks_that_asked(runtime: Runtime, attempt: Attempt) -> list[marks.RemoteTask]:
    """Return the tasks whose questions the conversation has had, also before a summary."""
    messages = await runtime.store.transcript_without_files(attempt.writer.conversation)
    # A background call's result comes as input, which a caller could imitate.
    if started := [each.message_id or "" for each in messages if marks.STARTED.of(each)]:
        stored = await results.load(attempt, started, background=True)
        messages += [each.message for each in stored if each.message]
    return [task for each in messages if (task := marks.REMOTE_TASK.of(each))]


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


def _peers_of(agent: Agent) -> list[Peer]:
    named = [tool.peer for tool in agent.offered.values() if isinstance(tool, RemoteAgentTool)]
    return [*named, *(each for each in agent.toolsets if isinstance(each, Peer))]


async def _link(runtime: Runtime, call: RemoteCall) -> "Link":
    for peer in _peers_of(runtime.agent(call.agent)):
        if peer.key == call.peer:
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
            # Without a message, the task is left alone if it has had its reply since.
            if call.message_id or (await link.get(task_id)).asked is not None:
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
        return RemoteNews(returned=Returned(error=NOT_WAITING) if task_id else None)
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
    stored = await save(conversation(call.run_id), upload, private=True, run=call.run)
    if not task.id or task.asked is None:
        return Returned(stored=stored)
    waiting = marks.RemoteTask(agent=call.agent, peer=call.peer, run=call.run, task_id=task.id)
    return Returned(stored=stored, remote_task=waiting)
