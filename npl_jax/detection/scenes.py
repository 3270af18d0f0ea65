"""Training scenes: sounds from the banks, spliced over real stretches of the recording."""

from typing import NamedTuple

import numpy as np

from npl_jax.detection.banks import Banks, Kind, Sound
from npl_jax.detection.beliefs import Beliefs

FRAMES = 128
# Where the scenes of a batch come from. The first six are left as they are; the rest get sounds pasted in.
_MARKED, _BUSY, _ANYWHERE, _CALM = 3, 5, 3, 5
_UNTOUCHED = 6
_SHARES = {Kind.CALL: 0.4, Kind.INVENTED: 0.45, Kind.OTHER: 0.25}


class Batch(NamedTuple):
    ratios: np.ndarray  # [scenes, frames, bands]
    kinds: np.ndarray  # [scenes, frames]
    weights: np.ndarray  # [scenes, frames]


def draw(rng: np.random.Generator, ratios: np.ndarray, beliefs: Beliefs, banks: Banks, *, octave: float) -> Batch:
    """A batch from [frames, bands] material."""
    frames = _backgrounds(rng, beliefs)
    batch = Batch(_distort(rng, ratios[frames], octave), beliefs.kinds[frames], beliefs.weights[frames])
    kinds = list(banks.sounds)
    edges = np.cumsum([_SHARES[kind] for kind in kinds])
    for scene in range(_UNTOUCHED, len(frames)):
        position = int(rng.integers(-16, 24))
        while position < FRAMES:
            kind = kinds[int(np.searchsorted(edges, rng.random() * edges[-1]))]
            bank, level = banks.sounds[kind], rng.uniform(*banks.levels)
            for repeat in range(1 if rng.random() < 0.6 else rng.integers(2, 5)):  # Animals repeat themselves.
                if repeat == 0 or kind == Kind.CALL:
                    sound = bank[rng.integers(len(bank))]
                if position < 0 and sound.frames > FRAMES // 2:  # Or a long sound's end would never be seen.
                    position = -int(rng.integers(sound.frames))
                _paste(batch, scene, position, sound, kind, np.float32(np.exp(rng.normal(level, 0.3))))
                position += sound.frames + int(rng.integers(3, 12))
            position += int(rng.exponential(16))
    return batch


def _backgrounds(rng: np.random.Generator, beliefs: Beliefs) -> np.ndarray:
    """[scenes, frames] frame numbers: stretches at slightly varied speeds, then runs of calm frames alone."""
    total = len(beliefs.kinds)
    anchors = np.concatenate(
        [rng.choice(beliefs.marked, _MARKED), rng.choice(beliefs.busy, _BUSY), rng.integers(total, size=_ANYWHERE)]
    )[:, None]
    steps = (np.arange(FRAMES) - rng.integers(FRAMES, size=anchors.shape)) * np.exp(rng.normal(0, 0.1, anchors.shape))
    calm = beliefs.calm.take(rng.integers(len(beliefs.calm), size=(_CALM, 1)) + np.arange(FRAMES), mode="wrap")
    return np.concatenate([(anchors + np.round(steps).astype(int)) % total, calm])


def _distort(rng: np.random.Generator, scenes: np.ndarray, octave: float) -> np.ndarray:
    """Changes each scene's pitch and contrast a little, so that no real frame can be learnt by heart."""
    for scene in scenes:
        shifted = scene.take(np.arange(scene.shape[1]) + round(rng.normal(0, 0.05 * octave)), axis=1, mode="clip")
        scene[:] = 2 * (shifted / 2) ** np.float32(np.exp(rng.normal(0, 0.2)))
    return scenes


def _paste(batch: Batch, scene: int, position: int, sound: Sound, kind: Kind, level: np.float32) -> None:
    first, last = max(position, 0), min(position + len(sound.power), FRAMES)
    body = slice(first, max(position + sound.frames, first))
    if last <= first or (batch.kinds[scene, max(first - 2, 0) : body.stop + 2] == Kind.CALL).any():
        return
    batch.ratios[scene, first:last] += level * sound.power[first - position : last - position]
    batch.kinds[scene, body] = kind
    if kind == Kind.CALL:  # Any other sound may have landed on an unmarked call, and is no surer than what it covers.
        batch.weights[scene, body] = 1
