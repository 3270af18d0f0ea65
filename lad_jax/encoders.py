"""Encoders from normalised [clips, frames, mels] to float32 [clips, features]."""

from typing import Any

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
            x = _max_pool(x) if block else x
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
        x = _unit(_patches(features, 4, 2), 24, (), name="patches", **common)
        x = _unit(x, 48, (3, 3), strides=(2, 2), name="local0", **common)
        x = _unit(x, 64, (3, 3), strides=(1, 2), name="local1", **common)
        x = _unit(x.reshape(*x.shape[:2], -1), 256, (), name="spectrum", **common)
        x = x + _unit(x, 256, (3,), name="context", **common)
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


def _tiles(x: jax.Array, frames: int, bands: int) -> jax.Array:
    """[clips, T, F, ...] to [clips, T // frames, frames, F // bands, bands, ...], dropping what is left over."""
    rows, columns = x.shape[1] // frames, x.shape[2] // bands
    return x[:, : rows * frames, : columns * bands].reshape(len(x), rows, frames, columns, bands, *x.shape[3:])


def _max_pool(x: jax.Array) -> jax.Array:
    return _tiles(x, 2, 2).max(axis=(2, 4))  # On CPUs, faster than reduce_window.


def _patches(features: jax.Array, frames: int, bands: int) -> jax.Array:
    """Tiles as channels: on CPUs a dense layer over them is several times faster than a one-channel convolution."""
    tiles = _tiles(features, frames, bands).swapaxes(2, 3)
    return tiles.reshape(*tiles.shape[:3], -1)
