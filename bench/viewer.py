"""How fast the viewer opens and answers with a long recording.

    cargo build --release && python bench/viewer.py [--samples N]

It needs Playwright and chromium. The recording is synthetic: four threads that walk a tree of 5,000 functions.
"""

from __future__ import annotations

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from exports.sketch import ROOT, Function, Sketch

STEPS = 40
LAYERS = ["Python"] * 5 + ["Native"] * 3 + ["Cython", "Numba"]
AFTER_PAINT = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
# From each input event to the end of the frame that answers it.
WATCH_INPUT = f"""
    window.delays = [];
    for (const type of ["pointermove", "click", "dblclick", "input", "keydown", "scroll"])
        addEventListener(type, () => {{
            const start = performance.now();
            {AFTER_PAINT}.then(end => delays.push(end - start));
        }}, true);
"""


def long_recording(samples: int, leaves: int) -> Sketch:
    chance = random.Random(1)
    sketch = Sketch(thread_names=[f"worker-{number}" for number in range(4)])
    paths = [f"/project/module_{number}.py" for number in range(100)]
    sketch.sources = dict.fromkeys(paths, b"value = compute(value, 'text', 42)  # a line of source\n" * 500)
    functions = [Function(f"function_{n}", LAYERS[n % 10], paths[n % 100], n // 100 * 10 + 1) for n in range(5000)]

    def random_stack() -> int:
        number, frames = 0, []
        for depth in range(chance.randint(15, 40)):
            # Paths part rarely near the root and often near the leaves, as they do in programs.
            branch = chance.randint(1, 3) if chance.random() < 0.01 * depth else 0
            frames.append(functions[number].at(functions[number].line + 1 + branch))
            number = (number * 31 + branch + 7) % len(functions)
        return sketch.stack(frames)

    stacks = [random_stack() for _ in range(leaves)]
    for index in range(samples):
        sketch.sample(stacks[int(leaves * chance.random() ** 3)], chance.randint(950_000, 1_050_000), index % 4)
    return sketch


def open_page(browser: Browser, path: Path) -> tuple[Page, float]:
    """The page, and the milliseconds from the start of navigation to its first full frame."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    return page, page.evaluate(AFTER_PAINT)


def cpu_ms(page: Page) -> float:
    """The CPU time of the page's process so far. Unlike a delay, it hardly grows on a busy machine."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    return 1000 * float(metrics["ProcessTime"])


def report(name: str, delays: list[float], cpu: float) -> None:
    print(f"{name:<24} median {statistics.median(delays):4.0f} ms, worst {max(delays):4.0f} ms, CPU {cpu:4.0f} ms")


def measure(page: Page, name: str, step: Callable[[int], object]) -> None:
    page.evaluate("delays.length = 0")
    before = cpu_ms(page)
    for number in range(STEPS):
        step(number)
        page.evaluate(AFTER_PAINT)
    report(name, page.evaluate("delays"), (cpu_ms(page) - before) / STEPS)


def measure_interactions(page: Page) -> None:
    page.evaluate(WATCH_INPUT)
    flame, brush = (page.locator(name).bounding_box() for name in ["#flame-canvas", "#brush"])
    assert flame is not None and brush is not None

    def in_flame(step: int) -> tuple[float, float]:
        return flame["x"] + flame["width"] * (step + 0.5) / STEPS, flame["y"] + 30 + step % 10 * 21

    measure(page, "hover", lambda step: page.mouse.move(*in_flame(step)))
    measure(page, "click a frame", lambda step: page.mouse.click(*in_flame(step)))
    measure(page, "zoom", lambda step: page.mouse.dblclick(*in_flame(step)))
    page.keyboard.press("Escape")
    measure(page, "top down or bottom up", lambda _: page.keyboard.press("b"))
    measure(page, "search", lambda step: page.fill("#search", f"function_{step}"))
    page.fill("#search", "")
    page.mouse.move(brush["x"] + 1, brush["y"] + 25)
    page.mouse.down()
    measure(page, "drag a range", lambda step: page.mouse.move(brush["x"] + brush["width"] * (step + 1) / STEPS, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--leaves", type=int, default=40_000, help="how many stacks the samples are drawn from")
    parser.add_argument("--binary", default=ROOT / "target/release/coresample")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        sketch = long_recording(options.samples, options.leaves)
        recording, path = sketch.write(Path(folder, "long.csprof")), Path(folder, "long.html")
        print(f"{options.samples:,} samples, {len(sketch.stacks):,} nodes in the call tree")
        start = time.perf_counter()
        subprocess.run([options.binary, "export", recording, "-o", path], check=True)
        print(f"export: {time.perf_counter() - start:.2f} s, {path.stat().st_size / 1e6:.1f} MB")

        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        delays, cpu = [], []
        for _ in range(5):
            page, delay = open_page(browser, path)
            delays.append(delay)
            cpu.append(cpu_ms(page))
            page.close()
        report("open", delays, statistics.median(cpu))
        page, _ = open_page(browser, path)
        for note in page.locator("#note-list li", has_text="thinned").all_text_contents():
            print(note)
        measure_interactions(page)


if __name__ == "__main__":
    main()
