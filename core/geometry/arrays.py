"""Array type aliases and even subsampling.

Points are (x, y) = (column, row), in pixels, 0-based, with pixel centers on the integers.
"""

import numpy as np
from numpy.typing import NDArray

type Point = tuple[float, float]
type FloatArray = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type IntArray = NDArray[np.int64]

type Contour = NDArray[np.float64]
"""A closed polygon of shape (n, 2). The first vertex is not repeated at the end."""

type Mask = NDArray[np.bool_]
"""Shape (rows, columns). True for the pixels whose centers are inside."""


def sample_evenly[T: np.generic](items: NDArray[T], sample_count: int) -> NDArray[T]:
    """Return `sample_count` evenly spaced rows of `items`, with repeats if it has fewer."""
    return items[np.arange(sample_count) * len(items) // sample_count]


def limit_samples[T: np.generic](items: NDArray[T], max_count: int) -> NDArray[T]:
    """Return `items`, evenly subsampled to `max_count` rows if it has more."""
    return items if len(items) <= max_count else sample_evenly(items, max_count)
