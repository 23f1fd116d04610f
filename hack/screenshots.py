"""Makes the pictures in docs/images from real runs against a stand-in model.

hack/with-browser hack/screenshots.py
"""

import io
import threading

import showcase
from benchmark import ROOT
from browser import PATIENCE_MS, chromium, served_store
from PIL import Image
from playwright.sync_api import Page, expect
from stand_in import stand_in

IMAGES = ROOT / "docs/images"
FLEET, PIPELINE = "/agentiflows/default/ledger-review", "/pipelines/default/release-check"


def shoot(page: Page, name: str) -> None:
    """A palette makes the file a third of the size."""
    expect(page.locator(".loading, .placeholder")).to_have_count(0)
    picture = Image.open(io.BytesIO(page.screenshot(animations="disabled"))).convert("RGB")
    few = picture.quantize(256, Image.Quantize.MEDIANCUT, kmeans=1, dither=Image.Dither.NONE)
    few.save(IMAGES / f"{name}.png", optimize=True)


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    expect.set_options(timeout=PATIENCE_MS)
    last_round = threading.Event()
    with (
        stand_in(showcase.parts(last_round), pace=1) as model,
        served_store() as store,
        chromium() as browser,
    ):
        store.write(showcase.FILES)
        store.apply(showcase.release(model.provider, pace=1))
        store.wait("pipeline/release-check")
        store.apply(showcase.review(model.provider))
        page = browser.new_page(
            viewport={"width": 1440, "height": 960}, device_scale_factor=1.25, locale="en-GB"
        )

        page.goto(store.address(FLEET))
        expect(page.locator("[data-box='verifier#2']")).to_be_visible()
        store.local("send", "ledger-review", "Finish with the handlers; leave tools/ out.")
        expect(page.locator(".arc")).to_have_count(7)
        page.locator(".surface").evaluate("surface => surface.scrollTo(0, 0)")
        shoot(page, "flow")
        last_round.set()
        store.wait("agentiflow/ledger-review")

        page.set_viewport_size({"width": 1440, "height": 700})
        page.goto(store.address(f"{FLEET}/findings"))
        page.get_by_role("link", name="unescaped").click()
        expect(page.locator(".panel .markdown strong")).to_be_visible()
        shoot(page, "findings")

        page.emulate_media(color_scheme="dark")
        page.goto(store.address(f"{PIPELINE}?node=summary"))
        expect(page.locator(".panel table")).to_be_visible()
        shoot(page, "pipeline")


if __name__ == "__main__":
    main()
