"""Random changes to a log-mel crop that leave its labels true."""

import jax
import jax.numpy as jnp

_MAX_SHIFT_BANDS = 3


def augment(key: jax.Array, features: jax.Array, *, silence: float) -> jax.Array:
    """Changes the pitch, level and spectral slope of [frames, mels]. Nothing falls below `silence`."""
    shift_key, colour_key = jax.random.split(key)
    mels = features.shape[1]
    shift = jax.random.randint(shift_key, (), 0, 2 * _MAX_SHIFT_BANDS + 1)
    padded = jnp.pad(features, ((0, 0), (_MAX_SHIFT_BANDS, _MAX_SHIFT_BANDS)), mode="edge")
    gain, tilt = jax.random.normal(colour_key, (2,))
    shifted = jax.lax.dynamic_slice_in_dim(padded, shift, mels, axis=1)
    return jnp.maximum(shifted + gain + tilt * jnp.linspace(-1, 1, mels), silence)
