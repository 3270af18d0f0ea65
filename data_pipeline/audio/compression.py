"""Ways to take the level of the background out of a stream of [frames, bands] powers."""

from collections.abc import Iterable, Iterator

import numpy as np

from data_pipeline.audio import streams

_MAXIMUM_RATIO = 1e6  # Over digital silence, any sound would otherwise be infinitely loud.


def pcen(powers: Iterable[np.ndarray], frame_rate: float) -> Iterator[np.ndarray]:
    """Per-channel energy normalisation (Wang et al. 2017), at the usual constants for 32-bit integer samples."""
    import scipy.signal

    gain, bias, root, epsilon, frames = 0.98, 2.0, 0.5, 1e-6, 0.4 * frame_rate
    rate = (np.sqrt(1 + 4 * frames**2) - 1) / (2 * frames**2)
    memory = None
    for power in powers:
        energy = power.astype(np.float64) * 2.0**62
        if memory is None:
            memory = (1 - rate) * energy[:1]  # As if the first frame had always sounded: no onset at the start.
        smooth, memory = scipy.signal.lfilter([rate], [1, rate - 1], energy, axis=0, zi=memory)
        yield ((energy / (epsilon + smooth) ** gain + bias) ** root - bias**root).astype(np.float32)


def over_background(powers: Iterable[np.ndarray], *, frames: int, floor: float) -> Iterator[np.ndarray]:
    """Each power as a multiple of its band's local background.

    The background is the smoothed power with every rise shorter than `frames` cut off (a morphological opening).
    Unlike a running mean it ignores calls even where they fill most of the time, and follows a sudden change at once.
    """
    from scipy import ndimage

    smoothing, width = frames // 12 | 1, frames | 1

    def ratios(power: np.ndarray) -> np.ndarray:
        smooth = ndimage.uniform_filter1d(np.ascontiguousarray(power.T), smoothing)  # Along rows it is much faster.
        background = ndimage.maximum_filter1d(ndimage.minimum_filter1d(smooth, width), width).T
        return np.minimum(power / np.maximum(background, np.float32(floor)), np.float32(_MAXIMUM_RATIO))

    margin = width + smoothing
    return streams.with_context(powers, ratios, size=max(8 * margin, 4096), margin=margin)
