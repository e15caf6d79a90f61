"""What a new user is likely to try leads on to what works."""

import pytest


@pytest.mark.parametrize(
    "arguments, advice",
    [
        (["main.py"], "coresample run main.py"),
        (["python3", "main.py"], "coresample run python3"),
        (["record", "main.py"], "coresample run"),
        (["dump", "--pid", "1"], "coresample stacks PID"),
        (["a.csprof"], "coresample report a.csprof"),
        (["reprot"], "'report'"),
        (["annotate", "main.py"], "--source main.py"),
    ],
)
def test_a_wrong_command_names_the_right_one(work, arguments, advice):
    assert advice in work.coresample(*arguments, status=2).stderr


def test_a_program_that_waits_is_pointed_to_the_wall_clock(work):
    assert "`--clock wall`" in work.record("sleep", "0.6").stderr
    assert "`--clock wall`" not in work.record("sleep", "0.6", options=["--clock", "wall"]).stderr
