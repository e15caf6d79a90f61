"""Mercury's mean distance from the Sun, in slow Cython. docs/cython.md builds it and finds out why."""

import orbit

print(f"{0.3871 * orbit.mean_distance(0.2056, 1_200_000):.4f} au")
