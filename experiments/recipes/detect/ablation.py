"""The field detector's figures over seeds, whole and with parts left out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_pipeline import files, parallel, progress, require
from data_pipeline.annotations.events import Event
from data_pipeline.audio import reading
from data_pipeline.datasets import dcase
from data_pipeline.datasets.recordings import Catalogue, Recording
from experiments.recipes.detect import dcase_set, feedback_trial, sparse_hour
from experiments.reports import intervals
from npl_jax.detection import review
from npl_jax.detection.config import Fitting
from npl_jax.detection.detector import Detector
from npl_jax.scoring import f_measure

if TYPE_CHECKING:
    from experiments.detect_ablation import Options


def run(options: "Options", runs: Mapping[str, Sequence[Fitting]]) -> str:
    """Takes each part's settings, one for each seed; writes the figures and returns their table."""
    require.folder(Path(options.dcase_set), "--dcase_set")
    test = dcase.read_test(Path(options.dcase_set))
    f_measure.require_scorable(test, "--dcase_set")
    absent = reading.find(Path(options.absent)) if options.absent else []
    require.not_input(
        Path(options.output), [p for p in files.visible_files(test.folder) if p.suffix != ".json"], "--output"
    )
    require.writable(Path(options.output))
    outcome = {}
    for part, configs in runs.items():
        shown = progress.bar(configs, title=f"without {part}", unit="seed", total=len(configs))
        measured = [_measure(test, absent, options, config) for config in shown]
        outcome[part] = {name: intervals.over_seeds([figures[name] for figures in measured]) for name in measured[0]}
        files.write_json(Path(options.output), outcome)
    names = next(iter(outcome.values()))
    rows = [[name, *(intervals.as_text(figures[name]) for figures in outcome.values())] for name in names]
    return intervals.table(["Without", *outcome], rows)


def _measure(test: Catalogue, absent: Sequence[Path], options: "Options", config: Fitting) -> dict[str, float]:
    hours = sum(reading.info(path).duration_s for path in absent) / 3600

    def one(recording: Recording) -> tuple[list[Event], dict[str, float], feedback_trial.Round | None]:
        shots, searches = dcase_set.shots_of(test, recording), {}
        detector = Detector.fit(shots, config=config)
        trial = feedback_trial.Trial(detector, shots, recording.events, config, options.verdicts)
        if absent and (not options.absent_for or dcase.subset(test, recording) in options.absent_for.split(",")):
            alarms = feedback_trial.candidates(detector, absent)
            count = sum(len(review.calls(own, detector.threshold)) for own in alarms.values())
            searches["false_alarms_per_hour"] = count / hours
            if options.sparse_hour:
                searches |= sparse_hour.measure(detector, shots[0].audio, recording.events, absent)
            if options.verdicts:
                searches |= feedback_trial.on_false_alarms(trial, alarms, hours=hours)
        judged = feedback_trial.on_own_recording(trial) if options.verdicts else None
        return dcase_set.after_shots(detector.detect(shots[0].audio), shots), searches, judged

    found, searches, rounds = zip(*parallel.ordered_map(one, test.recordings), strict=True)
    predictions = dict(zip(dcase.short_names(test), found, strict=True))
    scores, searched = f_measure.score(predictions, test), [figures for figures in searches if figures]
    return {
        **scores["overall"],
        **{name: figures["f_measure"] for name, figures in scores["subsets"].items()},
        **{name: float(np.median([figures[name] for figures in searched])) for name in (searched or [{}])[0]},
        **(feedback_trial.figures(test, predictions, rounds) if options.verdicts else {}),
    }
