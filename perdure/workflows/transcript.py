"""The workflow that shows a conversation in the Temporal UI, and the links that lead to it.

A link can fill in the UI's form that starts a workflow, except for the input. So the workflow's id
says what to show. That id begins like a reader's, by which erasing the conversation finds it.
"""

import re
from datetime import timedelta
from urllib.parse import quote, urlencode

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from perdure.protocol import names
from perdure.protocol.activity_io import TracelessError
from perdure.protocol.markdown import document, exact_span
from perdure.protocol.pages import TranscriptPage
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.transcript_text import MARGIN
from perdure.protocol.values import code_span
from perdure.workflows.execute import heartbeat_timeout

MAX_EMBEDDED_ID = 190
"""Temporal's databases may hold only 255 bytes of a workflow id."""
_ID = re.compile(r"perdure-reader-\w+-page-([1-9][0-9]{0,8})(?:-of-(.+))?")
_NO_INPUT = pack("")


@workflow.defn(name=names.TRANSCRIPT_WORKFLOW, sandboxed=False, failure_exception_types=[TypeError])
class AgentRunTranscript:
    """Reads one page of a conversation, which becomes its details and its result."""

    @workflow.run
    async def run(self, start: RawValue = _NO_INPUT) -> RawValue:
        info = workflow.info()
        try:
            raw: RawValue = await workflow.execute_activity(
                names.READ_TRANSCRIPT,
                pack(_wanted(info.workflow_id, start)),
                result_type=RawValue,
                schedule_to_close_timeout=timedelta(minutes=5),
                heartbeat_timeout=heartbeat_timeout(),
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
            )
        except ActivityError as error:
            raise error.cause or error from None
        page = unpack(raw, TranscriptPage)
        workflow.set_current_details(page_text(page, info.namespace, info.task_queue))
        return raw


def _wanted(workflow_id: str, start: RawValue) -> TranscriptPage:
    """The page to show. Any other workflow id is refused, since erasure would miss its text."""
    found = _ID.fullmatch(workflow_id)
    number, id = (int(found[1]), found[2]) if found else (1, None)
    try:
        id = id or workflow.payload_converter().from_payload(start.payload)
    except Exception:
        id = None
    if not (id and isinstance(id, str)):
        raise TracelessError(
            "the input must be the run's id, as a JSON string", type="invalid_input"
        )
    if workflow_id != (right := page_id(id, number)):
        raise TracelessError(f"start this with the workflow id {right}", type="invalid_input")
    return TranscriptPage(id=id, page=number)


def page_id(id: str, page: int) -> str:
    return f"{names.reader_prefix(id)}page-{page}" + (f"-of-{id}" if _can_embed(id) else "")


def _can_embed(id: str) -> bool:
    """Whether the id would pass through the UI's form unchanged, as part of a workflow id."""
    return id.isprintable() and id == id.strip() and len(id.encode()) <= MAX_EMBEDDED_ID


def workflows_url(namespace: str) -> str:
    """It is relative to the page that renders Markdown, so that the UI may be under any path."""
    return f"./namespaces/{quote(namespace, safe='')}/workflows"


def page_link(text: str, id: str, page: int, namespace: str, task_queue: str) -> str:
    """A link to the form that starts the workflow. The `task_queue` is the readers'."""
    form = {
        "workflowId": page_id(id, page),
        "workflowType": names.TRANSCRIPT_WORKFLOW,
        "taskQueue": task_queue,
    }
    return f"[{text}]({workflows_url(namespace)}/start-workflow?{urlencode(form)})"


def how_to_open(id: str) -> str:
    """What to do in the form to which a link leads."""
    start = "press Start Workflow, and open User Metadata of the new workflow"
    return start if _can_embed(id) else f"give the run's id as a JSON string under Input, {start}"


def page_text(page: TranscriptPage, namespace: str, task_queue: str) -> str:
    others = {"First": 1, "Previous": page.page - 1, "Next": page.page + 1, "Last": page.pages}
    links = [
        page_link(f"{name} page", page.id, number, namespace, task_queue)
        for name, number in others.items()
        if 1 <= number <= page.pages and number != page.page
    ]
    turning = f"{', '.join(links)}: {how_to_open(page.id)}." if links else ""
    lines = [
        f"│ {exact_span(line.removeprefix(MARGIN))}" if line.startswith(MARGIN) else f"\n**{line}**"
        for line in page.lines
    ]
    title = f"**The conversation** of {code_span(page.id)}, page {page.page} of {page.pages}"
    return document([title, turning, "\n".join(lines), turning or "**End**"])
