from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from data_pipeline.annotations.events import Event
from data_pipeline.datasets.recordings import Catalogue, Recording
from npl_jax import Detection, Mark, Verdict, spans
from npl_jax.detection import review
from npl_jax.detection.rules import Rules
from npl_jax.scoring import f_measure, judged

AUDIO = Path("a.wav")
SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)).map(lambda s: (s[0], sum(s))), max_size=8)


@given(SPANS, SPANS)
def test_overlapping_equals_a_comparison_of_every_pair(first, second):
    expected = [any(a < d and c < b for c, d in second) for a, b in first]
    assert spans.overlapping(spans.table(first), spans.table(second)).tolist() == expected


@given(st.lists(st.floats(-6, 6), min_size=1, max_size=60), st.floats(-3, 3), st.floats(0, 3))
def test_a_lower_threshold_only_adds_calls_and_none_overlap(odds, low, rise):
    rules = Rules(max_gap=1, min_length=2, smoothing=1)
    more, fewer = (rules.calls([np.array(odds)], threshold) for threshold in (low, low + rise))
    assert fewer == [run for run in more if run.peak > low + rise]
    assert (np.diff(spans.table(more).ravel()) > 0).all()


def test_the_sample_spans_the_scores_however_they_crowd():
    odds = [*np.random.default_rng(0).normal(-2.5, 0.1, 5000), -3, 0, 3, 6, 9]
    candidates = [review.Candidate(AUDIO, Detection(n, n + 1, special.expit(x))) for n, x in enumerate(odds)]
    chosen = [special.logit(candidate.detection.score) for candidate in review.spread(candidates, 5)]
    np.testing.assert_allclose(chosen, [9, 6, 3, 0, -3], atol=1e-9)
    assert len(set(review.spread(candidates[:7], 20))) == 7


def test_a_person_has_the_last_word():
    candidates = [Detection(0, 1, 0.9), Detection(2, 3, 0.9), Detection(4, 5, 0.2), Detection(6, 7, 0.8)]
    verdicts = [
        Verdict(Mark(AUDIO, *span), right) for span, right in {(2.1, 3): False, (4, 5.1): True, (6, 7.1): True}.items()
    ]
    assert review.calls(candidates, 0.5, verdicts) == [(0, 1, 0.9), (4, 5.1, 1.0), (6, 7, 0.8)]


def test_judged_events_count_neither_for_nor_against():
    events = tuple(Event(10 * n, 10 * n + 1) for n in range(8))  # Five shots, then calls at 50, 60 and 70 s.
    recordings = (
        Recording(name=name, split="test", group=name, events=events[:n])
        for name, n in (("A/a.wav", 8), ("B/b.wav", 6))
    )
    verdicts = judged.by_references([Mark(AUDIO, 50, 51), Mark(AUDIO, 55, 56)], events)
    assert [right for _, right in verdicts] == [True, False]
    found = [Event(start, start + 1) for start in (50, 55, 60, 65, 66)]
    scores = f_measure.score(
        {"a.wav": found, "b.wav": found[:1]},
        Catalogue("", Path(), tuple(recordings)),
        {"a.wav": verdicts, "b.wav": verdicts},
    )
    assert scores["overall"] == {"precision": 33.333, "recall": 50.0, "f_measure": 40.0}  # B has nothing left to find.
