"""The figures reported for a model, from one embedding of each clip."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from data_pipeline.datasets.labels import Labels
from lad_jax.config import Protocol
from lad_jax.evaluation import metrics, trials

# From [items, sources] recordings to [items, features].
Embed = Callable[[np.ndarray], np.ndarray]

_SEED = 0  # Not the run's seed: every model meets the same episodes, which sharpens comparisons.
_ACCURACY_TASKS, _ACCURACY_WAYS = 10_000, 5  # MetaAudio's protocol.
_VALIDATION_EPISODES = 500
_THRESHOLDS = np.arange(1, 100) / 100


def require_enough(validation: Labels, test: Labels, protocol: Protocol) -> None:
    """Refuses, before any training, splits that could not be scored after it."""
    shots = max(protocol.eval_shots, Protocol.eval_shots)
    validation.require(classes=2, recordings_per_class=shots + 1, purpose=f"{shots}-shot validation")
    purpose = f"5-way tests with --eval_shots={protocol.eval_shots}"
    test.require(classes=_ACCURACY_WAYS, recordings_per_class=protocol.eval_shots + 1, purpose=purpose)


def validate(embed: Embed, labels: Labels) -> dict[str, float]:
    """Mean mAP and one-shot accuracy, in percent, for choosing among checkpoints."""
    embeddings = embed(labels.clips[:, None])
    scored = _scored(embed, labels, embeddings, Protocol(eval_episodes=_VALIDATION_EPISODES), mixed=False)
    return {
        "map": metrics.summary(_macro(metrics.average_precision, scored))["mean"],
        "accuracy_1shot": metrics.summary(_one_shot(labels, embeddings)[0].mean(axis=1))["mean"],
    }


def evaluate(embed: Embed, validation: Labels, test: Labels, protocol: Protocol) -> dict[str, Any]:
    """The contents of results.json. The test classes have no say in the F1 thresholds."""
    validation_embeddings, embeddings = (embed(labels.clips[:, None]) for labels in (validation, test))
    shorter = dataclasses.replace(protocol, eval_episodes=_VALIDATION_EPISODES)

    def tagging(*, mixed: bool) -> dict[str, Any]:
        threshold = _best_threshold(_scored(embed, validation, validation_embeddings, shorter, mixed=mixed))
        scored = _scored(embed, test, embeddings, protocol, mixed=mixed)
        measures: dict[str, Callable[..., np.ndarray]] = {
            "map": metrics.average_precision,
            "auc": metrics.roc_auc,
            "f1": functools.partial(metrics.f1, threshold=threshold),
        }
        figures = {name: metrics.summary(_macro(measure, scored)) for name, measure in measures.items()}
        return {**figures, "f1_threshold": threshold}

    correct, apart = _one_shot(test, embeddings)
    return {
        **tagging(mixed=False),
        "accuracy_5way_1shot": metrics.summary(correct.mean(axis=1)),
        "accuracy_5way_1shot_recordings_apart": metrics.summary(
            metrics.mean_of_defined(np.where(apart, correct, np.nan))
        ),
        "mixtures": tagging(mixed=True),
    }


def _scored(
    embed: Embed, labels: Labels, embeddings: np.ndarray, protocol: Protocol, *, mixed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, truth and mask that the metrics take."""
    rng = np.random.default_rng(_SEED)
    mixtures = trials.pair_up(rng, labels) if mixed else None
    drawn = trials.draw(
        rng,
        labels,
        episodes=protocol.eval_episodes,
        ways=protocol.eval_ways,
        shots=protocol.eval_shots,
        queries=protocol.eval_queries,
        mixtures=mixtures,
    )
    queries = embeddings if mixtures is None else embed(labels.clips[mixtures])
    return trials.probabilities(drawn, embeddings, queries), drawn.truth, drawn.apart


def _one_shot(labels: Labels, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[tasks, ways]: whether each query carries its nearest class, and whether its recording is apart."""
    rng = np.random.default_rng(_SEED)
    drawn = trials.draw(rng, labels, episodes=_ACCURACY_TASKS, ways=_ACCURACY_WAYS, shots=1, queries=1)
    nearest = trials.probabilities(drawn, embeddings, embeddings).argmax(axis=1, keepdims=True)
    return np.take_along_axis(drawn.truth, nearest, axis=1)[:, 0], drawn.apart[:, 0]


def _macro(measure: Callable[..., np.ndarray], scored: tuple[np.ndarray, ...]) -> np.ndarray:
    """[episodes], a measure's mean over each episode's classes."""
    return metrics.mean_of_defined(measure(*scored))


def _best_threshold(scored: tuple[np.ndarray, ...]) -> float:
    means = [np.nanmean(_macro(functools.partial(metrics.f1, threshold=value), scored)) for value in _THRESHOLDS]
    return float(_THRESHOLDS[np.argmax(means)])
