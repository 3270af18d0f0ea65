"""Sounds to paste into scenes, each as [frames, bands] power in excess of the background.

`octave` is always the number of bands in an octave.
"""

import numpy as np
from scipy import ndimage

from npl_jax.detection.spectra import BANDS

_ECHO_FRAMES = 24


def variant(rng: np.random.Generator, sound: np.ndarray, *, octave: float, length_spread: float) -> np.ndarray:
    """The same call as another animal might give it: longer or shorter, higher or lower, steeper or wider."""
    frames = max(round(len(sound) * np.exp(rng.normal(0, length_spread))), 2)
    progress = np.linspace(-1, 1, frames)[:, None]
    shift, bend = rng.normal(0, [0.08 * octave, 0.04 * octave])
    profile = np.sqrt(sound).sum(axis=0)
    centre = profile @ np.arange(BANDS) / (profile.sum() + 1e-6)
    bands = centre + (np.arange(BANDS) - centre - shift - bend * progress) / np.exp(rng.normal(0, 0.12))
    times = np.broadcast_to((progress + 1) / 2 * (len(sound) - 1), bands.shape)
    return np.expm1(ndimage.map_coordinates(np.log1p(sound), [times, bands], order=1))


def invented(rng: np.random.Generator, *, frames: float, band: float, octave: float) -> np.ndarray:
    """A random sweep, harmonic stack, trill, pulse train or noise burst, often about this long and near this band."""
    length = int(np.clip(frames * np.exp(rng.normal(0, 0.8)), 2, 120))
    time = np.linspace(0, 1, length)[:, None]

    def curve(knots: np.ndarray) -> np.ndarray:
        return np.interp(time, np.linspace(0, 1, len(knots)), knots)

    pitch = rng.normal(band, 0.4 * octave) if rng.random() < 0.6 else rng.uniform(0, BANDS)
    contour = pitch + curve(rng.normal(0, rng.choice([0.03, 0.15, 0.4]) * octave, rng.integers(2, 6)))
    envelope = curve(rng.normal([-1, 0, 0, 0, -1.5], 0.8))
    modulation = np.sin(2 * np.pi * (time * length / rng.uniform(3, 14) + rng.random()))
    trilled, pulsed, noisy = rng.random(3) < [0.2, 0.2, 0.3]
    contour += trilled * modulation * rng.uniform(0.03, 0.25) * octave
    envelope += pulsed * 3 * modulation
    width = np.exp(rng.uniform(0.3, 3)) if noisy else rng.uniform(0.5, 1.0)
    widths = np.hypot(width, np.gradient(contour, axis=0))  # A fast sweep smears within a window.
    orders = np.arange(1, 1 + (1 if noisy else rng.choice([1, 1, 2, 3, 8])))[:, None, None]
    strongest = rng.integers(1, min(len(orders), 4) + 1)
    offsets = np.arange(BANDS) - contour - octave * np.log2(orders / strongest)
    levels = envelope - (orders != strongest) * rng.uniform(0, 5, orders.shape)
    sound = np.exp(levels - 0.5 * (offsets / widths) ** 2).sum(axis=0)
    return _flicker(rng, sound, steadiness=2 if noisy else 10)


def with_echo(rng: np.random.Generator, sound: np.ndarray) -> np.ndarray:
    """Adds a decaying tail, which makes the sound longer."""
    padded = np.pad(sound, ((0, _ECHO_FRAMES), (0, 0)))
    decay = np.exp(-np.arange(_ECHO_FRAMES + 1) / rng.uniform(1, 6))
    tail = ndimage.convolve1d(padded, decay / decay.sum(), axis=0, mode="constant", origin=-_ECHO_FRAMES // 2)
    return padded + np.exp(rng.uniform(-4, -0.5)) * _flicker(rng, tail, steadiness=2)


def at_a_distance(rng: np.random.Generator, sound: np.ndarray) -> np.ndarray:
    """Tilts the spectrum at random, and scales the loudest cell to 1."""
    tilted = sound * np.exp(rng.normal(0, 1.5) * np.linspace(-1, 1, BANDS))
    scaled = tilted / max(tilted.max(), 1e-6)
    return np.where(scaled > 1e-12, scaled, 0).astype(np.float32)  # Subnormal numbers are slow.


def _flicker(rng: np.random.Generator, sound: np.ndarray, *, steadiness: float) -> np.ndarray:
    return sound * rng.gamma(steadiness, 1 / steadiness, sound.shape)
