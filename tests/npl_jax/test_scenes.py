import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npl_jax.detection import banks, beliefs, network, salience, scenes, sounds
from npl_jax.detection.banks import Kind
from npl_jax.detection.config import Fitting
from npl_jax.detection.material import Material
from npl_jax.detection.rules import Rules

SEEDS = st.integers(0, 10_000)


def no_verdicts(ratios):
    return np.zeros((0, 2), int), np.zeros((0, 2), int), np.ones(len(ratios), bool)


@pytest.fixture(scope="module")
def setting():
    """Noise with two marked calls and, from frame 500 to 515, an unmarked one."""
    ratios = np.random.default_rng(0).exponential(1.5, (1000, 64)).astype(np.float32)
    for start in (100, 300, 500):
        ratios[start : start + 16, 30:33] = 1000
    material = Material(
        ratios,
        np.array([[100, 116], [300, 316]]),
        np.zeros((0, 2), int),
        np.ones((2, 64), bool),
        np.arange(len(ratios)) < 316,
        *no_verdicts(ratios),
    )
    saliences = salience.salience(ratios, smoothing_frames=1.5)
    made = banks.make(np.random.default_rng(0), material, saliences, octave=20, config=Fitting())
    return ratios, beliefs.initial(material, saliences), made


def test_an_unmarked_call_is_a_weak_negative_unless_it_is_spared(setting):
    _, known, _ = setting
    weak, spared = (beliefs.with_weak_negatives(known, 1.0, spared=np.array([span])) for span in ([0, 0], [0, 1000]))
    np.testing.assert_allclose(weak.weights[500:516], (1000 / 8000) ** 2)
    assert not spared.weights[500:516].any()
    assert spared.weights[100:116].all()
    assert spared.weights[known.calm].all()


@given(SEEDS)
def test_call_frames_hold_sound_and_no_unmarked_call_is_a_firm_negative(setting, seed):
    ratios, known, made = setting
    only_calls = made._replace(sounds={Kind.CALL: made.sounds[Kind.CALL]})
    batch = scenes.draw(np.random.default_rng(seed), ratios, known, only_calls, octave=20)
    assert np.median(batch.ratios[batch.kinds == Kind.CALL].max(axis=1)) > 50
    assert (batch.weights[batch.kinds == Kind.CALL] == 1).all()
    unsure = known._replace(weights=np.zeros(1000, np.float32))
    batch = scenes.draw(np.random.default_rng(seed), ratios, unsure, made, octave=20)
    assert (batch.kinds == Kind.INVENTED).any()
    assert not batch.weights[batch.kinds != Kind.CALL].any()


@given(SEEDS)
def test_invented_sounds_are_finite_and_echoes_only_follow(seed):
    rng = np.random.default_rng(seed)
    sound = sounds.at_a_distance(rng, sounds.invented(rng, frames=16, band=30, octave=20))
    assert sound.shape[1] == 64
    assert 0 <= sound.min() <= sound.max() <= 1
    click = np.zeros((10, 64))
    click[5] = 1
    assert np.flatnonzero(sounds.with_echo(rng, click).any(axis=1)).tolist() == list(range(5, 30))


@given(SEEDS)
def test_log_odds_are_those_of_a_softmax_over_the_prototypes_seen(seed):
    point, *prototypes = np.random.default_rng(seed).normal(size=(5, 3))
    counts = np.array([2.0, 5.0, 0.0, 1.0])
    call, background, _, other = np.exp(-np.linalg.norm(point - prototypes, axis=1))
    odds = network.log_odds(point, prototypes * counts[:, None], counts)
    assert odds == pytest.approx(np.log(call / (background + other)), abs=1e-4)


@pytest.mark.parametrize(("second_start", "max_gap"), [(1000, 6), (88, 2)])
def test_gaps_are_closed_only_below_those_between_the_shots(second_start, max_gap):
    rules = Rules.from_shots(np.array([[0, 80], [second_start, second_start + 80]]))
    assert (rules.max_gap, rules.min_length) == (max_gap, 20)


def test_complete_marks_make_firm_negatives_only_up_to_the_last_shot(setting):
    ratios = setting[0]
    material = Material(
        ratios, np.array([[300, 316]]), np.zeros((0, 2), int), None, np.arange(len(ratios)) < 316, *no_verdicts(ratios)
    )
    for complete in (False, True):
        weights = beliefs.initial(material, salience.salience(ratios, smoothing_frames=1.5), complete=complete).weights
        assert (weights[108], weights[508]) == (complete, 0)
