"""Go code, whose call frame information is in `.debug_frame` and which runs on stacks of its own."""

import pytest
from harness import require

PROGRAM = """
package main

/*
static volatile double total;
__attribute__((noinline)) static void crunch(int n) { while (n--) total = 7 / (total + 1); }
*/
import "C"
import "runtime"

const steps = 30_000_000

var sink float64

type node struct{ next *node }

var nodes *node

func damp(x float64) float64 {
	return 7 / (7/(7/x) + 1) // @damp
}

//go:noinline
func integrate() {
	x := sink + 1
	for i := 0; i < steps; i++ {
		x = damp(x)
	}
	sink = x
}

//go:noinline
func direct() {
	integrate() // @direct
}

//go:noinline
func worker(done chan bool) {
	integrate() // @worker
	done <- true
}

//export Work
func Work() {
	direct() // @work
	done := make(chan bool)
	go worker(done)
	<-done
	C.crunch(steps)
	for i := 0; i < 300_000; i++ {
		nodes = &node{nodes}
	}
	for i := 0; i < 10; i++ {
		runtime.GC()
	}
}

func main() {
	Work() // @main
}
"""
CALLING = "import ctypes\ndef call():\n    ctypes.CDLL('./built').Work()  # @call\ncall()"
# Each of these loads the stack pointer, so that the word above its frame is no return address of its own.
SWITCHES = {"runtime.systemstack", "runtime.mcall", "runtime.morestack", "runtime.asmcgocall", "runtime.cgocallback"}
# What can stand under one before it has switched: its helper, or a signal frame, whose name needs libc's symbols.
BEFORE_SWITCH = ("gosave_systemstack_switch", "__restore_rt", "__kernel_rt_sigreturn", "libc.so.6+")


def build(work, *flags):
    work.write("main.go", PROGRAM)
    work.run(require("go"), "build", *flags, "-o", "built", "main.go", env={"GO111MODULE": "off", "CGO_ENABLED": "1"})
    return work.folder / "built"


def assert_goroutine_and_c_are_true(stacks):
    started = stacks.under("main.worker")
    # In a file that uses cgo, the compiler states a wrong line for a call that it has inlined.
    assert started.share("runtime.goexit", "main.worker@worker", ">main.integrate", ">main.damp@damp") > 0.5, started
    assert started.share("runtime.goexit", ">main.Work.func1", ">main.worker") == 1, started

    in_c = stacks.under("crunch")
    assert in_c.with_state("[stack switch]").share("runtime.asmcgocall", "crunch") == 1, in_c
    for stack, _ in stacks.rows:
        names = [frame.name for frame in stack]
        # The inner one of these never returns to the outer one's stack before it has switched back.
        for index, name in enumerate(names[:-1]):
            if name in SWITCHES - {"runtime.cgocallback"} and not names[index + 1].startswith(BEFORE_SWITCH):
                assert names[index - 1] == "[stack switch]" or names[-1].startswith("["), names
        assert names.count("runtime.goexit") <= 1, names


@pytest.mark.parametrize("debug_information", ["compressed", "in a debug file"])
def test_a_library_has_its_frames_under_the_python_line_that_called_it(work, python, debug_information):
    built = build(work, "-buildmode=c-shared")
    if debug_information == "in a debug file":
        work.run("objcopy", "--only-keep-debug", built, "built.debug")
        work.run("objcopy", "--strip-all", "--add-gnu-debuglink=built.debug", built)
    recording = work.record(python, work.write("main.py", CALLING))
    stacks = recording.stacks("--all-frames")

    called = stacks.under("main.direct").with_state("[stack switch]")
    chain = ["<module>", "call@call", "runtime.cgocallback", "main.Work@work", ">main.direct@direct", ">main.integrate"]
    assert called.under(*chain).share_of(stacks.under("main.direct")) > 0.99, stacks
    assert_goroutine_and_c_are_true(stacks)
    assert "Go switches stacks" in recording.stderr
    assert ".cfi" not in recording.stderr


def test_a_child_program_is_unwound_to_the_roots_of_its_goroutines(work, python):
    build(work)
    script = work.write("main.py", "import subprocess\nsubprocess.run(['./built'], check=True)")
    stacks = work.record(python, script).stacks("--all-frames")
    called = stacks.under("main.direct")
    assert (
        called.whole().under("runtime.goexit", ">runtime.main", "main.Work@work", ">main.direct").share_of(called) == 1
    )
    assert_goroutine_and_c_are_true(stacks)


def test_a_stripped_library_gets_advice_for_go(work, python):
    build(work, "-buildmode=c-shared", "-ldflags=-s -w")
    recording = work.record(python, work.write("main.py", CALLING))
    report = recording.report()
    assert "without -ldflags" in report
    assert not any(advice in report for advice in [".cfi", "with -g", "-fasynchronous"]), report
