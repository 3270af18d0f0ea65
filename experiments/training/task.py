"""What the loop needs to know of a method."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from flax import linen as nn

from data_pipeline.shards.feeding import Episode


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """A stage of training.

    Attributes:
        name: Names the stage's checkpoints and log lines.
        model: Called as `model(inputs, train=...)`; returns arrays with one row per example. It needs no knowledge
            of devices: the loop makes its `nn.BatchNorm` and `nn.Dropout` layers act on the whole episode.
        episode: The data of a step, and of nothing else than the step.
        augment: From a key and one example to the model's input.
        loss: From the model's outputs for the whole episode, and its targets, to a scalar.
        validate: From variables to named figures.
        criterion: The figure that early stopping maximises.
    """

    name: str
    model: nn.Module
    episode: Callable[[int], Episode]
    augment: Callable[[jax.Array, jax.Array], jax.Array] | None = None
    loss: Callable[[Any, Any], jax.Array]
    validate: Callable[[Any], dict[str, float]] | None = None
    criterion: str = ""
