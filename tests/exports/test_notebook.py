"""The magics, in a real Jupyter kernel and in IPython's terminal."""

import textwrap

import pytest
from harness import ROOT
from harness.workspace import TIMEOUT
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import expect

SPIN = "sum(n * n for n in range(3_000_000))"


def environment(work):
    homes = {name: str(work.folder / "home") for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    return {"PYTHONPATH": str(ROOT / "python")} | homes


@pytest.fixture
def execute(work):
    """Runs a cell, and returns its outputs by their kind."""
    manager, client = start_new_kernel(TIMEOUT, cwd=work.folder, env=work.environment(environment(work)))

    def execute(cell):
        outputs = {}

        def keep(message):
            outputs[message["msg_type"]] = message["content"]
            if message["content"].get("text", "").startswith("interrupt me"):
                manager.interrupt_kernel()

        cell = textwrap.dedent(cell).strip()
        client.execute_interactive(cell, output_hook=keep, timeout=TIMEOUT, stop_on_error=False)
        return outputs

    yield execute
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def assert_called(stacks, line, callee, its_line):
    """Stacks start at the cell's line."""
    calls = stacks.where(lambda stack: any(frame.name.endswith(callee) for frame in stack))
    placed = calls.where(lambda stack: stack[0].line == line and its_line in [frame.line for frame in stack[1:]])
    assert calls.share_of(stacks) > 0.05 and placed.share_of(calls) > 0.7, stacks


def test_a_kernel_shows_the_viewer_with_the_lines_of_cells_and_of_numba(work, execute, page):
    early = "import numba\n@numba.njit\ndef early(x):\n    while x > 1: x *= 0.9999999\n    return x\nearly(1.0)"
    assert "error" not in execute(early) | execute("%load_ext coresample")
    definition = """
        import math, numba
        @numba.njit
        def waves(count):
            total = 0.0
            for n in range(count):
                total += math.sin(n)
            return total
        waves(1)
    """
    assert "error" not in execute(definition)
    outputs = execute(f"%%coresample -o cell.csprof\nwaves(20_000_000)\ntotal = {SPIN}\ntotal > 0")
    assert outputs["execute_result"]["data"]["text/plain"] == "True"
    assert execute("total > 0")["execute_result"]["data"]["text/plain"] == "True"

    stacks = work.stacks("cell.csprof")
    assert_called(stacks, 2, "waves", 6)
    assert_called(stacks, 3, "<genexpr>", 3)

    shown = outputs["display_data"]["data"]
    assert "total += math.sin(n)" in shown["text/plain"]
    # The kernel has run three cells before, and defined the function in the third.
    assert "In[4]:2 " in shown["text/plain"] and "In[3]:6 " in shown["text/plain"]
    page.set_content(shown["text/html"])
    assert len(shown["text/html"]) < 1e6
    # The frame has no address to keep its state in, and still has a way back.
    frame = page.frame_locator("iframe")
    first = frame.locator("#chosen-line:not(:empty)").inner_text()
    frame.locator(".hot-row", has_text="math.sin").click()
    expect(frame.locator("#chosen-line")).to_contain_text("total += math.sin(n)")
    frame.get_by_role("button", name="Back").click()
    expect(frame.locator("#chosen-line")).to_have_text(first)

    summary = execute("%coresample early(1000.0)")["display_data"]["data"]["text/plain"]
    assert "early" in summary and "compiled after `%load_ext coresample`" in " ".join(summary.split())

    # A cell that is interrupted still gives its profile, and the kernel goes on.
    outputs = execute(f"%%coresample --name p\n{SPIN}\nprint('interrupt me', flush=True)\nwhile True: pass")
    assert outputs["error"]["ename"] == "KeyboardInterrupt"
    assert SPIN[:12] in outputs["display_data"]["data"]["text/plain"]
    assert SPIN in execute("print(p.annotate())")["stream"]["text"]
    assert "not recognized" in execute("%%coresample --fast\npass")["stream"]["text"]


def test_a_terminal_shows_the_summary(work, python):
    code = f"%load_ext coresample\n%coresample {SPIN}"
    done = work.run(python, "-m", "IPython", "-c", code, env=environment(work))
    assert "Hottest" in done.stdout and SPIN[:12] in done.stdout


def test_a_cell_may_await(work, execute, python):
    assert "error" not in execute("import asyncio\n%load_ext coresample")
    code = "first = await asyncio.sleep(1.5, 20)\nawait asyncio.sleep(0, first + 1)"
    cell = f"%%coresample --clock async -o cell.csprof\n{code}"
    assert execute(cell)["execute_result"]["data"]["text/plain"] == "21"
    waits = work.stacks("cell.csprof").with_state("[await]")
    assert waits.where(lambda stack: (stack[0].name, stack[0].line) == ("<module>", 2)).seconds > 0.15, waits
    outputs = execute("%%coresample\nawait asyncio.sleep(0)\n1 / 0")
    assert outputs["error"]["ename"] == "ZeroDivisionError" and "display_data" in outputs

    code = f"%coresample print(await __import__('asyncio').sleep(0, 6 * 7), {SPIN})"
    done = work.run(python, "-m", "IPython", "--ext", "coresample", "-c", code, env=environment(work))
    assert done.stdout.count("42 ") and "Hottest" in done.stdout
