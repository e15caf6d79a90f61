"""Each slow line says why it is slow, and a sound line is not blamed.

The programs carry their own verdicts. After `# is CAUSE`, that must be the line's largest cause; after `has`, it must
have a tenth of the line's time; and after `not`, under a fifth.
"""

import json
import re
import sys
import sysconfig

import pytest
from harness import ROOT, Workspace, require

PROGRAMS = ROOT / "tests/programs/causes"
VERDICT = re.compile(r"(?:# |, )(is|has|not) ([a-z_]+)")


def copy_programs(work):
    for path in PROGRAMS.glob("*.*"):
        work.write(path.name, path.read_text())


def rows(recording, by, *options):
    return json.loads(recording.report("--json", "--by", by, *options))["rows"]


def judge(recording, name):
    found = {
        row["line"]: row for row in rows(recording, "line", "--fold-libraries") if (row["file"] or "").endswith(name)
    }
    verdicts = [
        (number, *verdict)
        for number, line in enumerate((PROGRAMS / name).read_text().split("\n"), 1)
        for verdict in VERDICT.findall(line)
    ]
    assert verdicts
    for number, word, cause in verdicts:
        causes, whole = found[number]["causes_ns"], found[number]["self"]["ns"]
        assert sum(causes.values()) <= whole
        share = causes.get(cause, 0) / whole
        holds = {"is": max(causes, key=causes.get, default=None) == cause, "has": share > 0.1, "not": share < 0.2}
        assert holds[word], f"{name}:{number} {word} {cause}, but has {causes} of {whole}"


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    pytest.importorskip("numba")
    work = Workspace(tmp_path_factory.mktemp("arrays"))
    copy_programs(work)
    return work.record(sys.executable, "arrays.py", options=["--rate", "1000"], env={"OPENBLAS_NUM_THREADS": "1"})


def test_plain_python(work, python):
    copy_programs(work)
    recording = work.record(python, "plain.py", options=["--rate", "1000"])
    judge(recording, "plain.py")
    names = {row["name"] for row in rows(recording, "operation")}
    assert {"list.__contains__", "tuple.index", "list.pop", "sorted", "re.search", "import", "[own code]"} <= names


def test_numpy_and_numba(arrays):
    judge(arrays, "arrays.py")
    counting = rows(arrays, "line", "--focus", "choose", "--ignore", "[jit compile]")
    assert sum(row["causes_ns"].get("reference_counting", 0) for row in counting) > 0.03e9


def test_operations_have_the_names_that_were_written(arrays):
    found = {row["name"]: row for row in rows(arrays, "operation")}
    for name in "np.add", "np.mean", "np.sqrt", "np.cumsum", "np.copyto", "np.array", "ndarray.sum":
        assert found[name]["library"] == "numpy" and found[name]["self"]["ns"] > 0.03e9, name
    assert sum(row["self"]["share"] for row in found.values()) == pytest.approx(1)
    assert "call overhead" in arrays.report("--by", "operation")


def test_the_summary_and_annotate_say_why(arrays):
    assert "cache=True" in arrays.stderr and "rebuild" not in arrays.stderr
    assert re.search(
        r"np\.add\(tiny, tiny\).*call overhead \d+%", arrays.workspace.coresample("annotate", arrays.path).stdout
    )
    summary = arrays.report("--summary", "--focus", "squares", "--ignore", "[jit compile]")
    assert re.search(r"of scalar math in arrays\.py:20\b", summary) and "fastmath=True" in summary, summary
    assert "What would help" not in arrays.report("--summary", "--focus", "fast_squares", "--ignore", "[jit compile]")


def test_cython(work, python):
    pytest.importorskip("Cython")
    copy_programs(work)
    work.run(python, "-m", "cython", "-3", "loops.pyx")
    include = sysconfig.get_paths()["include"]
    work.run(require("gcc"), "-O1", "-g", "-shared", "-fPIC", f"-I{include}", "loops.c", "-o", "loops.so")
    main = """
        import loops, numpy as np
        from pace import rounds
        grid, order, values = np.ones((9, 9, 9), "l"), np.arange(100_000) % 2 + 3, [0.5] * 10_000
        for _ in rounds(0.2): loops.untyped(values)
        for _ in rounds(0.3): loops.checked(grid, order)
        for _ in rounds(0.2): loops.unchecked(grid, order)
    """
    recording = work.record(python, work.write("main.py", main), options=["--rate", "1000"])
    judge(recording, "loops.pyx")
    assert "Give the variables C types" in recording.report("--summary", "--focus", "untyped")


def test_spinning(work):
    source = """
        #include <omp.h>
        #include <time.h>
        static void work(long clocks) {
            for (long end = clock() + clocks; clock() < end;)
                for (volatile int turn = 0; turn < 100000; turn++);  // @work
        }
        int main(void) {
            #pragma omp parallel num_threads(2)
            if (omp_get_thread_num() == 0) work(CLOCKS_PER_SEC / 2);
        }
    """
    program = work.compile("uneven.c", source, "-fopenmp", output="uneven")
    recording = work.record(program, env={"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite"})
    found = rows(recording, "line", "--fold-libraries")
    assert sum(row["causes_ns"].get("spinning", 0) for row in found) > 0.02e9
    (working,) = (row for row in found if row["line"] == work.markers["work"][1] and row["file"].endswith("uneven.c"))
    assert "spinning" not in working["causes_ns"]


def test_a_diff_by_line_follows_lines_that_moved(work, python):
    old = """
        from pace import rounds
        def steady():
            for _ in rounds(0.2): sorted(range(20000))
        def growing():
            for _ in rounds(SECONDS): sum(range(20000))
        steady(), growing()
    """
    copy_programs(work)
    before = work.record(python, work.write("main.py", old.replace("SECONDS", "0.1")))
    after = work.record(python, work.write("main.py", "        #\n" * 5 + old.replace("SECONDS", "0.6").lstrip("\n")))
    text = work.coresample("diff", before.path, after.path).stdout
    assert re.search(r"Your functions.*\n.*\n.* growing +main\.py:9\n", text), text
    found = json.loads(work.coresample("diff", before.path, after.path, "--by", "line", "--json").stdout)["own_rows"]
    assert (found[0]["old_line"], found[0]["new_line"], found[0]["self"]["significant"]) == (5, 10, True)
    assert (3, 8) in [(row["old_line"], row["new_line"]) for row in found]
