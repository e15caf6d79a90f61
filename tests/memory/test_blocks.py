"""`profile(memory=True)`, in a process that `run` did not start."""

import pytest
from harness import ROOT, Recording, interpreter

from .metrics import ABOUT_SMALL_OBJECTS, MEMORY, SMALL_OBJECTS, megabytes

PACKAGE = {"PYTHONPATH": str(ROOT / "python")}


def saved(work, name):
    return Recording(work, work.folder / f"{name}.csprof", "", "")


@pytest.mark.parametrize("version", ["3.8", "3.12", "3.14t"])
def test_each_block_has_its_own_memory(work, version):
    program = f"""
        import coresample, threading
        before, made = bytearray(50_000_000), []
        def work():
            made.append(bytearray(30_000_000))  # @thread
        for name in "first", "second":
            with coresample.profile(memory=True) as profile:
                objects = {SMALL_OBJECTS}  # @objects
                thread = threading.Thread(target=work)
                thread.start(), thread.join()
                bytearray(70_000_000)  # @freed
            profile.save(name + ".csprof")
            del objects
        print(profile)
    """
    done = work.run(interpreter(version), work.write("main.py", program), env=PACKAGE)
    assert "Lines that held the peak" in done.stdout
    for name in "first", "second":
        peak, retained = (saved(work, name).stacks("--metric", metric) for metric in ("peak", "retained"))
        assert retained.under("*@objects").seconds == ABOUT_SMALL_OBJECTS
        assert retained.under("work@thread").seconds == pytest.approx(30, abs=1)
        assert (peak.under("*@freed").seconds, retained.under("*@freed").seconds) == (pytest.approx(70, abs=1), 0)
        assert retained.seconds - retained.under("*@objects").seconds < 34


def test_a_library_that_is_loaded_within_the_block_is_seen_and_then_let_go(work, python, allocator):
    library = """
        #include <stdlib.h>
        void *volatile blocks[2];
        void take(void) { blocks[0] = malloc(40000000); blocks[1] = malloc(20000000); free(blocks[1]); }
        void *address(void) { return malloc; }
    """
    work.compile("plugin.c", library, "-fno-builtin", "-Wl,-z,now,-z,relro")
    program = """
        import coresample, ctypes
        with coresample.profile(memory=True) as profile:
            plugin = ctypes.CDLL("./plugin.so")
            plugin.take()
        profile.save("block.csprof")
        plugin.address.restype = ctypes.c_void_p
        assert plugin.address() == ctypes.cast(ctypes.CDLL(None).malloc, ctypes.c_void_p).value
    """
    work.run(python, work.write("main.py", program), env=PACKAGE | allocator)
    found = [megabytes(saved(work, "block"), metric, "take") for metric in ("peak", "retained")]
    assert found == pytest.approx([60, 40], abs=1)


def test_under_run_a_block_needs_its_option(work, python):
    program = """
        import coresample
        before = bytearray(50_000_000)
        with coresample.profile(memory=True) as profile:
            block = bytearray(30_000_000)
        profile.save("block.csprof")
    """
    script = work.write("main.py", program)
    assert "memory=True is ignored" in work.record(python, script, env=PACKAGE).stderr
    assert "is ignored" not in work.record(python, script, options=MEMORY, env=PACKAGE).stderr
    assert megabytes(saved(work, "block"), "peak") == pytest.approx(30, abs=3)


def test_the_magic_takes_the_option(work, python):
    program = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext coresample")
        shell.run_cell("%%coresample --memory -o cell.csprof\\nblock = bytearray(30_000_000)").raise_error()
    """
    work.run(python, work.write("main.py", program), env=PACKAGE | {"IPYTHONDIR": str(work.folder)})
    assert megabytes(saved(work, "cell"), "retained") == pytest.approx(30, abs=3)
