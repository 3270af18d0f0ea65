"""Turns a stream of scores into events. Positions count windows or frames from the start of the stream."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Run(NamedTuple):
    start: int
    stop: int  # The position after the last.
    peak: float  # The highest score in it.


def find(
    chunks: Iterable[np.ndarray], *, thresholds: Sequence[float], max_gap: int = 0, min_length: float = 0
) -> list[list[Run]]:
    """For each threshold, the stretches above it, joined across short gaps, without those that are then too short.

    A chunk is [positions] scores, or [positions, 2]: the scores that decide, and those whose peak is reported.
    The result does not depend on how the scores are cut into chunks, and none of them is kept.
    """
    above: list[list[Run]] = [[] for _ in thresholds]
    offset = 0
    for chunk in chunks:
        for runs, threshold in zip(above, thresholds, strict=True):
            runs += _above(chunk, offset, threshold)
        offset += len(chunk)
    return [[run for run in _joined(runs, max_gap) if run.stop - run.start >= min_length] for runs in above]


def _above(chunk: np.ndarray, offset: int, threshold: float) -> Iterator[Run]:
    scores, reported = chunk.T if chunk.ndim == 2 else (chunk, chunk)
    for start, stop in np.flatnonzero(np.diff(scores > threshold, prepend=False, append=False)).reshape(-1, 2):
        yield Run(offset + int(start), offset + int(stop), float(reported[start:stop].max()))


def _joined(runs: Iterable[Run], max_gap: int) -> Iterator[Run]:
    held = None
    for run in runs:
        if held and run.start - held.stop <= max_gap:
            held = Run(held.start, run.stop, max(held.peak, run.peak))
            continue
        if held:
            yield held
        held = run
    if held:
        yield held
