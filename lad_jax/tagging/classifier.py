"""A score for each label, by ridge regression on the examples' descriptions.

Distances to prototypes weigh all features alike. Regression learns which of them vary within a label, and that matters
most for sounds unlike those of training. It also gives each example's score with that example left out, at no cost.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from lad_jax import model
from lad_jax.tagging.listening import Description, join

_RIDGE, _SPECTRUM_WEIGHT = 0.05, 0.3
_LEAST_THRESHOLD, _THRESHOLD_BASE, _THRESHOLD_SLOPE = 0.25, 0.19, 0.45
_PRIOR_EXAMPLES = 5  # A label's threshold leans on those of all labels as if on so many examples of its own.
_SHARPNESS = 10.0
_ALIKE = 0.85  # A stranger so similar to an example is left out: a label may well be a plain tone.


class Classifier(NamedTuple):
    centre: np.ndarray  # [speeds, 2 * mels], of spectra.
    spread: np.ndarray
    weights: np.ndarray  # [features, labels]
    thresholds: np.ndarray  # [labels]

    def scores(self, sounds: Description) -> np.ndarray:
        """[sounds, labels] between 0 and 1, and 0.5 at a label's threshold."""
        fitted = _features(sounds, self.centre, self.spread) @ self.weights
        return special.expit(_SHARPNESS * (fitted - self.thresholds))


def fit(examples: Description, carried: np.ndarray, strangers: Description) -> Classifier:
    """From examples, the [examples, labels] that they carry, and invented sounds that probably carry none."""
    everything, count = join([examples, strangers]), len(carried)
    centre, spread = examples.spectra.mean(axis=0), everything.spectra.std(axis=0)
    spread = spread + 0.3 * spread.mean() + 1e-6
    centre = centre + (everything.spectra.mean(axis=0) - centre) / (1 + count / 4)  # One example is no centre.
    features = _features(everything, centre, spread)
    similarities = (features @ features.T).astype(np.float64)
    kept = np.append(np.ones(count, bool), (similarities[count:, :count] * carried.any(axis=1) < _ALIKE).all(axis=1))
    targets = np.pad(carried, ((0, kept.sum() - count), (0, 0)))
    inverse = np.linalg.inv(similarities[np.ix_(kept, kept)] + _RIDGE * np.eye(kept.sum()))
    left_out = targets - (coefficients := inverse @ targets) / np.diag(inverse)[:, None]
    weights = features[kept].T @ coefficients.astype(np.float32)
    return Classifier(centre, spread, weights, _thresholds(left_out[:count], carried))


def _features(sounds: Description, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    spectra = model.to_sphere((sounds.spectra - centre) / spread, _SPECTRUM_WEIGHT**0.5)
    joined = np.concatenate([sounds.embeddings, spectra], axis=-1).reshape(len(spectra), -1)
    return model.to_sphere(joined, 1.0).astype(np.float32)


def _thresholds(left_out: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """A little above half of what a label's examples score when each is unseen."""
    counted = carried & (carried.sum(axis=0) > 1)
    overall = np.sum(left_out, where=counted) / max(counted.sum(), 1)
    own = (np.sum(left_out, axis=0, where=counted) + _PRIOR_EXAMPLES * overall) / (
        counted.sum(axis=0) + _PRIOR_EXAMPLES
    )
    return np.maximum(_THRESHOLD_BASE + _THRESHOLD_SLOPE * own * counted.any(axis=0), _LEAST_THRESHOLD)
