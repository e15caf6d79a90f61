"""Every link leads somewhere, and every page can be reached."""

import re

import pytest

from .pages import PAGES, Page


def links(page):
    """Each as the file that it leads to, and the heading in it, if any."""
    without_code = re.sub(r"`[^`]*`", "", page.prose)
    targets = (target.partition("#") for target in re.findall(r"\]\(([^)]+)\)", without_code) if "://" not in target)
    return [((page.path.parent / name).resolve() if name else page.path, heading) for name, _, heading in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.prose, re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_resolve(page):
    for path, heading in links(page):
        assert path.exists(), f"{page} links to {path}"
        assert not heading or heading in anchors(Page(path)), f"{page} links to {path.name}#{heading}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {page.path for page in others} - {path for path, _ in links(readme)} == set()
