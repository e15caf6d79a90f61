# cython: cdivision=True
"""One function of each kind. All of them end in `burn`, so each stack shows the line of a call."""
from cython.parallel cimport prange

include "included.pxi"

cdef extern from "burn.h":
    double burn(double) nogil

ctypedef fused number:
    int
    double


def plain(double x):
    return burn(x)  # @plain


cdef double inner(double x) except? -1:
    if x < 0:
        raise ValueError(x)
    return burn(x)  # @inner


cpdef double both(double x) except? -1:
    return inner(x) + 1  # @both


cdef double countdown(int depth) except? -1:
    if depth == 0:
        return burn(2) + 1  # @bottom
    return 1 / countdown(depth - 1)  # @countdown


def recursive(int depth):
    return countdown(depth)  # @recursive


cdef public double exported(double x):
    return burn(x) + 1  # @exported


def calls_exported(double x):
    return exported(x)  # @calls_exported


def sum_2d(x):
    """Its counter and its name read like a scope."""
    return burn(x)  # @sum_2d


def fused(number x):
    return burn(x)  # @fused


def generator(x):
    yield burn(x)  # @generator


def expression(values):
    return max(burn(x) for x in values)  # @expression


def closures(x):
    def nested():
        return burn(x)  # @nested
    anonymous = lambda: burn(x)  # @anonymous
    return nested() + anonymous()  # @closures


def parallel(int count):
    cdef double total = 0
    cdef int i
    for i in prange(count, nogil=True, num_threads=1):
        total += burn(i + 2)  # @parallel
    return total


def calls_back(function):
    return function()  # @calls_back


def own_work(double c):
    cdef double x = c + 1
    cdef int i
    for i in range(20000):
        x = c / (c / (c / (c / (c / (c / (c / (c / x)))))))  # @own_work
    return x


cdef class Vector:
    cdef double x

    def norm(self):
        return burn(self.x)  # @norm

    @property
    def length(self):
        return burn(self.x)  # @length

    @length.setter
    def length(self, value):
        self.x = burn(value)  # @set_length

    def __getitem__(self, index):
        return burn(index)  # @getitem


class Ordinary:
    def method(self, x):
        return burn(x)  # @method


for _ in range(200):
    burn(2)  # @top
