"""Opens a sound file, whole or damaged, for reading in sequence. The only module that knows soundfile's faults."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from data_pipeline import fingerprints, progress
from data_pipeline.audio import containers
from data_pipeline.errors import InputError

MOST_CHANNELS, SAMPLE_RATES = 256, (10, 10_000_000)
_BLOCK_VALUES = 1 << 18
_READ_AHEAD_BYTES = 1 << 16  # A decoder that fails this near the end has met a cut, not a corrupt middle.
_PLAIN = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # Otherwise the library seeks after every read, which garbles the next samples of an MP3.


@dataclasses.dataclass
class Decoder:
    path: Path
    sound: _Sequential
    source: IO[bytes]
    position: int = 0

    def read(self, stop: float = math.inf) -> Iterator[np.ndarray]:
        """Yields float32 [samples, channels] up to a sample, or to the end of what survives."""
        most = _BLOCK_VALUES // -(-self.sound.channels // 2)
        while count := int(min(most, min(stop, self.sound.frames) - self.position)):
            block = np.empty((count, self.sound.channels), np.float32)
            try:
                filled = len(self.sound.read(out=block))
            except soundfile.LibsndfileError as error:
                if self.source.tell() < self.path.stat().st_size - _READ_AHEAD_BYTES:
                    raise _undecodable(self.path, error) from error
                filled = self.sound.tell() - self.position
            self.position += filled
            if filled:
                yield block[:filled]
            if filled < count:
                self._ended_early()
                return

    def skip_to(self, position: int) -> None:
        if self.sound.format in ("MP3", "OGG"):  # Seeking in these gives wrong samples.
            for _ in self.read(position):
                pass
        else:
            self.position = self.sound.seek(position)

    def _ended_early(self) -> None:
        # An MP3 without a table of contents states only an estimate.
        if self.position and self.position < self.sound.frames * (0.99 if self.sound.format == "MP3" else 1):
            _warn(self.path, containers.CUT_SHORT, self.position / self.sound.samplerate)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Decoder]:
    if not path.is_file():
        raise InputError(f"{path}: no such sound file. Check the path.")
    with contextlib.ExitStack() as stack:
        try:
            source, damage = stack.enter_context(path.open("rb", buffering=0)), containers.inspect(path)
            if damage and damage.span and not damage.raw:
                sound = stack.enter_context(_Sequential(stack.enter_context(containers.Slice(path, damage.span))))
            else:
                sound = stack.enter_context(_Sequential(source.fileno(), closefd=False))
            if damage and damage.span and damage.raw and sound.subtype.startswith(_PLAIN):
                samples = stack.enter_context(containers.Slice(path, damage.span))
                layout = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
                sound = stack.enter_context(_Sequential(samples, format="RAW", endian="LITTLE", **layout))
            _require_limits(path, sound)
            # libsndfile's log tells of a cut in the formats that `containers` does not know.
            overstated = sound.format in ("AIFF", "W64") and "(should be" in sound.extra_info
            if damage or overstated:
                _warn(path, damage.cause if damage else containers.CUT_SHORT, sound.frames / sound.samplerate)
            yield Decoder(path, sound, source)
        except soundfile.LibsndfileError as error:
            raise _undecodable(path, error) from error
        except PermissionError as error:
            raise InputError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from error


def measure(path: Path) -> tuple[int, int]:
    """The sample rate, and the samples that can be read."""
    with opened(path) as decoder:
        rate, stated = decoder.sound.samplerate, decoder.sound.frames
        if decoder.sound.format != "FLAC":
            return rate, stated
        with contextlib.suppress(soundfile.LibsndfileError):
            decoder.skip_to(stated - 1)
            return rate, stated
    return rate, _surviving(path, fingerprints.of_status(path))


@functools.lru_cache(1024)
def _surviving(path: Path, identity: object) -> int:
    with opened(path) as decoder:
        return sum(map(len, decoder.read()))


def _require_limits(path: Path, sound: soundfile.SoundFile) -> None:
    if not sound.frames:
        raise InputError(f"{path} holds no audio. Replace or remove it.")
    if sound.channels > MOST_CHANNELS:
        raise InputError(f"{path} has {sound.channels} channels, and the limit is {MOST_CHANNELS}. Export fewer.")
    if not SAMPLE_RATES[0] <= sound.samplerate <= SAMPLE_RATES[1]:
        raise InputError(f"{path} states a rate of {sound.samplerate} Hz, outside 10 Hz to 10 MHz. Export it again.")


def _warn(path: Path, cause: str, duration_s: float) -> None:
    progress.say_once(f"Warning: {path} {cause}. Reading the {duration_s:.2f} s that it holds.")


def _undecodable(path: Path, error: soundfile.LibsndfileError) -> InputError:
    cause = error.error_string.rstrip(".") if path.stat().st_size else "the file is empty"
    return InputError(f"{path} cannot be decoded ({cause}). Replace it, or convert it to WAV or FLAC.")
