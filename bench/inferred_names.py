#!/usr/bin/env python3
"""Measures the names that are recovered from stripped modules: how much they cover, and how many are wrong.

Run it with a Python that has pandas, NumPy and SciPy, after `cargo build --release --bins --examples`.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import gc
import importlib
import re
import subprocess
import sys
import tempfile
import types
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

LEAST_NAMED = 60.0
MOST_WRONG = 0.5

PANDAS_JOB = """
import numpy as np, pandas as pd
random = np.random.default_rng(0)
rows = 1_000_000
left = pd.DataFrame({"key": random.integers(0, 50_000, rows), "x": random.random(rows), "y": random.random(rows)})
right = pd.DataFrame({"key": random.permutation(50_000), "z": random.random(50_000)})
def job():
    for _ in range(12):
        left.groupby("key").agg({"x": ["sum", "mean", "std"], "y": ["min", "max"]})
        left.merge(right, on="key")
        window = left["x"].rolling(100)
        window.mean(), window.std(), window.max()
job()
"""

CYTHON_FUNCTION = re.compile(r"(?:__pyx_fuse_[\d_]*\d)?__pyx_(pw|pf|f|gb)_(\d\w+)")
# Slots that Python code cannot call, so that only their symbol can confirm them.
SPELLINGS = {
    "<module>": "pymod_exec",
    "__richcmp__": "compare",
    "__del__": "finalize",
    "__getitem__": "item",
    "__setitem__": "ass_item",
}


def package_folder(name: str) -> Path:
    return Path(importlib.import_module(name).__path__[0])


def pandas_coverage(binaries: Path) -> float:
    """The percentage that has a name, of the time whose innermost frame is in one of pandas' Cython modules."""
    modules = {path.name for path in package_folder("pandas").rglob("*.so") if b"cython_runtime" in path.read_bytes()}
    with tempfile.TemporaryDirectory() as folder:
        profile, folded, coresample = Path(folder, "job.csprof"), Path(folder, "job.folded"), binaries / "coresample"
        subprocess.run([coresample, "run", "-q", "-o", profile, "--", sys.executable, "-c", PANDAS_JOB], check=True)
        subprocess.run([coresample, "export", profile, "--format", "folded", "-o", folded], check=True)
        rows = folded.read_text().splitlines()
    times: Counter[str] = Counter()
    for stack, _, weight in (row.rpartition(" ") for row in rows):
        frames = [frame for frame in stack.split(";") if not frame.startswith("[")]
        if frames and any(frame.startswith("job ") for frame in frames) and any(m in frames[-1] for m in modules):
            times[frames[-1]] += int(weight)
    for frame, time in times.most_common(12):
        print(f"  {100 * time / times.total():5.1f}%  {frame}")
    return 100 * sum(time for frame, time in times.items() if "+0x" not in frame) / times.total()


def word(address: int, index: int) -> int:
    return ctypes.c_size_t.from_address(address + 8 * index).value


def functions_known_to_python() -> Iterator[tuple[int, str]]:
    """The address and the name of each C function that this interpreter can call, read from its live objects."""
    header = object.__basicsize__ // 8
    classes: list[type] = [object]
    for owner in classes:
        subclasses: list[type] = type.__subclasses__(owner)
        classes += [found for found in subclasses if found.__base__ is owner]
    for item in gc.get_objects() + [member for owner in classes for member in vars(owner).values()]:
        if type(item) is types.BuiltinFunctionType:
            yield word(word(id(item), header), 1), item.__name__
        elif type(item) in (types.MethodDescriptorType, types.ClassMethodDescriptorType):
            yield word(word(id(item), header + 3), 1), item.__name__
        elif type(item) is types.WrapperDescriptorType:
            yield word(id(item), header + 4), item.__name__
        elif type(item) is types.GetSetDescriptorType:
            yield word(word(id(item), header + 3), 1), f"{item.__name__}.__get__"
            yield word(word(id(item), header + 3), 2), f"{item.__name__}.__set__"


def load_address(path: Path) -> int:
    maps = Path("/proc/self/maps").read_text().splitlines()
    return next((int(row.split("-")[0], 16) for row in maps if row.endswith(str(path.resolve()))), 0)


def is_cython_function(name: str, kind: str, mangled: str) -> bool:
    """Whether the symbol has exactly these scopes and this name. A name may lack its scopes."""
    *scopes, last = name.split(".")
    prefix = "".join(f"{len(scope)}{scope}_" for scope in scopes).replace("4View_10Mem", "15View_dot_Mem")
    if kind == "gb":  # The symbol of a generator's body has its scopes and a number in place of a name.
        return re.match(rf"{prefix}(\d+genexpr\d*_)*\d+generator", mangled) is not None or not scopes
    last = re.sub(r"^__pyx_fuse_\d+(_\d+)*", "", last)
    inner = r"(__pyx_fuse_[\d_]*?(__pyx_f_\w+)?|__pyx_lambda_funcdef_\w*)?"
    return re.fullmatch((prefix or r"\w+_") + rf"\d*{inner}{last}", mangled) is not None


def is_spelled_by(name: str, symbol: str) -> bool:
    parts = name.removesuffix(".__get__").removesuffix(".__set__").split(".")
    spellings = [parts[-1].strip("_"), SPELLINGS.get(parts[-1], parts[-1]), name.split(".")[-1].strip("_")]
    return any(spelling.replace("_", "").lower() in symbol.replace("_", "").lower() for spelling in spellings)


def plain_identifier(symbol: str) -> str:
    mangled = re.match(r"_ZL?(\d+)", symbol)
    return symbol[mangled.end() :][: int(mangled[1])] if mangled else symbol.split(".")[0]


def wrong_names(binaries: Path) -> dict[str, float]:
    """Percentages of names that neither the real symbol nor the running interpreter confirms."""
    paths = [path for package in ("numpy", "scipy") for path in sorted(package_folder(package).rglob("*.so"))]
    for path in paths:
        relative = path.relative_to(package_folder("numpy").parent)
        with contextlib.suppress(ImportError):  # Then only its symbols can confirm its names.
            importlib.import_module(".".join([*relative.parent.parts, path.name.split(".")[0]]))
    live = defaultdict(set)
    for address, name in functions_known_to_python():
        live[address].add(name)

    total: Counter[str] = Counter()
    wrong: Counter[str] = Counter()
    for path in paths:
        command: list[str | Path] = [binaries / "examples/symbolize", path, "--inferred"]
        listing = subprocess.run(command, capture_output=True, text=True, check=True)
        base = load_address(path)
        for start, name, symbol in (row.split("\t") for row in listing.stdout.splitlines()):
            if "__Pyx_CyFunction_" in symbol or name.startswith("_cython_"):
                continue  # Cython's own types are the same in every module, and would only pad the total.
            if function := CYTHON_FUNCTION.match(plain_identifier(symbol)):
                group, is_right = "Cython functions", is_cython_function(name, function[1], function[2])
            else:
                is_called_so = any(f".{name}".endswith(f".{known}") for known in live[base + int(start, 16)])
                group, is_right = "methods and slots", is_called_so or is_spelled_by(name, symbol)
            total[group] += 1
            if not is_right:
                wrong[group] += 1
                print(f"  {name} is {symbol}")
    return {f"{wrong[group]} of {total[group]} {group}": 100 * wrong[group] / total[group] for group in total}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binaries", type=Path, default=Path(__file__).resolve().parents[1] / "target/release")
    binaries = parser.parse_args().binaries
    wrong = wrong_names(binaries)
    for group, share in wrong.items():
        print(f"NumPy and SciPy: {group} are wrong or unconfirmed, {share:.2f}% (limit {MOST_WRONG}%)", flush=True)
    named = pandas_coverage(binaries)
    print(f"pandas: {named:.1f}% of the time in its Cython modules has a name (at least {LEAST_NAMED:.0f}%)")
    return 0 if named >= LEAST_NAMED and max(wrong.values()) < MOST_WRONG else 1


if __name__ == "__main__":
    sys.exit(main())
