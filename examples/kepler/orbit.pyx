# cython: language_level=3, cdivision=True
import math


cdef double anomaly(double mean, double eccentricity):
    cdef double angle = mean
    for _ in range(6):
        angle -= (angle - eccentricity * math.sin(angle) - mean) / (1 - eccentricity * math.cos(angle))
    return angle


def mean_distance(double eccentricity, int steps):
    cdef double total = 0
    cdef int step
    for step in range(steps):
        total += 1 - eccentricity * math.cos(anomaly(2 * math.pi * step / steps, eccentricity))
    return total / steps
