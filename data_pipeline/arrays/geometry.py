"""The distance that both methods measure."""

import jax
import jax.numpy as jnp

EPSILON = 1e-12  # The root's gradient at zero is infinite.


def distances(points: jax.Array, centres: jax.Array) -> jax.Array:
    """[..., centres]: the l2 distances from [..., features] to [centres, features], by one matrix product."""
    products = jnp.matmul(points, centres.T, precision="highest")
    squared = jnp.sum(points**2, axis=-1, keepdims=True) - 2 * products + jnp.sum(centres**2, axis=-1)
    return jnp.sqrt(jnp.maximum(squared, EPSILON))
