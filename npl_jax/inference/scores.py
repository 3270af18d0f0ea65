"""Scores windows against prototypes."""

import jax

from data_pipeline.arrays import geometry


def positive_probability(embeddings: jax.Array, positive: jax.Array, negatives: jax.Array) -> jax.Array:
    """The two-way softmax of the positive prototype against each negative one in turn, averaged.

    Args:
        embeddings: [..., features].
        positive: [features].
        negatives: [prototypes, features].
    """
    margins = geometry.distances(embeddings, negatives) - geometry.distances(embeddings, positive[None])
    return jax.nn.sigmoid(margins).mean(axis=-1)
