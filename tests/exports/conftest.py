from functools import cache

import pytest
from harness import Workspace, require

from . import scenes
from .tools import output_of

SUFFIXES = {"flamegraph": "svg", "svg": "graph.svg", "speedscope": "speedscope.json", "firefox": "firefox.json"}


@pytest.fixture(scope="session")
def binary():
    assert Workspace.tool.exists(), "build the tool first: cargo build --release"
    return Workspace.tool


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """The folder in which the `mixed` scene ran, with its sources."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "main.py").write_bytes(scenes.MAIN_SOURCE)
    (folder / "kernel.c").write_bytes(scenes.KERNEL_SOURCE)
    return folder


@pytest.fixture(scope="session")
def recording(project):
    """The recording of a scene, by its name."""

    @cache
    def write(scene):
        sketch = scenes.mixed(str(project)) if scene == "mixed" else getattr(scenes, scene)()
        return sketch.write(project / f"{scene}.csprof")

    return write


@pytest.fixture(scope="session")
def exported(binary, recording):
    """A scene in a format."""

    @cache
    def export(scene, format):
        path = recording(scene).with_suffix(f".{SUFFIXES.get(format, format)}")
        output_of(binary, "export", recording(scene), "--format", format, "-o", path)
        return path

    return export


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = require("chromium")
    with playwright.sync_playwright() as driver:
        playwright.expect.set_options(timeout=30_000)
        # No name resolves, so the browser's own background traffic goes nowhere.
        yield driver.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture(scope="session")
def context(browser):
    return browser.new_context(viewport={"width": 1400, "height": 900}, offline=True)


@pytest.fixture
def page(context):
    """A tab in which an error, or a request for anything but a file, fails the test."""
    page = context.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    yield page
    hacked = page.evaluate("window.hacked")
    page.close()
    assert (problems, hacked) == ([], None)
