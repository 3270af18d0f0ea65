import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from data_pipeline.annotations.events import Event
from data_pipeline.datasets import dcase
from npl_jax.scoring import f_measure, matching

SHOTS = [Event(i, i + 0.5) for i in range(5)]


@pytest.mark.parametrize("case", ["generated", "validation2022"])
def test_the_official_scorers_figures_are_reproduced(case, shared):
    folder = shared / "scorer_cases" / case
    references = dcase.read_test(folder / "references", needs_audio=False)
    scores = f_measure.score(dcase.read_predictions(folder / "predictions.csv", references), references)
    assert scores == json.loads((folder / "expected.json").read_text())


@given(st.integers(0, 10_000), st.integers(0, 60), st.integers(0, 60))
def test_the_matching_is_valid_and_as_large_as_the_hungarian_methods(seed, predicted, true):
    rng = np.random.default_rng(seed)
    predictions, references = (
        np.cumsum([rng.uniform(0, 5, n), np.exp(rng.uniform(-4, 2, n)) * (rng.random(n) > 0.1)], axis=0).T
        for n in (predicted, true)
    )
    close = np.zeros((predicted, true), bool)
    for i, j in np.ndindex(close.shape):
        (a, b), (c, d) = predictions[i], references[j]
        close[i, j] = (min(b, d) - max(a, c)) / (max(b, d) - min(a, c)) > 0.3
    partners = matching.match(predictions, references)
    matched = np.flatnonzero(partners >= 0)
    assert close[matched, partners[matched]].all()
    assert len(set(partners[matched])) == len(matched) == close[optimize.linear_sum_assignment(~close)].sum()


def test_candidate_pairs_grow_with_the_events_even_if_some_span_everything():
    starts = np.arange(20_000.0)
    events = np.concatenate([np.stack([starts, starts + 0.5], axis=1), [[0, 20_000]] * 10])
    assert len(matching._candidates(events, events)[0]) < 3 * len(events)


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([], (0, 0, 7)),  # The shots are charged too.
        ([(0, 0.5)], (0, 1, 2)),  # On a shot: false.
        ([(10, 20), (10, 20)], (1, 1, 1)),  # One to one.
        ([(10, 13)], (0, 1, 2)),  # An IoU of exactly 0.3 is not enough.
        ([(30, 31), (40, 41), (40, 41)], (1, 1, 1)),  # One is forgiven for the UNK.
    ],
)
def test_the_counting_rules(predictions, expected):
    references = [*SHOTS, Event(10, 20), Event(30, 31), Event(40, 41, certain=False)]
    assert f_measure.count([Event(*times) for times in predictions], references) == expected
