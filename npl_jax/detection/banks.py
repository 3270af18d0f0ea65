"""The sounds that scenes draw on, made once for a fit."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from data_pipeline.errors import InputError
from npl_jax import spans
from npl_jax.detection import salience, sounds
from npl_jax.detection.config import Fitting
from npl_jax.detection.material import Material

_SIZE = 400
_LONGEST_FRAMES = 512  # Of a longer sound, a scene shows too little to tell.


class Kind(enum.IntEnum):
    """What a frame holds. Each kind has its own prototype."""

    CALL = 0
    BACKGROUND = 1
    INVENTED = 2
    OTHER = 3  # A marked sound that is not the target.


class Sound(NamedTuple):
    power: np.ndarray  # [frames, bands], with any echo, and a peak of 1.
    frames: int  # Without the echo.


class Banks(NamedTuple):
    sounds: dict[Kind, list[Sound]]
    levels: tuple[float, float]  # The logarithms of the faintest and loudest peak to paste.


def make(
    rng: np.random.Generator, material: Material, saliences: np.ndarray, *, octave: float, config: Fitting
) -> Banks:
    def isolated(marked: np.ndarray) -> list[np.ndarray]:
        return [salience.isolate(material.ratios[start:stop], saliences[start:stop]) for start, stop in marked]

    def bank(source: Callable[[], np.ndarray], size: int) -> list[Sound]:
        made = []
        for _ in range(size):
            sound = source()
            echoes = config.without != "echoes" and rng.random() < 0.5
            made.append(Sound(sounds.at_a_distance(rng, sounds.with_echo(rng, sound) if echoes else sound), len(sound)))
        return made

    def vary(originals: list[np.ndarray]) -> np.ndarray:
        sound = originals[rng.integers(len(originals))]
        sound = sound[rng.integers(max(len(sound) - _LONGEST_FRAMES, 0) + 1) :][:_LONGEST_FRAMES]
        return (
            sound if config.without == "variants" else sounds.variant(rng, sound, octave=octave, length_spread=spread)
        )

    shots = [shot * band for shot, band in zip(isolated(material.shots), material.shot_bands, strict=True)]
    if not (shots := [shot for shot in shots if shot.any()]):
        raise InputError(
            "No sound stands out from the background within the shots. Check their times, band and --channel."
        )
    lengths = spans.lengths(material.shots)
    spread = float(np.hypot(0.15, np.log(lengths).std()))
    frames, band = float(np.median(lengths)), float(np.median([np.log1p(shot).sum(axis=0).argmax() for shot in shots]))
    made = {Kind.CALL: bank(lambda: vary(shots), _SIZE)}
    if config.without != "invented":
        made[Kind.INVENTED] = bank(lambda: sounds.invented(rng, frames=frames, band=band, octave=octave), 2 * _SIZE)
    if others := [other for other in isolated(material.others) if other.any()]:
        made[Kind.OTHER] = bank(lambda: vary(others), _SIZE // 2)
    peaks = [max(float(shot.max()), 10.0) for shot in shots]
    return Banks(made, (np.log(min(0.6 * min(peaks), 30)), np.log(max(2.7 * max(peaks), 1e5))))
