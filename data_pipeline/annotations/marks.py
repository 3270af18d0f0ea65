"""Calls that a person marked, and calls that a detector found."""

import dataclasses
import unicodedata
from collections.abc import Sequence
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

    @property
    def span(self) -> tuple[float, float]:
        return self.start_s, self.end_s


class Selection(NamedTuple):
    """A table's marks, divided for one call type."""

    shots: list[Mark]
    others: list[Mark]  # Sounds that are known to be something else.
    channel: int  # From 1, if the table puts every shot on a channel other than the first; otherwise 0.


class Verdict(NamedTuple):
    """A person's answer to one of a detector's candidates."""

    mark: Mark
    right: bool


class Detection(NamedTuple):
    start_s: float
    end_s: float
    score: float  # Between 0 and 1.


def label_key(label: str) -> str:
    """The form in which the labels of marks are compared."""
    label = unicodedata.normalize("NFKC", label).removesuffix(".") or label
    return label.casefold() if len(label) > 1 else label  # Song syllables are lettered, and a is not A.


def divided(verdicts: Sequence[Verdict]) -> tuple[list[Mark], list[Mark]]:
    """The confirmed marks and the rejected ones."""
    return [mark for mark, right in verdicts if right], [mark for mark, right in verdicts if not right]
