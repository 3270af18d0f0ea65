"""What a training step changes, and how."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.training.config import Training


class State(NamedTuple):
    """It has no device axis, so the same tree goes to checkpoints and to evaluation."""

    step: Any  # Updates made so far.
    variables: Any  # Flax's `params` and `batch_stats`.
    averaged: Any  # Their running average: what validation scores and users get.
    optimiser: Any


def initial(variables: Any, config: Training) -> State:
    return jax.device_get(
        State(np.int32(0), variables, variables, jax.jit(_optimiser(config).init)(variables["params"]))
    )


def learning_rate(step: Any, config: Training) -> jax.Array:
    """It does not depend on the run's length, so a run that is extended equals one that was long from the start."""
    warmup = jnp.minimum((step + 1) / (config.warmup_steps + 1), 1.0)
    return config.learning_rate * warmup * config.decay ** (step // config.decay_every)


def update(state: State, gradients: Any, batch_stats: Any, config: Training) -> State:
    params = state.variables["params"]
    changes, optimiser = _optimiser(config).update(gradients, state.optimiser, params)
    variables = {"params": optax.apply_updates(params, changes), "batch_stats": batch_stats}
    # A horizon that grows with the run gives what a decaying learning rate gives, at every step.
    averaged = optax.incremental_update(variables, state.averaged, 1 / (1 + config.averaging * state.step))
    return State(state.step + 1, variables, averaged, optimiser)


def _optimiser(config: Training) -> optax.GradientTransformation:
    return optax.adamw(
        lambda step: learning_rate(step, config),
        weight_decay=config.weight_decay,
        mask=lambda params: jax.tree.map(lambda array: array.ndim > 1, params),
    )
