"""Batches of one shape, so that a compiled function is compiled once."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

SIZE = 128


def fixed_batches(count: int, size: int = SIZE) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields [size] indices below `count`, and which are real: the last batch repeats the last index."""
    for start in range(0, count, size):
        rows = np.arange(start, start + size)
        yield np.minimum(rows, count - 1), rows < count


def apply(function: Callable[[np.ndarray], ArrayLike], inputs: np.ndarray, size: int = SIZE) -> np.ndarray:
    """Applies a function of [size, ...] to any number of rows."""
    return np.concatenate([np.asarray(function(inputs[rows]))[real] for rows, real in fixed_batches(len(inputs), size)])
