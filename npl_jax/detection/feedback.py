"""What a person's verdicts teach: more shots, hard negatives, which look-alikes to trust, and a threshold.

Networks score what they were taught far too well to judge by. So each is kept from a share of the verdicts, and
only its scores of those set the threshold.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from npl_jax.detection import rules
from npl_jax.detection.material import Material

_DOUBT = 2.0  # Log odds that a look-alike must gain, to be spared, when wrong verdicts grow e-fold against right ones.
_THRESHOLDS = np.linspace(rules.FAINT, 5, 81)
_USUAL_THRESHOLD, _USUAL_SPREAD, _MISS_COST = 0.0, 2.0, 1.5


def taught(material: Material, member: int, members: int) -> Material:
    """One member's material: its confirmed calls join the shots, and its rejected ones the other marks."""
    confirmed, rejected = (
        judged[~_withheld(judged, member, members)] for judged in (material.confirmed, material.rejected)
    )
    bands = np.tile(material.shot_bands.any(axis=0), (len(confirmed), 1))
    return material._replace(
        shots=np.concatenate([material.shots, confirmed]),
        shot_bands=np.concatenate([material.shot_bands, bands]),
        others=np.concatenate([material.others, rejected]),
    )


def sparing_levels(material: Material) -> np.ndarray:
    """[frames]: the log odds above which an unlabelled sound may be a call, and so is no negative.

    Without verdicts those are even odds. With them, even faint look-alikes are spared, until wrong verdicts outnumber
    right ones. The shots' recordings and all the others are counted apart, since the others may lack the call.
    """
    levels = np.zeros(len(material.ratios))
    for group in (material.beside_shots, ~material.beside_shots) if material.has_verdicts else ():
        right, wrong = (group[judged[:, 0]].sum() + 1 for judged in (material.confirmed, material.rejected))
        levels[group] = rules.FAINT + _DOUBT * max(np.log(wrong / right), 0)
    return levels


def threshold(material: Material, decisions: Sequence[np.ndarray]) -> float:
    """The log odds that best divide the verdicts, from each member's [decisions, 2]. A few verdicts move it little."""
    right, wrong = (
        np.concatenate(
            [rules.peaks(judged[_withheld(judged, n, len(decisions))], own) for n, own in enumerate(decisions)]
        )
        for judged in (material.confirmed, material.rejected)
    )
    misses, alarms = special.expit(_THRESHOLDS - right[:, None]), special.expit(wrong[:, None] - _THRESHOLDS)
    costs = (
        _MISS_COST * misses.sum(axis=0) + alarms.sum(axis=0) + ((_THRESHOLDS - _USUAL_THRESHOLD) / _USUAL_SPREAD) ** 2
    )
    return float(_THRESHOLDS[costs.argmin()])


def _withheld(judged: np.ndarray, member: int, members: int) -> np.ndarray:
    """A lone member is taught everything, and leaves the threshold at its usual value."""
    return (np.arange(len(judged)) % members == member) & (members > 1)
