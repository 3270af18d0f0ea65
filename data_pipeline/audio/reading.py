"""Sound files as a stream of mono blocks."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from data_pipeline import files
from data_pipeline.audio import channels
from data_pipeline.errors import InputError

if TYPE_CHECKING:
    from data_pipeline.audio.decoding import Decoder

SUFFIXES = frozenset({".aif", ".aiff", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav"})
BLOCK_SAMPLES = 1 << 18
_LOUDEST = 1e12  # Beyond it, powers overflow. Float files that hold 32-bit integers reach 2e9.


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


def named(root: Path, flag: str) -> dict[Path, str]:
    """A sound file, or those below a folder, each with the name that results give it."""
    if not root.exists():
        raise InputError(f"{flag}: {root} does not exist. Check the path.")
    if not root.is_dir():
        return {root: root.name}
    if not (paths := find(root)):
        raise InputError(f"{root} holds no sound files ({', '.join(sorted(SUFFIXES))}). Check the path.")
    return {path: path.relative_to(root).as_posix() for path in paths}


def beside(path: Path) -> list[Path]:
    """A sound file and the others in its folder."""
    return sorted({path, *(other for other in path.parent.glob("[!.]*") if other.suffix.lower() in SUFFIXES)})


def stem(written: PurePath) -> str:
    """A recording's name as a table gives it, less any suffix. Names hold dots, and some tables name themselves."""
    return written.stem if written.suffix.lower() in {*SUFFIXES, ".csv"} else written.name


def info(path: Path) -> Info:
    from data_pipeline.audio import decoding  # Late, so that code on arrays runs where libsndfile is missing.

    return Info(*decoding.measure(path))


@contextlib.contextmanager
def opened(path: Path, *, channel: int = 0) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """The file's rate, and its float32 [samples] from one channel (counted from 1) or, for 0, their mean."""
    from data_pipeline.audio import decoding

    with decoding.opened(path) as decoder:
        yield decoder.sound.samplerate, _read(decoder, channel, math.inf)


def blocks(path: Path, *, channel: int = 0) -> Iterator[np.ndarray]:
    with opened(path, channel=channel) as (_, stream):
        yield from stream


def excerpts(path: Path, spans: Iterable[tuple[int, int]], *, channel: int = 0) -> Iterator[Iterator[np.ndarray]]:
    """Yields the blocks of each span of samples. Spans are in order and apart, and each is read before the next."""
    from data_pipeline.audio import decoding

    with decoding.opened(path) as decoder:
        for start, stop in spans:
            decoder.skip_to(start)
            yield _read(decoder, channel, stop)


def from_array(samples: ArrayLike) -> list[np.ndarray]:
    """The blocks of mono [samples]."""
    samples = np.asarray(samples, np.float32)
    if samples.ndim != 1 or not len(samples) or not np.abs(samples).max() < _LOUDEST:
        raise InputError(f"The audio must be one row of finite samples; its shape is {samples.shape}.")
    return np.array_split(samples, len(samples) // BLOCK_SAMPLES + 1)


def resample(stream: Iterable[np.ndarray], from_rate: float, to_rate: float) -> Iterator[np.ndarray]:
    """Changes the rate of a stream of float32 blocks; the result does not depend on where they were cut."""
    if from_rate == to_rate:
        yield from stream
        return
    import soxr

    resampler = soxr.ResampleStream(from_rate, to_rate, 1, dtype="float32")
    for block in stream:
        yield from map(resampler.resample_chunk, np.array_split(block, math.ceil(to_rate / from_rate / 4)))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _read(decoder: "Decoder", channel: int, stop: float) -> Iterator[np.ndarray]:
    path, count = decoder.path, decoder.sound.channels
    if channel > count:
        raise InputError(f"{path} has {count} channel(s), so --channel={channel} does not exist. Lower it.")
    for block in channels.mono(decoder.read(stop), channel):
        if not -_LOUDEST < block.min() <= block.max() < _LOUDEST:
            time_s = (decoder.position - len(block) + (np.abs(block) < _LOUDEST).argmin()) / decoder.sound.samplerate
            raise InputError(f"{path}: the sample at {time_s:.3f} s is not a number in range. Export the file again.")
        yield block
    if stop and not decoder.position:
        raise InputError(f"{path} holds no audio. Replace or remove it.")
