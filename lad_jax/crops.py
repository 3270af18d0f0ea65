"""Where in a recording the sound is. Clips are often a short sound padded with silence, which carries no label."""

import numpy as np

from data_pipeline.shards.store import Store

_ACTIVE_RANGE = np.log(1000.0)  # 30 dB.
_CANDIDATES = 8


def peaks(store: Store, recordings: np.ndarray) -> np.ndarray:
    """[recordings], the highest value in each spectrogram."""
    return store.gather(recordings, store.loudest_frames[recordings, None]).astype(np.float32).max(axis=(1, 2))


def is_active(features: np.ndarray, recording_peaks: np.ndarray) -> np.ndarray:
    """[crops, frames]: which frames of [crops, frames, mels] come near their recording's peak."""
    return features.astype(np.float32, copy=False).max(axis=2) >= recording_peaks[:, None] - _ACTIVE_RANGE


def random_crops(rng: np.random.Generator, store: Store, recordings: np.ndarray, length: int) -> np.ndarray:
    """[recordings, length, mels], each placed at random around an active frame. Short recordings repeat."""
    lengths = store.lengths[recordings]
    candidates = rng.integers(lengths[:, None], size=(len(recordings), _CANDIDATES))
    candidates[:, -1] = store.loudest_frames[recordings]  # So one is always active.
    first = is_active(store.gather(recordings, candidates), peaks(store, recordings)).argmax(axis=1)
    anchors = candidates[np.arange(len(recordings)), first]
    starts = np.clip(anchors - rng.integers(length, size=len(recordings)), 0, np.maximum(lengths - length, 0))
    return store.gather(recordings, starts[:, None] + np.arange(length))
