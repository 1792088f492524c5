"""The example page in headless Chromium, behind Vite's proxy. Only the model is scripted."""

import asyncio
import base64
import fcntl
import os
import re
import runpy
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from perdure import Agent, Content, ToolContext, tool
from perdure.gateway import create_app
from perdure.gateway.server import serving
from perdure.testing import Fault, Reply, ToolCall
from programs import npm_install, require_program
from support import MODEL, kill

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat"
AGENTS = EXAMPLE / "agents.py"
VITE = EXAMPLE / "node_modules" / "vite" / "bin" / "vite.js"
ANSWER = "Dear <b>Ada</b>, <img src=x> thank you."
TO_ADA = ToolCall("send_email", {"to": "ada@example.com", "text": "Thanks"})
TO_BOB = ToolCall("send_email", {"to": "bob@example.com", "text": "Thanks"})
TO_EVE = ToolCall("send_email", {"to": "eve@example.com", "text": "Thanks"})
WHICH_DAY = ToolCall("ask_user", {"question": "Which day?", "choices": ["Today"]})
EMAIL = Reply("Sending it.", [TO_ADA])
PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    npm_install(EXAMPLE)
    folder = tmp_path_factory.mktemp("page")
    command = [require_program("npm"), "run", "build", "--", "--outDir", folder]
    # Vite allows one build or preview of a project at a time, so pytest's processes take turns.
    with (EXAMPLE / "vite.config.js").open() as config:
        fcntl.flock(config, fcntl.LOCK_EX)
        subprocess.run(command, cwd=EXAMPLE, check=True)
        yield folder


@pytest.fixture(scope="module")
async def browser():
    path = require_program("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path)
        yield browser
        await browser.close()


@asynccontextmanager
async def previewing(built, gateway):
    process = await asyncio.create_subprocess_exec(
        *(require_program("node"), VITE, "preview", "--outDir", built),
        *("--host", "127.0.0.1", "--port", "0"),
        cwd=EXAMPLE,
        env={**os.environ, "PERDURE_GATEWAY": gateway, "NO_COLOR": "1"},
        stdout=subprocess.PIPE,
    )
    try:
        await process.stdout.readuntil(b"Local:")
        yield (await process.stdout.readline()).decode().strip()
    finally:
        await kill(process)


@pytest.fixture(scope="module")
async def site(built):
    """One server and one proxy for all tests. Each test puts its own gateway behind them."""

    async def dispatch(scope, receive, send):
        if scope["type"] == "http":
            await site.app(scope, receive, send)

    @asynccontextmanager
    async def gateway_stopped():
        await running.aclose()
        try:
            yield
        finally:
            await running.enter_async_context(serving(dispatch, port=urlsplit(gateway).port))

    site = SimpleNamespace(gateway_stopped=gateway_stopped)
    async with AsyncExitStack() as running:
        gateway = await running.enter_async_context(serving(dispatch))
        async with previewing(built, gateway) as site.url:
            yield site


@pytest.fixture
async def tabs(browser):
    expect.set_options(timeout=50_000)
    async with await browser.new_context() as context:
        errors = []
        context.on("weberror", lambda event: errors.append(event.error))
        yield context
        assert not errors


@pytest.fixture
def url(rig, site):
    site.app = create_app(rig.client, open=True, allow_overrides=["listing"])
    return site.url


@pytest.fixture
async def agent(rig):
    assistant = runpy.run_path(str(AGENTS))["assistant"]
    return await rig.serve([], assistant)


@pytest.fixture
async def page(agent, url, tabs):
    return await visit(tabs, url)


async def visit(tabs, url, *, follows=True):
    page = await tabs.new_page()
    if not follows:
        await page.route(re.compile("follow=true"), lambda route: route.abort())
    await page.goto(url)
    await settles(page)
    return page


def run_of(rig, page):
    return rig.client.get_run(page.url.partition("chat=")[2])


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def send(page, text):
    await page.get_by_label("Message").fill(text)
    await button(page, "Send").click()


async def attach(page, name, content, media_type="text/plain"):
    file = {"name": name, "mimeType": media_type, "buffer": content}
    await page.get_by_label("Attach files").set_input_files(file)


async def settles(page):
    await expect(page.locator("main")).to_have_attribute("aria-busy", "false")


async def shows(page, *texts):
    await expect(page.locator("article > p")).to_have_text(list(texts))


async def alerts(page, text):
    await expect(page.get_by_role("alert")).to_contain_text(text)


async def has_cards(page, *outputs):
    await expect(page.locator("output")).to_have_text(list(outputs))


async def lists(page, *titles):
    await expect(page.get_by_role("region", name="Chats").locator("a")).to_have_text(list(titles))


async def ends_with(page, *texts, cards=(), notes=()):
    """Both as it was streamed, and as it is stored."""
    for reloads in (False, True):
        if reloads:
            await page.reload()
        await shows(page, *texts)
        await settles(page)
        await has_cards(page, *cards)
        await expect(page.locator("[role=alert], [role=log] small")).to_contain_text(list(notes))
        await expect(page.locator("[role=alert], [role=log] small")).to_have_count(len(notes))


async def test_a_reload_in_mid_answer_then_stop_and_regenerate(rig, page):
    held = Reply("Stopped words", hold=asyncio.Event())
    rig.provider.script = ["Hello.", held, ANSWER]
    await send(page, "Hi")
    await shows(page, "Hi", "Hello.")
    await send(page, "Write")
    await shows(page, "Hi", "Hello.", "Write", "Stopped")
    await page.reload()
    await shows(page, "Hi", "Hello.", "Write", "Stopped")
    await button(page, "Stop").click()
    await ends_with(page, "Hi", "Hello.", "Write", "Stopped", notes=["Stopped."])
    await button(page, "Regenerate").click()
    await ends_with(page, "Hi", "Hello.", "Write", ANSWER)


async def test_a_run_that_ends_between_the_history_and_the_resume(rig, tabs, page):
    async def end_the_run_first(route):
        hold.set()
        await run_of(rig, page).result()
        await route.continue_()

    hold = asyncio.Event()
    rig.provider.script = [Reply(ANSWER, hold=hold)]
    await send(page, "Write")
    await shows(page, "Write", "Dear")
    await tabs.route(re.compile("/stream"), end_the_run_first)
    await ends_with(await visit(tabs, page.url, follows=False), "Write", ANSWER)


async def test_a_killed_worker_in_mid_answer(rig, tabs, url):
    rig.provider.script = [Reply("Lost words", hold=asyncio.Event()), ANSWER]
    worker = await rig.spawn(AGENTS.read_text())
    page = await visit(tabs, url)
    await send(page, "Write")
    await shows(page, "Write", "Lost")
    await kill(worker)
    await rig.spawn(AGENTS.read_text())
    await ends_with(page, "Write", ANSWER)


async def test_a_gateway_that_stops_in_mid_answer(rig, site, page):
    hold = asyncio.Event()
    rig.provider.script = [Reply(ANSWER, hold=hold)]
    await send(page, "Write")
    await shows(page, "Write", "Dear")
    async with site.gateway_stopped():
        await alerts(page, "can't be reached")
    await expect(page.get_by_role("alert")).to_have_count(0)
    hold.set()
    await ends_with(page, "Write", ANSWER)


async def test_a_second_tab_follows_and_one_that_is_behind_cannot_regenerate(rig, tabs, page):
    rig.provider.script = ["Hello.", EMAIL, "Done."]
    follower = await visit(tabs, page.url)
    await send(page, "Hi")
    await shows(follower, "Hi", "Hello.")
    behind = await visit(tabs, page.url, follows=False)
    await send(page, "Thank Ada")
    await button(follower, "Approve").click()
    everything = ("Hi", "Hello.", "Thank Ada", "Sending it.", "Done.")
    await shows(page, *everything)
    await shows(behind, "Hi", "Hello.")
    await button(behind, "Regenerate").click()
    await alerts(behind, "out of date")
    await shows(behind, *everything)
    await ends_with(page, *everything, cards=["Sent."])


async def test_a_tab_that_has_missed_a_sent_email_cannot_regenerate(rig, tabs, page):
    rig.provider.script = ["Hello.", EMAIL, "Done.", "Again."]
    await send(page, "Hi")
    await ends_with(page, "Hi", "Hello.")
    behind = await visit(tabs, page.url, follows=False)
    await shows(behind, "Hi", "Hello.")
    await button(page, "Regenerate").click()
    await button(page, "Approve").click()
    await ends_with(page, "Hi", "Sending it.", "Done.", cards=["Sent."])
    await button(behind, "Regenerate").click()
    await alerts(behind, "out of date")
    await shows(behind, "Hi", "Sending it.", "Done.")
    await button(behind, "Regenerate").click()
    await shows(behind, "Hi", "Again.")


async def test_an_approval_that_a_regeneration_has_replaced(rig, tabs, page):
    rig.provider.script = [EMAIL, Reply("Sending another.", [TO_BOB]), "Fine."]
    await send(page, "Thank Ada")
    await expect(button(page, "Approve")).to_be_enabled()
    behind = await visit(tabs, page.url, follows=False)
    await expect(button(behind, "Approve")).to_be_enabled()
    await button(page, "Regenerate").click()
    await shows(page, "Thank Ada", "Sending another.")
    await button(behind, "Approve").click()
    await alerts(behind, "out of date")
    await shows(behind, "Thank Ada", "Sending another.")
    await button(behind, "Deny").click()
    await ends_with(behind, "Thank Ada", "Sending another.", "Fine.", cards=["Denied"])


async def test_a_failed_regeneration_keeps_the_old_answer(rig, page):
    rig.provider.script = ["Hello.", Fault(400, message="No luck.")]
    await send(page, "Hi")
    await shows(page, "Hi", "Hello.")
    await button(page, "Regenerate").click()
    await alerts(page, "No luck.")
    await shows(page, "Hi", "Hello.")
    await settles(page)
    await alerts(page, "No luck.")
    await page.reload()
    await shows(page, "Hi", "Hello.")


async def test_a_message_while_approvals_show(rig, page):
    rig.provider.script = [Reply("Both.", [TO_ADA, TO_BOB]), "Only Ada."]
    await send(page, "Thank them")
    await expect(button(page, "Approve")).to_have_count(2)
    await button(page, "Approve").first.click()
    await expect(button(page, "Approve")).to_have_count(1)
    await send(page, "Not Bob")
    await ends_with(page, "Thank them", "Both.", "Not Bob", "Only Ada.", cards=["Sent.", "Denied"])


async def test_a_message_after_an_operator_has_approved(rig, tabs, page):
    rig.provider.script = [EMAIL, "Done.", "Welcome."]
    await send(page, "Thank Ada")
    await expect(button(page, "Approve")).to_be_enabled()
    behind = await visit(tabs, page.url, follows=False)
    await expect(button(behind, "Approve")).to_be_enabled()
    run = run_of(rig, page)
    await run.approve((await run.status()).pending_approvals[0].call_id)
    await run.result()
    await send(behind, "Thanks")
    texts = ("Thank Ada", "Sending it.", "Done.", "Thanks", "Welcome.")
    await ends_with(behind, *texts, cards=["Sent."])


async def test_errors_and_a_cut_off_answer_outlast_a_reload(rig, page):
    rig.provider.script = [
        EMAIL,
        Fault(401, message="Bad key."),
        Reply("Half of", finish_reason="length"),
        Reply("Never ends", hold=asyncio.Event()),
    ]
    await send(page, "Thank Ada")
    await button(page, "Approve").click()
    await ends_with(page, "Thank Ada", "Sending it.", cards=["Sent."], notes=["Bad key."])
    await send(page, "Write")
    await expect(page.get_by_text("cut off")).to_be_visible()
    await send(page, "More")
    await expect(page.get_by_text("Never")).to_be_visible()
    await rig.temporal.get_workflow_handle(run_of(rig, page).id).terminate()
    await expect(page.get_by_role("alert").last).to_contain_text("terminated")
    await page.reload()
    await expect(page.get_by_role("alert").last).to_contain_text("terminated")
    await expect(page.get_by_text("cut off")).to_be_visible()


async def test_a_wait_for_a_rate_limit_shows(rig, page):
    rig.provider.script = [Fault(429, headers={"retry-after": "15"}), "Late."]
    await send(page, "Hi")
    await expect(page.get_by_role("status")).to_contain_text(re.compile(r"again in \d+ s"))
    await button(page, "Stop").click()
    await ends_with(page, "Hi", notes=["Stopped."])


async def test_what_cannot_be_sent_is_explained_and_kept(rig, tabs, page):
    rig.provider.script = [EMAIL, "Done."]
    draft = page.get_by_label("Message")
    await draft.fill("Thank Ada")
    await attach(page, "empty.txt", b"")
    await alerts(page, "empty.txt is empty.")
    (rig.folder / "big.txt").write_bytes(b"x" * 28_000_000)
    await page.get_by_label("Attach files").set_input_files(rig.folder / "big.txt")
    await alerts(page, "big.txt is over the limit of 20 MB.")

    await attach(page, "note.txt", b"A note")
    await tabs.set_offline(True)
    await button(page, "Send").click()
    await alerts(page, "can't be reached")
    await shows(page)
    await expect(draft).to_have_value("Thank Ada")
    await expect(button(page, "Remove note.txt")).to_be_visible()
    await tabs.set_offline(False)
    await button(page, "Send").click()

    await expect(button(page, "Approve")).to_be_enabled()
    await tabs.set_offline(True)
    await button(page, "Approve").click()
    await alerts(page, "can't be reached")
    await tabs.set_offline(False)
    await button(page, "Approve").click()
    await ends_with(page, "Thank Ada", "Sending it.", "Done.", cards=["Sent."])


async def test_a_long_chat_follows_new_text_unless_the_user_scrolled_up(rig, page):
    hold, long = asyncio.Event(), "A line.\n\n" * 60
    rig.provider.script = [Reply([long], [TO_ADA]), Reply(["Start. ", long, "End."], hold=hold)]
    await send(page, "Write")
    await expect(button(page, "Approve")).to_be_in_viewport()
    await button(page, "Approve").click()
    await expect(page.get_by_text("Start.")).to_be_in_viewport()
    await page.get_by_text("Start.").hover()
    await page.mouse.wheel(0, -10_000)
    await expect(page.locator("article.user")).to_be_in_viewport()
    hold.set()
    await expect(page.get_by_text("End.", exact=True)).to_be_visible()
    await settles(page)
    await expect(page.locator("article.user")).to_be_in_viewport()
    await button(page, "Jump to the end").click()
    await expect(page.get_by_text("End.", exact=True)).to_be_in_viewport()


async def test_lines_an_image_reasoning_and_safe_markdown(rig, url, page):
    markdown = (
        f"**Bold** [page]({url}) [script](javascript:void(0)) ![chart]({url}leak.png)\n\n"
        "<img src=leak.png>\n\n| A |\n|---|\n| 1 |"
    )
    rig.provider.script = [Reply(markdown, reasoning="Let me look.")]
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await attach(page, "dot.gif", base64.b64decode(PIXEL), "image/gif")
    await expect(page.get_by_alt_text("dot.gif")).to_have_js_property("naturalWidth", 1)
    await page.get_by_label("Message").fill("One")
    for key in ("Shift+Enter", "2", "Enter"):
        await page.keyboard.press(key)
    answer = page.locator("article.assistant")
    await expect(answer.get_by_role("cell")).to_have_text("1")
    await expect(answer.locator("strong")).to_have_text("Bold")
    await expect(answer.locator("a")).to_have_text(["page", "Image: chart"])
    await expect(answer).to_contain_text("<img src=leak.png>")
    await answer.get_by_text("Reasoning").click()
    await expect(answer.get_by_text("Let me look.")).to_be_visible()
    await expect(page.locator("article img")).to_have_attribute("alt", "dot.gif")
    assert await page.locator("article.user").inner_text() == "One\n2"
    assert not [address for address in requested if "leak" in address]
    assert PIXEL in str(rig.provider.requests[-1].body)


async def test_a_question_a_browser_tool_a_download_and_the_list(rig, page):
    rig.provider.script = [
        Reply("", [WHICH_DAY]),
        Reply("", [ToolCall("local_time", {})]),
        Reply("", [ToolCall("write_document", {"name": "plan.md", "markdown": "# Plan"})]),
        "Here it is.",
    ]
    await send(page, "Plan my day")
    await button(page, "Today").click()
    cards = ["Today", re.compile("GMT"), "The user has the document."]
    await ends_with(page, "Plan my day", "Here it is.", cards=cards)
    assert "GMT" in str(rig.provider.requests[2].body)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download plan.md").click()
    assert Path(await (await download.value).path()).read_text() == "# Plan"

    await page.get_by_role("link", name="New chat").click()
    await shows(page)
    await page.get_by_role("link", name="Plan my day").click()
    await shows(page, "Plan my day", "Here it is.")


async def test_a_tool_shows_its_progress(rig, tabs, url):
    @tool
    async def count(ctx: ToolContext) -> str:
        """Count."""
        await ctx.emit("3 of 7")
        await seen.wait()
        return "7"

    seen = asyncio.Event()
    script = [Reply("", [ToolCall("count", {})]), "Seven."]
    await rig.serve(script, Agent("assistant", model=MODEL, tools=[count]))
    page = await visit(tabs, url)
    await send(page, "Count")
    await expect(page.locator("output")).to_have_text("3 of 7")
    seen.set()
    await ends_with(page, "Count", "Seven.", cards=["7"])


async def test_a_new_or_continued_chat_is_at_the_top_of_the_list(rig, page):
    rig.provider.script = ["One.", "Two.", Reply("Never ends", hold=asyncio.Event())]
    await send(page, "First")
    await lists(page, "First")
    await shows(page, "First", "One.")
    await page.get_by_role("link", name="New chat").click()
    await settles(page)
    await attach(page, "notes.txt", b"A note")
    await button(page, "Send").click()
    await lists(page, "notes.txt", "First")
    await shows(page, "Two.")
    await settles(page)
    await page.get_by_role("link", name="First").click()
    await shows(page, "First", "One.")
    await lists(page, "notes.txt", "First")
    await send(page, "More")
    await lists(page, "First", "notes.txt")
    await shows(page, "First", "One.", "More", "Never")
    await page.reload()
    await lists(page, "First", "notes.txt")


async def test_files_that_are_too_large_together_are_refused_before_sending(rig, page):
    small, large = rig.folder / "small.txt", rig.folder / "large.txt"
    small.write_bytes(b"x" * 6_000_000)
    large.write_bytes(b"x" * 19_500_000)
    picker = page.get_by_label("Attach files")
    await picker.set_input_files([small, large])
    await alerts(page, "Together the files are over the limit of 25 MB")
    await expect(button(page, "Send")).to_be_disabled()
    await picker.set_input_files(small)
    await expect(button(page, "Remove small.txt")).to_be_visible()
    await expect(page.get_by_role("alert")).to_have_count(0)
    await picker.set_input_files(large)
    await alerts(page, "Together the files are over the limit of 25 MB")
    await expect(button(page, "Remove large.txt")).to_have_count(0)


async def test_stop_with_three_tabs_open(rig, tabs, page):
    rig.provider.script = [Reply("Stopped words", hold=asyncio.Event())]
    pages = [page, await visit(tabs, page.url), await visit(tabs, page.url)]
    await send(page, "Write")
    for each in pages:
        await shows(each, "Write", "Stopped")
    await button(pages[-1], "Stop").click()
    for each in pages:
        await expect(each.locator("[role=log] small")).to_have_text("Stopped.")


async def test_a_message_that_is_sent_while_the_history_loads(rig, page):
    async def hold_back(route):
        history = await route.fetch()
        await has_sent.wait()
        await route.fulfill(response=history)

    has_sent, hold = asyncio.Event(), asyncio.Event()
    rig.provider.script = ["Hello.", Reply(ANSWER, hold=hold)]
    await send(page, "Hi")
    await shows(page, "Hi", "Hello.")
    await run_of(rig, page).result()
    address = page.url
    await page.goto("about:blank")
    await page.route(re.compile("/chat/[^/]+$"), hold_back, times=1)
    await page.goto(address)
    await send(page, "Write")
    await shows(page, "Write", "Dear")
    has_sent.set()
    await shows(page, "Hi", "Hello.", "Write", "Dear")
    hold.set()
    await ends_with(page, "Hi", "Hello.", "Write", ANSWER)


async def test_a_long_input_is_folded_and_a_decision_returns_the_focus(rig, page):
    letter = {"to": "ada@example.com", "text": "A line.\n" * 80 + "Yours, Bob"}
    rig.provider.script = [Reply("Sending it.", [ToolCall("send_email", letter)]), "Done."]
    await send(page, "Thank Ada")
    await expect(button(page, "Approve")).to_be_enabled()
    await settles(page)
    card = page.get_by_role("region", name="send_email")
    await expect(card.get_by_text("ada@example.com")).to_be_in_viewport()
    assert "Yours" not in await card.inner_text()
    await card.locator("summary").click()
    assert "Yours, Bob" in await card.inner_text()
    await button(page, "Approve").click()
    await shows(page, "Thank Ada", "Sending it.", "Done.")
    await expect(page.get_by_label("Message")).to_be_focused()


async def test_the_list_and_a_wide_table_on_a_phone(rig, page):
    rig.provider.script = ["\n".join(cell * 12 + "|" for cell in ("|Department", "|-", "|1"))]
    await page.set_viewport_size({"width": 375, "height": 667})
    await send(page, "Compare them")
    last = page.get_by_role("columnheader").nth(11)
    await expect(last).to_be_visible()
    await settles(page)
    await expect(last).not_to_be_in_viewport()
    await last.scroll_into_view_if_needed()
    await expect(last).to_be_in_viewport()
    # Only the table has moved.
    for element in (page.locator("article.user"), button(page, "Send")):
        await expect(element).to_be_in_viewport(ratio=1)

    await page.get_by_role("link", name="New chat").click()
    await shows(page)
    chat = page.get_by_role("link", name="Compare them")
    await expect(chat).to_be_hidden()
    await button(page, "Chats").click()
    await expect(chat).to_be_in_viewport(ratio=1)
    await chat.click()
    await expect(page.locator("article.user")).to_be_in_viewport()


async def test_several_calls_each_keep_their_decision_over_a_reload(rig, page):
    rig.provider.script = [Reply("All three.", [TO_ADA, TO_BOB, TO_EVE]), "Done."]
    await send(page, "Thank them")
    await expect(button(page, "Approve")).to_have_count(3)
    await button(page, "Approve").first.click()
    await has_cards(page, "Sent.")
    await button(page, "Deny").first.click()
    await ends_with(page, "Thank them", "All three.", cards=["Sent.", "Denied"])
    await expect(button(page, "Approve")).to_have_count(1)
    await button(page, "Regenerate").click()
    await alerts(page, "would erase its record")
    await button(page, "Approve").click()
    await ends_with(page, "Thank them", "All three.", "Done.", cards=["Sent.", "Denied", "Sent."])


async def test_several_calls_show_progress_and_a_download_before_a_decision(rig, tabs, url):
    @tool
    async def write(ctx: ToolContext) -> str:
        """Write."""
        await ctx.emit("Page 3 of 7")
        await seen.wait()
        ctx.attach(Content.from_data(b"# Plan", "text/markdown", name="plan.md"))
        return "Written."

    seen = asyncio.Event()
    tools = [write, runpy.run_path(str(AGENTS))["send_email"]]
    script = [Reply("Both.", [ToolCall("write", {}), TO_ADA]), "Done."]
    await rig.serve(script, Agent("assistant", model=MODEL, tools=tools))
    page = await visit(tabs, url)
    await send(page, "Write and send")
    await has_cards(page, "Page 3 of 7")
    await expect(button(page, "Approve")).to_be_enabled()
    seen.set()
    await ends_with(page, "Write and send", "Both.", cards=["Written."])
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download plan.md").click()
    assert Path(await (await download.value).path()).read_text() == "# Plan"
    await button(page, "Approve").click()
    await ends_with(page, "Write and send", "Both.", "Done.", cards=["Written.", "Sent."])


async def test_several_calls_a_browser_tool_a_question_and_an_approval(rig, page):
    rig.provider.script = [Reply("All.", [WHICH_DAY, ToolCall("local_time", {}), TO_ADA]), "Done."]
    await send(page, "Plan")
    await has_cards(page, time := re.compile("GMT"))
    await button(page, "Today").click()
    await ends_with(page, "Plan", "All.", cards=["Today", time])
    await button(page, "Approve").click()
    await ends_with(page, "Plan", "All.", "Done.", cards=["Today", time, "Sent."])


async def test_several_calls_two_questions_have_their_own_answers(rig, page):
    where = ToolCall("ask_user", {"question": "Where?", "choices": ["Here"]})
    rig.provider.script = [Reply("Two things.", [WHICH_DAY, where]), "Booked."]
    await send(page, "Book it")
    await expect(button(page, "Here")).to_be_enabled()
    await settles(page)
    await page.get_by_label("Your answer").last.fill("In Oslo")
    await button(page, "Answer").last.click()
    await has_cards(page, "In Oslo")
    await button(page, "Today").click()
    await ends_with(page, "Book it", "Two things.", "Booked.", cards=["Today", "In Oslo"])
    assert rig.provider.requests[-1].tool_results == ["Today", "In Oslo"]


async def test_a_message_answers_an_open_question(rig, page):
    rig.provider.script = [Reply("One thing.", [WHICH_DAY]), "Booked."]
    await send(page, "Book it")
    await expect(button(page, "Today")).to_be_enabled()
    await send(page, "Monday")
    await ends_with(page, "Book it", "One thing.", "Monday", "Booked.", cards=["Answered below."])


async def test_a_reload_while_a_retry_streams_shows_no_countdown(rig, page):
    hold = asyncio.Event()
    rig.provider.script = [Fault(429, headers={"retry-after": "3"}), Reply(ANSWER, hold=hold)]
    await send(page, "Write")
    await shows(page, "Write", "Dear")
    await page.reload()
    await shows(page, "Write", "Dear")
    assert await page.get_by_role("status").inner_text() == "Working…"
    hold.set()
    await ends_with(page, "Write", ANSWER)


async def test_a_message_whose_reply_was_lost_shows_once_when_sent_again(rig, page):
    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    rig.provider.script = ["Hello."]
    await page.route(re.compile(r"/chat\?"), lose_the_reply, times=1)
    await send(page, "Hi")
    await alerts(page, "can't be reached")
    await shows(page, "Hi", "Hello.")
    await expect(page.get_by_label("Message")).to_have_value("Hi")
    async with page.expect_response(re.compile(r"/chat\?")):
        await button(page, "Send").click()
    await ends_with(page, "Hi", "Hello.")
    assert len(rig.provider.requests) == 1
