"""The training step on any number of devices. The only module that knows pmap.

Each device encodes a share of the episode. The embeddings are gathered, every device computes the whole loss, and
the gradients are averaged. Batch statistics and random numbers belong to the episode, not to a device, so the
result is that of one device, to rounding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from data_pipeline.shards.feeding import Episode
from experiments.training import state as states
from experiments.training.config import Training
from experiments.training.layers import AXIS, EpisodeLayers
from experiments.training.task import Update


class Share(NamedTuple):
    """What one process holds of an episode."""

    inputs: np.ndarray  # [local devices, rows, ...]. The episode's last example repeats to fill all devices.
    targets: Any
    examples: np.int32  # In the whole episode.


Step = Callable[[states.State, Episode | Share], tuple[states.State, dict[str, jax.Array]]]


def compute_dtype() -> Any:
    """bfloat16 on accelerators. Weights, batch statistics and losses stay float32 everywhere."""
    return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16


def describe() -> str:
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}, {jnp.dtype(compute_dtype()).name}"


def make_step(update: Update, config: Training, *, alone: bool = False) -> Step:
    """Compiles on first use, once for each shape of episode. The state given to a step is consumed.

    Every process of a cluster must take each step, unless it is for one device `alone`.
    """

    def device_step(
        state: states.State, inputs: jax.Array, targets: Any, seed: jax.Array, examples: int
    ) -> tuple[states.State, Any]:
        rows = jax.lax.axis_index(AXIS) * len(inputs) + jnp.arange(len(inputs))
        step_key = jax.random.fold_in(jax.random.key(seed), state.step)
        keys = jax.vmap(lambda row: jax.random.split(jax.random.fold_in(step_key, row)))(rows)
        inputs = inputs.astype(jnp.float32)
        inputs = jax.vmap(update.augment)(keys[:, 0], inputs) if update.augment else inputs

        def loss_of(params: Any) -> tuple[jax.Array, Any]:
            layers = EpisodeLayers(rows, examples, keys[:, 1])
            with nn.intercept_methods(layers):
                outputs, changed = update.model.apply(
                    {**state.variables, "params": params}, inputs, train=True, mutable=["batch_stats"]
                )
            outputs = jax.tree.map(lambda share: jax.lax.all_gather(share, AXIS, tiled=True)[:examples], outputs)
            return update.loss(outputs, targets), changed["batch_stats"]

        (loss, batch_stats), gradients = jax.value_and_grad(loss_of, has_aux=True)(state.variables["params"])
        loss, gradients = jax.lax.pmean((loss, gradients), AXIS)
        measurements = {
            "loss": loss,
            "gradient_norm": optax.tree.norm(gradients),
            "learning_rate": states.learning_rate(state.step, config),
        }
        return states.update(state, gradients, batch_stats, config), measurements

    axes = (None, 0, None, None)
    mapped: Callable[..., Any]
    if alone:
        one = jax.vmap(device_step, (*axes, None), None, axis_name=AXIS)
        mapped = jax.jit(one, static_argnums=4, donate_argnums=0)
    else:
        mapped = jax.pmap(
            device_step, AXIS, in_axes=axes, out_axes=None, static_broadcasted_argnums=4, donate_argnums=0
        )
    own = jax.NamedSharding(jax.sharding.Mesh(jax.local_devices()[: 1 if alone else None], (AXIS,)), jax.P())

    def step(state: states.State, episode: Episode | Share) -> tuple[states.State, dict[str, jax.Array]]:
        if not isinstance(state.step, jax.Array):  # Left on the host, it would cost a second compilation.
            state = jax.device_put(jax.tree.map(np.array, state), own)
        if isinstance(episode, Episode):
            episode = (
                Share(episode.inputs[None], episode.targets, np.int32(len(episode.inputs)))
                if alone
                else share_of(episode)
            )
        # The seed is an argument, so that runs which differ only in it share their compiled code.
        return mapped(state, episode.inputs, episode.targets, np.int32(config.seed), int(episode.examples))

    return step


def share_of(episode: Episode, load: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Share:
    examples, local = len(episode.inputs), jax.local_device_count()
    count = local * -(-examples // jax.device_count())
    inputs = load(episode.inputs[np.minimum(jax.process_index() * count + np.arange(count), examples - 1)])
    return Share(inputs.reshape(local, -1, *inputs.shape[1:]), episode.targets, np.int32(examples))
