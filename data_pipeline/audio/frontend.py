"""Mel spectrograms, computed block by block.

Frame `i` is centred on sample `i * hop_length`, with zeros beyond both ends, so `n` samples give
`1 + n // hop_length` frames. The window is a periodic Hann and the filters are Slaney's, as in librosa.
"""

import dataclasses
import functools
import itertools
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from data_pipeline.settings import Settings, setting

_FILTERS_LOCK = threading.Lock()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Frontend(Settings):
    """Every setting between a sound file and its spectrogram."""

    sample_rate: int = setting(16_000, "Rate in Hz to which audio is resampled.", minimum=100)
    fft_length: int = setting(512, "Samples per FFT.", minimum=16)
    window_length: int = setting(512, "Samples per window; at most fft_length.", minimum=16)
    hop_length: int = setting(320, "Samples between frames; at most fft_length.", minimum=1)
    mels: int = setting(64, "Mel bands, from low_hz to half the sample rate.", minimum=16)
    low_hz: float = setting(30.0, "Lower edge of the lowest mel band.", minimum=0)
    compression: str = setting("log", "log, or per-channel energy normalisation.", choices=("log", "pcen"))
    slow_above_hz: int = setting(
        0, "A recording at a higher rate is slowed to sample_rate, which keeps its ultrasound; 0 for none.", minimum=0
    )
    power_floor: float = setting(1e-6, "Added to the mel power before the logarithm.", minimum=1e-20)

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.window_length, self.hop_length) > self.fft_length:
            raise InputError(f"--window_length and --hop_length must not exceed --fft_length ({self.fft_length}).")
        if self.low_hz >= self.sample_rate / 2:
            raise InputError(f"--low_hz must be under half of --sample_rate ({self.sample_rate}).")

    @property
    def silence(self) -> float:
        """The value of every band in digital silence."""
        return float(np.log(self.power_floor)) if self.compression == "log" else 0.0

    def played_rate(self, file_rate: int) -> int:
        """The rate at which a recording is taken to run."""
        return min(self.sample_rate, file_rate) if 0 < self.slow_above_hz < file_rate else file_rate

    def frame_rate(self, file_rate: int) -> float:
        """Frames for each true second of a recording."""
        return self.sample_rate / self.hop_length * file_rate / self.played_rate(file_rate)


def from_file(path: Path, frontend: Frontend) -> Iterator[np.ndarray]:
    """Yields the spectrogram of a file in float32 pieces of [frames, mels], in bounded memory."""
    return _spectrogram(reading.blocks(path), reading.info(path).sample_rate, frontend)


def from_samples(samples: np.ndarray, sample_rate: int, frontend: Frontend) -> np.ndarray:
    """The float32 [frames, mels] spectrogram of mono [samples]."""
    return np.concatenate(list(_spectrogram([np.asarray(samples, np.float32)], sample_rate, frontend)))


def _spectrogram(stream: Iterable[np.ndarray], sample_rate: int, frontend: Frontend) -> Iterator[np.ndarray]:
    powers = _mel_power(reading.resample(stream, frontend.played_rate(sample_rate), frontend.sample_rate), frontend)
    if frontend.compression == "pcen":
        return _pcen(powers, frontend.sample_rate / frontend.hop_length)
    return (np.log(power + np.float32(frontend.power_floor)) for power in powers)


def _pcen(powers: Iterable[np.ndarray], frame_rate: float) -> Iterator[np.ndarray]:
    """Per-channel energy normalisation (Wang et al. 2017), at the usual constants for 32-bit integer samples."""
    import scipy.signal

    gain, bias, root, epsilon, frames = 0.98, 2.0, 0.5, 1e-6, 0.4 * frame_rate
    rate = (np.sqrt(1 + 4 * frames**2) - 1) / (2 * frames**2)
    memory = None
    for power in powers:
        energy = power.astype(np.float64) * 2.0**62
        if memory is None:
            memory = (1 - rate) * energy[:1]  # As if the first frame had always sounded: no onset at the start.
        smooth, memory = scipy.signal.lfilter([rate], [1, rate - 1], energy, axis=0, zi=memory)
        yield ((energy / (epsilon + smooth) ** gain + bias) ** root - bias**root).astype(np.float32)


def _mel_power(stream: Iterable[np.ndarray], frontend: Frontend) -> Iterator[np.ndarray]:
    import scipy.fft

    with _FILTERS_LOCK:  # Warning filters are global, and workers would each build the same arrays.
        window, filters = _window_and_filters(frontend)
    length, hop = frontend.fft_length, frontend.hop_length
    pending = np.zeros(length // 2, np.float32)
    for block in itertools.chain(stream, [np.zeros(length - length // 2, np.float32)]):
        pending = np.concatenate([pending, block])
        if len(pending) >= length:
            frames = np.lib.stride_tricks.sliding_window_view(pending, length)[::hop]
            spectrum = scipy.fft.rfft(frames * window)
            yield (spectrum.real**2 + spectrum.imag**2) @ filters
            pending = pending[len(frames) * hop :]


@functools.cache
def _window_and_filters(frontend: Frontend) -> tuple[np.ndarray, np.ndarray]:
    """The [fft_length] window and the [frequencies, mels] filters."""
    import librosa  # Only the filters: its spectrogram functions take seconds to compile.

    margin = frontend.fft_length - frontend.window_length
    window = np.pad(np.hanning(frontend.window_length + 1)[:-1], (margin // 2, margin - margin // 2))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Its warning becomes our error.
        filters = librosa.filters.mel(
            sr=frontend.sample_rate,
            n_fft=frontend.fft_length,
            n_mels=frontend.mels,
            fmin=frontend.low_hz,
            fmax=frontend.sample_rate / 2,
            htk=False,
            norm="slaney",
        )
    if not filters.any(axis=1).all():
        raise InputError(f"--mels={frontend.mels} leaves some bands empty. Lower it, or raise --fft_length.")
    return window.astype(np.float32), np.ascontiguousarray(filters.T)
