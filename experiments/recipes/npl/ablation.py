"""Every loss, without and with adaptation, from one pretraining run for each seed."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from data_pipeline import files
from data_pipeline.annotations.events import first_shots
from data_pipeline.datasets import dcase
from data_pipeline.datasets.recordings import Catalogue
from data_pipeline.datasets.sources import DetectionSource
from data_pipeline.shards.store import Store
from experiments.recipes.npl import runs
from experiments.reports import intervals, tsne
from experiments.training import workdirs
from npl_jax import spans
from npl_jax.inference import search
from npl_jax.scoring import f_measure

_TITLES = {"none": "Pretraining", "npl": "NPL", "distance_npl": "Distance-based NPL"}
_COLUMNS = ("plain", "adapted")
_PICTURED_RECORDINGS, _PICTURED_WINDOWS = 6, 120


def run(workdir: Path, seeds: Mapping[Path, Mapping[str, Any]]) -> str:
    """Takes each seed's work folder and settings; writes the outcome and returns its table."""
    first, first_settings = next(iter(seeds.items()))
    source = DetectionSource.pick(first_settings)
    test, training_set = source.test(), source.training()
    f_measure.require_scorable(test, "--source")
    scores: dict[str, dict[str, list[float]]] = {loss: {column: [] for column in _COLUMNS} for loss in _TITLES}
    with workdirs.locked(workdir):
        store = runs.prepare_test(test, first_settings)
        for folder, settings in seeds.items():
            with workdirs.locked(folder):
                runs.train(folder, training_set, settings, list(_TITLES))
                for loss, column in itertools.product(_TITLES, _COLUMNS):
                    system = _system(settings, loss, adapted=column == "adapted")
                    scores[loss][column].append(_f_measure(folder, test, store, system, name=f"{loss}_{column}"))
        outcome = {loss: {column: _cell(scores, loss, column) for column in _COLUMNS} for loss in _TITLES}
        files.write_json(workdir / "ablation.json", outcome)
        files.write_text(workdir / "ablation.md", table := _table(outcome, len(seeds)))
        systems = {title: _system(first_settings, loss, adapted=False) for loss, title in _TITLES.items()}
        tsne.draw(
            {title: _embeddings(first, test, store, system) for title, system in systems.items()}, workdir / "tsne.png"
        )
    return table


def _system(settings: Mapping[str, Any], loss: str, *, adapted: bool) -> dict[str, Any]:
    return {**settings, "finetune_loss": loss, "adapt_steps": settings["adapt_steps"] if adapted else 0}


def _f_measure(workdir: Path, test: Catalogue, store: Store, settings: Mapping[str, Any], *, name: str) -> float:
    """Searches and scores, unless that was already done with the same settings, audio and references."""
    key = files.fingerprint([settings, store.folder.name, [recording.events for recording in test.recordings]])
    output = workdir / "ablation" / f"{name}-{key}"
    if not (output / "results.json").exists():
        runs.evaluate(workdir, test, store, settings, output=output)
    return files.read_json(output / "results.json")["overall"]["f_measure"]


def _cell(scores: Mapping[str, Mapping[str, list[float]]], loss: str, column: str) -> dict[str, Any]:
    gains = np.subtract(scores[loss][column], scores["none"][column])  # Paired: a seed's rows share their pretraining.
    return {"f_measure": intervals.over_seeds(scores[loss][column]), "gain": intervals.over_seeds(gains.tolist())}


def _table(outcome: Mapping[str, Any], seeds: int) -> str:
    rows = [[title] for title in _TITLES.values()]
    for loss, cells in zip(_TITLES, rows, strict=True):
        for cell in outcome[loss].values():
            gain = "" if loss == "none" else intervals.as_text(cell["gain"], difference=True)
            cells += [intervals.as_text(cell["f_measure"]), gain]
    note = f"Overall F-measure in percent; mean and 95% interval over {seeds} seed(s). Gains are over pretraining."
    return f"{note}\n\n{intervals.table(['Stage', 'Not adapted', 'Gain', 'Adapted', 'Gain'], rows)}\n"


def _embeddings(workdir: Path, test: Catalogue, store: Store, settings: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Windows within and outside the reference events of each subset's first recording. Only the picture sees them."""
    searcher, variables = runs.load(workdir, settings)
    firsts: dict[str, int] = {}
    for index, recording in enumerate(test.recordings):
        firsts.setdefault(dcase.subset(test, recording), index)
    pictured = {}
    for index in list(firsts.values())[:_PICTURED_RECORDINGS]:
        events, features, rng = test.recordings[index].events, store.features(index), np.random.default_rng(0)
        encode, support = searcher.encoder(variables, store, index, first_shots(events))
        marked = spans.of_events(events, store.frame_rates[index], len(features))
        positives = spans.evenly(rng, marked[[event.certain for event in events]], _PICTURED_WINDOWS)
        negatives = spans.by_length(rng, spans.gaps(marked, len(features)), _PICTURED_WINDOWS)
        sides = spans.with_context(positives, support.window, len(features)), negatives
        embeddings = [search.embed_spans(rng, encode, features, side, support.window) for side in sides]
        pictured[test.recordings[index].name] = np.stack(embeddings)
    return pictured
