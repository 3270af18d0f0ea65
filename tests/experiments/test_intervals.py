import pytest

from experiments.reports import intervals


def test_three_seeds_get_students_interval():
    figure = intervals.over_seeds([1.0, 2.0, 3.0])
    assert figure["ci95"] == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    assert intervals.as_text(figure, difference=True) == "+2.0 ± 2.5 (within noise)"
    assert intervals.as_text(intervals.over_seeds([2.0])) == "2.0"
