"""The page on which a person sees, hears and judges a detector's candidates. Its size is bounded, by sampling."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipeline import tables
from data_pipeline.annotations import exports, verdicts
from data_pipeline.annotations.marks import Detection, Mark, Verdict
from data_pipeline.errors import InputError
from experiments.reports import charts, excerpts, pages
from npl_jax.detection import review
from npl_jax.detection.spectra import Resolution

_MOST_SHOTS, _HIGHEST, _FURTHER, _MOST_RECORDINGS = 10, 20, 60, 200


class Review(NamedTuple):
    results: exports.Results
    threshold: float
    candidates: Sequence[review.Candidate]  # With the near misses, and without those already marked or judged.
    shots: Sequence[Mark]
    verdicts: Sequence[Verdict]  # Of earlier rounds. The download repeats them, so that one table holds all.
    failures: Sequence[InputError]


class _Card(NamedTuple):
    mark: Mark
    name: str
    score: float
    row: str  # Of the download, up to the verdict.


def write(path: Path, contents: Review, resolution: Resolution) -> None:
    results = contents.results
    names = {recording.path.resolve(): recording.name for recording in results.recordings}

    def card(mark: Mark, score: float = 1.0) -> _Card:
        name = names.get(audio := mark.audio.resolve(), audio.name)
        cells = exports.csv_row(name, Detection(*mark.span, score), results.label)
        return _Card(mark, name, score, tables.line([*cells, str(audio), ""]))

    shots = [card(shot) for shot in contents.shots[:_MOST_SHOTS]]
    groups = [[card(one.mark, one.detection.score) for one in group] for group in _sample(contents.candidates)]
    marks = [card.mark for card in itertools.chain(shots, *groups)]
    typical_s = float(np.median([card.mark.duration_s for card in shots or groups[0]] or 0))
    view = excerpts.View(resolution, typical_s, excerpts.slowing(results.band_hz), results.channel)
    earlier = [card(mark, float(right)).row + ("right" if right else "wrong") for mark, right in contents.verdicts]
    scores = [candidate.detection.score for candidate in contents.candidates]
    pages.write(
        path,
        "review.html",
        review=contents,
        view=view,
        shots=shots,
        groups=groups,
        excerpts=excerpts.make(marks, view),
        first_lines=[tables.line(verdicts.COLUMNS), *earlier],
        calls=sum(len(recording.detections) for recording in results.recordings),
        duration_s=sum(recording.duration_s for recording in results.recordings),
        busiest=sorted(results.recordings, key=lambda recording: -len(recording.detections))[:_MOST_RECORDINGS],
        timeline=_timeline(results.recordings) if results.recordings else "",
        scores=charts.scores(scores, contents.threshold) if scores else "",
    )


def _sample(candidates: Sequence[review.Candidate]) -> list[list[review.Candidate]]:
    """Some spread over the scores, then the highest of the rest, then more that are spread."""
    groups = [review.spread(candidates, review.FIRST_ROUND)]
    first = set(groups[0])
    rest = review.ranked(candidate for candidate in candidates if candidate not in first)
    return [*groups, rest[:_HIGHEST], review.spread(rest[_HIGHEST:], _FURTHER)]


def _timeline(recordings: Sequence[exports.Searched]) -> str:
    leads_s = [0.0, *itertools.accumulate(recording.duration_s for recording in recordings)]
    times_s = [lead_s + call.start_s for lead_s, r in zip(leads_s, recordings, strict=False) for call in r.detections]
    return charts.timeline(times_s, leads_s[-1], leads_s[1:-1])
