"""What stands out from the noise in a spectrogram of ratios."""

import numpy as np
from scipy import ndimage


def salience(ratios: np.ndarray, *, smoothing_frames: float) -> np.ndarray:
    """How far each smoothed cell of [frames, bands] rises above its band's noise, in that noise's deviations.

    Narrow bands flicker far more than wide ones. The lower quantiles measure that even where calls are dense.
    """
    smooth = ndimage.gaussian_filter(np.sqrt(ratios), (smoothing_frames, 0.6))
    low, middle = np.quantile(smooth[:: len(smooth) // 4096 + 1], [0.1, 0.4], axis=0).astype(np.float32)
    return (smooth - middle) / np.clip(middle - low, 0.02, 0.4)


def call_band(ratios: np.ndarray, shots: np.ndarray, centres_hz: np.ndarray) -> tuple[float, float]:
    """The frequencies in which most shots, given as spans of frames, stand out."""
    evidence = np.log1p(np.maximum(salience(ratios, smoothing_frames=3.0), 0) ** 2)
    profile = np.median([evidence[start:stop].mean(axis=0) for start, stop in shots], axis=0)
    strong = centres_hz[profile >= profile.max() - 0.4 * (profile.max() - np.quantile(profile, 0.25))]
    return float(strong[0]), float(strong[-1])


def isolate(ratios: np.ndarray, saliences: np.ndarray) -> np.ndarray:
    """A marked sound's power in excess of the background, with the noise around it faded away."""
    edge = np.clip(np.quantile(saliences, 0.95), 1e-3, 2.0)  # Lower for a call that barely shows.
    return (np.maximum(ratios - 1, 0) * np.clip(saliences / edge - 1, 0, 1)).astype(np.float32)
