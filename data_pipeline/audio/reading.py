"""Sound files as a stream of mono blocks."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_pipeline.errors import InputError

if TYPE_CHECKING:
    import soundfile

SUFFIXES = frozenset({".aif", ".aiff", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav"})
_BLOCK_SAMPLES = 1 << 18


@dataclasses.dataclass(frozen=True)
class Info:
    sample_rate: int
    samples: int

    @property
    def duration_s(self) -> float:
        return self.samples / self.sample_rate


def info(path: Path) -> Info:
    with _opened(path) as file:
        return Info(file.samplerate, file.frames)


def blocks(path: Path) -> Iterator[np.ndarray]:
    """Yields float32 [samples] at the file's own rate: the mean of its channels. Never seeks, as MP3 would drift."""
    with _opened(path) as file:
        position = 0
        while len(block := file.read(_BLOCK_SAMPLES, dtype="float32", always_2d=True)):
            if not np.isfinite(block).all():
                time_s = (position + np.isfinite(block).all(axis=1).argmin()) / file.samplerate
                raise InputError(f"{path}: the sample at {time_s:.3f} s is not a number. Export the file again.")
            position += len(block)
            yield block[:, 0] if file.channels == 1 else block.mean(axis=1)
    if position == 0:
        raise InputError(f"{path} holds no audio. Replace or remove it.")


def resample(stream: Iterable[np.ndarray], from_rate: float, to_rate: float) -> Iterator[np.ndarray]:
    """Changes the rate of a stream of float32 blocks; the result does not depend on where they were cut."""
    if from_rate == to_rate:
        yield from stream
        return
    import soxr

    resampler = soxr.ResampleStream(from_rate, to_rate, 1, dtype="float32")
    for block in stream:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator["soundfile.SoundFile"]:
    import soundfile  # Late, so that code on arrays runs where libsndfile is missing.

    if not path.is_file():
        raise InputError(f"{path}: no such sound file. Check the path.")
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"{path} cannot be decoded ({cause}). Replace it, or convert it to WAV or FLAC.") from error
