"""The tf.data pipeline: episodes are assembled ahead of the step that needs them."""

import os
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

_AHEAD = 4


class Episode(NamedTuple):
    """One training step's data."""

    inputs: np.ndarray  # [examples, ...], shared out among the devices.
    targets: Any  # A tree of arrays for the loss, which every device sees whole.


def step_rng(seed: int, step: int, stream: int = 0) -> np.random.Generator:
    """Randomness that depends on nothing else, so that resuming and parallel loading change no episode."""
    return np.random.default_rng([seed, step, stream])


def prefetch(episode_at: Callable[[int], T], steps: range) -> Iterator[T]:
    """Yields `episode_at(step)` for each step, in order. It returns a tree of arrays, whose shapes may vary."""
    with futures.ThreadPoolExecutor(1) as pool:  # The import takes seconds, and so does compiling the first step.
        importing = pool.submit(_tensorflow)
        yield (template := episode_at(steps.start))
    tf = importing.result()
    dtypes = [np.asarray(leaf).dtype for leaf in tf.nest.flatten(template)]

    def load(step: np.int64) -> list[np.ndarray]:
        return tf.nest.flatten(episode_at(int(step)))

    dataset = (
        tf.data.Dataset.range(steps.start + 1, steps.stop)
        .map(lambda step: tuple(tf.numpy_function(load, [step], dtypes)), num_parallel_calls=2, deterministic=True)
        .prefetch(_AHEAD)
    )
    for leaves in dataset.as_numpy_iterator():
        yield tf.nest.pack_sequence_as(template, list(leaves))


def _tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Silences its banner; no TensorFlow kernel does our sums.
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    return tf
