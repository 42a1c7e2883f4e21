import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import refcvar
from tools.pictures import pictures, run_blocks

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))], ids=lambda p: p.name
)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@PAGES
def test_every_python_block_runs_and_draws_the_pictures_that_its_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    run_blocks(page)
    plt.close("all")
    assert [name for name in pictures(page) if not (tmp_path / name).exists()] == []


@PAGES
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_index_leads_to_every_page():
    index = (DOCS / "index.md").read_text(encoding="utf-8")
    assert {page.name for page in DOCS.glob("*.md") if f"({page.name})" not in index} == {"index.md"}


def test_the_citation_has_the_version():
    assert f"\nversion: {refcvar.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
