"""Timed events, whatever table they came from."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from data_pipeline.tables import Table

SHOTS = 5  # What a detector may see of a test recording's labels.
TOLERANCE_S = 0.02  # Tables round their times, so an event that ends on the last sample may seem to end after it.


class Event(NamedTuple):
    start_s: float
    end_s: float
    label: str = ""
    certain: bool = True  # False for DCASE's UNK: neither a positive nor a negative.


def first_shots(events: Iterable[Event]) -> tuple[Event, ...]:
    """The earliest five certain events."""
    return tuple(sorted(event for event in events if event.certain)[:SHOTS])


def check_times(table: Table, row: int, start_s: float, end_s: float, duration_s: float = math.inf) -> None:
    if end_s < start_s:
        raise table.error(row, f"the event ends ({end_s:g} s) before it starts ({start_s:g} s). Correct the times.")
    if start_s < -TOLERANCE_S:
        raise table.error(row, f"the event starts at {start_s:g} s, outside the recording. Correct the times.")
    if start_s >= duration_s or end_s > duration_s + TOLERANCE_S:
        raise table.error(
            row,
            f"the event at {start_s:g} to {end_s:g} s is outside the recording, which lasts {duration_s:.3f} s. "
            "Correct the times, or restore the audio.",
        )
