"""k-means clustering in NumPy, slowly. docs/numpy.md finds out why."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]


def improve(centres: Points, points: Points) -> Points:
    distances = ((points[:, None] - centres) ** 2).sum(axis=2)
    nearest = distances.argmin(axis=1)
    return np.array([points[nearest == index].mean(axis=0) for index in range(len(centres))])


def main() -> None:
    points = np.random.default_rng(1).random((10_000, 32))
    centres = points[:24]
    for _ in range(50):
        centres = improve(centres, points)
    print(f"spread of the centres: {centres.std():.4f}")


if __name__ == "__main__":
    main()
