"""The summary, report, filters, annotate and diff, on real recordings."""

import fcntl
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import sys
import termios
import zipfile

import pytest
from harness import Workspace
from harness.cpu import by_cpu

DIVIDE, ADD = by_cpu(x86_64=("divsd", "addsd"), aarch64=("fdiv", "fadd"))
KERNEL = """
    #include <vector>
    namespace physics {
    template <class Values> __attribute__((noinline)) double settle(Values &values, long steps) {
        double x = values[0];
        for (long step = 0; step < steps; step++)
            x = 1 + 1 / x;  // @divide
        return x;
    }
    }
    extern "C" double relax(long steps) {
        std::vector<double> values(4, 2.0);
        return physics::settle(values, steps) + 1;
    }
"""

# Each part runs for a set amount of its thread's CPU time, so that a busy machine does not change the shares.
PROGRAM = """
    import ctypes, sys, threading, time, zlib

    kernel = ctypes.CDLL("./kernel.so")
    kernel.relax  # The first lookup runs Python code, and `simulate` must call none.

    def repeat(seconds, work):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            work()

    def simulate():
        kernel.relax(1_000_000)  # @relax

    def count(depth=20):
        if depth:
            return count(depth - 1)
        for _ in range(100_000): pass  # @count

    def pack(data=bytes(range(256)) * 4000):
        zlib.compress(data)  # @pack

    repeat(float(sys.argv[1]), simulate)
    repeat(0.5, count)
    worker = threading.Thread(target=repeat, args=(0.5, pack))
    worker.start()
    worker.join()
    print(worker.native_id)
"""

SPIN = "import time\nend = time.thread_time() + 0.15\nwhile time.thread_time() < end: sum(range(9999))"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("reports"))
    work.compile("kernel.cpp", KERNEL)
    work.write("app.py", PROGRAM)
    return work.record(sys.executable, "app.py", 1.0)


def document(recording, *options):
    return json.loads(recording.report("--json", *options))


def seconds(recording, *options, kind="total"):
    """By function name."""
    return {row["function"]["name"]: row[kind]["ns"] / 1e9 for row in document(recording, *options)["rows"]}


def line_with(text, *parts):
    found = [line for line in text.splitlines() if all(part in line for part in parts)]
    assert found, f"no line has {parts}:\n{text}"
    return found[0]


def first_percentage(line):
    return float(re.search(r"([\d.]+)%", line)[1])


def test_the_summary_names_the_hot_lines_of_both_languages(recording):
    summary, markers = recording.stderr, recording.workspace.markers
    python = line_with(summary, "{}:{}".format(*markers["relax"]), "kernel.relax(1_000_000)", "scalar math")
    native = line_with(summary, "{}:{}".format(*markers["divide"]), "x = 1 + 1 / x;")
    path = line_with(summary, "simulate > relax > physics::settle<std::vector<double>>")
    assert all(35 < first_percentage(line) < 60 for line in (python, native, path))
    line_with(summary, "engine at", "samples", "unwound to the root", "named", "with lines")
    assert recording.report("--summary") in summary


@pytest.mark.parametrize("by", ["function", "line", "module", "layer", "thread", "process"])
def test_every_table_agrees_with_the_folded_stacks(recording, by):
    report = document(recording, "--by", by)
    assert sum(row["self"]["ns"] for row in report["rows"]) == report["total_ns"]
    assert report["total_ns"] / 1e9 == pytest.approx(recording.stacks().seconds, abs=1e-5)
    assert all(row["self"]["ns"] <= row["total"]["ns"] <= report["total_ns"] for row in report["rows"])
    assert "±" in recording.report("--by", by)


def test_recursion_counts_once_in_every_shape(recording):
    expected = recording.stacks().under("count").seconds
    assert expected == pytest.approx(0.5, rel=0.25)
    for shape in [], ["--tree"], ["--callgraph"]:
        assert seconds(recording, *shape)["count"] == pytest.approx(expected, abs=1e-3)
    line_with(recording.report("--tree"), "count (recursive)")


def test_callers_are_shown_across_the_language_border(recording):
    names = re.findall(r"(settle|relax|simulate|repeat)\b", recording.report("--bottom-up"))
    assert names[:4] == ["settle", "relax", "simulate", "repeat"]
    assert re.search(
        r"from simulate .*\n.* relax .*\n.*calls physics::settle", recording.report("--callgraph", "--all")
    )


def test_full_names_are_there_on_request(recording):
    assert "std::allocator" not in recording.report()
    line_with(recording.report("--full-names"), "physics::settle", "std::allocator<double>", "long)")


def test_filters_choose_the_same_samples_for_reports_and_exports(recording):
    stacks = recording.stacks()
    for options, expected in [
        (["--focus", "simulate"], stacks.under("simulate")),
        (["--focus", "kernel.cpp"], stacks.under("*@=kernel.cpp")),
        (["--ignore", "count"], stacks.where(lambda stack: all(frame.name != "count" for frame in stack))),
        (["--process", "app.py", "--executable", "python*"], stacks),
    ]:
        assert document(recording, *options)["total_ns"] / 1e9 == pytest.approx(expected.seconds, abs=1e-3)
        assert recording.stacks(*options).seconds == pytest.approx(expected.seconds, abs=1e-3)


def test_a_thread_and_a_span_of_time_can_be_chosen(recording):
    worker = seconds(recording, "--thread", recording.stdout.strip())
    assert "pack" in worker and "simulate" not in worker
    # The first second of CPU time cannot end before the first second of the run.
    early, late = (document(recording, option, "900ms") for option in ("--to", "--from"))
    assert early["total_ns"] + late["total_ns"] == document(recording)["total_ns"]
    assert "count" not in {row["function"]["name"] for row in early["rows"]}
    assert any("The filters keep" in note for note in late["notes"])


def test_hidden_frames_leave_their_time_to_their_callers(recording):
    total = seconds(recording)
    assert seconds(recording, "--python-only", kind="self")["simulate"] == total["simulate"]
    assert seconds(recording, "--hide", "kernel.so", kind="self")["simulate"] > 0.9 * total["simulate"]
    own = seconds(recording, "--fold-libraries", kind="self")
    assert own["pack"] == total["pack"] and own["simulate"] < 0.1 * total["simulate"]
    # The thread's start and end have no frame of the user's, so their stacks stay whole.
    without_users = seconds(recording, "--ignore", "repeat").get("Thread.run")
    assert seconds(recording, "--fold-libraries").get("Thread.run") == without_users
    assert "Thread.run" in seconds(recording, "--focus", "repeat")
    assert "Thread.run" not in seconds(recording, "--focus", "repeat", "--fold-libraries")
    assert seconds(recording, "--all-frames").keys() > total.keys()


@pytest.mark.parametrize(
    "arguments, advice",
    [
        (["report", "--focus", "simul"], "'*part*'"),
        (["report", "--thread", "nobody"], "--by thread"),
        (["report", "--from", "1h"], "--from and --to"),
        (["report", "--from", "2", "--to", "1"], "later than --from"),
        (["report", "--from", "soon"], "200ms"),
        (["report", "app.py"], "not a coresample recording"),
        (["annotate", "--source", "other.py"], "--by line"),
    ],
)
def test_a_mistake_gets_advice(recording, arguments, advice):
    done = recording.workspace.coresample(*arguments, recording.path, status=2)
    assert advice in done.stderr and done.stdout == ""


def on_a_terminal(recording, columns, **settings):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    env = {"TERM": "xterm", "COLUMNS": "", "NO_COLOR": ""} | settings
    with recording.workspace.start(Workspace.tool, "report", recording.path, env=env, stdout=theirs):
        os.close(theirs)
        output = b""
        with pytest.raises(OSError):  # That is how a terminal ends.
            while True:
                output += os.read(ours, 65536)
    os.close(ours)
    return output.decode()


def test_a_terminal_gets_colour_and_its_width(recording):
    coloured, plain = on_a_terminal(recording, 70), on_a_terminal(recording, 70, NO_COLOR="1")
    assert coloured != plain == re.sub("\x1b\\[[0-9;]*m", "", coloured)
    assert 60 < max(map(len, plain.splitlines())) <= 70
    assert "\x1b" not in recording.report()


@pytest.mark.parametrize("command", [["report"], ["report", "--json", "--all-frames"], ["annotate", "--all"]])
def test_a_closed_pipe_is_no_error(recording, command):
    reading, writing = os.pipe()
    os.close(reading)
    options = {"capture_output": False, "stdout": writing, "stderr": subprocess.PIPE}
    assert recording.workspace.coresample(*command, recording.path, **options).stderr == ""
    os.close(writing)


def test_annotate_shows_lines_layers_and_instructions(recording, work):
    text = work.coresample("annotate", recording.path, "--asm").stdout
    assert 35 < first_percentage(line_with(text, "kernel.relax(1_000_000)", "native")) < 60
    line_with(text, "for _ in range(100_000)", "Python")
    instructions = text[text.index("in its instructions") :]
    assert instructions.index("x = 1 + 1 / x;") < instructions.index(DIVIDE)
    shares = [first_percentage(line) for line in instructions.splitlines() if re.search(f"%.*({DIVIDE}|{ADD})", line)]
    assert sum(shares) > 25


def test_the_annotated_tree_mirrors_the_sources(recording, work):
    sources = recording.workspace.folder
    for _ in "first", "again":
        work.coresample("annotate", recording.path, "--asm", "--output-dir", "out")
    mirror = work.folder / "out" / sources.relative_to("/")
    listing = (mirror / "app.py").read_text()
    assert all(line in listing for line in (sources / "app.py").read_text().splitlines())
    line_with((mirror / "kernel.cpp").read_text(), "%", "x = 1 + 1 / x;")
    assert DIVIDE in (mirror / "kernel.so.asm").read_text()


def test_the_annotated_tree_follows_no_link_and_replaces_no_source(recording, work):
    inside = recording.workspace.folder.relative_to("/")
    precious = work.write(f"full/{inside}/app.py", "mine")
    (work.folder / "elsewhere").mkdir()
    (work.folder / "linked").mkdir()
    (work.folder / "linked" / inside.parts[0]).symlink_to(work.folder / "elsewhere")
    for folder in "full", "linked":
        assert "empty folder" in work.coresample("annotate", recording.path, "--output-dir", folder, status=2).stderr
    assert precious.read_text() == "mine" and not list((work.folder / "elsewhere").iterdir())


def test_awkward_sources_show_correctly_or_say_why_not(work, python):
    folder = work.folder / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / "latin.py").write_bytes(f"# coding: latin-1\n{SPIN}  # café\n".replace("\n", "\r\n").encode("latin-1"))
    (folder / "marked.py").write_text(f"\ufeff{SPIN}\t# \x1b[2J</script>𝔵\n", encoding="utf-8")
    with zipfile.ZipFile(folder / "bundle.zip", "w") as bundle:
        bundle.writestr("zipped.py", f"{SPIN}  # from the archive\n")
    main = f"import sys\nsys.path.append(sys.path[0] + '/bundle.zip')\nimport latin, marked, zipped\nexec({SPIN!r})\n"
    (folder / "main.py").write_text(main)
    text = work.coresample("annotate", work.record(python, folder / "main.py").path).stdout
    line_with(text, "%", " 4 ", "# café")
    line_with(text, "%", " 3 ", "# \\x1b[2J</script>𝔵")
    assert "caf\\xe9/latin.py" in text and not set(text) & set("\x1b\r\t\ufeff")
    line_with(text, "%", " 3 ", "# from the archive")
    assert re.search(r"<string> .*\nNo source: \w", text)


def test_a_stripped_library_gets_its_cure(work, python):
    work.compile("kernel.cpp", KERNEL, "-s", "-fvisibility-inlines-hidden", "-fno-weak")
    program = "import ctypes; ctypes.CDLL('./kernel.so').relax(60_000_000)"
    line_with(work.record(python, "-c", program).stderr, "Note:", "% of the time", "kernel.so", "-g")


def test_a_short_run_says_how_long_to_run(work, python):
    line_with(work.record(python, "-c", SPIN).stderr, "Note: Only", "samples", "s of work")


def test_diff_finds_what_got_slower_although_lines_moved(recording, work, python):
    shutil.copy(recording.workspace.folder / "kernel.so", work.folder)
    work.write("renamed.py", "\n    # moved" * 30 + PROGRAM)
    old, new = recording.path, work.record(python, "renamed.py", 2.0).path

    report = json.loads(work.coresample("diff", old, new, "--json").stdout)
    rows = {row["function"]["name"]: row for row in report["rows"]}
    worst = report["rows"][0]
    assert worst["function"]["name"].startswith("physics::settle") and worst["self"]["significant"]
    assert worst["self"]["new_ns"] / worst["self"]["old_ns"] == pytest.approx(2, rel=0.25)
    assert rows["count"]["total"]["new_ns"] == pytest.approx(rows["count"]["total"]["old_ns"], rel=0.3)

    failed = work.coresample("diff", old, new, "--fail-above", 20, status=1)
    assert "Slower by" in failed.stdout and "physics::settle" in failed.stderr
    work.coresample("diff", old, new, "--fail-above", 100)
    assert "Faster by" in work.coresample("diff", new, old, "--fail-above", 20).stdout
    assert "No clear change" in work.coresample("diff", old, old, "--fail-above", 0).stdout
