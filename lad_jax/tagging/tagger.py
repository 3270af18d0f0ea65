"""The tagger."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipeline import parallel, progress
from data_pipeline.annotations import taxonomies
from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from lad_jax.tagging import classifier, listening
from lad_jax.tagging import examples as example_sets
from lad_jax.tagging.network import Network

PRESENT = 0.5
_AUDIBLE_SHARE = 0.1  # Of the amplitude of a label's examples, which must remain at a file's lower rate.


class Tag(NamedTuple):
    label: str
    score: float
    present: bool


class Window(NamedTuple):
    start_s: float
    end_s: float
    scores: np.ndarray  # [labels]


class Tagger:
    """Tags sounds with the labels of a few examples. It does not change, and threads may share it.

    Args:
        checkpoint: The work folder of a lad_protonet run.
        examples: A folder with a subfolder of clips for each label, a table of files and labels, or a mapping from
            each label to its files.
        ontology: A taxonomy file. Each label then implies its ancestors, which become labels too.
        channel: Counted from 1; 0 averages the channels.
    """

    def __init__(
        self,
        checkpoint: Path | str,
        examples: example_sets.Source,
        *,
        ontology: Path | str | None = None,
        channel: int = 0,
    ) -> None:
        self._examples = example_sets.gather(examples, taxonomies.read(ontology) if ontology else None)
        infos = list(map(reading.info, self._examples.paths))
        self._durations_s, self._sample_rate = [i.duration_s for i in infos], min(i.sample_rate for i in infos)
        self._network, self._channel = Network.load(Path(checkpoint)), channel
        self._fitted, self._lock = functools.lru_cache(16)(self._fit), threading.Lock()
        self._amplitudes = self._fitted(self._sample_rate)[2]

    @property
    def labels(self) -> tuple[str, ...]:
        return self._examples.labels

    def tag(self, audio: Path | str) -> list[Tag]:
        """A tag for each label, from a sound file of any length and rate."""
        return self.summarise(self.windows(audio))

    def tag_samples(self, samples: np.ndarray, sample_rate: int) -> list[Tag]:
        """The same for mono [samples]."""
        if not sample_rate >= 10:
            raise InputError(f"The sample rate must be at least 10 Hz; got {sample_rate}.")
        return self.summarise(self._windows(reading.from_array(samples), sample_rate, "The audio"))

    def windows(self, audio: Path | str, *, advance: Callable[[float], object] = lambda s: None) -> Iterator[Window]:
        """Yields half-overlapping windows about as long as the examples. `advance` is told the seconds gained."""
        path, reached_s = Path(audio), 0.0
        with reading.opened(path, channel=self._channel) as (sample_rate, blocks):
            for window in self._windows(blocks, sample_rate, str(path)):
                advance(window.end_s - reached_s)
                reached_s = window.end_s
                yield window

    def summarise(self, windows: Iterable[Window]) -> list[Tag]:
        """Each label's best score. A sound that matches no label has none present."""
        best = functools.reduce(np.maximum, (window.scores for window in windows))
        return [Tag(label, score, score >= PRESENT) for label, score in zip(self.labels, best.tolist(), strict=True)]

    def _fit(self, sample_rate: int) -> tuple[listening.Listener, classifier.Classifier, np.ndarray]:
        listener = listening.Listener.suited_to(self._network, self._durations_s, sample_rate)
        return listener, *example_sets.fit(self._examples, listener, self._channel)

    def _windows(self, blocks: Iterable[np.ndarray], sample_rate: int, name: str) -> Iterator[Window]:
        with self._lock:  # A file of a lower rate lacks the examples' top frequencies, so they must lose them too.
            listener, fitted, amplitudes = self._fitted(min(sample_rate, self._sample_rate))
        audible = amplitudes >= _AUDIBLE_SHARE * self._amplitudes
        if lost := [self.labels[label] for label in np.flatnonzero(~audible)]:
            cause = f"{name} ends at {sample_rate / 2:.0f} Hz, below the sound of {', '.join(lost)}"
            if not audible.any():
                raise InputError(f"{cause}. Tag recordings made at a higher sample rate.")
            progress.say(f"Warning: {cause}, which it therefore cannot get.")
        for segments, heard in listener.hear(blocks, sample_rate):
            parallel.stop_if_abandoned()
            for (start, samples), own in zip(segments, fitted.scores(heard) * audible, strict=True):
                scores = np.max(self._examples.implied * own[:, None], axis=0) * bool(np.ptp(samples))
                yield Window(start / listener.sample_rate, (start + len(samples)) / listener.sample_rate, scores)
