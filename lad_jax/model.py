"""From log-mel crops to the space in which distances are measured."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

from data_pipeline.audio.normalisation import Normalisation
from lad_jax import encoders
from lad_jax.config import Config


class Model(nn.Module):
    """The paper's f: [clips, frames, mels] to [clips, features]."""

    config: Config
    normalisation: Normalisation
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool = False) -> jax.Array:
        encoder = encoders.ENCODERS[self.config.encoder](dtype=self.dtype, name="encoder")
        return to_sphere(encoder(self.normalisation(features), train=train), self.config.radius)


def to_sphere(embeddings: jax.Array, radius: float) -> jax.Array:
    """Scales [..., features] to a length, which acts as an inverse temperature; a radius of 0 changes nothing."""
    return radius * embeddings / optax.safe_norm(embeddings, 1e-6, axis=-1, keepdims=True) if radius else embeddings
