"""From sound to the vectors that are compared, at a rate and on a time scale that follow the examples."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from data_pipeline import parallel
from data_pipeline.audio import frontend, reading
from lad_jax import crops, model
from lad_jax.tagging.network import Network

_FEWEST_SAMPLES = 256
_SHORTEST_S, _LONGEST_S, _LONGEST_SLOWED_S = 0.02, 5.0, 15.0
_SPARE = 1.25  # A clip this much longer than a segment is still taken whole.
_SHORT_WINDOW, _BATCH = 32, 8


class Segment(NamedTuple):
    start: int  # In samples.
    samples: np.ndarray


class Description(NamedTuple):
    """Of several sounds. A sound may be heard at two speeds."""

    embeddings: np.ndarray  # [sounds, speeds, features], of unit length.
    spectra: np.ndarray  # [sounds, speeds, 2 * mels]: each band's mean and deviation.


@dataclasses.dataclass(frozen=True, eq=False)
class Listener:
    network: Network
    sample_rate: int  # All audio is brought to this rate, so that examples and files cover the same frequencies.
    length: int  # Samples in a segment.

    @classmethod
    def suited_to(cls, network: Network, durations_s: Sequence[float], sample_rate: int) -> "Listener":
        longest = min(_LONGEST_S * sample_rate, _LONGEST_SLOWED_S * network.frontend.sample_rate)
        length = min(max(np.quantile(durations_s, 0.9), _SHORTEST_S) * sample_rate, longest)
        return cls(network, sample_rate, max(round(length), _FEWEST_SAMPLES))

    def hear(self, blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[tuple[list[Segment], Description]]:
        """Describes a stream of any length and rate, some segments at a time."""
        segments = self.segments(reading.resample(blocks, sample_rate, self.sample_rate))
        batches = iter(lambda: list(itertools.islice(segments, _BATCH)), [])

        def with_description(batch: list[Segment]) -> tuple[list[Segment], Description]:
            return batch, self.describe([segment.samples for segment in batch])

        yield with_description(first := next(batches))
        if len(first) == _BATCH:  # Only a long file repays starting threads.
            yield from parallel.ordered_map(with_description, batches)

    def segments(self, blocks: Iterable[np.ndarray]) -> Iterator[Segment]:
        """Half-overlapping segments of a stream, the last ending on its last sample."""
        held, start, hop, spare = np.zeros(0, np.float32), 0, self.length // 2, round(_SPARE * self.length)
        for block in blocks:
            held = np.concatenate([held, block])
            while len(held) > self.length + hop:
                yield Segment(start, held[: self.length])
                held, start = held[hop:], start + hop
        if len(held) > spare:
            yield Segment(start, held[: self.length])
            held, start = held[-self.length :], start + len(held) - self.length
        yield Segment(start, held if len(held) else np.zeros(1, np.float32))

    def describe(self, sounds: Sequence[np.ndarray]) -> Description:
        """Sounds with more range than the model hears are also slowed down to fit it, which keeps their ultrasound."""
        own_rate = self.network.frontend.sample_rate
        rates = [self.sample_rate, own_rate] if self.sample_rate > _SPARE * own_rate else [self.sample_rate]
        return Description(*(np.stack(part, 1) for part in zip(*(self._at(r, sounds) for r in rates), strict=True)))

    def _at(self, played_rate: int, sounds: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        settings, window = self.network.frontend, self.network.config.crop_frames
        if self.length / played_rate * settings.sample_rate / settings.hop_length <= _SHORT_WINDOW:
            window = min(window, _SHORT_WINDOW)
        spectrograms = [frontend.from_samples(sound - sound.mean(), played_rate, settings) for sound in sounds]
        owners, starts = crops.window_starts(np.array(list(map(len, spectrograms))), window)
        windows = np.stack(
            [spectrograms[i].take(at + np.arange(window), 0, mode="wrap") for i, at in zip(owners, starts, strict=True)]
        )
        weighted = self.network.embed(windows) * _loudness(windows).mean(axis=1, keepdims=True)
        sums = np.add.reduceat(weighted, np.searchsorted(owners, range(len(sounds))))
        return model.to_sphere(sums.astype(np.float64), 1.0).astype(np.float32), np.stack(
            list(map(_bands, spectrograms))
        )


def join(descriptions: Iterable[Description]) -> Description:
    return Description(*map(np.concatenate, zip(*descriptions, strict=True)))


def _loudness(features: np.ndarray) -> np.ndarray:
    """The weight of each of [..., frames, mels]: a fourth root of power, so that silence has no say."""
    return np.exp(features.max(axis=-1) / 4)


def _bands(features: np.ndarray) -> np.ndarray:
    """The model learns to overlook a sound's exact colour, and some labels are just that."""
    features = np.maximum(features - features.max(), -model.RANGE)
    weights = _loudness(features) / _loudness(features).sum()
    mean = weights @ features
    return np.concatenate([mean - mean.mean(), np.sqrt(weights @ np.square(features - mean))])
