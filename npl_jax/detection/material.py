"""What fitting reads of the marked recordings: the marks with their surroundings, and a bounded sample of the rest."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipeline.annotations.events import Event
from data_pipeline.annotations.marks import Mark
from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from npl_jax import spans
from npl_jax.detection import spectra

_UNLABELLED_FRAMES, _UNLABELLED_SAMPLES = 48_000, 40_000_000  # So fitting takes no longer for a long recording.
_MOST_EXCERPTS = 32
_OTHER_FRAMES = 512  # The rest of an hour marked "rain" would only fill memory.


class Material(NamedTuple):
    """Excerpts joined end to end."""

    ratios: np.ndarray  # [frames, bands]
    shots: np.ndarray  # Spans of frames.
    others: np.ndarray  # Spans of the marks that are not the target.
    shot_bands: np.ndarray  # [shots, bands], False outside a shot's marked frequencies.
    reviewed: np.ndarray  # [frames], True up to the end of their recording's last shot.


def gather(
    shots: Sequence[Mark], others: Sequence[Mark], resolution: spectra.Resolution, *, channel: int, unlabelled: bool
) -> Material:
    """Reads the marks' surroundings and, if `unlabelled`, excerpts spread evenly over their recordings."""
    longest_s = _OTHER_FRAMES / resolution.frame_rate
    others = [dataclasses.replace(mark, end_s=min(mark.end_s, mark.start_s + longest_s)) for mark in others]
    paths = sorted({mark.audio for mark in [*shots, *others]})
    parts, offset = [], 0
    for path in paths:
        rate = reading.info(path).sample_rate
        own = [[mark for mark in marks if mark.audio == path] for marks in (shots, others)]
        plan = _plan(path, own[0] + own[1], resolution, share=unlabelled / len(paths))
        for (start, stop), blocks in zip(plan, reading.excerpts(path, plan, channel=channel), strict=True):
            ratios = np.concatenate(list(spectra.ratios(blocks, rate, resolution)))
            inside = [[mark for mark in marks if start <= int(mark.start_s * rate) < stop] for marks in own]
            shot_spans, other_spans = (
                _spans(marks, start / rate, resolution, len(ratios)) + offset for marks in inside
            )
            bands = np.array([_in_band(mark, resolution) for mark in inside[0]], bool).reshape(-1, spectra.BANDS)
            times_s = start / rate + np.arange(len(ratios)) / resolution.frame_rate
            reviewed = times_s < max((shot.end_s for shot in own[0]), default=0)
            parts.append(Material(ratios, shot_spans, other_spans, bands, reviewed))
            offset += len(ratios)
    return Material(*map(np.concatenate, zip(*parts, strict=True)))


def _plan(path: Path, marks: Sequence[Mark], resolution: spectra.Resolution, *, share: float) -> list[tuple[int, int]]:
    """The spans of samples to read, in order and apart."""
    info = reading.info(path)
    frame = info.sample_rate / resolution.frame_rate
    context = round(resolution.background_frames * frame)
    times = np.array([(mark.start_s, mark.end_s) for mark in marks])
    wanted = [spans.widen((times * info.sample_rate).astype(int), context, info.samples)]
    if budget := share * min(_UNLABELLED_FRAMES * frame, _UNLABELLED_SAMPLES):
        count = int(np.clip(budget // (4 * context), 1, _MOST_EXCERPTS))
        starts = np.arange(count) * info.samples // count
        wanted.append(np.stack([starts, starts + int(budget / count) + 1], axis=1))
    unread = spans.gaps(np.concatenate(wanted), info.samples)
    return [(start, stop) for start, stop in spans.gaps(unread, info.samples).tolist()]


def _spans(marks: Sequence[Mark], start_s: float, resolution: spectra.Resolution, frames: int) -> np.ndarray:
    for mark in marks:
        if (mark.start_s - start_s) * resolution.frame_rate >= frames:
            raise InputError(f"{mark.audio} is cut short before the mark at {mark.start_s:g} s. Restore the file.")
    events = [Event(mark.start_s - start_s, mark.end_s - start_s) for mark in marks]
    return spans.of_events(events, resolution.frame_rate, frames)


def _in_band(mark: Mark, resolution: spectra.Resolution) -> np.ndarray:
    low_hz, high_hz = mark.band_hz or (0.0, np.inf)
    return (resolution.centres_hz >= low_hz / 1.15) & (
        resolution.centres_hz <= high_hz * 1.15
    )  # Boxes are drawn tight.
