"""Batches of one shape, so that a compiled function is compiled once."""

from collections.abc import Iterator

import numpy as np


def fixed_batches(count: int, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields [size] indices below `count`, and which are real: the last batch repeats the last index."""
    for start in range(0, count, size):
        rows = np.arange(start, start + size)
        yield np.minimum(rows, count - 1), rows < count
