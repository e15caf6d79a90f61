# cython: language_level=3, cdivision=True
from libc.math cimport acos, cos, pi, sin


cdef double great_circle(double lat1, double lon1, double lat2, double lon2) noexcept:
    cdef double a = (90 - lat1) * pi / 180
    cdef double b = (90 - lat2) * pi / 180
    cdef double turn = (lon2 - lon1) * pi / 180
    return 6371 * acos(cos(a) * cos(b) + sin(a) * sin(b) * cos(turn))


def distance(double lat1, double lon1, double lat2, double lon2):
    return great_circle(lat1, lon1, lat2, lon2)


def route(double[:] lats, double[:] lons):
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(1, lats.shape[0]):
        total += great_circle(lats[i - 1], lons[i - 1], lats[i], lons[i])
    return total
