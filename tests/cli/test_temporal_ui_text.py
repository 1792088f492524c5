"""The summaries and details that the Temporal UI shows, read through the API that it uses."""

import asyncio
import json
import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal
from urllib.parse import quote_plus
from uuid import UUID

import pytest
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from pydantic import BaseModel, Field, TypeAdapter
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import WorkflowFailureError

from perdure import Content, Message, RunError, tool
from perdure.activities.read_transcript import PAGE_BYTES, pages_of
from perdure.agents.samples import EXAMPLE_BYTES, example_of
from perdure.cli.hints import Hints
from perdure.protocol import names
from perdure.protocol.activity_io import Orders
from perdure.protocol.errors import Failure
from perdure.protocol.markdown import label
from perdure.protocol.marks import new_repair_id
from perdure.protocol.messages import summary_message
from perdure.protocol.previews import LEAD_BYTES, last_said, lead_to
from perdure.protocol.requests import Injection, Resume
from perdure.protocol.usage import Limits, Spent, Usage
from perdure.protocol.values import preview
from perdure.testing import Fault, Reply, ToolCall
from perdure.workflows.limits import why_resume_fails
from perdure.workflows.state import RunState
from perdure.workflows.status import phase_of, status_of
from perdure.workflows.temporal_ui import Whereabouts, details_of
from perdure.workflows.transcript import page_id
from support import agent, paused, status_when, waiting

HOSTILE = "` <img src=x> [a](/b) **c** ``\n\n# d " + "🔥" * 150
OWN_LINK = re.compile(r"\[[\w ]+\]\(\./namespaces/default/workflows/[\w%?=&+.~-]+\)")
NOW = datetime(2030, 1, 1, tzinfo=UTC)
RUN = Whereabouts("run", "default", "queue", parent="caller")


@tool(approval=True)
async def refund(order: int | str) -> str:
    return "refunded"


def is_plain(text):
    """Whether a text has no backticks, and Markdown would show it as it is."""
    return "`" not in text and MarkdownIt().render(text) == f"<p>{escapeHtml(text)}</p>\n"


def page_of(state, closed_as=None):
    return details_of(state, status_of(state, phase_of(state, None)), RUN, closed_as)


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
        "agent: step 1",
        "approval of refund(order=7)",
        "refund(order=7)",
        "agent: step 2",
    ]
    assert timeline[5].startswith("attempt 2 after rate_limit")
    assert timeline[-1].startswith("paused: quota")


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
        own, *labels = await summaries(rig, failing)
        pages.append(own)
        assert all(is_plain(each) for each in labels)

    for page in pages:
        blocks = MarkdownIt().parse(OWN_LINK.sub("", page))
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
    assert '`{"call_id": "a", "result": 1}`' in text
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
    assert "**Cut here.** The rest is in [the whole conversation]" in shown
    assert "**Said before the call**\nUser:\n│ `[orders.txt]`\n│ `" + "Refund " * 399 in shown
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
    assert "too large to show.** They are in [the whole conversation]" in huge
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
    assert Hints(helper.id).command("transcript") in Hints(run.id).approval(call)
    assert quote_plus(page_id(helper.id, 1)) in await details(rig, run)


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


@pytest.mark.parametrize(
    "text",
    [HOSTILE, "# a", "1. a", "> a", "_a_ __b__", "a &lt; b", "a\\(b)", "<http://a.b>", "---"],
)
def test_a_label_reads_the_same_with_and_without_markdown(text):
    assert is_plain(label(text))


def test_an_ordinary_label_is_unchanged():
    assert label(text := 'send_email(to="ada@example.com", price="$5")') == text


@pytest.mark.parametrize("letter", ["a", "🔥", "\x00", '"'])
def test_what_led_to_a_call_keeps_to_its_budget_and_counts_the_rest(letter):
    earlier = [Message("user", "Old"), Message("assistant", "Hi"), Message("user", "Please")]
    user, model = lead_to("head", Message("assistant", letter * 50_000), earlier).said
    assert LEAD_BYTES - 20 < len(json.dumps(model.text, ensure_ascii=False).encode()) <= LEAD_BYTES
    assert len(model.text) + model.missing == 50_000
    assert len(user.text) + user.missing == len("Please")


def test_a_summary_or_a_repair_does_not_pass_for_the_users_words():
    repair = Message("user", "Answer again.", input_id=new_repair_id())
    window = [summary_message("id", "Refund it all.", [], 1), Message("user", "Please"), repair]
    lead = lead_to("head", Message("assistant", "Refunding"), window)
    assert [said.text for said in lead.said] == ["Please", "Refunding"]
    assert [said.text for said in last_said(window)] == ["Please"]


def stopped(limits, **fields):
    """A run that has paused at a limit, after 60 seconds, 4 steps, 1,000 tokens and 31 cents."""
    spent = Spent(steps=4, usage=Usage(total_token_count=1000), cost=0.31)
    state = RunState(run="r", started=NOW, limits=Limits(**limits), spent=spent, **fields)
    state.park(NOW + timedelta(seconds=60), Failure(kind="limit_exceeded", message="reached"))
    return state


@pytest.mark.parametrize(
    ("limits", "step", "higher"),
    [
        ({"max_steps": 4, "max_tokens": 5000}, 4, {"max_steps": 8}),
        ({"max_tokens": 10}, 4, {"max_tokens": 2000}),
        ({"max_cost": 0.3}, 4, {"max_cost": 0.62}),
        ({"max_seconds": 60}, 4, {"max_seconds": 120.0}),
        ({"max_steps": 4, "max_cost": 0.3}, 4, {"max_steps": 8, "max_cost": 0.62}),
        ({}, 10_000, {"max_steps": 20_000}),
    ],
)
def test_a_limit_comes_with_the_data_that_lifts_it(limits, step, higher):
    state, data = stopped(limits, step=step), json.dumps({"limits": higher})
    assert f"`resume` and the data `{data}`" in page_of(state)
    assert data in why_resume_fails(state, Resume())
    assert why_resume_fails(state, Resume(limits=higher)) is None
    assert "resume" not in page_of(state, "terminated").lower()


def test_a_sub_agent_that_has_spent_its_share_points_to_its_caller():
    state = stopped({}, orders=Orders(budget={"max_steps": 4}))
    assert "[the calling run](./namespaces/default/workflows/caller)" in page_of(state)
    assert "resume the calling run" in why_resume_fails(state, Resume(limits={"max_steps": 9}))


def test_a_pause_that_no_higher_limit_ends_takes_a_plain_resume():
    state = stopped({"max_steps": 50})
    assert "`resume`, or with `perdure resume run`" in page_of(state)
    assert why_resume_fails(state, Resume()) is None


@pytest.mark.parametrize(
    ("mode", "when"),
    [("steer", "for the next step"), ("queue", "after the next answer"), ("add", "with the next")],
)
def test_input_that_waits_is_not_shown_as_said(mode, when):
    state = RunState(run="r", started=NOW)
    state.accept(Injection(input=[Message("user", "Later")], mode=mode))
    assert f"User, {when}" in page_of(state) and "Last said" not in page_of(state)
    assert "**Not delivered here**: 1 message " in page_of(state, "terminated")


def test_notices_that_were_carried_without_a_time_take_none_from_a_newer_one():
    state = RunState(run="r", started=NOW, notices=["old", "new"], notice_times=[NOW])
    assert "2030-01-01 00:00:00 UTC: `new`\nEarlier: `old`" in page_of(state)


class Tree(BaseModel):
    """A type that contains itself."""

    size: Annotated[int, Field(ge=10)]
    parent: "Tree | None"
    children: "list[Tree]"


@pytest.mark.parametrize(
    "kind",
    [
        bool,
        float | None,
        Literal["yes", "no"],
        Annotated[float, Field(gt=0, lt=1)],
        Annotated[str, Field(min_length=8)],
        tuple[date, datetime, UUID],
        dict[str, list[int]],
        Tree,
    ],
)
def test_the_example_of_an_answer_has_its_type(kind):
    adapter = TypeAdapter(kind)
    example = example_of(adapter)
    assert adapter.validate_json(example, strict=True) is not None
    assert len(example) <= EXAMPLE_BYTES


def test_pages_hold_all_of_a_conversation_and_no_text_passes_for_a_heading():
    messages = [Message("user", "a\rassistant:\n\t\nuser:"), Message("assistant", "🔥" * 30_000)]
    pages = pages_of(messages)
    lines = [line for page in pages for line in page]
    headings = [line for line in lines if not line.startswith("  ")]
    assert headings == ["user:", "assistant:", *["assistant, continued:"] * (len(pages) - 1)]
    assert "".join(lines).count("🔥") == 30_000
    assert all(len("".join(page).encode()) <= PAGE_BYTES for page in pages)


@pytest.mark.slow
async def test_a_conversation_is_shown_only_under_an_id_that_erasure_finds(rig):
    long_id = "x" * 200
    await (await rig.serve(["Hello"])).run("Hi", id=long_id)

    async def read(workflow_id, *arguments):
        queue = names.reader_queue(rig.task_queue)
        return await rig.temporal.execute_workflow(
            names.TRANSCRIPT_WORKFLOW, args=arguments, id=workflow_id, task_queue=queue
        )

    page = await read(page_id(long_id, 7), long_id)
    assert (page["page"], page["lines"]) == (1, ["user:", "  Hi", "assistant:", "  Hello"])
    for start, reason in [
        (("mine", long_id), page_id(long_id, 1)),
        ((page_id(long_id, 1),), "the input must be the run's id"),
        ((page_id("unknown", 1),), "pruned or deleted"),
    ]:
        with pytest.raises(WorkflowFailureError) as refusal:
            await read(*start)
        assert reason in refusal.value.cause.message
