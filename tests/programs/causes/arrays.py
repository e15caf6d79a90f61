import math

import numba
import numpy as np
from pace import rounds


@numba.njit
def scratch(count):
    kept = np.empty(1)
    for index in range(count):
        kept = np.empty(index % 3 + 1)  # is allocation
    return kept


@numba.njit
def squares(values):
    result = 0.0
    for index in range(len(values)):
        result += values[index] * values[index]  # is scalar_math
    return result


@numba.njit(fastmath=True)
def fast_squares(values):
    result = 0.0
    for index in range(len(values)):
        result += values[index] * values[index]  # not scalar_math
    return result


@numba.njit
def sines(values):
    result = 0.0
    for value in values:
        result += math.sin(value)  # is math_library
    return result


@numba.njit
def choose(one, other, count):
    total = 0
    for index in range(count):
        one, other = (other, one[::-1]) if index % 3 else (one, one)
        total += len(other)
    return total


def main():
    tiny, large, target, integers = np.ones(4), np.ones(50_000), np.ones(50_000), np.ones(50_000, "i4")
    objects, floats = large.astype(object), large.tolist()
    scratch(1), squares(tiny), fast_squares(tiny), sines(tiny), choose(tiny, tiny, 1)  # is compiling
    for _ in rounds():
        for _ in range(500):
            np.add(tiny, tiny)  # is call_overhead
    for _ in rounds():
        for _ in range(500):
            np.mean(tiny)  # is call_overhead
    for _ in rounds():
        for _ in range(500):
            squares(tiny), squares(tiny)  # is call_overhead
    for _ in rounds():
        np.sqrt(large, out=target)  # not call_overhead, not bytecode
    for _ in rounds():
        np.add(large, large, out=target)  # not call_overhead, not scalar_math
    for _ in rounds():
        np.cumsum(large, out=target)  # not call_overhead, not bytecode
    for _ in rounds():
        np.copyto(target, large)  # is copying, not casting
    for _ in rounds():
        np.copyto(target, integers)  # is casting
    for _ in rounds():
        objects.sum()  # is python_objects
    for _ in rounds():
        np.array(floats)  # is python_objects, not call_overhead
    for _ in rounds():
        squares(large)
    for _ in rounds():
        fast_squares(large)
    for _ in rounds():
        sines(large)
    for _ in rounds():
        scratch(100_000)
    for _ in rounds():
        choose(tiny, large, 100_000)


main()
