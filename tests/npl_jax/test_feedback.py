import numpy as np
import pytest

from npl_jax.detection import feedback, rules
from npl_jax.detection.material import Material


def material(*, confirmed=(), rejected=()):
    """A hundred frames from the shots' recording, then a hundred from another. Verdicts are given by first frame."""
    right, wrong = (np.array(starts, int)[:, None] + [0, 1] for starts in (confirmed, rejected))
    own = np.arange(200) < 100
    return Material(np.ones((200, 64)), np.array([[0, 2]]), wrong[:0], np.ones((1, 64), bool), own, right, wrong, own)


def test_without_verdicts_what_the_odds_favour_is_spared():
    assert not feedback.sparing_levels(material()).any()


def test_wrong_verdicts_raise_the_level_only_among_their_own_recordings():
    levels = feedback.sparing_levels(material(confirmed=[10, 20], rejected=[30, *range(100, 190, 10)]))
    assert (levels[:100] == rules.FAINT).all()
    np.testing.assert_allclose(levels[100:], rules.FAINT + 2 * np.log(10))


@pytest.mark.parametrize(("right", "wrong"), [(7, 1), (0, -6)])
def test_the_threshold_falls_between_the_verdicts(right, wrong):
    decisions = np.repeat([[right] * 2, [wrong] * 2], 50, axis=0)
    judged = material(confirmed=range(0, 80, 4), rejected=range(100, 180, 4))
    assert wrong + 1 < feedback.threshold(judged, decisions, from_shots=3) < right - 1


def test_one_verdict_moves_the_threshold_a_tenth_of_the_way():
    decisions = np.full((100, 2), 30.0)  # So sure that any threshold divides it, and the usual one of -1 is best.
    assert feedback.threshold(material(), decisions, from_shots=2) == 2
    assert feedback.threshold(material(confirmed=[10]), decisions, from_shots=2) == pytest.approx(1.7)
