"""Encoders from normalised [clips, frames, mels] to float32 [clips, features]."""

from typing import Any

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn


class Vgg8(nn.Module):
    """The eight-layer network of the paper's released code."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        x = features[..., None]
        for block, width in enumerate((64, 128, 256, 512)):
            if block:  # On CPUs, pooling by reshaping is faster than reduce_window.
                x = einops.reduce(_whole_tiles(x, 2, 2), "n (t 2) (f 2) c -> n t f c", "max")
            for layer in range(2):
                x = _unit(x, width, (3, 3), name=f"block{block}_{layer}", train=train, dtype=self.dtype)
        x = x.mean(axis=2)
        x = nn.Dense(256, dtype=self.dtype, name="embedding")(x.mean(axis=1) + x.max(axis=1))
        return nn.relu(x).astype(jnp.float32)


class Compact(nn.Module):
    """A small network that keeps track of pitch: after three 2-D layers, frequency joins the channels."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        common: dict[str, Any] = {"train": train, "dtype": self.dtype}
        # On CPUs, a dense layer over tiles is several times faster than a convolution of one channel.
        x = einops.rearrange(_whole_tiles(features, 4, 2), "n (t a) (f b) -> n t f (a b)", a=4, b=2)
        x = _unit(x, 24, (), name="patches", **common)
        x = _unit(x, 48, (3, 3), strides=(2, 2), name="local0", **common)
        x = _unit(x, 64, (3, 3), strides=(1, 2), name="local1", **common)
        local = einops.rearrange(x, "n t f c -> n t (f c)")
        x = _unit(local, 256, (), name="spectrum", **common)
        x = x + _unit(x, 256, (3,), name="context", **common)
        x = jnp.concatenate([local, x], axis=-1)  # The earlier features fit the training classes less tightly.
        x = jnp.concatenate([x.mean(axis=1), x.max(axis=1)], axis=-1).astype(jnp.float32)
        # Centred, so that the directions of embeddings spread over the whole sphere.
        return nn.BatchNorm(not train, momentum=0.9, use_bias=False, use_scale=False, name="centre")(x)


ENCODERS = {"compact": Compact, "vgg8": Vgg8}


def _unit(
    x: jax.Array, width: int, kernel: tuple[int, ...], *, name: str, train: bool, dtype: Any, strides: Any = 1
) -> jax.Array:
    """Convolution (a dense layer if the kernel is empty), batch norm and ReLU."""
    options: dict[str, Any] = {"use_bias": False, "dtype": dtype, "name": name}
    x = nn.Conv(width, kernel, strides, **options)(x) if kernel else nn.Dense(width, **options)(x)
    return nn.relu(nn.BatchNorm(not train, momentum=0.9, dtype=dtype, name=f"{name}_norm")(x))


def _whole_tiles(x: jax.Array, frames: int, bands: int) -> jax.Array:
    return x[:, : x.shape[1] // frames * frames, : x.shape[2] // bands * bands]
