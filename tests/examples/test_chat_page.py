"""The example page in headless Chromium, behind Vite's proxy. Only the model is scripted."""

import asyncio
import os
import re
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from perdure.gateway import create_app
from perdure.gateway.server import serving
from perdure.testing import Reply, ToolCall
from programs import npm_install, require_program
from support import kill

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat"
AGENTS = (EXAMPLE / "agents.py").read_text()
VITE = EXAMPLE / "node_modules" / "vite" / "bin" / "vite.js"
ANSWER = "Dear <b>Ada</b>, <img src=x> thank you."
EMAIL = Reply("Sending it.", [ToolCall("send_email", {"to": "ada@example.com", "text": "Thanks"})])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    npm_install(EXAMPLE)
    folder = tmp_path_factory.mktemp("page")
    command = [require_program("npm"), "run", "build", "--", "--outDir", folder]
    subprocess.run(command, cwd=EXAMPLE, check=True)
    return folder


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


@pytest.fixture
async def worker(rig):
    return await rig.spawn(AGENTS)


@pytest.fixture
async def page(rig, worker, built, browser):
    expect.set_options(timeout=50_000)
    async with (
        serving(create_app(rig.client)) as gateway,
        previewing(built, gateway) as url,
        await browser.new_page() as page,
    ):
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        await page.goto(url)
        yield page
        assert not errors


async def send(page, text):
    await page.get_by_label("Message").fill(text)
    await click(page, "Send")


async def click(page, name):
    await page.get_by_role("button", name=name).click()


async def shows(page, *texts):
    await expect(page.locator("article p")).to_have_text(list(texts))


async def ends_with(page, *texts):
    """Both as it was streamed, and as it is stored."""
    for reloads in (False, True):
        if reloads:
            async with page.expect_response(re.compile("/stream")):
                await page.reload()
        await shows(page, *texts)
        await expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        assert await page.locator("article p, [role=alert]").all_text_contents() == list(texts)


async def test_a_reload_in_mid_answer(rig, page):
    hold = asyncio.Event()
    rig.provider.script = ["Hello.", Reply(ANSWER, hold=hold)]
    await send(page, "Hi")
    await shows(page, "Hi", "Hello.")
    await send(page, "Write")
    await shows(page, "Hi", "Hello.", "Write", "Dear")
    await page.reload()
    await shows(page, "Hi", "Hello.", "Write", "Dear")
    hold.set()
    await ends_with(page, "Hi", "Hello.", "Write", ANSWER)


async def test_a_run_that_ends_between_the_history_and_the_resume(rig, page):
    async def end_the_run_first(route):
        hold.set()
        await rig.client.get_run(page.url.partition("chat=")[2]).result()
        await route.continue_()

    hold = asyncio.Event()
    rig.provider.script = [Reply(ANSWER, hold=hold)]
    await send(page, "Write")
    await shows(page, "Write", "Dear")
    await page.route(re.compile("/stream"), end_the_run_first)
    await page.reload()
    await ends_with(page, "Write", ANSWER)


async def test_a_killed_worker_in_mid_answer(rig, worker, page):
    rig.provider.script = [Reply("Lost words", hold=asyncio.Event()), ANSWER]
    await send(page, "Write")
    await shows(page, "Write", "Lost")
    await kill(worker)
    await rig.spawn(AGENTS)
    await ends_with(page, "Write", ANSWER)


@pytest.mark.parametrize(
    ("reloads", "button", "outcome"),
    [(False, "Approve", '"Sent."'), (True, "Approve", '"Sent."'), (True, "Deny", "Denied")],
)
async def test_an_approval(rig, page, reloads, button, outcome):
    rig.provider.script = [EMAIL, ANSWER]
    await send(page, "Thank Ada")
    await expect(page.get_by_role("button", name=button)).to_be_visible()
    if reloads:
        await page.reload()
    await click(page, button)
    await ends_with(page, "Thank Ada", "Sending it.", ANSWER)
    await expect(page.locator("output")).to_have_text([outcome])


async def test_a_file_then_stop_and_regenerate(rig, page):
    rig.provider.script = [Reply("Stopped words", hold=asyncio.Event()), "First.", "Second."]
    file = {"name": "dot.png", "mimeType": "image/png", "buffer": b"dot"}
    await page.get_by_label("Files").set_input_files(file)
    await send(page, "Look")
    await shows(page, "Look", "Stopped")
    await click(page, "Stop")
    await shows(page, "Look")
    for answer in ("First.", "Second."):
        await click(page, "Regenerate")
        await ends_with(page, "Look", answer)
    await expect(page.get_by_text("File: dot.png")).to_be_visible()
    assert "data:image/png;base64,ZG90" in str(rig.provider.requests[-1].body)
