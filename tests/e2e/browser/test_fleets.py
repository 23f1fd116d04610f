"""An Agentiflow's pages."""

import re
from threading import Event

import showcase
from browser import resource
from console_case import ConsoleCase
from playwright.sync_api import expect
from showcase import JOIN, dispatch, send
from stand_in import Parts, Turn, stand_in

HOSTILE = (
    "<img src=http://127.0.0.1:9/a onerror=\"document.title='owned'\">"
    "<script>document.title='owned'</script> "
    "[link](javascript:document.title='owned') ![picture](http://127.0.0.1:9/b) **bold**"
)


class Fleets(ConsoleCase):
    def start(self, name: str, parts: Parts) -> str:
        """Runs two rounds of a lead and its units, and gives the path."""
        model = self.enterContext(stand_in(parts))
        spec = {
            "description": HOSTILE,
            "goals": [{"id": "two", "objective": HOSTILE, "target": {"findings": {}, "countGte": 2}}],
            "scope": {"authorized": True},
            "budget": {"rounds": 2},
            "agents": [{"name": "lead", "prompt": "You lead."}, {"name": "unit", "prompt": "You work."}],
            "agentDefaults": {"model": "stand-in", "provider": model.provider},
        }
        self.store.write({**showcase.FILES, "proof.html": HOSTILE})
        self.store.apply(resource("Agentiflow", name, spec))
        self.store.wait(f"agentiflow/{name}")
        return f"/agentiflows/default/{name}"

    def test_a_fleet_is_watched_steered_and_replayed(self) -> None:
        page, last_round = self.page, Event()
        self.addCleanup(last_round.set)
        model = self.enterContext(stand_in(showcase.parts(last_round)))
        self.store.write(showcase.FILES)
        self.store.apply(showcase.review(model.provider))
        self.open("/agentiflows/default/ledger-review")
        self.expect_status("verifier#2", "running")
        expect(page.locator(".present")).to_have_text("Live")
        page.get_by_label("Fit").click()
        expect(self.card("round-1")).to_contain_text("with four findings")
        expect(page.locator(".frame")).to_contain_text("Written by lead in round 2")
        lefts = [
            self.card(id).evaluate("card => card.offsetLeft") for id in ("round-1", "reviewer#2", "tracer#1")
        ]
        self.assertEqual(lefts, sorted(set(lefts)))
        expect(page.locator(".reason")).to_have_text("Undelivered: no live participant")
        expect(page.locator(".note strong")).to_have_text(["Retracted", "Released", "Observation"])

        page.locator(".message-row", has_text="trusts memo").hover()
        expect(page.locator(".card.lit .name")).to_have_text(["reviewer#1", "reviewer#2"])
        expect(page.locator(".caption")).to_contain_text("Does any handler escape it first?")
        self.click("Directive", within=".drawer .segmented")
        expect(page.locator(".arc")).to_have_count(1)
        expect(page.locator(".arc .tip")).to_have_count(2)

        page.keyboard.press("4")
        page.get_by_role("textbox", name="Message").fill("Mind the exports.")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".message").last).to_contain_text("Mind the exports.")
        last_round.set()
        self.expect_run("Completed")
        expect(page.locator(".goal strong")).to_have_text(["1/1", "3/3"])

        self.click("Findings")
        self.click("unescaped", within=".table")
        expect(page.locator(".panel")).to_contain_text("returns every user's entries")
        self.click("Assets")
        expect(page.locator(".tile.covered")).to_have_count(9)
        expect(page.locator(".tile.uncovered", has_text="seed.py")).to_be_visible()
        self.click("Transcript", within=".tabs")
        expect(page.locator(".said")).to_have_text("Three findings are confirmed, and one is disputed.")
        self.click("Events")
        expect(page.locator("a.row").first).to_contain_text("Run ended")
        self.click("Spend")
        expect(page.locator(".breakdown").last.locator("tbody th")).to_have_text(
            [showcase.LARGE, showcase.SMALL]
        )

        self.click("Flow", within=".tabs")
        for name in "Round 2", "Round 1":
            page.get_by_label("Previous round").click()
            expect(page.locator(".navigator")).to_contain_text(name)
        expect(page.locator(".card .name")).to_have_text(["Round 1", "reviewer#1", "reviewer#2", "tracer#1"])
        expect(page.locator(".note strong")).to_have_text(["Directive", "Released"])

    def test_a_dense_fleet_folds_and_every_message_can_be_reached(self) -> None:
        page = self.page
        lead: list[Turn] = [[dispatch("unit", "Go.")] * 13, [JOIN], "One round."]
        self.open(
            self.start("dense", {"You lead.": lead * 2, "You work.": [[send("operator", "Here.")] * 5]})
        )
        page.get_by_label("Fit").click()
        expect(page.locator(".card.folded .name")).to_have_text(["13 children", "+7 more"])
        expect(page.locator(".drawer .pager")).to_contain_text("100 of 130")
        expect(page.locator(".arc")).to_have_count(0)
        self.card("unit#14").hover()
        expect(page.locator(".arc")).to_have_count(5)
        self.click("Older", within=".drawer")
        expect(page.locator(".drawer .pager")).to_contain_text("30 of 130")
        self.click("13 children")
        self.expect_status("unit#1", "completed")
        expect(page).to_have_url(re.compile("open=round-1"))

    def test_what_agents_write_stays_text(self) -> None:
        page = self.page
        finding = showcase.report(
            "db/search.py", "high", 79, HOSTILE, HOSTILE, artifacts=[{"path": "proof.html"}]
        )
        work = [finding, send("lead", HOSTILE), ("board_post", {"kind": "note", "body": HOSTILE})]
        parts: Parts = {
            "You lead.": [[dispatch("unit", HOSTILE), JOIN], HOSTILE, HOSTILE],
            "You work.": [work, HOSTILE],
        }
        self.open(self.start("hostile", parts))

        def expect_text(where: str) -> None:
            expect(page.locator(where).first).to_contain_text("<img src=")
            expect(page.locator("main :is(img, script, iframe, [href^=javascript])")).to_have_count(0)

        for where in ".objective", ".decision", ".result", ".note .body", ".message-row":
            expect_text(where)
        self.card("unit#1").click()
        expect_text(".panel .markdown")
        for tab, where in ("Messages", ".message"), ("Transcript", ".said .markdown"), ("Findings", "a.row"):
            self.click(tab, within=".tabs")
            expect_text(where)
        page.locator("a.row").click()
        self.click("Show", within=".panel")
        expect_text(".entries pre")
        with page.expect_download() as saved:
            page.get_by_label("Download proof.html").click()
        self.assertEqual(saved.value.path().read_text(), HOSTILE)
        expect(page).to_have_title("hostile · agentflow")
