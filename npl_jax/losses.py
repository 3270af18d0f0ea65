"""Equations 1 to 10 of the paper, and the supervised contrastive loss. Callers apply `jit` and `vmap`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from data_pipeline.arrays import geometry


class Sets(NamedTuple):
    """An episode's embeddings, each [classes, shots, features]. Row i of the negatives belongs to class i."""

    positive_support: jax.Array
    positive_queries: jax.Array
    negative_support: jax.Array
    negative_queries: jax.Array


def set_distances(queries: jax.Array, support: jax.Array) -> jax.Array:
    """[classes, classes]: one root over the squared distances of class i's queries to j's prototype (Eq. 1 to 3, 6, 7).

    The sum is the queries' scatter about their own mean plus, for each of them, that mean's distance to the prototype.
    """
    centres, prototypes = queries.mean(axis=1), support.mean(axis=1)
    scatter = jnp.sum(jnp.square(queries - centres[:, None]), axis=(1, 2))
    between = jnp.sum(jnp.square(centres[:, None] - prototypes), axis=-1)
    return jnp.sqrt(scatter[:, None] + queries.shape[1] * between + geometry.EPSILON)


def ppl(sets: Sets) -> jax.Array:
    """The positive-based prototypical loss (Eq. 4, 5)."""
    pp, pn = _to_both(sets.positive_queries, sets)
    return _own_class_loss(-pp, -pn)


def npl(sets: Sets) -> jax.Array:
    """The negative-based prototypical loss (Eq. 8 to 10). Eq. 8's exponents are positive, as printed."""
    pp, pn = _to_both(sets.positive_queries, sets)
    np_, nn = _to_both(sets.negative_queries, sets)  # Eq. 7 prints the positive prototype by mistake.
    return _own_class_loss(pn, pp) + _own_class_loss(-nn, -np_)


def supcon(projections: jax.Array, labels: jax.Array, *, temperature: float) -> jax.Array:
    """The supervised contrastive loss (Khosla et al. 2020, Eq. 2), as a mean over examples that have a positive.

    Args:
        projections: [examples, features]. They are scaled to unit length here.
        labels: [examples].
        temperature: Divides the cosine similarities.
    """
    units = projections / optax.safe_norm(projections, 1e-6, axis=1, keepdims=True)
    others = ~jnp.eye(len(labels), dtype=bool)
    log_probabilities = jax.nn.log_softmax(jnp.matmul(units, units.T, precision="highest") / temperature, where=others)
    positives = (labels[:, None] == labels) & others
    losses = -jnp.sum(log_probabilities, axis=1, where=positives) / jnp.maximum(positives.sum(axis=1), 1)
    return losses.sum() / jnp.maximum(positives.any(axis=1).sum(), 1)


def _to_both(queries: jax.Array, sets: Sets) -> tuple[jax.Array, jax.Array]:
    return set_distances(queries, sets.positive_support), set_distances(queries, sets.negative_support)


def _own_class_loss(wanted: jax.Array, rivals: jax.Array) -> jax.Array:
    """The mean over i of -log(exp(wanted[i, i]) / sum over j of (exp(wanted[i, j]) + exp(rivals[i, j])))."""
    return jnp.mean(jax.nn.logsumexp(jnp.concatenate([wanted, rivals], axis=1), axis=1) - jnp.diagonal(wanted))
