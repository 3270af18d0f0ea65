"""Chooses the clips of a training episode. Loading them is a separate job."""

from collections.abc import Iterator

import numpy as np

from data_pipeline.datasets.labels import Labels
from data_pipeline.errors import InputError
from lad_jax.config import Config
from lad_jax.objectives import Pool, Tasks


class Sampler:
    """Draws episodes in time that does not grow with the data set. No recording appears twice in a pool or task."""

    def __init__(self, labels: Labels, config: Config) -> None:
        self._labels, self._config = labels, config
        purpose = f"--ways={config.ways} with --shots={config.shots}"
        labels.require(classes=config.ways, recordings_per_class=config.shots + 1, purpose=purpose)
        self._members = labels.members()
        self._most_labels = int(labels.carried.sum(axis=1).max())
        pooled = config.schedule == "pooled"
        needed = config.ways * config.shots + (config.ways if pooled else 1)
        if (found := len(np.unique(labels.groups))) < needed:
            raise InputError(f"The train split has {found} recordings, but {purpose} needs {needed}. Ask for fewer.")
        if not pooled and (others := len(labels.classes) - self._most_labels) < config.ways - 1:
            raise InputError(f"Some clips lack only {others} of the classes. Set --ways to {others + 1} or less.")

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, Pool | Tasks]:
        """Returns the episode's clips, as rows of the labels, and its targets."""
        return self._pool(rng) if self._config.schedule == "pooled" else self._tasks(rng)

    def _pool(self, rng: np.random.Generator) -> tuple[np.ndarray, Pool]:
        # Added parents are not drawn, which would upset the balance: their children's clips make their prototypes.
        classes = rng.choice(self._labels.annotated, self._config.ways, replace=False)
        clips = self._draw(rng, classes, self._config.shots + 1, used=set())
        carried = self._labels.carried[clips]
        first = np.argsort(~carried, axis=1, kind="stable")[:, : self._most_labels]
        return clips, Pool(carried, np.where(np.take_along_axis(carried, first, axis=1), first, -1).astype(np.int32))

    def _tasks(self, rng: np.random.Generator) -> tuple[np.ndarray, Tasks]:
        query = rng.integers(len(self._labels.clips))
        own = self._labels.carried[query]
        lacking, ways = np.flatnonzero(~own), self._config.ways
        classes = np.array([[m, *rng.choice(lacking, ways - 1, replace=False)] for m in np.flatnonzero(own)], np.int32)
        support = np.array(
            [self._draw(rng, task, self._config.shots, {self._labels.groups[query]}) for task in classes]
        )
        return np.append(query, support), Tasks(classes, self._labels.carried[support[:, :, None], classes[:, None]])

    def _draw(self, rng: np.random.Generator, classes: np.ndarray, count: int, used: set[int]) -> np.ndarray:
        """`count` clips for each class, from recordings not yet used."""
        clips = [clip for label in classes for clip in self._take(rng, self._members[label], count, used)]
        if missing := len(classes) * count - len(clips):
            # Other classes drew this one's recordings first. Any clips will keep the shape fixed.
            clips += self._take(rng, np.arange(len(self._labels.clips)), missing, used)
        return np.array(clips)

    def _take(self, rng: np.random.Generator, candidates: np.ndarray, count: int, used: set[int]) -> list[int]:
        taken = []
        for clip in _shuffled(rng, candidates, likely=3 * count):
            if (group := self._labels.groups[clip]) not in used:
                used.add(group)
                taken.append(clip)
                if len(taken) == count:
                    break
        return taken


def _shuffled(rng: np.random.Generator, items: np.ndarray, *, likely: int) -> Iterator[int]:
    """A random order, which shuffles everything only if more than `likely` items are wanted."""
    yield from rng.choice(items, min(likely, len(items)), replace=False)
    yield from rng.permutation(items)
