"""Timing in turns, so that a machine's changes of speed fall on both sides alike."""

import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from data_pipeline import parallel

_SETTLE_S = 0.25  # Both libraries' threads spin for a while after their work.


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def in_turns(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each job's median seconds."""
    taken: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(_SETTLE_S)
            taken[name].append(seconds(job))
    return {name: statistics.median(values) for name, values in taken.items()}


def ratios(taken: Mapping[str, float]) -> dict[str, float]:
    """From the seconds of `ours`, `baseline`, and any other peers."""
    peers = {f"ratio_{name}": value / taken["ours"] for name, value in taken.items() if name != "ours"}
    return {"ratio": peers.pop("ratio_baseline"), **peers, **{f"{name}_s": value for name, value in taken.items()}}


def disagreement(ours: Any, theirs: Any, tolerance: float) -> float:
    """The largest difference, relative to the largest value. A ratio means nothing if the two sides differ."""
    found = float(np.abs(np.subtract(ours, theirs)).max() / np.abs(theirs).max())
    if not found <= tolerance:
        raise AssertionError(f"The baseline computes something else: the results differ by {found:.2g}.")
    return found


def module(name: str, *flags: str) -> list[str]:
    """The command that runs a module."""
    return [sys.executable, "-m", name, *flags]


def rounded(figures: Mapping[str, Any]) -> dict[str, Any]:
    return {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figures.items()}


def hardware() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    accelerator = "" if jax.default_backend() == "cpu" else f", {jax.devices()[0].device_kind}"
    return f"{parallel.cores()} cores of {model[1] if model else platform.machine()}{accelerator}"
