"""Links within the docs resolve, the README lists every page, and the source names only pages that exist."""

import re
from pathlib import Path

import pytest

from programs import ROOT

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
SOURCE_FOLDERS = (".github", "cmake", "compiler", "models", "recipes", "runtime", "tests", "tools")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert MANUAL and set(MANUAL) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_source_names_pages_that_exist():
    mentions = {
        (file.relative_to(ROOT), Path(name.decode()))
        for folder in SOURCE_FOLDERS
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and not {"node_modules", "__pycache__"} & set(file.parts)
        for name in re.findall(rb"(?<![\w/])docs/[\w/-]+\.md", file.read_bytes())
    }
    assert mentions and not [(file, page) for file, page in mentions if not (ROOT / page).exists()]
