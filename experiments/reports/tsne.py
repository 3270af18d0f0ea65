"""t-SNE of embeddings."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn import manifold

from data_pipeline import files, parallel

_STYLES = (
    {"label": "positive", "color": "#d55e00", "marker": "o"},
    {"label": "negative", "color": "#0072b2", "marker": "x"},
)


def project(groups: Sequence[np.ndarray]) -> list[np.ndarray]:
    """From groups of [examples, features] to their [examples, 2] places, between 0 and 1."""
    together = np.concatenate(groups)
    model = manifold.TSNE(perplexity=min(30, len(together) / 3), max_iter=350, init="random", random_state=0)
    with parallel.one_blas_thread():
        points = model.fit_transform(together)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return np.split(points, np.cumsum([len(group) for group in groups])[:-1])


def draw(panels: Mapping[str, Mapping[str, np.ndarray]], path: Path) -> None:
    """Writes a grid: a row for each model, a column for each recording, from [2, windows, features] embeddings."""
    columns = len(next(iter(panels.values())))
    figure = Figure(figsize=(2.2 * columns + 0.6, 2.2 * len(panels) + 0.6), layout="constrained")
    grid = figure.subplots(len(panels), columns, squeeze=False)
    for row, (model, recordings) in zip(grid, panels.items(), strict=True):
        row[0].set_ylabel(model)
        for axes, top, (name, embeddings) in zip(row, grid[0], recordings.items(), strict=True):
            for side, style in zip(project(list(embeddings)), _STYLES, strict=True):
                axes.scatter(*side.T, s=9, linewidths=0.7, alpha=0.8, **style)
            axes.set(xticks=[], yticks=[])
            top.set_title(name, fontsize=9, parse_math=False)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False, markerscale=2
    )
    with files.replacing(path) as partial:
        figure.savefig(partial, dpi=110)
