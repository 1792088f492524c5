"""A Temporal server with its UI, and a browser. The tests of a module share both."""

from dataclasses import dataclass
from urllib.parse import quote

import pytest
from playwright.async_api import Page, async_playwright, expect

from perdure.worker.dev_server import dev_server
from programs import require_program


@dataclass
class Operator:
    """A person who has only the Temporal UI."""

    page: Page
    url: str

    async def open(self, workflow_id, tab):
        """Go to a tab of a workflow's latest execution."""
        await self.page.goto(f"{self.url}/workflows/{quote(workflow_id, safe='')}")
        await self.page.get_by_role("tab", name=tab).click()

    async def open_dialog(self, action):
        """Open a dialog under More Actions, and the list of names in it."""
        await self.page.get_by_role("button", name="More Actions").click()
        await self.page.get_by_role("menuitem", name=action).click()
        dialog = self.page.get_by_role("dialog")
        await dialog.get_by_role("button", name="Select a").click()
        return dialog

    async def signal(self, name, data=""):
        dialog = await self.open_dialog("Send a Signal")
        await dialog.get_by_role("option", name=name).first.click()
        await dialog.locator(".cm-content").fill(data)
        async with self.page.expect_response(lambda response: "/signal" in response.url) as sent:
            # The editor lays the JSON out when it loses the focus, which moves the button away.
            await dialog.get_by_role("button", name="Submit").press("Enter")
        assert (await sent.value).ok


@pytest.fixture(scope="module")
async def ui_server():
    """A module returns this from its own `temporal` fixture, so that `rig` uses it too."""
    async with dev_server(ui=True) as server:
        yield server


@pytest.fixture(scope="module")
async def chromium():
    expect.set_options(timeout=50_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=require_program("chromium"))
        yield await browser.new_context(viewport={"width": 1400, "height": 1000})
        await browser.close()


@pytest.fixture
async def operator(ui_server, chromium):
    page = await chromium.new_page()
    yield Operator(page, f"{ui_server.ui_url}/namespaces/{ui_server.client.namespace}")
    await page.close()
