"""The figure that early stopping watches: how well held-out classes stand out from their own negatives."""

import numpy as np


def separation(embeddings: np.ndarray, shots: int) -> float:
    """The chance, in percent, that a positive query leans further to the positive prototype than a negative query.

    Args:
        embeddings: [segments, features] of episodes.
        shots: K.
    """
    support, queries = np.moveaxis(embeddings.reshape(-1, 2, 2, shots, embeddings.shape[-1]), 2, 0)
    positive, negative = np.moveaxis(support.mean(axis=2), 1, 0)[:, :, None, None]
    leaning = np.linalg.norm(queries - negative, axis=-1) - np.linalg.norm(queries - positive, axis=-1)
    return float(50 + 50 * np.sign(leaning[:, 0, :, None] - leaning[:, 1, None]).mean())
