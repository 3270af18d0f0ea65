"""Which marks a detector can be fitted from."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from data_pipeline.annotations.events import TOLERANCE_S
from data_pipeline.annotations.marks import Mark
from data_pipeline.audio import reading
from data_pipeline.errors import InputError

MOST_SHOTS = 1000
MOST_OTHERS = 300  # And as many of each verdict. More are thinned out.
LONGEST_SHOT_S = 600.0
SHORTEST_SHOT_SAMPLES = 16


def check(shots: Sequence[Mark], others: Sequence[Mark]) -> None:
    if not 0 < len(shots) <= MOST_SHOTS:
        raise InputError(
            f"A detector is fitted from 1 to {MOST_SHOTS} shots, and there are {len(shots)}. Five will do."
        )
    info = functools.cache(reading.info)
    for index, mark in enumerate([*shots, *others]):
        audio = info(mark.audio)
        where = f"{mark.origin or mark.audio}: the mark at {mark.start_s:g} to {mark.end_s:g} s"
        if (
            not 0 <= mark.start_s <= mark.end_s
            or mark.start_s >= audio.duration_s
            or mark.end_s > audio.duration_s + TOLERANCE_S
        ):
            raise InputError(f"{where} is not within the recording's {audio.duration_s:.3f} s. Correct its times.")
        if index < len(shots) and not SHORTEST_SHOT_SAMPLES / audio.sample_rate <= mark.duration_s <= LONGEST_SHOT_S:
            raise InputError(
                f"{where} must last from {SHORTEST_SHOT_SAMPLES} samples to {LONGEST_SHOT_S:g} s. Mark one call."
            )


def ordered(marks: Iterable[Mark]) -> list[Mark]:
    """So that neither the order of a table's rows nor the way that a path is written changes anything."""
    resolved = (dataclasses.replace(mark, audio=mark.audio.resolve()) for mark in marks)
    return sorted(resolved, key=lambda mark: (mark.audio, mark.span))


def sample(marks: Sequence[Mark]) -> list[Mark]:
    return ordered(marks)[:: len(marks) // (MOST_OTHERS + 1) + 1]
