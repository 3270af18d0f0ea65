"""Random changes to a spectrogram segment that leave its class true."""

import jax
import jax.numpy as jnp


def augment(key: jax.Array, segment: jax.Array) -> jax.Array:
    """Shifts the pitch of [frames, mels] by up to two bands, and weakens or strengthens it."""
    shift_key, gain_key = jax.random.split(key)
    bands = jnp.arange(segment.shape[1]) + jax.random.randint(shift_key, (), -2, 3)
    floor = jnp.mean(segment, axis=0).min()
    return floor + (jnp.take(segment, bands, axis=1, mode="clip") - floor) * jnp.exp(0.25 * jax.random.normal(gain_key))
