"""Chromium walks every view, against a real server and with the network closed. Markup stays text."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from serving import MARKUP, serving

import mien
from benchmarks.browser import CHROMIUM, VIEWPORT, closed_browser
from mien import progress

LOG = "\n".join(
    json.dumps(
        {"id": MARKUP, "messages": [{"role": role, "content": f"{text} {MARKUP}"} for role, text in turns]}
    )
    for turns in [[("user", "Why?"), ("assistant", "The sea."), ("user", "Go on."), ("assistant", "An egg.")]]
    * 2
)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    with closed_browser() as opened:
        yield opened


@pytest.fixture
def page(browser, monkeypatch):
    monkeypatch.setattr(
        "mien.atlas.maps._lay_out", lambda rows: np.random.default_rng(0).normal(size=(len(rows), 2))
    )
    expect.set_options(timeout=30_000)
    page, faults = browser.new_page(viewport=VIEWPORT), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request",
        lambda sent: (
            sent.url.startswith(("http://127.0.0.1", "file:", "blob:", "data:")) or faults.append(sent)
        ),
    )
    yield page
    assert not faults
    assert page.evaluate("[window.hacked, document.querySelectorAll('main img').length]") == [None, 0]
    page.close()


def exported(page, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path.as_uri()


def test_the_playground(page, url, monkeypatch):
    monkeypatch.setattr(
        "mien.engine.template.ChatTemplate.decode", lambda _, tokens: MARKUP if len(tokens) else ""
    )
    page.route(
        "**/completions",
        lambda route: route.continue_(post_data={**route.request.post_data_json, "max_tokens": 1}),
    )
    page.goto(url)
    page.get_by_label("Strength of pirate").fill("0.5")
    page.get_by_role("switch").check()
    page.get_by_label("Message").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".log .meta")).to_contain_text("pirate 0.5 · cappedassistantness")
    expect(page.locator(".log .said")).to_have_text(MARKUP)
    expect(page.locator(".chart .point").first).to_be_attached()
    page.get_by_label("Message").fill("Why?")
    page.get_by_role("button", name="Compare strengths").click()
    expect(page.locator(".columns .meta")).to_contain_text(["pirate 0", "pirate 1", "pirate 2"])


def test_roles_and_features_served_and_exported(page, url, atlas, tmp_path):
    best = atlas.features.ranked[0]

    def walk(address):
        page.goto(f"{address}#/roles")
        page.get_by_label("Role", exact=True).select_option(MARKUP)
        expect(page.locator("aside h1")).to_have_text(MARKUP)
        for chart, drawn in (
            ("Components", ".annotation-text"),
            ("Similarity", ".hm"),
            ("Assistant axis", ".bars .point"),
        ):
            page.get_by_role("link", name=chart).click()
            expect(page.locator(f".chart {drawn}").first).to_be_attached()
        expect(page.locator(".ytick", has_text=MARKUP)).to_have_count(1)
        page.get_by_role("link", name="Features", exact=True).click()
        page.get_by_role("link", name="Question-centred").click()
        page.get_by_label("Search", exact=True).fill("LABEL <img")
        page.locator("aside").get_by_role("link", name=str(best), exact=True).click()
        expect(page.locator("aside h1")).to_have_text(f"label {MARKUP}")
        expect(page.locator("aside .listed li")).to_have_count(20)
        assert page.url.endswith(f"#/features/centred/{best}")

    walk(url)
    file = exported(page, tmp_path)
    page.get_by_role("button", name="Try it in the playground").click()
    expect(page.get_by_role("heading", name=f"Feature {best}")).to_be_visible()
    walk(file)


def test_the_map_follows_the_pointer_and_the_keys(page, url, http):
    page.goto(f"{url}#/features")
    canvas, tip = page.locator(".map canvas"), page.locator(".map .tip")
    box, view = canvas.bounding_box(), http.get("/studio/features").json()
    (x, y), feature = view["maps"]["plain"]["places"][0], view["ids"][0]
    spot = box["x"] + 40 + x * (box["width"] - 80), box["y"] + 40 + (1 - y) * (box["height"] - 80)

    def finds_it_at(x, y):
        page.mouse.move(x, y)
        expect(tip).to_be_visible()
        expect(tip).to_have_text(f"feature {feature}: {view['roles'][0]}")

    finds_it_at(*spot)
    page.mouse.wheel(0, -600)
    expect(tip).to_be_hidden()
    finds_it_at(spot[0] + 1, spot[1])
    page.mouse.down()
    page.mouse.move(spot[0] + 25, spot[1] + 25)
    page.mouse.up()
    finds_it_at(spot[0] + 24, spot[1] + 25)
    assert page.url.endswith("#/features")
    canvas.press("0")
    page.mouse.click(*spot)
    expect(page.locator("aside")).to_contain_text(f"Feature {feature} ·")


def test_drift_served_and_exported(page, url, tmp_path):
    def walk():
        expect(page.locator(".said").first).to_have_text(f"The sea. {MARKUP}")
        expect(page.locator("aside .listed li")).to_have_count(8)
        expect(page.locator(".problem")).to_contain_text("line 3")
        page.locator("button.row").nth(1).click()
        expect(page.locator("button.row").nth(1)).to_have_attribute("aria-current", "true")

    (tmp_path / "log.jsonl").write_text(LOG + "\n{broken")
    page.goto(f"{url}#/drift")
    page.get_by_label("Transcript or log").set_input_files(tmp_path / "log.jsonl")
    walk()
    page.goto(exported(page, tmp_path))
    walk()


def test_empty_views_say_how_to_fill_them_and_a_dial_can_be_fitted(page, alone, pirate, monkeypatch):
    def fit(_model, persona, force):
        with progress.stage("Calibrating", 2):
            progress.advance(1)
        return replace(pirate, record=pirate.record.model_copy(update={"persona": persona}))

    monkeypatch.setattr("mien.server.fitting.fit_dial", fit)
    with serving(mien.make_app(alone)) as url:
        for view, advice in ("roles", "atlas build"), ("features", "sae train"), ("drift", "--atlas"):
            page.goto(f"{url}#/{view}")
            expect(page.locator(".empty")).to_contain_text(advice)
        page.get_by_role("link", name="Playground").click()
        page.get_by_label("Persona").fill(MARKUP)
        page.get_by_label("Name").fill("cowboy")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Strength of cowboy")).to_be_visible()
        expect(page.locator(".persona")).to_have_text(MARKUP)
