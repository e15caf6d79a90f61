from harness import interpreter


def test_it_says_what_works(work, python, perf_events):
    said = work.coresample("doctor", python).stdout
    assert "ok       Perf events are allowed" in said and "ok       Its Python frames" in said


def test_it_names_a_denial_and_its_cure(work):
    python = interpreter(origin="system")
    said = work.run(*work.confined(seccomp=True), work.tool, "doctor", python).stdout
    assert "limited  Sampling is held to the kernel's" in said and "--cap-add PERFMON" in said
    assert "ok       Its Python frames" in said


def test_what_is_no_interpreter_is_told_apart(work):
    assert "broken   a trial run failed: cannot find" in work.coresample("doctor", "no-such-python", status=1).stdout
    assert "not recognised as a Python interpreter" in work.coresample("doctor", "true").stdout
