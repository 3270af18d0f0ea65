"""A picture and a sound for each of some marks."""

import collections
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import soundfile
from PIL import Image

from data_pipeline import parallel
from data_pipeline.annotations.marks import Mark
from data_pipeline.audio import reading, stft
from experiments.reports import pages
from npl_jax.detection.spectra import Resolution

_WIDTH, _HEIGHT = 320, 160
_AUDIBLE_HZ, _PLAYED_RATE = 14_000, 32_000
_HEARD_AROUND_S, _LONGEST_PLAYED_S = 0.4, 10.0  # As played, so after any slowing.
_MOST_AROUND_S = 5.0


class View(NamedTuple):
    """How one call type is shown."""

    resolution: Resolution
    typical_s: float
    slowing: int
    channel: int


class Excerpt(NamedTuple):
    picture: str  # Addresses that hold their content.
    sound: str
    left: float  # The mark's place, in percent of the picture's width.
    width: float


def slowing(band_hz: tuple[float, float]) -> int:
    """The factor that brings ultrasound down to about 5 kHz."""
    return 1 if band_hz[1] <= _AUDIBLE_HZ else max(round(np.sqrt(max(band_hz[0], 1) * band_hz[1]) / 5000), 1)


def make(marks: Sequence[Mark], view: View) -> dict[Mark, Excerpt]:
    by_audio = collections.defaultdict(list)
    for mark in marks:
        by_audio[mark.audio].append(mark)

    def of_recording(audio: Path) -> list[tuple[Mark, Excerpt]]:
        return list(_of_recording(audio, by_audio[audio], view))

    return {mark: excerpt for made in parallel.ordered_map(of_recording, by_audio) for mark, excerpt in made}


def _of_recording(audio: Path, marks: Sequence[Mark], view: View) -> Iterator[tuple[Mark, Excerpt]]:
    """Some formats can only be read forwards, so excerpts that overlap an earlier one wait for another pass."""
    rate, heard_s = reading.info(audio).sample_rate, _HEARD_AROUND_S / view.slowing

    def around(mark: Mark, margin_s: float) -> tuple[int, int]:
        return round((mark.start_s - margin_s) * rate), round((mark.end_s + margin_s) * rate) + 1

    waiting = sorted(
        ((around(mark, max(heard_s, _shown_around_s(mark, view))), mark) for mark in marks), key=lambda item: item[0]
    )
    while waiting:
        apart, later = waiting[:1], waiting[:0]
        for item in waiting[1:]:
            (apart if item[0][0] >= apart[-1][0][1] else later).append(item)
        streams = reading.excerpts(audio, [(max(start, 0), stop) for (start, stop), _ in apart], channel=view.channel)
        for ((start, stop), mark), blocks in zip(apart, streams, strict=True):
            samples = np.concatenate([np.zeros(max(-start, 0), np.float32), *blocks])
            samples = np.pad(samples, (0, stop - start - len(samples)))
            shown, heard = (
                samples[slice(*np.subtract(around(mark, margin_s), start))]
                for margin_s in (_shown_around_s(mark, view), heard_s)
            )
            left = 50 * (1 - mark.duration_s * rate / len(shown))
            yield mark, Excerpt(_picture(shown, rate, view, left), _sound(heard, rate, view), left, 100 - 2 * left)
        waiting = later


def _shown_around_s(mark: Mark, view: View) -> float:
    """Calls of the usual length share one time scale, so that they can be compared."""
    shown_s = view.typical_s + 2 * min(1.5 * view.typical_s, _MOST_AROUND_S)
    return max((shown_s - mark.duration_s) / 2, 0.1 * mark.duration_s)


def _picture(samples: np.ndarray, rate: int, view: View, left: float) -> str:
    """Decibels over the detector's range of frequencies, on a linear scale. A louder neighbour dims no mark."""
    resolution = view.resolution
    samples = np.concatenate(list(reading.resample([samples], rate, resolution.sample_rate)))
    window = max(resolution.window // 2, 16)
    hz = np.fft.rfftfreq(4 * window, 1 / resolution.sample_rate)
    rows_hz = np.linspace(resolution.high_hz, resolution.low_hz, _HEIGHT)
    filters = np.maximum(1 - np.abs(hz[:, None] - rows_hz) / max(hz[1], rows_hz[0] - rows_hz[1]), 0).astype(np.float32)
    hop = int(np.clip(len(samples) // _WIDTH, 1, window // 2))
    power = np.concatenate(list(stft.band_powers([samples], stft.hann(window, 4 * window), hop, filters)))
    power = np.asarray(Image.fromarray(power.T).resize((_WIDTH, _HEIGHT), Image.Resampling.BOX))
    decibels = 10 * np.log10(power + 1e-20)
    margin = min(int(_WIDTH * left / 100), _WIDTH // 2 - 1)
    peak = decibels[:, margin : _WIDTH - margin].max()
    floor = max(float(np.median(decibels)), peak - 60)
    colours = matplotlib.colormaps["magma"]((decibels - floor) / max(peak - floor, 25), bytes=True)
    Image.fromarray(colours[..., :3]).save(content := io.BytesIO(), "WEBP", quality=60, method=2)
    return pages.embedded(content.getvalue(), "image/webp")


def _sound(samples: np.ndarray, rate: int, view: View) -> str:
    """At full volume, and without the rumble below the picture."""
    samples = samples[: round(_LONGEST_PLAYED_S * rate / view.slowing)]
    samples = np.concatenate(list(reading.resample([samples - samples.mean()], rate / view.slowing, _PLAYED_RATE)))
    gains = np.minimum(np.fft.rfftfreq(len(samples), 1 / _PLAYED_RATE) * view.slowing / view.resolution.low_hz, 1) ** 4
    samples = np.fft.irfft(np.fft.rfft(samples) * gains, len(samples))
    samples *= np.minimum(np.minimum(ramp := np.arange(len(samples)) / 200, ramp[::-1]), 1)  # Or it would click.
    samples *= 0.8 / max(np.abs(samples).max(), 1e-12)
    soundfile.write(
        content := io.BytesIO(), samples, _PLAYED_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.95
    )
    return pages.embedded(content.getvalue(), "audio/mpeg")
