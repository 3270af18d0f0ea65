"""What each real frame is taken to be, and how firmly.

Only the marks are known. The rest is taken to lack the target, but weakly, since any of it may hold unmarked calls:
people seldom mark every call between two shots.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from npl_jax import spans
from npl_jax.detection.banks import Kind
from npl_jax.detection.material import Material

# Calm frames hold nothing but noise. Their share is bounded, so that even a recording full of calls gives some.
_NOISE_DEVIATIONS, _CALM_SHARES = 6.0, (0.05, 0.3)
_BUSY_SHARE = 0.3
_AMPLE_FRAMES = 8000


class Beliefs(NamedTuple):
    kinds: np.ndarray  # [frames]
    weights: np.ndarray  # [frames], in the loss.
    marked: np.ndarray  # Frame numbers, within or beside the marks.
    calm: np.ndarray  # Frame numbers of the quietest unmarked frames, which are firmly background.
    busy: np.ndarray  # Frame numbers of the loudest, where other sounds are.


def initial(material: Material, saliences: np.ndarray, *, complete: bool = False) -> Beliefs:
    """The marks and the calm frames count fully, as do the gaps between `complete` marks. The rest do not count."""
    frames = len(material.ratios)
    kinds = np.full(frames, Kind.BACKGROUND, np.int8)
    kinds[spans.mask(material.others, frames)] = Kind.OTHER
    kinds[spans.mask(material.shots, frames)] = Kind.CALL
    activity = np.where(kinds == Kind.BACKGROUND, ndimage.maximum_filter1d(saliences.max(axis=1), 5), np.inf)
    order = np.argsort(activity, kind="stable")
    calm_count = np.clip(
        np.sum(activity < _NOISE_DEVIATIONS), *(np.sum(kinds == Kind.BACKGROUND) * np.array(_CALM_SHARES))
    )
    calm = np.sort(order[: int(calm_count) + 1])
    weights = (kinds != Kind.BACKGROUND).astype(np.float32)
    weights[calm] = 1
    weights[material.reviewed & complete] = 1
    nearby = spans.mask(spans.widen(np.concatenate([material.shots, material.others]), 16, frames), frames)
    return Beliefs(kinds, weights, np.flatnonzero(nearby), calm, order[-int(_BUSY_SHARE * frames) - 1 :])


def with_weak_negatives(beliefs: Beliefs, weight: float, *, spared: np.ndarray) -> Beliefs:
    """Counts the remaining frames as negatives, except the `spared` spans, which look like calls.

    A short recording's frames come round so often that the network would learn its unmarked calls by heart, and so
    they count for less.
    """
    frames = len(beliefs.kinds)
    weak = weight * min(1, frames / _AMPLE_FRAMES) ** 2 * ~spans.mask(spared, frames)
    return beliefs._replace(weights=np.maximum(beliefs.weights, weak, dtype=np.float32))
