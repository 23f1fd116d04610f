"""A Pipeline's pages."""

import re

from browser import resource
from console_case import ConsoleCase, gate
from playwright.sync_api import expect


class Pipelines(ConsoleCase):
    def test_a_run_is_followed_through_an_outage_retried_and_replayed_by_keyboard(self) -> None:
        page, keys = self.page, self.page.keyboard
        self.open("/pipelines?q=live")
        expect(page.get_by_text("Nothing matches")).to_be_visible()
        path = self.apply(
            "live",
            {"id": "first", "prompt": f"echo early; {gate('one')}; echo late; {gate('two')}"},
            {
                "id": "each",
                "prompt": "echo member {{ item.number }}",
                "fanout": {"count": 3},
                "dependsOn": ["first"],
            },
            {"id": "last", "prompt": "test -e mended", "dependsOn": ["each"]},
        )
        expect(page.locator("a.row")).to_contain_text("Running")
        keys.press("j")
        keys.press("Enter")
        self.expect_status("first", "running")
        keys.press("g")
        keys.press("ArrowRight")
        expect(page.locator("[data-box=first]")).to_be_focused()
        keys.press("Enter")
        expect(page.locator(".panel pre")).to_have_text("early\n")

        self.store.stop_console()
        expect(page.get_by_role("alert")).to_contain_text("Reconnecting")
        self.store.write({"one": ""})
        self.store.start_console()
        expect(page.locator(".panel pre")).to_have_text("early\nlate\n")
        expect(page.get_by_role("alert")).to_have_count(0)
        keys.press("Escape")
        expect(page.locator("[data-box=first]")).to_be_focused()

        self.store.write({"two": ""})
        self.expect_run("Failed")
        self.expect_status("last", "failed")
        expect(self.card("each")).to_contain_text("3/3")
        self.store.write({"mended": ""})
        self.store.wait("pipeline/live")
        keys.press("r")
        self.confirm("Retry")
        self.expect_run("Completed")
        expect(self.card("last")).to_contain_text("attempt 2")

        keys.press("t")
        keys.press("Home")
        self.expect_status("last", "pending")
        expect(page).to_have_url(f"{self.store.origin}{path}?t=0")
        page.reload()
        expect(self.card("each")).to_contain_text("0/3")
        page.clock.install()
        keys.press("p")
        page.clock.fast_forward(20_000)
        self.expect_status("last", "completed")
        expect(page).to_have_url(f"{self.store.origin}{path}")

        keys.press("2")
        expect(page.locator(".path a")).to_have_text(
            [re.compile(name) for name in ("first", "each_", "last")]
        )
        page.get_by_label("Members of each").click()
        expect(page.locator(".lane")).to_have_count(6)
        page.go_back()
        self.card("each").click()
        self.click("each_1", within=".panel")
        expect(page.locator(".panel pre")).to_have_text(re.compile("member 2"))

    def test_a_run_is_stopped_and_started_afresh(self) -> None:
        self.open(self.apply("endless", {"id": "work", "prompt": gate("never")}))
        self.expect_status("work", "running")
        self.click("Stop")
        self.confirm("Stop now")
        self.expect_run("Cancelled")

        self.store.wait("pipeline/endless")
        self.click("Rerun")
        self.confirm("Rerun")
        expect(self.page.locator(".about")).to_contain_text("Run 2")
        self.expect_status("work", "running")
        self.card("work").click()
        self.click("Stop node")
        self.confirm("Stop")
        self.expect_status("work", "cancelled")
        self.click("History")
        self.click("Run 1", within=".table")
        expect(self.page.locator(".about")).to_contain_text("Run 1")
        self.expect_run("Cancelled")
        expect(self.page.get_by_role("button", name="Retry")).to_have_count(0)

    def test_gates_are_answered_and_a_called_pipeline_is_framed(self) -> None:
        called = {"template": True, "nodes": [{"id": "push", "agent": "shell", "prompt": "echo pushed"}]}
        self.store.apply(resource("Pipeline", "roll-out", called))
        ship = {"id": "ship", "agent": "pipeline", "pipeline": {"name": "roll-out"}, "dependsOn": ["ask"]}
        self.open(self.apply("gated", {"id": "ask", "agent": "approval", "prompt": "Ship it?"}, {**ship}))
        self.expect_status("ask", "waiting")
        self.page.keyboard.press("a")
        expect(self.page.get_by_role("dialog")).to_contain_text("Ship it?")
        self.confirm("Reject")
        self.expect_run("Failed")

        self.store.wait("pipeline/gated")
        self.click("Retry")
        self.confirm("Retry")
        self.click("Review")
        self.page.get_by_label("Comment").fill("Go ahead")
        self.confirm("Approve")
        self.expect_run("Completed")
        expect(self.card("ask")).to_contain_text("Go ahead")
        expect(self.page.locator(".frame")).to_contain_text("ship#1")
        expect(self.card("ship#1.push")).to_contain_text("pushed")

    def test_a_called_pipeline_asks_once_lists_its_members_and_tolerates_a_failure(self) -> None:
        nodes = [
            {"id": "ask", "agent": "approval", "prompt": "Go on?"},
            {"id": "none", "prompt": "true", "fanout": {"items": "[]"}, "dependsOn": ["ask"]},
            {"id": "flaky", "prompt": "false", "dependsOn": ["ask"]},
            {"id": "anyway", "prompt": "true", "dependsOn": ["flaky"], "minCompleted": 0},
        ]
        spec = {"template": True, "nodeDefaults": {"agent": "shell"}, "nodes": nodes}
        self.store.apply(resource("Pipeline", "lenient", spec))
        self.open(self.apply("caller", {"id": "call", "agent": "pipeline", "pipeline": {"name": "lenient"}}))
        self.expect_run("Waiting")
        expect(self.page.locator(".run-head .banner")).to_have_count(1)
        expect(self.card("call#1.none")).to_contain_text("Not listed yet")
        self.page.keyboard.press("a")
        self.confirm("Approve")
        self.expect_run("Completed")
        self.expect_status("call#1", "completed")
        expect(self.card("call#1.none")).to_contain_text("No members")

    def test_a_long_log_opens_at_its_tail_and_pages_back(self) -> None:
        path = self.apply("long", {"id": "count", "prompt": "seq 300000"})
        self.store.wait("pipeline/long")
        self.open(f"{path}?node=count&pane=logs")
        pieces = self.page.locator(".panel pre")
        expect(pieces).to_have_text(re.compile(r"\n300000\n$"))
        self.assertLess(len(pieces.inner_text()), 100_000)
        self.click("Show earlier")
        expect(pieces).to_have_count(2)
        numbers = [int(line) for line in "".join(pieces.all_text_contents()).split()[1:]]
        self.assertEqual(numbers, list(range(numbers[0], 300_001)))
        self.click("Go to the start")
        expect(pieces.first).to_have_text(re.compile(r"^1\n2\n"))

    def test_a_definition_is_validated_and_saved_after_signing_in(self) -> None:
        page = self.page
        self.expected_refusals |= {401, 403, 404}
        page.goto(f"{self.store.origin}/pipelines/default/hello#token=a-token-that-is-not-the-right-one")
        page.get_by_label("Address or token").fill(self.store.address("/"))
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Not found")

        page.route("**/objects/stream?*", lambda it: it.fulfill(status=403, json={"error": "no"}), times=1)
        self.click("Definitions", within=".sidebar")
        expect(page.get_by_role("alert")).to_contain_text("You may not see this")
        self.click("New definition")
        text = page.get_by_role("textbox", name="Definition")
        starter = text.input_value()
        text.fill(starter + "      dependsOn: [absent]\n")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".notes")).to_contain_text("absent")
        text.fill(starter.replace("echo hello", "echo saved"))
        page.keyboard.press("Control+s")
        self.confirm("Apply")
        expect(self.card("greet")).to_contain_text("saved")
        self.click("Definition")
        expect(text).to_have_value(re.compile("echo saved"))
