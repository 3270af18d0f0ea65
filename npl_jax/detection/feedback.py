"""What a person's verdicts teach: more shots, hard negatives, which look-alikes to spare, and a threshold."""

import numpy as np
from scipy import special

from npl_jax.detection import rules
from npl_jax.detection.material import Material

_ENOUGH_VERDICTS = 10  # With fewer, the sparing levels and the threshold move only part of the way.
_DOUBT = 2.0  # Log odds that a look-alike must gain, to be spared, when wrong verdicts grow e-fold against right ones.
_THRESHOLDS = np.linspace(rules.FAINT, 5, 81)
_USUAL_THRESHOLD, _USUAL_SPREAD = -1.0, 1.4
_MISS_COST = 2.0  # Against a false alarm. Calls that the networks were not taught score below those that they were.


def taught(material: Material) -> Material:
    """Confirmed calls join the shots, and rejected ones the other marks."""
    bands = np.tile(material.shot_bands.any(axis=0), (len(material.confirmed), 1))
    return material._replace(
        shots=np.concatenate([material.shots, material.confirmed]),
        shot_bands=np.concatenate([material.shot_bands, bands]),
        others=np.concatenate([material.others, material.rejected]),
    )


def sparing_levels(material: Material) -> np.ndarray:
    """[frames]: the log odds above which an unlabelled sound may be a call, and so is no negative.

    Without verdicts those are even odds. With them, even faint look-alikes are spared, until wrong verdicts outnumber
    the known calls. The shots' recordings and all the others are counted apart, since the others may lack the call.
    """
    levels = np.zeros(len(material.ratios))
    for group in (material.beside_shots, ~material.beside_shots):
        right, wrong = (group[judged[:, 0]].sum() + 1 for judged in (taught(material).shots, material.rejected))
        levels[group] = rules.FAINT + _DOUBT * max(np.log(wrong / right), 0)
    return _say(material) * levels


def threshold(material: Material, decisions: np.ndarray, *, from_shots: float) -> float:
    """The log odds that best divide the verdicts, given the material's [decisions, 2]."""
    right, wrong = (rules.peaks(judged, decisions)[:, None] for judged in (material.confirmed, material.rejected))
    misses, alarms = special.expit(_THRESHOLDS - right).sum(axis=0), special.expit(wrong - _THRESHOLDS).sum(axis=0)
    unusual = np.square((_THRESHOLDS - _USUAL_THRESHOLD) / _USUAL_SPREAD)
    best = _THRESHOLDS[np.argmin(_MISS_COST * misses + alarms + unusual)]
    return float(from_shots + _say(material) * (best - from_shots))


def _say(material: Material) -> float:
    return min((len(material.confirmed) + len(material.rejected)) / _ENOUGH_VERDICTS, 1.0)
