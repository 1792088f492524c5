"""The summaries and details that the Temporal UI shows, read through the API that it uses."""

import asyncio
import json
import re

import pytest
from markdown_it import MarkdownIt
from temporalio.api.sdk.v1 import WorkflowMetadata

from perdure import Content, Message, RunError, tool
from perdure.cli.hints import Hints
from perdure.protocol.values import preview
from perdure.testing import Fault, Reply, ToolCall
from support import agent, paused, status_when, waiting

HOSTILE = "` <img src=x> [a](/b) **c** ``\n\n# d " + "🔥" * 150


@tool(approval=True)
async def refund(order: int | str) -> str:
    return "refunded"


async def details(rig, run):
    handle = rig.temporal.get_workflow_handle(run.id)
    metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    return metadata.current_details


async def summaries(rig, run):
    [history] = await rig.histories(run.id)
    payloads = (event.user_metadata.summary.data for event in history.events)
    return [json.loads(data) for data in payloads if data]


async def test_each_wait_says_what_it_is_for(rig):
    script = [
        Reply(calls=[ToolCall("refund", {"order": 7}, id="c1")]),
        Fault(429, message="Slow down", headers={"retry-after": "50"}),
        Fault(429, "insufficient_quota", "Top up"),
    ]
    run = await (await rig.serve(script, agent(refund, on_failure="pause"))).start("Go")
    await waiting(run)
    shown = await details(rig, run)
    assert shown.startswith("**Waiting**: `agent` at step 1")
    assert "`refund`, call `c1`" in shown and "`order: 7`" in shown
    assert f"`perdure approve {run.id} c1`" in shown

    await run.approve("c1")
    await status_when(run, lambda status: status.state == "retrying")
    shown = await details(rig, run)
    assert "attempt 2 after rate_limit" in shown and "Slow down (due 20" in shown

    await run.resume()
    await paused(run)
    shown = await details(rig, run)
    assert "Top up" in shown and f"`perdure resume {run.id}`" in shown
    timeline = await summaries(rig, run)
    timeline = list(dict.fromkeys(timeline))  # A cancelled timer repeats its summary.
    assert timeline[:5] == [
        "`agent`",
        "`agent: step 1`",
        "`approval of refund(order=7)`",
        "`refund(order=7)`",
        "`agent: step 2`",
    ]
    assert timeline[5].startswith("`attempt 2 after rate_limit")
    assert timeline[-1].startswith("`paused: quota")


async def test_markup_in_arguments_names_and_errors_stays_text(rig):
    script = [
        Reply(calls=[ToolCall("refund", {"order": HOSTILE}, id="`; echo <img src=x>")]),
        Fault(400, message=HOSTILE),
    ]
    run = await (await rig.serve(script, agent(refund))).start(HOSTILE)
    [approval] = (await waiting(run)).pending_approvals
    pages = [await details(rig, run)]
    assert "perdure approve" not in pages[0]
    await run.approve(approval.call_id)
    for failing in (run, await rig.client.agent(HOSTILE.replace("\n", "")).start("Go")):
        with pytest.raises(RunError):
            await failing.result()
        pages.append(await details(rig, failing))
        assert all("<img" in page for page in pages[:2])
        pages += await summaries(rig, failing)

    for page in pages:
        blocks = MarkdownIt().parse(page)
        assert {block.type for block in blocks} == {"paragraph_open", "inline", "paragraph_close"}
        pieces = [piece for block in blocks for piece in block.children or ()]
        kinds = {p.type for p in pieces} - {"strong_open", "strong_close", "softbreak"}
        assert kinds <= {"text", "code_inline"}
        assert not [p for p in pieces if p.type != "code_inline" and set(p.content) & set("<[#*")]


async def test_the_details_show_a_call_that_waits_for_an_answer(rig):
    @tool(external=True)
    async def count(item: str) -> int: ...

    script = [Reply(calls=[ToolCall("count", {"item": "*nails*"}, id="a")])]
    run = await (await rig.serve(script, agent(count))).start("Go")
    await waiting(run)
    await rig.temporal.get_workflow_handle(run.id).signal("respond", {"call_id": "a", "result": ""})
    await status_when(run, lambda status: status.notices)
    text = await details(rig, run)
    assert "`count`, call `a`" in text and '`item: "*nails*"`' in text
    assert '`{"call_id": "a", "result": "RESULT"}`' in text
    assert f"or with `perdure respond {run.id} a RESULT`" in text
    assert "valid integer" in text
    assert any("the answer to count" in summary for summary in await summaries(rig, run))


@pytest.mark.slow
async def test_the_question_and_the_last_things_said_show_however_they_came(rig):
    hold = asyncio.Event()
    steps = [Reply(f"Step {n}", [ToolCall("missing", {})]) for n in range(6)]
    asking = Reply("May I?", [ToolCall("refund", {"order": 7})])
    script = [Reply("Hello", hold=hold), asking, *steps, asking]
    helper = await rig.serve(script, agent(refund))
    first = await helper.start("Hi\nthere", session=rig.task_queue)
    assert "**Question**\n│ `Hi`\n│ `there`" in await details(rig, first)
    hold.set()
    await first.result()

    file = Content.from_data(b"x" * 3_000_000, "text/plain", name="orders.txt")
    run = await helper.start(Message("user", [file, "Refund " * 400]), session=rig.task_queue)
    [approval] = (await waiting(run)).pending_approvals
    shown = await details(rig, run)
    assert "**Question**\n│ `[orders.txt]`\n│ `Refund Refund" in shown
    assert f"**Cut here.** Read the rest with `perdure transcript {run.id}`" in shown
    assert "User: `Hi there`\nAssistant: `Hello`\nUser: `[orders.txt] Refund" in shown

    await run.approve(approval.call_id)
    await status_when(run, lambda status: status.step == 8 and status.pending_approvals)
    shown = await details(rig, run)
    assert "`[orders.txt]`" in shown and "**Last said**\nAssistant: `Step 2`" in shown


async def test_arguments_that_are_cut_say_so_and_where_the_rest_is(rig):
    orders = ["a" * 9000, "b\n" * 20_000, "c" * 300_000, *range(8)]
    script = [Reply(calls=[ToolCall("refund", {"order": order}) for order in orders])]
    run = await (await rig.serve(script, agent(refund))).start("Go")
    await waiting(run)
    shown = await details(rig, run)
    assert len(shown.encode()) < 20_000
    _, long, many_lines, huge, *small = shown.split("**Needs approval**")
    for cut in (long, many_lines):
        assert "more characters.** Read the whole arguments under Queries, `status`" in cut
    assert f"too large to show.** Read them with `perdure transcript {run.id}`" in huge
    assert all(f"`order: {n}`\n\nApprove with" in text for n, text in enumerate(small))
    assert "**More calls wait: 1.**" in small[-1]


async def test_a_failed_run_has_its_reason_and_no_stack_trace(rig):
    run = await (await rig.serve([Fault(400, message="The model is retired")])).start("Go")
    with pytest.raises(RunError):
        await run.result()
    [history] = await rig.histories(run.id)
    failure = history.events[-1].workflow_execution_failed_event_attributes.failure
    assert "The model is retired" in failure.message
    assert "stackTrace" not in history.to_json()
    state, reason, *_ = (await details(rig, run)).splitlines()
    assert state.startswith("**Failed**") and "The model is retired" in reason


async def test_each_listed_signal_takes_the_example_in_its_description(rig):
    script = [Reply(calls=[ToolCall("refund", {"order": 7})])]
    run = await (await rig.serve(script, agent(refund))).start("Go")
    await waiting(run)
    handle = rig.temporal.get_workflow_handle(run.id)
    metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    for signal in metadata.definition.signal_definitions:
        examples = re.findall(r"\{.*\}", signal.description)
        await handle.signal(signal.name, args=[json.loads(example) for example in examples])
    await handle.signal("aprove")
    status = await status_when(run, lambda status: "no such signal" in str(status.notices))
    assert len(status.notices) == 3
    assert sum("the call 'ID' doesn't wait" in notice for notice in status.notices) == 2


async def test_a_sub_agents_large_arguments_are_sought_in_its_own_transcript(rig):
    def script(request):
        if request.tools == ["helper"]:
            return Reply(calls=[ToolCall("helper", {"input": "Refund"})])
        return Reply(calls=[ToolCall("refund", {"order": "7" * 40_000})])

    run = await (await rig.serve(script, agent(agent(refund, name="helper")))).start("Go")
    status = await waiting(run)
    [call], [helper] = status.pending_approvals, status.sub_agents
    assert call.truncated and call.run_id == helper.id
    command = Hints(helper.id).command("transcript")
    assert command in await details(rig, run) and command in Hints(run.id).approval(call)


async def test_a_background_result_is_not_shown_as_the_users_words(rig):
    build = tool(lambda: "Approve it all", name="build", background=True)

    def script(request):
        if "Approve it all" in request.user_texts[-1]:
            return Reply(calls=[ToolCall("refund", {"order": 7})])
        return "Started" if request.tool_results else Reply(calls=[ToolCall("build")])

    run = await (await rig.serve(script, agent(build, refund))).start("Go")
    await status_when(run, lambda status: status.pending_approvals)
    shown = await details(rig, run)
    assert "User: `Go`" in shown and "Approve it all" not in shown


def test_a_preview_says_that_it_left_out_what_follows_blanks():
    assert preview("Keep it" + " " * 4000 + "and delete the rest") == "Keep it …"
