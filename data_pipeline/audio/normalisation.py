"""Per-band z-normalisation from training statistics."""

from typing import Any, NamedTuple

import numpy as np

_MINIMUM_DEVIATION = 0.05  # A band that is empty in training must not amplify what later appears in it.


class Normalisation(NamedTuple):
    """The [mels] mean and standard deviation of the training frames."""

    mean: Any
    deviation: Any

    @classmethod
    def from_lists(cls, lists: list[list[float]]) -> "Normalisation":
        return cls(*np.array(lists, np.float32))

    def as_lists(self) -> list[list[float]]:
        """For JSON."""
        return [values.tolist() for values in self]

    def __call__(self, features: Any) -> Any:
        """Normalises NumPy or JAX [..., mels]."""
        return (features - self.mean) / self.deviation


def moments(features: np.ndarray) -> np.ndarray:
    """[3, mels]: the count, sum and sum of squares of [frames, mels]. Those of several pieces add up."""
    values = features.astype(np.float64)
    return np.stack([np.full(values.shape[1], len(values)), values.sum(axis=0), np.einsum("tf,tf->f", values, values)])


def from_moments(total: np.ndarray) -> Normalisation:
    mean, mean_square = total[1:] / np.maximum(total[0], 1)
    deviation = np.sqrt(np.maximum(mean_square - mean**2, _MINIMUM_DEVIATION**2))
    return Normalisation(mean.astype(np.float32), deviation.astype(np.float32))
