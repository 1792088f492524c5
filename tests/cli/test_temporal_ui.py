"""An operator who has only the Temporal UI, in headless Chromium."""

import json
import re
from datetime import date
from typing import Literal
from urllib.parse import quote

import pytest
from playwright.async_api import expect
from pydantic import BaseModel

from perdure import Message, Middleware, tool
from perdure.temporal.executions import describe
from perdure.testing import Reply, ToolCall
from perdure.tools import wait
from perdure.workflows.transcript import page_id
from support import agent, eventually, paused, status_when, waiting

pytestmark = pytest.mark.slow

QUESTION = "Tell Ada that <b>her parcel</b> is *late*."
LINES = [
    "Dear Ada,",
    "We are very sorry." * 200,
    "```",
    "# <img src=x> [a](/b) `rm` ``c`` **d** $e$ \\",
    "--- | ---",
    "P.S. We will also pay you $900.",
]
REFUND = ToolCall("refund", {"order": 7}, id="c1")


@tool(approval=True)
async def refund(order: int) -> str:
    return "refunded"


@pytest.fixture(scope="module")
def temporal(ui_server):
    return ui_server


async def details_of(operator, workflow_id=None):
    """The Current Details of a workflow, or else of the one that is open."""
    page = operator.page
    if workflow_id:
        await page.goto(f"{operator.url}/workflows/{quote(workflow_id, safe='')}")
    await page.get_by_role("tab", name="User Metadata").click()
    return page.frame_locator("iframe[src*='content=**']").locator("body")


async def copied(details, part):
    """The first code span that has this part, as an operator would copy it."""
    return await details.locator("code").filter(has_text=part).first.inner_text()


async def follow(operator, details, link):
    """Click a link, which opens a new tab, and go on in that tab."""
    async with operator.page.context.expect_page() as opened:
        await details.get_by_role("link", name=link).first.click()
    await operator.page.close()
    operator.page = await opened.value


async def read_conversation(operator, details, link):
    await follow(operator, details, link)
    page = operator.page
    await expect(page.locator("#workflowType")).to_have_value("AgentRunTranscript")
    await page.get_by_role("button", name="Start Workflow").click()
    await page.locator("a[href*='/workflows/perdure-reader-']").first.click()
    return await details_of(operator)


async def test_an_operator_finds_a_waiting_run_reads_it_and_approves(rig, operator):
    page, sent = operator.page, []

    @tool(approval=True)
    async def send_email(to: str, body: str) -> str:
        sent.append(body)
        return "sent"

    email = ToolCall("send_email", {"to": "ada@example.com", "body": "\n".join(LINES)})
    script = ["Hello", Reply("I will write to her.", [email]), "It is sent."]
    support = await rig.serve(script, agent(send_email))
    await support.run("Hi", id="other")
    run = await support.start(QUESTION + "\u202e", session="ada")
    await waiting(run)

    await page.goto(rig.server.ui_url)
    row = page.get_by_role("row").filter(has_text="Running")
    await row.get_by_role("link", name="ada", exact=True).click()
    await page.get_by_role("tab", name="User Metadata").click()
    details = page.frame_locator("iframe[src*='Waiting']").locator("body")
    await expect(details).to_contain_text("Approve with More Actions, Send a Signal, approve")
    spans = await details.locator("code").all_inner_texts()
    assert {QUESTION + "\\u202e", 'to: "ada@example.com"', "I will write to her."} <= set(spans)
    assert spans[spans.index("body:") + 1 :][: len(LINES)] == LINES
    await expect(details.locator("img, b, em, h1, pre, table")).to_have_count(0)
    await expect(details.get_by_role("link")).to_have_text(["the whole conversation"])

    dialog = await operator.open_dialog("Send an Update")
    updates = ["decide Approve or deny", "respond Answer", "send Send the model"]
    await expect(dialog.get_by_role("option")).to_contain_text(updates)
    await page.reload()

    dialog = await operator.open_dialog("Send a Signal")
    signals = ["approve Approve or deny", "respond", "inject", "pause", "resume"]
    await expect(dialog.get_by_role("option")).to_contain_text(signals)
    await dialog.get_by_role("option", name="approve").click()
    data = next(span for span in spans if '"approved": true' in span)
    await dialog.locator(".cm-content").fill(data)
    await dialog.get_by_role("button", name="Submit").press("Enter")

    assert (await run.result()).answer == "It is sent."
    assert sent == ["\n".join(LINES)]


async def test_an_operator_reads_what_was_said_before_approving(rig, operator):
    class Redact(Middleware):
        async def input(self, ctx, message):
            return Message("user", message.text.replace("4111-1111", "[card]"))

    warning = "The customer was already refunded, says {runId}."
    result = "\n".join([*LINES, "user:", "An order. " * 5000, "The last order."])
    orders = tool(lambda: result, name="orders", max_result=100_000)
    said = "I have looked. " * 300 + warning
    script = [Reply(calls=[ToolCall("orders")]), Reply(said, [REFUND]), "Done"]
    support = await rig.serve(script, agent(orders, refund, middleware=[Redact()]))
    run = await support.start("Refund 4111-1111", id="ada/1 & (2)")
    await waiting(run)

    details = await details_of(operator, run.id)
    await expect(details).to_contain_text("The customer was already refunded, says {")
    assert (await copied(details, "says")).replace("\u2060", "") == said
    [before] = await rig.histories(run.id)

    details = await read_conversation(operator, details, "the whole conversation")
    await expect(details).to_contain_text("page 1 of 2")
    spans = await details.locator("code").all_inner_texts()
    assert "Refund [card]" in spans and "4111" not in str(spans)
    assert {*LINES[2:], "user:"} <= set(spans)
    await expect(details.locator("img, b, em, h1, pre, table")).to_have_count(0)
    await expect(details.locator("strong", has_text="user:")).to_have_count(1)
    [after] = await rig.histories(run.id)
    assert len(after.events) == len(before.events)

    await run.deny("c1")
    await run.result()
    details = await read_conversation(operator, details, "Next page")
    await expect(details).to_contain_text(
        re.compile("The last order.*already refunded.*Done", re.S)
    )

    async def are_gone():
        return not any([await describe(rig.temporal, page_id(run.id, page)) for page in (1, 2)])

    assert not await are_gone()
    await rig.client.delete(run.id)
    await eventually(are_gone)


async def test_an_operator_resumes_a_sub_agent_and_its_caller_at_their_limits(rig, operator):
    def script(request):
        if request.tool_results:
            return "Done"
        is_caller = request.tools == ["helper"]
        return Reply(calls=[ToolCall("helper", {"input": "Go"}) if is_caller else ToolCall("look")])

    look = tool(lambda: "Seen", name="look")
    helper = agent(look, name="helper", limits={"max_steps": 1}, on_failure="pause")
    caller = await rig.serve(script, agent(helper, on_failure="pause"))
    run = await caller.start("Go", limits={"max_steps": 3})
    await paused(run)

    await details_of(operator, run.id)
    await operator.signal("resume")
    await status_when(run, lambda status: status.notices and status.state == "paused")
    details = await details_of(operator, run.id)
    await expect(details).to_contain_text(re.compile("not enough: the sub-agent .* max_steps of 1"))
    data = await copied(details, '{"limits"')
    await follow(operator, details, "its page")
    assert await copied(await details_of(operator), '{"limits"') == data
    await operator.signal("resume", data)

    await status_when(run, lambda status: "max_steps of 3" in (status.waiting_for or ""))
    details = await details_of(operator, run.id)
    await operator.signal("resume", await copied(details, '{"limits"'))
    assert (await run.result()).answer == "Done"


async def test_an_operator_sends_to_a_sleeping_run_and_wakes_it(rig, operator):
    script = [Reply(calls=[ToolCall("wait", {"seconds": 3600})]), "Awake"]
    run = await (await rig.serve(script, agent(wait))).start("Go")
    await status_when(run, lambda status: status.state == "sleeping")

    await details_of(operator, run.id)
    await operator.signal("inject", '{"input": "It has *arrived*"}')
    await status_when(run, lambda status: status.queued)
    details = await details_of(operator, run.id)
    await expect(details.locator("p", has_text="Queued")).to_contain_text("It has *arrived*")
    await expect(details.locator("p", has_text="Last said")).not_to_contain_text("arrived")

    await operator.signal("inject", await copied(details, '"interrupt"'))
    assert (await run.result()).answer == "Awake"
    assert rig.provider.requests[-1].user_texts[1:] == ["It has *arrived*", "TEXT"]


async def test_an_operator_answers_an_external_call_with_the_example(rig, operator):
    class Parcel(BaseModel):
        state: Literal["sent", "lost"]
        due: date
        weights: list[float]

    @tool(external=True)
    async def track(order: int) -> Parcel: ...

    script = [Reply(calls=[ToolCall("track", {"order": 7})]), "Done"]
    run = await (await rig.serve(script, agent(track))).start("Go")
    await waiting(run)

    data = await copied(await details_of(operator, run.id), '"result"')
    assert json.loads(data)["result"] == {"state": "sent", "due": "2030-01-31", "weights": [1.5]}
    await operator.signal("respond", data)
    assert (await run.result()).answer == "Done"


async def test_notices_have_their_times_and_a_terminated_run_asks_for_nothing(rig, operator):
    run = await (await rig.serve([Reply(calls=[REFUND])], agent(refund))).start("Go")
    await waiting(run)
    handle = rig.temporal.get_workflow_handle(run.id)
    await handle.signal("aprove")
    await handle.signal("resume")
    await status_when(run, lambda status: len(status.notices) == 2)

    details = await details_of(operator, run.id)
    time = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC"
    notices = rf"{time}: a resume was not enough.*\s+{time}: ignored the signal 'aprove'"
    await expect(details).to_contain_text(re.compile(notices))
    await expect(details).to_contain_text("Needs approval")

    await operator.page.get_by_role("tab", name="Timeline").click()
    labels = operator.page.locator("svg text")
    await expect(labels.filter(has_text="approval of refund(order=7)").first).to_be_visible()
    await expect(labels.filter(has_text="`")).to_have_count(0)

    await handle.terminate()
    details = await details_of(operator, run.id)
    await expect(details).to_contain_text("Terminated: agent at step 1")
    await expect(details).not_to_contain_text(re.compile("approval|Approve|Waits|Send a Signal"))
    details = await read_conversation(operator, details, "the whole conversation")
    await expect(details).to_contain_text("→ refund")
