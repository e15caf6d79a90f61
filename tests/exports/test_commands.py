"""What `export` and `view` do with files, terminals and browsers."""

import base64
import os
import pty
import re
import resource
import signal
import stat
import subprocess
import zlib
from pathlib import Path

import pytest

from .tools import FORMATS


@pytest.fixture
def run(binary, recording, tmp_path):
    def run(command, *arguments, scene="mixed", **options):
        line = [binary, command, recording(scene), *arguments]
        return subprocess.run(line, capture_output=True, cwd=tmp_path, timeout=120, **options)

    return run


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("scene", ["deep", "empty"])
def test_extreme_recordings_export(run, scene, format):
    result = run("export", "--format", format, scene=scene)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout or (scene, format) == ("empty", "folded")


@pytest.mark.parametrize(
    ("name", "format"),
    [("a.svg", "flamegraph"), ("a.pb.gz", "pprof"), ("callgrind.out.1", "callgrind"), ("\udcff.html", "html")],
)
def test_a_telling_name_picks_the_format(run, exported, tmp_path, name, format):
    assert run("export", "-o", name).returncode == 0
    assert (tmp_path / name).read_bytes() == exported("mixed", format).read_bytes()


def test_any_other_name_needs_a_format(run, tmp_path):
    result = run("export", "-o", "a.json")
    assert (result.returncode, b"--format" in result.stderr, os.listdir(tmp_path)) == (2, True, [])


def test_filters_apply(run):
    rows = run("export", "--format", "folded", "--thread", "loader").stdout.splitlines()
    assert sum(int(row.split()[-1]) for row in rows) == 400_000


@pytest.mark.parametrize("format", ["html", "firefox"])
def test_source_that_a_filter_leaves_unused_is_not_shared(run, format):
    def content(*filters):
        exported = run("export", "--format", format, *filters, check=True).stdout
        payload = re.search(rb'<script id="payload".*?>(.*?)<', exported)
        return exported + (zlib.decompress(base64.b64decode(payload[1])) if payload else b"")

    assert b"c_line_3" in content()
    assert b"c_line_3" not in content("--thread", "loader")


def fill_the_disk_early():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(("arguments", "prepare"), [(["missing.csprof"], None), ([], fill_the_disk_early)])
def test_a_failed_export_leaves_the_old_file(run, tmp_path, arguments, prepare):
    (tmp_path / "a.html").write_text("old")
    assert run("export", *arguments, "-o", "a.html", preexec_fn=prepare).returncode == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.html": "old"}


def test_a_killed_export_leaves_nothing_behind(binary, tmp_path):
    os.mkfifo(tmp_path / "slow.csprof")
    with subprocess.Popen([binary, "export", "slow.csprof", "-o", "a.html"], cwd=tmp_path) as export:
        with (tmp_path / "slow.csprof").open("wb"):
            export.kill()
    assert os.listdir(tmp_path) == ["slow.csprof"]


def test_a_recording_is_never_overwritten(run, recording, tmp_path):
    copy = tmp_path / "copy.csprof"
    copy.write_bytes(recording("mixed").read_bytes())
    assert b"it is a recording" in run("export", "--format", "dot", "-o", copy).stderr
    assert copy.read_bytes() == recording("mixed").read_bytes()


def test_links_modes_and_devices_survive(run, exported, tmp_path):
    expected, target = exported("mixed", "dot").read_bytes(), tmp_path / "target"
    target.touch(0o600)
    (tmp_path / "link.dot").symlink_to("target")
    run("export", "-o", "link.dot", check=True)
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (expected, 0o600)
    assert run("export", "--format", "dot", "-o", "/dev/stdout").stdout == expected


def test_a_closed_pipe_is_no_error(binary, recording):
    line = [binary, "export", recording("deep"), "--format", "speedscope"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.close()
        assert (export.stderr.read(), export.wait()) == (b"", 0)


def test_a_slow_export_shows_progress_on_a_terminal(binary, recording, tmp_path):
    recorded = recording("mixed").read_bytes()
    os.mkfifo(tmp_path / "slow.csprof")
    screen, terminal = pty.openpty()
    line = [binary, "export", "slow.csprof", "-o", "a.html"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=terminal, env={"TERM": "xterm"}) as export:
        shown = subprocess.run(["timeout", "60", "head", "-c", "40"], stdin=screen, capture_output=True).stdout
        (tmp_path / "slow.csprof").write_bytes(recorded)
    os.close(screen)
    os.close(terminal)
    assert (b"Reading the recording" in shown, export.returncode) == (True, 0)


def test_view_opens_a_private_page_in_the_first_browser_that_works(run, exported, tmp_path):
    environment = {"TMPDIR": str(tmp_path), "BROWSER": "/no/such/browser:/bin/false:/bin/cp %s seen.html"}
    result = run("view", env=environment, check=True)
    page = Path(re.fullmatch(r"Opened (.*)\n", result.stderr.decode())[1])
    assert (page.parent.parent, stat.S_IMODE(page.parent.stat().st_mode)) == (tmp_path, 0o700)
    assert (tmp_path / "seen.html").read_bytes() == page.read_bytes() == exported("mixed", "html").read_bytes()


def test_view_says_where_the_page_is_when_there_is_no_browser(run, tmp_path):
    result = run("view", env={"TMPDIR": str(tmp_path)}, check=True)
    assert Path(re.search(r"No browser .* The page is (.*)\n", result.stderr.decode())[1]).is_file()
