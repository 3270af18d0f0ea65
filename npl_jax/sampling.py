"""Divides each class's 2K positive and 2K negative embeddings into support and queries (Section 2.3)."""

import jax
import jax.numpy as jnp

from npl_jax.losses import Sets


def in_order(positives: jax.Array, negatives: jax.Array) -> Sets:
    """Halves [classes, 2K, features] as they come, which is at random."""
    return Sets(*jnp.split(positives, 2, axis=1), *jnp.split(negatives, 2, axis=1))


def by_distance(positives: jax.Array, negatives: jax.Array) -> Sets:
    """Nearest and farthest sampling of [classes, 2K, features]. No gradient flows through the choice.

    The closest positive and negative are the references. The K positives nearest theirs are queries, and the K
    negatives nearest theirs are support. The K farthest negatives, the queries of Eq. 9, are just the other half,
    so one ranking serves both of the paper's selections.
    """
    positives, negatives = jax.vmap(_ranked)(positives, negatives)
    return in_order(positives[:, ::-1], negatives)


def _ranked(positives: jax.Array, negatives: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One class's [2K, features] positives and negatives, each from its reference outwards."""
    gaps = jax.vmap(_squared_distances, (0, None))(positives, negatives)
    positive, negative = jnp.unravel_index(gaps.argmin(), gaps.shape)
    return _nearest_first(positives[positive], positives), _nearest_first(negatives[negative], negatives)


def _nearest_first(reference: jax.Array, points: jax.Array) -> jax.Array:
    return points[jax.lax.top_k(-_squared_distances(reference, points), len(points))[1]]


def _squared_distances(reference: jax.Array, points: jax.Array) -> jax.Array:
    return jax.lax.stop_gradient(jnp.sum(jnp.square(points - reference), axis=-1))
