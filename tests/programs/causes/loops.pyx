cimport cython


def untyped(values):
    total = 0
    for value in values:
        total = total + value * value  # is python_objects
    return total


def checked(long[:, :, :] grid, long[:] order):
    cdef long total = 0, index, at = 0
    for index in range(order.shape[0]):
        at = order[index]
        total += grid[at, at, at] + grid[at - 1, at - 2, at - 3] + grid[at + 1, at + 2, at + 3]  # has bounds_checks
    return total


@cython.boundscheck(False)
@cython.wraparound(False)
def unchecked(long[:, :, :] grid, long[:] order):
    cdef long total = 0, index, at = 0
    for index in range(order.shape[0]):
        at = order[index]
        total += grid[at, at, at] + grid[at - 1, at - 2, at - 3]  # not bounds_checks, not python_objects
    return total
