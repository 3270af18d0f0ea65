"""The fully convolutional network, and its decisions by prototypes."""

from typing import Any, NamedTuple

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn

from data_pipeline.arrays import geometry
from npl_jax import encoders

STRIDE = 2  # Spectrogram frames for each decision.
FEATURES = 32


class Network(nn.Module):
    """[scenes, frames, bands] ratios to [scenes, frames // STRIDE, features], from at most 48 frames each side."""

    encoder_name: str = ""  # A pretrained encoder that replaces the first layer.

    @nn.compact
    def __call__(self, ratios: jax.Array, *, train: bool = False) -> jax.Array:
        def layer(x: jax.Array, width: int, name: str) -> jax.Array:
            x = nn.Dense(width, use_bias=False, name=name)(x)
            return nn.relu(nn.BatchNorm(not train, momentum=0.9, name=f"{name}_norm")(x))

        x = jnp.log1p(ratios / 2) - 0.5
        if self.encoder_name:
            x = encoders.ENCODERS[self.encoder_name](name="encoder")(x, train=train, per_frame=True)
            x = einops.rearrange(x, "n t f c -> n t (f c)")
        else:
            x = layer(_neighbours(einops.rearrange(x, "n (t a) f -> n t (a f)", a=STRIDE), 1), 128, "spectrum")
        x = layer(x, 64, "narrow")
        for dilation in (1, 2, 4, 8):
            x = x + layer(_neighbours(x, dilation), 64, f"context{dilation}")
        return nn.Dense(FEATURES, name="embedding")(x)


class Member(NamedTuple):
    """One fitted network of a detector."""

    variables: Any
    sums: Any  # [kinds, features]: decaying sums of embeddings, which over the counts are the prototypes.
    counts: Any  # [kinds]


def log_odds(embeddings: jax.Array, sums: jax.Array, counts: jax.Array) -> jax.Array:
    """The call's prototype against those of every other kind that has been seen, for [..., features]."""
    distances = geometry.distances(embeddings, sums / jnp.maximum(counts, 1e-3)[:, None])
    return -distances[..., 0] - jax.nn.logsumexp(-distances[..., 1:], axis=-1, where=counts[1:] > 1e-2)


def _neighbours(x: jax.Array, dilation: int) -> jax.Array:
    """Each frame beside an earlier and a later one. On CPUs, a dense layer over these beats a convolution."""
    padded = jnp.pad(x, ((0, 0), (dilation, dilation), (0, 0)))
    return jnp.concatenate([padded[:, : -2 * dilation], x, padded[:, 2 * dilation :]], axis=-1)
