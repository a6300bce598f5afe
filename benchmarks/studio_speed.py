"""Time the studio's map of 10,000 features in Chromium. Writes docs/speed.md."""

import argparse
import json
import re
import shutil
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

import mien
from benchmarks import pages
from mien.studio.pages import as_json, atlas_page

_FEATURES, _ROUNDS = 10_000, 9
_ACTIONS = {
    "Zoom": """box.querySelector(".nsewdrag").dispatchEvent(
        new WheelEvent("wheel", {deltaY: n % 2 ? 100 : -100, clientX: 400, clientY: 400, bubbles: true}))""",
    "Search": """search.value = ["sea", "the", "e"][n % 3]; search.dispatchEvent(new Event("input"))""",
    "Open a feature": """location.hash = `#/features/plain/${id}`;
        while (!panel.textContent.includes(`Feature ${id} `)) await new Promise((resume) =>
        setTimeout(resume))""",
}
# From the event until the frame that shows its effect has been drawn
_TIMED = """async ([n, id]) => {
    const [box, search, panel] = [".map", "[type=search]", "aside"].map((each) =>
    document.querySelector(each)); const started = performance.now();
    ACTION;
    await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    return performance.now() - started;
}"""


def _enlarge(view: dict[str, Any]) -> None:
    """Repeat the real features under new numbers, each a little way from its original."""
    chance, real = np.random.default_rng(0), len(view["ids"])
    picks = [number % real for number in range(_FEATURES)]
    view["ids"] = [*view["ids"], *range(10**6, 10**6 + _FEATURES)][:_FEATURES]
    for name in "roles", "captions", "words":
        view[name] = [view[name][pick] for pick in picks]
    for figure in view["maps"].values():
        (dots,) = figure["data"]
        dots |= {axis: chance.normal(np.take(dots[axis], picks), 0.1).tolist() for axis in "xy"}
        dots |= {"customdata": view["ids"], "text": view["roles"]}
        dots["marker"]["color"] = [dots["marker"]["color"][pick] for pick in picks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", help="one that was built with an SAE")
    html = atlas_page(mien.load_atlas(parser.parse_args().atlas))
    (embedded,) = re.findall(r'id="data"[^>]*>([^<]*)', html)
    data = json.loads(embedded)
    _enlarge(data["features"])
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (file := Path(folder, "atlas.html")).write_text(
            html.replace(embedded, as_json(data)), encoding="utf-8"
        )
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 760})
        page.goto(f"{file.as_uri()}#/features")
        page.wait_for_selector(".nsewdrag")
        times = []
        for action in _ACTIONS.values():
            rounds = []
            for case in enumerate(data["features"]["ids"][:_ROUNDS]):
                page.wait_for_timeout(700)
                rounds.append(page.evaluate(_TIMED.replace("ACTION", action), list(case)))
            times.append(f"{median(rounds):.0f} ms")
    pages.publish("speed.md", "studio bench", pages.table(list(_ACTIONS), [times]))


if __name__ == "__main__":
    main()
