"""An operator who has only the Temporal UI, in headless Chromium."""

import pytest
from playwright.async_api import expect

from perdure import tool
from perdure.testing import Reply, ToolCall
from support import agent, waiting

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


@pytest.fixture(scope="module")
def temporal(ui_server):
    return ui_server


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
    await expect(details.locator("img, a, b, em, h1, pre, table")).to_have_count(0)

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
    await dialog.get_by_role("button", name="Submit").click()

    assert (await run.result()).answer == "It is sent."
    assert sent == ["\n".join(LINES)]
