"""Nothing of a recording is open to other users, and they cannot steer what is written or loaded."""

import os
import stat
from pathlib import Path

import pytest

NOBODY = 65534
SHOW_AGENT = ["sh", "-c", 'echo "$LD_PRELOAD"']
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as two users")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def shared(work):
    (folder := work.folder / "shared").mkdir()
    folder.chmod(0o1777)
    return folder


def test_files_are_private_and_nothing_else_is_left(work):
    old = work.write("old.csprof", "")
    old.chmod(0o666)
    (temporary := work.folder / "tmp").mkdir()
    folders = {"CORESAMPLE_CACHE": str(work.folder / "cache"), "TMPDIR": str(temporary)}
    for output in "new.csprof", "old.csprof", "/dev/null":
        agent = Path(work.coresample("run", "-o", output, "--", *SHOW_AGENT, env=folders, umask=0).stdout.strip())
    assert [mode(path) for path in (work.folder / "new.csprof", old, agent, agent.parent)] == [
        0o600,
        0o600,
        0o500,
        0o700,
    ]
    assert list(temporary.iterdir()) == []
    assert set((work.folder / "cache").iterdir()) <= {agent, agent.with_name("debug-sections")}


@pytest.mark.parametrize("name", ["out.csprof", "out.svg"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_in_a_shared_folder_is_not_written_through(work, shared, name, link):
    precious = work.write("precious", "precious")
    link(precious, shared / name)
    done = work.coresample("run", "-o", shared / name, "echo", "ran", status=2)
    assert done.stdout == "" and "link" in done.stderr and precious.read_text() == "precious"


def test_a_link_in_ones_own_folder_is_followed(work):
    work.folder.chmod(0o700)
    (work.folder / "link.csprof").symlink_to(target := work.write("target.csprof", ""))
    work.coresample("run", "-o", "link.csprof", "true")
    assert target.read_bytes().startswith(b"CSPROF")


@needs_root
def test_another_users_file_in_a_shared_folder_gets_no_recording(work, shared):
    os.chown(theirs := work.write("shared/out.csprof", ""), NOBODY, NOBODY)
    assert "another user's" in work.coresample("run", "-o", theirs, "true", status=2).stderr
    assert theirs.read_bytes() == b""


@pytest.mark.parametrize("flaw", ["open", "open parent", "link", pytest.param("foreign parent", marks=needs_root)])
def test_the_agent_is_never_loaded_from_where_others_can_swap_it(work, flaw):
    (cache := work.folder / "parent/cache").mkdir(parents=True)
    if flaw == "link":
        cache.symlink_to(cache.rename(work.folder / "elsewhere"))
    elif flaw == "foreign parent":
        os.chown(cache.parent, NOBODY, NOBODY)
    else:
        (cache if flaw == "open" else cache.parent).chmod(0o777)
    agent = work.record(*SHOW_AGENT, env={"CORESAMPLE_CACHE": str(cache)}).stdout
    assert "libcoresample" in agent and not agent.startswith(str(cache)) and list(cache.iterdir()) == []


def test_a_damaged_agent_stays_and_another_takes_its_place(work):
    cache = {"CORESAMPLE_CACHE": str(work.folder / "cache")}
    agent = Path(work.record(*SHOW_AGENT, env=cache).stdout.strip())
    contents = agent.read_bytes()
    agent.chmod(0o700)
    agent.write_bytes(contents[:100])
    successor = Path(work.record(*SHOW_AGENT, env=cache).stdout.strip())
    assert (successor.parent, successor.read_bytes(), agent.read_bytes()) == (agent.parent, contents, contents[:100])


def test_ranks_that_race_on_an_empty_cache_all_map_one_file(work, running):
    cache = {"CORESAMPLE_CACHE": str(work.folder / "cache")}
    command = [work.tool, "run", "-qo", "/dev/null", "--", "grep", "-m1", "libcoresample", "/proc/self/maps"]
    ranks = [running.start("sh", "-c", 'read line; exec "$@"', "sh", *command, env=cache) for _ in range(12)]
    for rank in ranks:
        print(file=rank.stdin)
    mapped = {tuple(rank.communicate()[0].split()[4:]) for rank in ranks}
    (agent,) = (path for path in (work.folder / "cache").iterdir() if path.is_file())
    assert mapped == {(str(agent.stat().st_ino), str(agent))}


@needs_root
def test_another_user_cannot_open_the_shared_memory(work, python):
    code = f"""import os
os.setuid({NOBODY})
open(os.environ["CORESAMPLE_SESSION"].partition("=")[0])"""
    assert "PermissionError" in work.record(python, "-c", code, status=1).stderr


@pytest.mark.parametrize("seed", range(3))
def test_a_program_that_scribbles_on_its_ring_cannot_crash_the_recorder(work, python, seed):
    script = """
        import ctypes, os, random, sys
        try:
            os.truncate(os.environ["CORESAMPLE_SESSION"].partition("=")[0], 0)
        except PermissionError:
            print("sealed")
        ranges = [line.split()[0].split("-") for line in open("/proc/self/maps") if "memfd:coresample" in line]
        start, _ = max(([int(end, 16) for end in ends] for ends in ranges), key=lambda ends: ends[1] - ends[0])
        random.seed(sys.argv[1])
        for _ in range(200_000):
            ctypes.memset(start + random.randrange(1 << 20), random.randrange(256), 1)
    """
    recording = work.record(python, work.write("main.py", script), seed, options=["--rate", "10000"])
    assert recording.stdout == "sealed\n" and "Recorded in" in recording.stderr and "panicked" not in recording.stderr
