"""Calls that a person marked, and calls that a detector found."""

import dataclasses
from pathlib import Path
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class Mark:
    """A stretch of a recording, in true seconds."""

    audio: Path
    start_s: float
    end_s: float
    label: str = ""
    band_hz: tuple[float, float] | None = None
    origin: str = dataclasses.field(default="", compare=False, repr=False)  # Its table and line, for errors.

    def __post_init__(self) -> None:
        object.__setattr__(self, "audio", Path(self.audio))

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


class Selection(NamedTuple):
    """A table's marks, divided for one call type."""

    shots: list[Mark]
    others: list[Mark]  # Sounds that are known to be something else.
    channel: int  # From 1, if the table puts every shot on a channel other than the first; otherwise 0.


class Detection(NamedTuple):
    start_s: float
    end_s: float
    score: float  # Between 0 and 1.
