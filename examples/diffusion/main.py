"""Heat spreading over a plate, in slow Numba. docs/numba.md finds out why."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Grid = NDArray[np.float64]


@njit
def conductivity(temperature: float) -> float:
    return float(0.2 / (1 + temperature**1.5))


@njit(nogil=True)
def step(old: Grid, new: Grid) -> None:
    for row in range(1, old.shape[0] - 1):
        for column in range(1, old.shape[1] - 1):
            around = old[row - 1, column] + old[row + 1, column] + old[row, column - 1] + old[row, column + 1]
            here = old[row, column]
            new[row, column] = here + conductivity(here) * (around - 4 * here)


def main() -> None:
    old = np.random.default_rng(1).random((500, 500))
    new = old.copy()
    for _ in range(400):
        step(old, new)
        old, new = new, old
    print(f"spread: {old[1:-1, 1:-1].std():.6f}")


if __name__ == "__main__":
    main()
