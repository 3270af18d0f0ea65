"""Turns a stream of scores into events. Positions count windows or frames from the start of the stream."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np


class Run(NamedTuple):
    start: int
    stop: int  # The position after the last.
    peak: float  # The highest score in it.


def find(chunks: Iterable[np.ndarray], *, threshold: float, max_gap: int = 0, min_length: float = 0) -> Iterator[Run]:
    """Yields the stretches above a threshold, joined across short gaps, without those that are then too short.

    A chunk is [positions] scores, or [positions, 2]: the scores that decide, and those whose peak is reported.
    The result does not depend on how the scores are cut into chunks, and none of them is kept.
    """
    return (run for run in _joined(_above(chunks, threshold), max_gap) if run.stop - run.start >= min_length)


def _above(chunks: Iterable[np.ndarray], threshold: float) -> Iterator[Run]:
    offset = 0
    for chunk in chunks:
        scores, reported = chunk.T if chunk.ndim == 2 else (chunk, chunk)
        for start, stop in np.flatnonzero(np.diff(scores > threshold, prepend=False, append=False)).reshape(-1, 2):
            yield Run(offset + int(start), offset + int(stop), float(reported[start:stop].max()))
        offset += len(scores)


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
