"""The field detector's F-measure, false alarms, and recall on a long recording with few calls."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_pipeline import files, parallel, progress
from data_pipeline.annotations.events import Event, first_shots
from data_pipeline.audio import reading
from data_pipeline.datasets import dcase
from data_pipeline.datasets.recordings import Catalogue, Recording
from experiments.recipes.detect import search
from experiments.reports import intervals
from npl_jax.detection.config import Fitting
from npl_jax.detection.detector import Detector
from npl_jax.scoring import f_measure, matching

if TYPE_CHECKING:
    from experiments.detect_ablation import Options

_HOUR_S, _SPARSE_CALLS, _CONTEXT_S = 3600, 30, 1.0


def run(options: "Options", runs: Mapping[str, Sequence[Fitting]]) -> str:
    """Takes each part's settings, one for each seed; writes the figures and returns their table."""
    files.require_folder(Path(options.dcase_set), "--dcase_set")
    test = dcase.read_test(Path(options.dcase_set))
    f_measure.require_scorable(test, "--dcase_set")
    absent = reading.find(Path(options.absent)) if options.absent else []
    files.require_not_input(
        Path(options.output), [p for p in files.visible_files(test.folder) if p.suffix != ".json"], "--output"
    )
    files.require_writable(Path(options.output))
    outcome = {}
    for part, configs in runs.items():
        shown = progress.bar(configs, title=f"without {part}", unit="seed", total=len(configs))
        measured = [_measure(test, absent, options, config) for config in shown]
        outcome[part] = {name: intervals.over_seeds([figures[name] for figures in measured]) for name in measured[0]}
        files.write_json(Path(options.output), outcome)
    rows = [[part, *map(intervals.as_text, figures.values())] for part, figures in outcome.items()]
    return intervals.table(["Without", *outcome[rows[0][0]]], rows)


def _measure(test: Catalogue, absent: Sequence[Path], options: "Options", config: Fitting) -> dict[str, float]:
    hours = sum(reading.info(path).duration_s for path in absent) / 3600

    def one(recording: Recording) -> tuple[list[Event], dict[str, float]]:
        audio, shots = test.folder / recording.name, first_shots(recording.events)
        detector, searches = Detector.fit(search.shots_as_marks(audio, shots), config=config), {}
        if absent and (not options.absent_for or dcase.subset(test, recording) in options.absent_for.split(",")):
            searches["false_alarms_per_hour"] = sum(len(detector.detect(path)) for path in absent) / hours
            if options.sparse_hour:
                searches |= _sparse_hour(detector, audio, recording.events, absent)
        return search.after_shots(detector.detect(audio), shots), searches

    predictions, searches = zip(*parallel.ordered_map(one, test.recordings), strict=True)
    scores = f_measure.score(dict(zip(dcase.short_names(test), predictions, strict=True)), test)
    searched = [figures for figures in searches if figures]
    return {
        **scores["overall"],
        **{name: figures["f_measure"] for name, figures in scores["subsets"].items()},
        **{name: float(np.median([figures[name] for figures in searched])) for name in (searched or [{}])[0]},
    }


def _sparse_hour(detector: Detector, audio: Path, events: Sequence[Event], absent: Sequence[Path]) -> dict[str, float]:
    """Splices calls from after the shots, with their surroundings, evenly into an hour of the absent audio."""
    rate = reading.info(audio).sample_rate
    hour, source, filled = np.zeros(_HOUR_S * rate, np.float32), np.concatenate(list(reading.blocks(audio))), 0
    for path in itertools.cycle(absent):
        for block in reading.resample(reading.blocks(path), reading.info(path).sample_rate, rate):
            hour[filled : filled + len(block)] = block[: max(len(hour) - filled, 0)]
            filled += len(block)
        if filled >= len(hour):
            break
    shots_end_s = first_shots(events)[-1].end_s
    later = [event for event in events if event.certain and event.start_s > shots_end_s]
    later = later[:: len(later) // _SPARSE_CALLS + 1]
    calls, spliced = [], []
    for index, call in enumerate(later):
        start = max(round((call.start_s - _CONTEXT_S) * rate), 0)
        piece, place = source[start : round((call.end_s + _CONTEXT_S) * rate)], len(hour) * index // len(later)
        hour[place : place + len(piece)] = piece
        calls.append(np.add(call[:2], (place - start) / rate))
        spliced.append((place / rate, (place + len(piece)) / rate))
    found = np.array([detection[:2] for detection in detector.detect_samples(hour, rate)]).reshape(-1, 2)
    # A splice may bring along neighbouring calls, so only detections outside all splices are false for certain.
    inside = np.searchsorted(np.ravel(spliced), found.mean(axis=1)) % 2 == 1
    hits = np.sum(matching.match(found, np.array(calls).reshape(-1, 2)) >= 0)
    return {"sparse_recall": 100 * float(hits) / max(len(calls), 1), "sparse_false_alarms": float(np.sum(~inside))}
