"""The scoring of the paper's released code, for comparison: sigmoid(-d²), pooled over episodes, with F1 at 0.2."""

import functools

import numpy as np
from scipy import special, stats

from lad_jax.evaluation import metrics
from lad_jax.evaluation.trials import Trials

THRESHOLD = 0.2
_BLOCKS = 5


def figures(trials: Trials, distances: np.ndarray) -> dict[str, dict[str, float]]:
    """Macro mAP, AUC and F1 from [episodes, ways, queries] distances.

    Pooling leaves no figure for each episode, so the interval is a jackknife over blocks of episodes.
    """
    logits = -np.square(distances)  # In the order of their sigmoids, which would round to ties at zero.
    counted = np.broadcast_to(trials.apart, logits.shape)
    blocks = np.arange(len(logits)) % _BLOCKS
    count = blocks.max() + 1
    subsets = [blocks >= 0, *(blocks != block for block in range(count))]

    def pooled(measure: metrics.Measure, episodes: np.ndarray) -> float:
        rows = [(trials.classes == label) & episodes[:, None] for label in np.unique(trials.classes[episodes])]
        return 100 * np.nanmean([measure(*(x[row].ravel() for x in (logits, trials.truth, counted))) for row in rows])

    def summary(measure: metrics.Measure) -> dict[str, float]:
        whole, *partial = map(functools.partial(pooled, measure), subsets)
        if not np.isfinite([whole, *partial]).all():
            return metrics.summary(np.zeros(0))
        width = stats.t.ppf(0.975, count - 1) * np.sqrt(count - 1) * np.std(partial)
        return {"mean": round(float(whole), 3), "ci95": round(float(width), 3)}

    return {name: summary(measure) for name, measure in metrics.named(special.logit(THRESHOLD)).items()}
