"""WORKDIR/report.html: a training run at a glance."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np

from experiments.reports import charts, pages, tsne
from experiments.training import logs

_TITLES = {
    "loss": "Training loss",
    "validation_map": "Validation mAP (%)",
    "validation_accuracy_1shot": "Validation 1-shot accuracy (%)",
    "validation_separation": "Validation separation",
}
MOST_GROUPS = 20  # Of one scatter plot: more colours cannot be told apart.


class Cloud(NamedTuple):
    """One group of a scatter plot, in coordinates from 0 to 1."""

    name: str
    colour: str
    points: list[list[float]]


def write(workdir: Path, template: str, settings: Mapping[str, Any], **values: Any) -> None:
    """`template` extends run.html, which shows the settings and the curves."""
    curves = _curves(logs.read(workdir))
    pages.write(
        workdir / "report.html", template, name=workdir.resolve().name, settings=settings, curves=curves, **values
    )


def clouds(groups: Mapping[str, np.ndarray]) -> list[Cloud]:
    """A t-SNE of named [examples, features] embeddings."""
    palette = matplotlib.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    named = zip(groups, palette, tsne.project(list(groups.values())), strict=False)
    return [Cloud(name, matplotlib.colors.to_hex(colour), points.tolist()) for name, colour, points in named]


def _curves(entries: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    series: dict[str, dict[str, list[tuple[int, float]]]] = collections.defaultdict(dict)
    for entry in entries:
        for name, value in entry.items():
            if name == "loss" or name.startswith("validation_"):
                series[_TITLES.get(name, name)].setdefault(entry["stage"], []).append((entry["step"], value))
    return {
        title: charts.curve({stage: np.array(points) for stage, points in stages.items()}, title)
        for title, stages in series.items()
    }
