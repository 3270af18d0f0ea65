"""Sound files as a stream of mono blocks."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import numpy as np

from data_pipeline import files
from data_pipeline.errors import InputError

if TYPE_CHECKING:
    import soundfile

SUFFIXES = frozenset({".aif", ".aiff", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav"})
BLOCK_SAMPLES = 1 << 18


@dataclasses.dataclass(frozen=True)
class Info:
    sample_rate: int
    samples: int

    @property
    def duration_s(self) -> float:
        return self.samples / self.sample_rate


def find(folder: Path) -> list[Path]:
    """Every sound file below a folder, in order."""
    return [path for path in files.visible_files(folder) if path.suffix.lower() in SUFFIXES]


def beside(path: Path) -> list[Path]:
    """A sound file and the others in its folder."""
    return sorted({path, *(other for other in path.parent.glob("[!.]*") if other.suffix.lower() in SUFFIXES)})


def stem(written: PurePath) -> str:
    """A recording's name as a table gives it, less any suffix. Names hold dots, and some tables name themselves."""
    return written.stem if written.suffix.lower() in {*SUFFIXES, ".csv"} else written.name


def info(path: Path) -> Info:
    with _opened(path) as file:
        return Info(file.samplerate, file.frames)


def blocks(path: Path, *, channel: int = 0) -> Iterator[np.ndarray]:
    """Yields float32 [samples] at the file's own rate, from one channel (counted from 1) or, for 0, their mean."""
    with _opened(path) as file:
        yield from _read(file, path, channel, math.inf)
        if file.tell() == 0:
            raise InputError(f"{path} holds no audio. Replace or remove it.")


def excerpts(path: Path, spans: Iterable[tuple[int, int]], *, channel: int = 0) -> Iterator[Iterator[np.ndarray]]:
    """Yields the blocks of each span of samples. Spans are in order and apart, and each is read before the next."""
    with _opened(path) as file:
        for start, stop in spans:
            if file.format in ("MP3", "OGG"):  # Seeking in these gives wrong samples.
                collections.deque(_read(file, path, channel, start), maxlen=0)
            else:
                with _decoding(path):
                    file.seek(start)
            yield _read(file, path, channel, stop)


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


def _read(file: "soundfile.SoundFile", path: Path, channel: int, stop: float) -> Iterator[np.ndarray]:
    if channel > file.channels:
        raise InputError(f"{path} has {file.channels} channel(s), so --channel={channel} does not exist. Lower it.")
    with _decoding(path):
        position = file.tell()
        while len(block := file.read(int(min(BLOCK_SAMPLES, stop - position)), dtype="float32", always_2d=True)):
            mono = block[:, max(channel - 1, 0)] if channel or file.channels == 1 else block.mean(axis=1)
            if not np.isfinite(mono).all():
                time_s = (position + np.isfinite(mono).argmin()) / file.samplerate
                raise InputError(f"{path}: the sample at {time_s:.3f} s is not a number. Export the file again.")
            position += len(block)
            yield np.ascontiguousarray(mono)


def _opened(path: Path) -> "soundfile.SoundFile":
    import soundfile  # Late, so that code on arrays runs where libsndfile is missing.

    class Sequential(soundfile.SoundFile):
        def seekable(self) -> bool:
            return False  # Otherwise the library seeks after every read, which garbles the next samples of an MP3.

    if not path.is_file():
        raise InputError(f"{path}: no such sound file. Check the path.")
    with _decoding(path):
        return Sequential(bytes(path))  # As bytes, since a name need not be UTF-8.


@contextlib.contextmanager
def _decoding(path: Path) -> Iterator[None]:
    import soundfile

    try:
        yield
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"{path} cannot be decoded ({cause}). Replace it, or convert it to WAV or FLAC.") from error
