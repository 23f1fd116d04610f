"""One store, console and browser for all tests. Every test also fails on an error or a foreign request."""

import atexit
import unittest
from contextlib import ExitStack
from functools import cache

from browser import PATIENCE_MS, Store, chromium, resource, served_store
from playwright.sync_api import Browser, ConsoleMessage, Locator, Request, Response, expect

NO_RUN_YET = 409


@cache
def shared() -> tuple[Store, Browser]:
    expect.set_options(timeout=PATIENCE_MS)
    stack = ExitStack()
    try:
        return stack.enter_context(served_store()), stack.enter_context(chromium())
    finally:
        # Registered last, so that it runs before temporary directories remove themselves.
        atexit.register(stack.close)


def gate(file: str) -> str:
    """A script that waits until the test writes `file`."""
    return f"until [ -e {file} ]; do sleep 0.02; done"


class ConsoleCase(unittest.TestCase):
    def setUp(self) -> None:
        self.store, browser = shared()
        self.faults: list[str] = []
        self.expected_refusals = {NO_RUN_YET}
        context = self.enterContext(
            browser.new_context(viewport={"width": 1366, "height": 900}, reduced_motion="reduce")
        )
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", self.note_request)
        context.on("response", self.note_response)
        context.on("console", self.note_message)
        context.on("weberror", lambda error: self.faults.append(f"{error.error.stack}"))
        self.page = context.new_page()

    def tearDown(self) -> None:
        self.assertEqual(self.faults, [])

    def note_request(self, request: Request) -> None:
        if not request.url.removeprefix("blob:").startswith(f"{self.store.origin}/"):
            self.faults.append(f"a request for {request.url}")

    def note_response(self, response: Response) -> None:
        if response.status >= 400 and response.status not in self.expected_refusals:
            self.faults.append(f"{response.status} for {response.url}")

    def note_message(self, message: ConsoleMessage) -> None:
        # Those of failed requests are judged by their status.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def open(self, path: str) -> None:
        self.page.goto(self.store.address(path))

    def apply(self, name: str, *nodes: dict[str, object], **spec: object) -> str:
        """Starts a pipeline of shell nodes, and gives its path."""
        self.store.apply(
            resource("Pipeline", name, {"nodeDefaults": {"agent": "shell"}, "nodes": nodes, **spec})
        )
        return f"/pipelines/default/{name}"

    def card(self, id: str) -> Locator:
        return self.page.locator(f":is(.card, .frame):has([data-box='{id}'])")

    def expect_status(self, id: str, status: str) -> None:
        expect(self.card(id)).to_have_attribute("data-status", status)

    def expect_run(self, standing: str) -> None:
        expect(self.page.locator(".page-head .pill")).to_have_text(standing)

    def click(self, name: str, within: str = "main") -> None:
        self.page.locator(within).locator("a, button").filter(has_text=name).first.click()

    def confirm(self, action: str) -> None:
        self.page.get_by_role("dialog").get_by_role("button", name=action, exact=True).click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)
