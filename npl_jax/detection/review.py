"""Which candidates to put before a person, and what their verdicts settle."""

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from data_pipeline.annotations.marks import Detection, Mark, Verdict, divided
from npl_jax import spans
from npl_jax.detection import rules
from npl_jax.scoring import matching

LOWEST_SCORE = float(special.expit(rules.FAINT))  # Of a candidate. Near misses teach the most.
FIRST_ROUND = 20


class Candidate(NamedTuple):
    audio: Path
    detection: Detection

    @property
    def mark(self) -> Mark:
        return Mark(self.audio, self.detection.start_s, self.detection.end_s)


def unmarked(found: Mapping[Path, Sequence[Detection]], marks: Iterable[Mark]) -> list[Candidate]:
    """The detections that touch no mark."""
    marked = collections.defaultdict(list)
    for mark in marks:
        marked[mark.audio.resolve()].append(mark.span)
    return [
        Candidate(audio, detection)
        for audio, detections in found.items()
        for detection in _apart(detections, marked[audio.resolve()])
    ]


def spread(candidates: Sequence[Candidate], count: int) -> list[Candidate]:
    """Those nearest to even steps of log odds, from the highest score to the lowest."""
    odds = special.logit(np.clip([candidate.detection.score for candidate in candidates], 1e-15, 1 - 1e-15))
    chosen = []
    for target in np.linspace(odds.max(), odds.min(), min(count, len(odds))) if candidates else ():
        chosen.append(candidates[nearest := int(np.abs(odds - target).argmin())])
        odds[nearest] = np.inf
    return ranked(chosen)


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.detection.score)


def calls(candidates: Sequence[Detection], threshold: float, verdicts: Sequence[Verdict] = ()) -> list[Detection]:
    """One recording's calls. A person has the last word: none is rejected, and any confirmed one missed scores 1."""
    confirmed, rejected = ([mark.span for mark in marks] for marks in divided(verdicts))
    kept = [candidate for candidate in candidates if candidate.score > threshold]
    if not verdicts:
        return kept
    kept = list(itertools.compress(kept, matching.match(spans.table(kept), spans.table(rejected)) < 0))
    return sorted(kept + _apart([Detection(*span, 1.0) for span in confirmed], kept))


def _apart(detections: Sequence[Detection], others: Iterable[Sequence[float]]) -> list[Detection]:
    return list(itertools.compress(detections, ~spans.overlapping(spans.table(detections), spans.table(others))))
