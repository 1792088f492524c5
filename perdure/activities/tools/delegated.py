"""Both ends of work that is done outside the tool's activity: handing it over, and its result."""

import hashlib
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json
from temporalio import activity

from perdure.activities import remote
from perdure.activities.model.answer import value_of
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.tools import results
from perdure.activities.tools.tool_context import UserOutput, announce_sub_agent
from perdure.agents.external import WrongAnswer, read_answer
from perdure.agents.tool import Tool
from perdure.protocol import names
from perdure.protocol.activity_io import MAX_DELEGATED_BYTES, Delegation, Returned
from perdure.protocol.attachments import files_in
from perdure.protocol.chains import Chain
from perdure.protocol.content import (
    DataContent,
    FunctionCallContent,
    FunctionResultContent,
    RichContent,
)
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.requests import Injection
from perdure.protocol.response import (
    AgentResponse,
    assistant_messages,
    partial_text_of,
    produced_in,
)
from perdure.protocol.sent_files import SentFiles, with_sent_files
from perdure.snapshots.snapshots import Snapshots
from perdure.store.attempts import Attempt
from perdure.store.calls import Child
from perdure.temporal.executions import start_event
from perdure.temporal.failures import unless_not_found

INLINE_TASK_BYTES = 8000
MAX_ID_BYTES = 255
"""The least that Temporal servers allow. A longer id would fail the workflow task forever."""
_CONTENTS: TypeAdapter[list[Any]] = TypeAdapter(list[RichContent])


async def prepare(
    runtime: Runtime,
    attempt: Attempt,
    call: FunctionCallContent,
    work: Delegation,
    callers: Chain,
    root: str | None,
) -> Delegation | FunctionResultContent:
    """Make the work ready for the workflow.

    The guards of the `callers` will cover a sub-agent, and it starts from the snapshot `root`.
    """
    if work.kind != "wait":
        work.workflow_id = _child_id(call, attempt)
    if work.name == names.REMOTE_WORKFLOW:
        work.arguments[0]["run"] = attempt.writer.run
        if not await remote.may_send(runtime, attempt, work.arguments[0]):
            return results.failed(call, remote.NOT_WAITING)
    if request := work.request:
        await runtime.store.adopt(attempt.writer, conversation(work.workflow_id), callers)
        if root and isinstance(request.input, list):
            snapshots = Snapshots(runtime.store, attempt.writer.conversation)
            await snapshots.lend(root, conversation(work.workflow_id))
            request.input = with_sent_files(request.input, SentFiles(root=root))
        is_private = runtime.screens_input(request.agent)
        if is_private or len(request.to_json()) > INLINE_TASK_BYTES:
            task = [Injection(input=request.input)]
            request.input = await runtime.store.uploads.save(
                conversation(work.workflow_id), task, private=is_private
            )
        request.context, request.batch = attempt.request.context, attempt.request.batch
    if (size := len(work.to_json())) > MAX_DELEGATED_BYTES:
        limit = f"the limit is {MAX_DELEGATED_BYTES:,}"
        return results.failed(call, f"The arguments take {size:,} bytes; {limit}.")
    if work.request:
        await announce_sub_agent(attempt, call.call_id, work.workflow_id)
    return work


async def may_have_started(attempt: Attempt, child: Child) -> bool:
    """Whether the child that an earlier attempt has noted may have been started.

    Temporal may have dropped a child that it lacks. But an execution comes back to a call without
    its child only if it has not started one, and so do those that it has rolled over into.
    """
    temporal, workflow_id = activity.client(), activity.info().workflow_id or ""
    with unless_not_found():
        await temporal.get_workflow_handle(child.id).describe()
        return True
    execution = attempt.writer.execution
    with unless_not_found():
        while execution:
            if child.id.endswith(_suffix(execution, attempt)):
                return False
            started = await start_event(temporal, workflow_id, execution)
            execution = started.continued_execution_run_id
    return True


def _child_id(call: FunctionCallContent, attempt: Attempt) -> str:
    whole = f"{activity.info().workflow_id}.{call.name}{_suffix(attempt.writer.execution, attempt)}"
    return whole.encode()[-MAX_ID_BYTES:].decode(errors="ignore")


def _suffix(execution: str, attempt: Attempt) -> str:
    """The end of a child's id. It depends on the execution, so a reset leads to a new child."""
    return "-" + hashlib.sha256(f"{execution}/{attempt.writer.key}".encode()).hexdigest()[:14]


async def resolve(
    runtime: Runtime, returned: Returned, tool: Tool[..., Any] | None, output: UserOutput
) -> Returned:
    """Fetch a value that is in the store, and check one that has come from outside."""
    if returned.run_id and returned.error:
        messages = await runtime.store.transcript(conversation(returned.run_id))
        output.files += files_in(messages)
        said = assistant_messages(produced_in(messages))
        if said and (text := partial_text_of(said[-1])):
            return Returned(error=f"{returned.error}\nThe incomplete answer:\n\n{text}")
    elif returned.run_id:
        return Returned(value=await _answer_of(runtime, returned.run_id, returned.cut_off, output))
    if returned.stored and not returned.is_answer:
        return await _remote_result(runtime, returned.stored, output)
    if returned.error or not returned.is_answer:
        return returned
    value = await _download(runtime, returned.stored) if returned.stored else returned.value
    return Returned(value=await read_answer(tool, value))


async def _answer_of(
    runtime: Runtime, run_id: str, cut_off: str | None, output: UserOutput
) -> object:
    """Read a sub-agent's answer from the store, since it may be too large for a payload."""
    messages = await runtime.store.transcript(conversation(run_id))
    await output.sub_agent_answered(run_id, messages)
    text = AgentResponse(messages=messages).answer
    if cut_off:
        return f"This answer is incomplete. It was cut off ({cut_off}).\n\n{text}"
    said = assistant_messages(messages)
    value = value_of(said[-1]) if said else None
    return text if value is None else value


async def _remote_result(runtime: Runtime, stored: Stored, output: UserOutput) -> Returned:
    """Read what a remote agent has made. The user gets its files too, as those of a sub-agent."""
    try:
        contents = _CONTENTS.validate_python(await _download(runtime, stored))
    except WrongAnswer as error:
        return Returned(error=f"The remote task has ended, but its result is lost: {error}")
    output.files += [content for content in contents if isinstance(content, DataContent)]
    return Returned(value=contents or "The task is complete, and has returned nothing.")


async def _download(runtime: Runtime, stored: Stored) -> object:
    """Read a large answer, which a client has uploaded as a message whose text is JSON."""
    try:
        match (await runtime.store.uploads.read(conversation(), stored)).injections:
            case [Injection(input=[message])]:
                return from_json(message.text)
    except ValueError as error:
        raise WrongAnswer(f"what is stored is not JSON: {error}") from None
    except PerdureError as error:
        if error.kind != "invalid_input":
            raise
        raise WrongAnswer(error.message) from None
    raise WrongAnswer("what is stored is not an answer")
