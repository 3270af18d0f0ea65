"""Scores windows or frames against prototypes."""

import jax
import jax.numpy as jnp


def prototype_distances(embeddings: jax.Array, prototypes: jax.Array) -> jax.Array:
    """[..., prototypes], the l2 distances from [..., features] to [prototypes, features]."""
    products = jnp.matmul(embeddings, prototypes.T, precision="highest")
    squared = jnp.sum(embeddings**2, axis=-1, keepdims=True) - 2 * products + jnp.sum(prototypes**2, axis=-1)
    return jnp.sqrt(jnp.maximum(squared, 1e-12))


def positive_probability(embeddings: jax.Array, positive: jax.Array, negatives: jax.Array) -> jax.Array:
    """The two-way softmax of the positive prototype against each negative one in turn, averaged.

    Args:
        embeddings: [..., features].
        positive: [features].
        negatives: [prototypes, features].
    """
    margins = prototype_distances(embeddings, negatives) - prototype_distances(embeddings, positive[None])
    return jax.nn.sigmoid(margins).mean(axis=-1)
