"""A sampling profiler with one true stack through Python, native and JIT code.

    with coresample.profile() as p:
        with coresample.region("solve"):
            solve()
    print(p)
    p.export("profile.html")

In IPython and Jupyter, `%load_ext coresample` adds the magics `%coresample` and `%%coresample`.
"""

from typing import Any

from ._command import Error
from ._profile import Profile, profile, start, stop
from ._region import region

__all__ = ["Error", "Profile", "profile", "region", "start", "stop"]


def load_ipython_extension(shell: Any) -> None:
    from ._ipython import load

    load(shell)
