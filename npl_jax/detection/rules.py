"""How frame decisions become calls. Every length and the threshold come from the shots."""

import dataclasses
import itertools
from collections.abc import Iterable

import numpy as np

from npl_jax import spans
from npl_jax.detection import network, scanning
from npl_jax.inference import events

FAINT = -3.0  # Log odds. A call that the odds never favour lasts while they are above this.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rules:
    """A call lasts while the odds favour it, and counts if their smoothed logarithm passes the threshold somewhere.

    Lengths are in decisions.
    """

    max_gap: int
    min_length: float
    smoothing: int
    threshold: float = 0.0

    @classmethod
    def from_shots(cls, shots: np.ndarray) -> "Rules":
        """From the shots' spans of frames. Gaps are closed only if they are well below any between two shots."""
        ordered = shots[np.argsort(shots[:, 0])] / network.STRIDE
        lengths, gaps = spans.lengths(ordered), ordered[1:, 0] - ordered[:-1, 1]
        return cls(
            max_gap=int(np.min(gaps[gaps > 0] / 2, initial=0.15 * np.median(lengths))),
            min_length=float(lengths.min() / 2),
            smoothing=int(np.clip(0.75 * lengths.min(), 1, scanning.MOST_SMOOTHING)),
        )

    def calls(self, decisions: Iterable[np.ndarray], threshold: float) -> list[events.Run]:
        """From the pieces that `scanning.scan` yields, at a threshold in log odds. A lower one only adds calls."""
        levels = [0.0, min(threshold, FAINT)]
        clear, faint = events.find(decisions, thresholds=levels, max_gap=self.max_gap, min_length=self.min_length)
        runs = [*clear, *itertools.compress(faint, ~spans.overlapping(spans.table(faint), spans.table(clear)))]
        return sorted(run for run in runs if run.peak > threshold)


def shots_threshold(shots: np.ndarray, decisions: np.ndarray) -> float:
    """A third of the typical shot's log odds: calls that the networks have not seen score well below them."""
    return float(np.clip(np.median(peaks(shots, decisions)) / 3, 0.5, 3.0))


def peaks(marked: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """The highest smoothed log odds within each span of frames."""
    return np.array([decisions[start : stop + 1, 1].max() for start, stop in marked // network.STRIDE])
