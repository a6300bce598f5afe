"""Time the studio's map of 10,000 features in Chromium, against a real server. Writes docs/speed.md."""

from statistics import median

from benchmarks import pages
from benchmarks.browser import browser_page
from benchmarks.toy_server import serving_a_toy

_FEATURES, _ROUNDS, _LAYOUT_MILLISECONDS = 10_000, 9, 600_000
_ACTIONS = {
    "Zoom": """box.dispatchEvent(
        new WheelEvent("wheel", {deltaY: n % 2 ? 100 : -100, clientX: 400, clientY: 400, bubbles: true}))""",
    "Search": """search.value = ["sea", "the", "e"][n % 3]; search.dispatchEvent(new Event("input"))""",
    "Open a feature": """location.hash = `#/features/plain/${id}`;
        await new Promise((resume) => new MutationObserver(resume).observe(panel, {childList: true}))""",
}
# From the event until the frame that shows its effect has been drawn
_TIMED = """async ([n, id]) => {
    const [box, search, panel] = ["canvas", "[type=search]", "aside"].map((s) => document.querySelector(s));
    const started = performance.now();
    ACTION;
    await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    box.getContext("2d").getImageData(0, 0, 1, 1);  // It waits for the canvas to be painted.
    return performance.now() - started;
}"""


def measure(address: str) -> None:
    with browser_page() as page:
        page.goto(f"{address}/#/features")
        page.wait_for_selector(".map canvas", timeout=_LAYOUT_MILLISECONDS)
        ids, times = page.request.get(f"{address}/studio/features").json()["ids"], []
        for action in _ACTIONS.values():
            rounds = []
            for case in enumerate(ids[:_ROUNDS]):
                page.wait_for_timeout(500)
                rounds.append(page.evaluate(_TIMED.replace("ACTION", action), list(case)))
            times.append(f"{median(rounds):.0f} ms")
    pages.publish(
        "speed.md", "studio bench", pages.table(["Features", *_ACTIONS], [[f"{len(ids):,}", *times]])
    )


if __name__ == "__main__":
    with serving_a_toy(_FEATURES) as served:
        measure(served)
