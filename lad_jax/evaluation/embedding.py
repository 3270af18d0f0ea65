"""One embedding for each whole recording, or mixture of recordings, of any length."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from data_pipeline import batching
from data_pipeline.shards.store import Store
from lad_jax import crops, model
from lad_jax.config import Config

_BATCH = 64


def embed(encode: Callable[[np.ndarray], np.ndarray], store: Store, parts: np.ndarray, config: Config) -> np.ndarray:
    """Averages half-overlapping windows, each weighted by how much sound it holds.

    Args:
        encode: From [windows, frames, mels] to [windows, features]. It is always given the same shape.
        store: The spectrograms.
        parts: [items, sources], the recordings that sound together in each item.
        config: Gives the window's length and the embedding's radius.

    Returns:
        [items, features].
    """
    owners, starts = _windows(store.lengths[parts].max(axis=1), config.crop_frames)
    sums, totals = np.zeros((len(parts), 0)), np.zeros(len(parts), np.float32)
    for rows, real in batching.fixed_batches(len(owners), _BATCH):
        frames = starts[rows, None] + np.arange(config.crop_frames)
        features, peaks = mix(store, parts[owners[rows]], frames)
        weights = (crops.is_active(features, peaks).sum(axis=1) + 1e-3) * real
        weighted = np.asarray(encode(features)) * weights[:, None]
        sums = sums if sums.size else np.zeros((len(parts), weighted.shape[1]))
        np.add.at(sums, owners[rows], weighted)
        np.add.at(totals, owners[rows], weights)
    return np.asarray(model.to_sphere(jnp.asarray(sums / totals[:, None], jnp.float32), config.radius))


def mix(store: Store, parts: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Adds recordings in mel power, as unrelated sounds add, after bringing their peaks to a common level.

    Args:
        store: The spectrograms.
        parts: [windows, sources].
        frames: [windows, length].

    Returns:
        The float32 [windows, length, mels] log-mels, and the [windows] common levels.
    """
    sources = np.stack([store.gather(column, frames) for column in parts.T]).astype(np.float32)
    peaks = np.stack([crops.peaks(store, column) for column in parts.T])
    level, floor = peaks.mean(axis=0), store.frontend.power_floor
    if len(sources) == 1:
        return sources[0], level
    power = np.maximum(np.exp(sources) - floor, 0) * np.exp(level - peaks)[..., None, None]
    return np.log(power.sum(axis=0) + floor), level


def _windows(lengths: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The item and first frame of windows spread evenly from each item's start to its end."""
    slack = np.maximum(lengths - window, 0)
    gaps = -(-slack // (window // 2))
    owners = np.repeat(np.arange(len(lengths)), gaps + 1)
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return owners, ranks * slack[owners] // np.maximum(gaps[owners], 1)
