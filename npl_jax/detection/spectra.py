"""Spectrograms whose resolution follows the shots.

Bands are evenly spaced in log frequency, so a change of pitch is a shift. Values are multiples of the local
background, so neither a recorder's gain nor steady noise matters.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from data_pipeline.audio import compression, reading, stft

BANDS = 64
_FRAMES_PER_SHOT, MOST_SHOT_FRAMES = 16, 2048
_FINE_HOP_S = 0.02  # Longer calls get more frames each, so that their onsets stay sharp.
_SILENCE = 1e-14  # Of a band's power, where full scale is about 1.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resolution:
    """Frame i averages `pooling` spectra, the first of them centred on sample `i * pooling * hop`."""

    sample_rate: int
    window: int
    hop: int
    pooling: int
    low_hz: float
    high_hz: float
    background_frames: int

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / (self.hop * self.pooling)

    @property
    def centres_hz(self) -> np.ndarray:
        return np.geomspace(self.low_hz, self.high_hz, BANDS + 2)[1:-1]

    @property
    def bands_per_octave(self) -> float:
        return float((BANDS + 1) / np.log2(self.high_hz / self.low_hz))

    def edge_s(self, frame: int) -> float:
        """When a frame begins, from a whole number of samples, so that no error builds up over hours."""
        return max(frame * self.pooling * self.hop - self.hop // 2, 0) / self.sample_rate


def survey(durations_s: Sequence[float], sample_rate: int) -> Resolution:
    """A resolution that spans all frequencies, in which to look for the calls' band."""
    window_s = min(4 * _frame_s(durations_s), 4096 / sample_rate)
    return _resolution(durations_s, sample_rate, window_s, min(2 / window_s, sample_rate / 16), sample_rate / 2)


def around(band_hz: tuple[float, float], durations_s: Sequence[float], sample_rate: int) -> Resolution:
    """A resolution for calls in this band. It looks beyond the band too, where other sounds give themselves away."""
    high_hz = min(1.8 * band_hz[1], sample_rate / 2)
    low_hz = max(min(band_hz[0] / 2, high_hz / 6), high_hz / 64)
    cycles_s = 48 / np.sqrt(low_hz * high_hz)  # Enough to tell pitches apart in the middle of the range.
    window_s = min(4 * _frame_s(durations_s), max(0.024, cycles_s))
    enough = int(np.ceil(2.3 * high_hz))  # The resampler keeps 91% of the lower rate's range.
    return _resolution(durations_s, enough if 1.5 * enough < sample_rate else sample_rate, window_s, low_hz, high_hz)


def ratios(stream: Iterable[np.ndarray], sample_rate: int, resolution: Resolution) -> Iterator[np.ndarray]:
    """Yields [frames, bands] for blocks of samples at any rate."""
    import scipy.fft

    length = scipy.fft.next_fast_len(resolution.window, real=True)
    window = stft.hann(resolution.window, length) / np.float32(resolution.window)
    stream = reading.resample(stream, sample_rate, resolution.sample_rate)
    powers = _pooled(stft.band_powers(stream, window, resolution.hop, _filters(resolution, length)), resolution.pooling)
    # Above a slower recording's own range there is only the resampler's leakage. It is made to look like quiet.
    missing = resolution.centres_hz > sample_rate / 2
    for piece in compression.over_background(powers, frames=resolution.background_frames, floor=_SILENCE):
        piece[:, missing] = 1.0
        yield piece


def _frame_s(durations_s: Sequence[float]) -> float:
    frame_s = min(np.median(durations_s), 3 * min(durations_s)) / _FRAMES_PER_SHOT
    return float(max(min(frame_s, np.sqrt(frame_s * _FINE_HOP_S)), max(durations_s) / MOST_SHOT_FRAMES))


def _resolution(
    durations_s: Sequence[float], sample_rate: int, window_s: float, low_hz: float, high_hz: float
) -> Resolution:
    window, frame = max(round(window_s * sample_rate), 16), max(_frame_s(durations_s) * sample_rate, 2)
    pooling = int(np.ceil(frame / (window / 2)))
    hop = round(frame / pooling)
    # The background must outlast any call. Otherwise it spans 1.5 s, within bounds that suit very short or long calls.
    frames = 3 * max(durations_s) * sample_rate / (hop * pooling)
    return Resolution(
        sample_rate=sample_rate,
        window=window,
        hop=hop,
        pooling=pooling,
        low_hz=float(low_hz),
        high_hz=float(high_hz),
        background_frames=round(max(frames, np.clip(1.5 * sample_rate / (hop * pooling), 96, 384))),
    )


def _filters(resolution: Resolution, fft_length: int) -> np.ndarray:
    """[frequencies, bands] triangles, each at least one FFT bin wide on both sides."""
    hz, centres = np.fft.rfftfreq(fft_length, 1 / resolution.sample_rate), resolution.centres_hz
    widths = np.maximum(centres * (centres[1] / centres[0] - 1), hz[1])
    return np.maximum(1 - np.abs(hz[:, None] - centres) / widths, 0).astype(np.float32)


def _pooled(powers: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    held = np.zeros((0, BANDS), np.float32)
    for power in powers:
        whole, held = np.split(np.concatenate([held, power]), [(len(held) + len(power)) // count * count])
        yield whole.reshape(-1, count, BANDS).mean(axis=1) if count > 1 else whole
    if len(held):
        yield held.mean(axis=0, keepdims=True)
