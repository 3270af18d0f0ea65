"""The training step on any number of devices. The only module that knows pmap.

Each device encodes a share of the episode. The embeddings are gathered, every device computes the whole loss, and
the gradients are averaged. Batch statistics and random numbers belong to the episode, not to a device, so the
result is that of one device, to rounding.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from data_pipeline.shards.feeding import Episode
from experiments.training import state as states
from experiments.training.config import Training
from experiments.training.task import Update

_AXIS = "devices"

Step = Callable[[states.State, Episode], tuple[states.State, dict[str, jax.Array]]]


def compute_dtype() -> Any:
    """bfloat16 on accelerators. Weights, batch statistics and losses stay float32 everywhere."""
    return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16


def describe() -> str:
    return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}, {jnp.dtype(compute_dtype()).name}"


def make_step(update: Update, config: Training) -> Step:
    """Compiles on first use, once for each shape of episode. The state given to a step is consumed."""

    def device_step(state: states.State, inputs: jax.Array, targets: Any, examples: int) -> tuple[states.State, Any]:
        rows = jax.lax.axis_index(_AXIS) * len(inputs) + jnp.arange(len(inputs))
        step_key = jax.random.fold_in(jax.random.key(config.seed), state.step)
        keys = jax.vmap(lambda row: jax.random.split(jax.random.fold_in(step_key, row)))(rows)
        inputs = inputs.astype(jnp.float32)
        inputs = jax.vmap(update.augment)(keys[:, 0], inputs) if update.augment else inputs

        def loss_of(params: Any) -> tuple[jax.Array, Any]:
            layers = _EpisodeLayers(rows, examples, keys[:, 1])
            with nn.intercept_methods(layers):
                outputs, changed = update.model.apply(
                    {**state.variables, "params": params}, inputs, train=True, mutable=["batch_stats"]
                )
            outputs = jax.tree.map(lambda share: jax.lax.all_gather(share, _AXIS, tiled=True)[:examples], outputs)
            return update.loss(outputs, targets), changed["batch_stats"]

        (loss, batch_stats), gradients = jax.value_and_grad(loss_of, has_aux=True)(state.variables["params"])
        gradients = jax.lax.pmean(gradients, _AXIS)
        measurements = {
            "loss": loss,
            "gradient_norm": optax.tree.norm(gradients),
            "learning_rate": states.learning_rate(state.step, config),
        }
        return states.update(state, gradients, batch_stats, config), measurements

    mapped = jax.pmap(
        device_step, _AXIS, in_axes=(None, 0, None), out_axes=None, static_broadcasted_argnums=3, donate_argnums=0
    )
    everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.local_devices(), (_AXIS,)), jax.P())

    def step(state: states.State, episode: Episode) -> tuple[states.State, dict[str, jax.Array]]:
        if not isinstance(state.step, jax.Array):  # Left on the host, it would cost a second compilation.
            state = jax.device_put(jax.tree.map(np.array, state), everywhere)
        return mapped(state, _share_out(episode.inputs), episode.targets, len(episode.inputs))

    return step


def _share_out(inputs: np.ndarray) -> np.ndarray:
    """[examples, ...] to [devices, share, ...], padded at the end."""
    devices = jax.local_device_count()
    if padding := -len(inputs) % devices:
        inputs = np.concatenate([inputs, np.repeat(inputs[-1:], padding, axis=0)])
    return inputs.reshape(devices, -1, *inputs.shape[1:])


class _EpisodeLayers:
    """Stands in for Flax's batch norm and dropout while a model trains.

    Flax's own `axis_name` averages the devices' means, which is wrong once padding makes their shares unequal, and
    its dropout draws by position on the device.
    """

    def __init__(self, rows: jax.Array, examples: int, keys: jax.Array) -> None:
        self._real, self._examples, self._keys = rows < examples, examples, keys
        self._dropouts = 0

    def __call__(self, method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if context.method_name == "__call__":
            if isinstance(layer, nn.BatchNorm) and not kwargs.get("use_running_average", layer.use_running_average):
                return self._batch_norm(layer, args[0])
            if isinstance(layer, nn.Dropout):
                self._dropouts += 1
                drop = functools.partial(method, **kwargs)
                return jax.vmap(lambda x, key: drop(x[None], rng=jax.random.fold_in(key, self._dropouts))[0])(
                    args[0], self._keys
                )
        return method(*args, **kwargs)

    def _batch_norm(self, layer: nn.BatchNorm, x: jax.Array) -> jax.Array:
        values = x.astype(jnp.float32).reshape(len(x), -1, x.shape[-1])
        # Summing around the running mean keeps the one-pass variance accurate.
        centre: jax.Array = layer.get_variable("batch_stats", "mean")
        sums = jnp.stack([(values - centre).sum(axis=1), jnp.square(values - centre).sum(axis=1)])
        totals = jax.lax.psum(sums.sum(axis=1, where=self._real[:, None]), _AXIS)
        offset, square = totals / (self._examples * values.shape[1])
        batch = {"mean": centre + offset, "var": jnp.maximum(square - offset**2, 0.0)}
        for name, value in batch.items():
            running: jax.Array = layer.get_variable("batch_stats", name)
            layer.put_variable("batch_stats", name, layer.momentum * running + (1 - layer.momentum) * value)
        scale = jax.lax.rsqrt(batch["var"] + layer.epsilon) * layer.get_variable("params", "scale", 1.0)
        normalised = (values - batch["mean"]) * scale + layer.get_variable("params", "bias", 0.0)
        return normalised.reshape(x.shape).astype(layer.dtype or jnp.float32)
