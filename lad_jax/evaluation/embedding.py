"""One embedding for each whole recording, or mixture of recordings, of any length."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from data_pipeline.arrays import batching
from data_pipeline.shards.store import Store
from lad_jax import crops, model
from lad_jax.config import Config

_BATCH = 32


def embedder(store: Store, config: Config) -> Callable[[Any], Callable[[np.ndarray], np.ndarray]]:
    """From variables to `embed` for them. In float32 on one device, so that figures do not depend on the devices."""
    apply = jax.jit(model.Model(config, store.normalisation).apply)
    return lambda variables: functools.partial(
        embed, functools.partial(apply, jax.device_put(variables)), store, config=config
    )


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
    owners, starts = crops.window_starts(store.lengths[parts].max(axis=1), config.crop_frames)
    sums, totals = np.zeros((len(parts), 0)), np.zeros(len(parts), np.float32)
    for rows, real in batching.fixed_batches(len(owners), _BATCH):
        frames = starts[rows, None] + np.arange(config.crop_frames)
        features, peaks = mix(store, parts[owners[rows]], frames)
        weights = (crops.is_active(features, peaks).sum(axis=1) + 1e-3) * real
        weighted = np.asarray(encode(features)) * weights[:, None]
        sums = sums if sums.size else np.zeros((len(parts), weighted.shape[1]), np.float32)
        items, firsts = np.unique(owners[rows], return_index=True)
        sums[items] += np.add.reduceat(weighted, firsts)
        totals[items] += np.add.reduceat(weights, firsts)
    return model.to_sphere(sums / totals[:, None], config.radius)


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
