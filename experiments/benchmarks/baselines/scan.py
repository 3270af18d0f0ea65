"""The search of DCASE's official baseline: librosa's PCEN, then an encoder over half-overlapping windows."""

from pathlib import Path

import librosa
import numpy as np
import torch

from experiments.benchmarks.baselines import encoders, lad

_RATE, _HOP, _NEGATIVES = 22_050, 256, 650


def scan(path: Path, shots_s: np.ndarray, duration_s: float) -> np.ndarray:
    """[events, 2] in seconds, from the start of a file, given [shots, 2]. The weights are random: time is all."""
    samples, _ = librosa.load(path, sr=_RATE, duration=duration_s)
    power = librosa.feature.melspectrogram(y=samples * 2**32, sr=_RATE, n_fft=1024, hop_length=_HOP, n_mels=128)
    features = librosa.pcen(power, sr=_RATE, hop_length=_HOP).T.astype(np.float32)
    length = max(round(np.diff(shots_s).max() * _RATE / _HOP), 8)
    windows = torch.from_numpy(features).unfold(0, length, length // 2).transpose(1, 2).numpy()
    embeddings, step_s = lad.embed(encoders.Residual().eval(), windows), length // 2 * _HOP / _RATE
    positives = embeddings[(shots_s[:, 0] / step_s).astype(int)]
    negatives = embeddings[torch.randperm(len(embeddings))[:_NEGATIVES]]
    nearest = torch.cdist(embeddings, torch.stack([negatives.mean(dim=0), positives.mean(dim=0)])).argmin(dim=1)
    return np.flatnonzero(np.diff(nearest.numpy(), prepend=0, append=0)).reshape(-1, 2) * step_s
