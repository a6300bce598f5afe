"""The manual names everything that the package exports, and its links lead somewhere."""

import re
from pathlib import Path

import mien

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose_of(page):
    """Without its fenced code, where a comment would pass for a heading."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them, which numbers a repeated heading from its second use."""
    headings = re.findall(r"(?m)^#{1,6} +(.+?) *$", prose_of(page))
    slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*slugs, *(f"{slug}-{repeat}" for slug in slugs for repeat in range(1, slugs.count(slug)))}


def relative_links_of(page):
    links = re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [link for link in links if not re.match(r"[a-z]+:", link)]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_the_api_reference_has_every_public_name():
    documented = re.findall(r"\bmien\.(\w+)", prose_of(ROOT / "docs" / "api.md"))
    assert [name for name in dir(mien) if name not in documented] == []


def test_every_relative_link_leads_to_a_file_and_its_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in PAGES
        for link in relative_links_of(page)
        if not leads_somewhere(page, link)
    ]
    assert broken == []
