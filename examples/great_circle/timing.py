"""Times the length of a route on the globe in three ways. The profile shows why they differ.

cythonize -i geo.pyx
coresample run timing.py
"""

import math
import timeit
from array import array

import geo

LATS = array("d", (60 * math.sin(i) for i in range(1000)))
LONS = array("d", (170 * math.cos(i) for i in range(1000)))


def distance(lat1: float, lon1: float, lat2: float, lon2: float) -> float:
    a, b, turn = math.radians(90 - lat1), math.radians(90 - lat2), math.radians(lon2 - lon1)
    return 6371 * math.acos(math.cos(a) * math.cos(b) + math.sin(a) * math.sin(b) * math.cos(turn))


def all_in_python() -> float:
    return sum(distance(LATS[i - 1], LONS[i - 1], LATS[i], LONS[i]) for i in range(1, len(LATS)))


def loop_in_python() -> float:
    return float(sum(geo.distance(LATS[i - 1], LONS[i - 1], LATS[i], LONS[i]) for i in range(1, len(LATS))))


def all_in_cython() -> float:
    return float(geo.route(LATS, LONS))


for way in all_in_python, loop_in_python, all_in_cython:
    print(f"{way.__name__:15} {timeit.timeit(way, number=2000):.3f} s")
