"""Programs that make new code without end.

endless.py NAME SECONDS
"""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
import time
from pathlib import Path
from typing import Any

import workloads


def python(number: int) -> None:
    source = f"def made_{number}():\n    return sum(n * {number} for n in range(20_000))\nmade_{number}()"
    exec(compile(source, f"<made {number}>", "exec"), {})


def numba(number: int) -> None:
    import numba

    made: dict[str, Any] = {}
    exec(f"def made_{number}(x):\n    for n in range(3_000_000): x = x * 0.5 + n % {number + 2}\n    return x", made)
    numba.njit(made[f"made_{number}"])(1.0)


def libraries(number: int) -> None:
    """Copies of `small.so`, each with a name of its own."""
    path, libc = Path(f"small_{number}.so"), ctypes.CDLL(None)
    path.write_bytes(Path("small.so").read_bytes())
    library = ctypes.CDLL(os.path.abspath(path))
    library.spin()
    libc.dlclose(ctypes.c_void_p(library._handle))
    path.unlink()


def main() -> None:
    make, seconds, numbers = globals()[sys.argv[1]], float(sys.argv[2]), itertools.count()
    workloads.run(lambda: make(next(numbers)), time.process_time() + seconds)


if __name__ == "__main__":
    main()
