"""The pages that `make docs` has built. It runs these tests itself, as its last step."""

import json
import re
from urllib.parse import unquote

import pytest

from fixtures.pages import ROOT

SITE = ROOT / "_docs"
PAGES = sorted(SITE.rglob("*.html"))


def main_of(page):
    return page.read_text("utf-8").partition("<main")[2].partition("</main>")[0]


def test_nothing_is_loaded_from_outside():
    assert len(PAGES) > 100
    for page in PAGES:
        loaded = r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="(?:https?:)?//[^"]*'
        assert not re.findall(loaded, page.read_text("utf-8")), page
    for sheet in SITE.rglob("*.css"):
        assert not re.findall(r"(?:@import|url\()\s*[\"']?https?:", sheet.read_text("utf-8")), sheet


def test_every_image_has_alt_text():
    for page in PAGES:
        assert all(
            re.search(r'alt="[^"]{10}', tag) for tag in re.findall("<img .*?>", main_of(page))
        ), page


def test_every_link_leads_to_a_page_and_an_anchor():
    anchors = {page: set(re.findall(r'\bid="([^"]+)', page.read_text("utf-8"))) for page in PAGES}
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r'<a [^>]*href="(?!\w+:)([^"#]*)#?([^"]*)"', main_of(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and unquote(anchor) not in anchors.get(target, ())):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_no_guide_shows_a_missing_value():
    for page in SITE.glob("guides/*.html"):
        assert not re.findall(r">(?:NaN|nan|&lt;NA&gt;)</t[dh]>", main_of(page)), page


@pytest.mark.parametrize("page", sorted(SITE.glob("results/*.html")), ids=lambda page: page.stem)
def test_a_result_page_has_no_raw_name_or_nan(page):
    assert not re.findall(
        r">(?:NaN|None|nan|&lt;NA&gt;|\w*fixed_\w+|cross|in)</t[dh]>", main_of(page)
    )


def test_the_front_page_and_the_readme_lead_to_the_others():
    links = re.findall(r'href="([^"#]+)', main_of(SITE / "index.html"))
    assert sum("aclanthology.org" in link for link in links) == 2
    own = [link for link in links if "//" not in link]
    assert len(own) > 10 and all((SITE / link).exists() for link in own)
    own = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    assert len(own) > 10 and all((ROOT / link).exists() for link in own)


def test_the_search_has_the_methods_and_no_empty_template():
    entries = json.loads((SITE / "search.json").read_text("utf-8"))
    assert not any(entry["href"].startswith("experiments/") for entry in entries)
    assert "rank(a) - rank(b)" in next(SITE.rglob("quarto-search.js")).read_text("utf-8")
    for word in ("MDL", "INLP", "Reproduction", "own CSV"):
        assert any(word in entry["title"] for entry in entries), word
