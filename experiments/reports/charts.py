"""Small charts for the pages. None holds a user's text, which a font here might lack."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from experiments.reports import pages

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#b4bcc4"
_MOST_POINTS = 400


def curve(stages: Mapping[str, np.ndarray], title: str) -> str:
    """A line for each stage, from [points, 2] steps and values. Long runs are averaged down."""
    axes = _axes("Step", title, width=3.9)
    for (name, points), colour in zip(stages.items(), (BLUE, ORANGE, "#009e73"), strict=False):
        means = np.array([part.mean(axis=0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])
        axes.plot(*means.T, color=colour, label=name, marker="o" if len(means) <= 30 else "", markersize=4)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    if len(stages) > 1:
        axes.legend(frameon=False)
    return _picture(axes)


def timeline(times_s: Sequence[float], duration_s: float, boundaries_s: Sequence[float]) -> str:
    """Calls in each hundredth of the audio, with the recordings' boundaries if they are few."""
    unit, scale = ("Hours", 3600) if duration_s > 7200 else ("Minutes", 60) if duration_s > 180 else ("Seconds", 1)
    axes = _axes(f"{unit} of audio", f"Calls in each {duration_s / 100:,.3g} s" if duration_s < 1e5 else "Calls", 7.0)
    counts, edges = np.histogram(times_s, 100, (0, duration_s))
    axes.stairs(counts, edges / scale, fill=True, color=BLUE)
    for boundary_s in boundaries_s if len(boundaries_s) < 50 else ():
        axes.axvline(boundary_s / scale, color=GREY, linewidth=0.7)
    axes.set(xlim=(0, duration_s / scale), ylim=(0, 1.05 * max(counts.max(), 1)))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    return _picture(axes)


def scores(values: Sequence[float], threshold: float) -> str:
    """Candidates by score, on a scale of log odds."""
    axes, marked = _axes("Score", "Candidates", width=4.2), np.array([0.05, 0.5, 0.95, 0.999])
    odds, edge = special.logit(np.clip(values, 1e-4, 1 - 1e-5)), special.logit(threshold)
    edges = edge + np.arange(np.floor(min(odds.min(), -3) - edge), max(odds.max(), 7) - edge + 0.5, 0.5)
    for side, colour, label in ((odds <= edge, GREY, "near misses"), (odds > edge, BLUE, "calls")):
        axes.stairs(np.histogram(odds[side], edges)[0], edges, fill=True, color=colour, label=label)
    axes.set_xticks(special.logit(marked), [f"{score:g}" for score in marked])
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    axes.legend(frameon=False)
    return _picture(axes)


def _axes(across: str, title: str, width: float) -> Axes:
    axes = Figure(figsize=(width, 2.7), layout="constrained").subplots()
    axes.set_xlabel(across)
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _picture(axes: Axes) -> str:
    axes.figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return pages.embedded(content.getvalue(), "image/svg+xml")
