"""Log-mels of a folder with librosa, on a pool of processes: `python -m ... AUDIO OUTPUT.npz PROCESSES`."""

import multiprocessing
import sys
from pathlib import Path

import librosa
import numpy as np
import threadpoolctl


def log_mel(path: Path) -> np.ndarray:
    samples, rate = librosa.load(path, sr=16_000)
    power = librosa.feature.melspectrogram(y=samples, sr=rate, n_fft=512, hop_length=320, n_mels=64, fmin=30)
    return np.log(power.T + 1e-6).astype(np.float16)


if __name__ == "__main__":
    audio, output, processes = sys.argv[1:]
    paths = sorted(Path(audio).glob("*"))
    log_mel(paths[0])  # So that the workers inherit its imports and compiled functions.
    threadpoolctl.threadpool_limits(1)
    with multiprocessing.get_context("fork").Pool(int(processes)) as pool:
        np.savez(output, features=np.concatenate(pool.map(log_mel, paths, chunksize=16)))
