"""Which marks a detector can be fitted from."""

import functools
from collections.abc import Sequence

from data_pipeline.annotations.events import TOLERANCE_S
from data_pipeline.annotations.marks import Mark
from data_pipeline.audio import reading
from data_pipeline.errors import InputError

MOST_SHOTS = 1000
MOST_OTHERS = 300  # More are thinned out.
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


def ordered(marks: Sequence[Mark]) -> list[Mark]:
    """So that the order of a table's rows changes nothing."""
    return sorted(marks, key=lambda mark: (mark.audio, mark.start_s, mark.end_s))


def sample(others: Sequence[Mark]) -> list[Mark]:
    return ordered(others)[:: len(others) // (MOST_OTHERS + 1) + 1]
