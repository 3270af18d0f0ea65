"""Shrinks the directions in which clips of one class differ, such as microphone and room. New classes vary so too."""

from typing import NamedTuple

import jax
import numpy as np

DIRECTIONS = 128
_HALVING_SHARE = 0.01  # A direction that holds this share of the variance within classes has its own halved.
_MOST_CLIPS = 1400


class Whitening(NamedTuple):
    directions: np.ndarray  # [DIRECTIONS, features], orthonormal or zero.
    gains: np.ndarray  # [DIRECTIONS]

    def __call__(self, embeddings: jax.Array) -> jax.Array:
        return embeddings + (embeddings @ self.directions.T * (self.gains - 1)) @ self.directions


def sample(clips: int) -> np.ndarray:
    """The rows to fit on: few enough that it takes seconds for any data set."""
    return np.sort(np.random.default_rng(0).permutation(clips)[:_MOST_CLIPS])


def fit(embeddings: np.ndarray, classes: np.ndarray) -> Whitening:
    """From [clips, features] and each clip's class."""
    members = (classes[:, None] == np.unique(classes)).astype(np.float32)
    residuals = embeddings - members @ (members.T @ embeddings / members.sum(axis=0)[:, None])
    variances, mixes = np.linalg.eigh(residuals @ residuals.T)  # There are fewer clips than features.
    total = max(variances.sum(), 1e-12)
    kept = np.flatnonzero(variances > 1e-5 * total)[::-1][:DIRECTIONS]
    directions, gains = np.zeros((DIRECTIONS, embeddings.shape[1]), np.float32), np.ones(DIRECTIONS, np.float32)
    directions[: len(kept)] = (mixes[:, kept] / np.sqrt(variances[kept])).T @ residuals
    gains[: len(kept)] = (1 + variances[kept] / (_HALVING_SHARE * total)) ** -0.5
    return Whitening(directions, gains)
