"""What fitting reads of the marked recordings: the marks with their surroundings, and a bounded sample of the rest."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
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
    confirmed: np.ndarray  # Spans of the candidates that a person found right.
    rejected: np.ndarray
    beside_shots: np.ndarray  # [frames], True in a recording that holds a shot.


def gather(
    shots: Sequence[Mark],
    others: Sequence[Mark],
    resolution: spectra.Resolution,
    *,
    channel: int,
    unlabelled: bool,
    confirmed: Sequence[Mark] = (),
    rejected: Sequence[Mark] = (),
) -> Material:
    """Reads the marks' surroundings and, if `unlabelled`, excerpts spread evenly over their recordings."""

    def cut(marks: Iterable[Mark], frames: int) -> list[Mark]:
        longest_s = frames / resolution.frame_rate
        return [dataclasses.replace(mark, end_s=min(mark.end_s, mark.start_s + longest_s)) for mark in marks]

    groups = shots, cut(others, _OTHER_FRAMES), cut(confirmed, spectra.MOST_SHOT_FRAMES), cut(rejected, _OTHER_FRAMES)
    marked = {mark.audio for mark in [*shots, *others]}
    judged = {mark.audio for mark in [*confirmed, *rejected]} - marked  # With a sample of their own.
    parts, offset = [], 0
    for path in sorted(marked | judged):
        rate = reading.info(path).sample_rate
        own = [[mark for mark in marks if mark.audio == path] for marks in groups]
        share = unlabelled / len(marked if path in marked else judged)
        plan = _plan(path, list(itertools.chain(*own)), resolution, share=share)
        for (start, stop), blocks in zip(plan, reading.excerpts(path, plan, channel=channel), strict=True):
            ratios = np.concatenate(list(spectra.ratios(blocks, rate, resolution)))
            inside = [[mark for mark in marks if start <= int(mark.start_s * rate) < stop] for marks in own]
            placed = [_spans(marks, start / rate, resolution, len(ratios)) + offset for marks in inside]
            bands = np.array([_in_band(mark, resolution) for mark in inside[0]], bool).reshape(-1, spectra.BANDS)
            times_s = start / rate + np.arange(len(ratios)) / resolution.frame_rate
            reviewed = times_s < max((shot.end_s for shot in own[0]), default=0)
            beside_shots = np.full(len(ratios), bool(own[0]))
            parts.append(Material(ratios, placed[0], placed[1], bands, reviewed, placed[2], placed[3], beside_shots))
            offset += len(ratios)
    return Material(*map(np.concatenate, zip(*parts, strict=True)))


def _plan(path: Path, marks: Sequence[Mark], resolution: spectra.Resolution, *, share: float) -> list[tuple[int, int]]:
    """The spans of samples to read, in order and apart."""
    info = reading.info(path)
    frame = info.sample_rate / resolution.frame_rate
    context = round(resolution.background_frames * frame)
    times = spans.table(mark.span for mark in marks)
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
    slack = 1.15  # Boxes are drawn tight.
    return (resolution.centres_hz >= low_hz / slack) & (resolution.centres_hz <= high_hz * slack)
