"""A run of the field detector on a DCASE set: a detector for each recording, from its first five shots."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipeline import files, progress, require
from data_pipeline.annotations import dcase as dcase_tables
from data_pipeline.annotations.events import Event, first_shots
from data_pipeline.annotations.marks import Detection, Mark, Selection
from data_pipeline.annotations.verdicts import read_verdicts
from data_pipeline.audio import reading
from data_pipeline.datasets import dcase
from data_pipeline.datasets.recordings import Catalogue, Recording
from data_pipeline.errors import InputError
from experiments.recipes import folder_runs
from experiments.recipes.detect import search
from experiments.recipes.detect.memory import Memory
from npl_jax.detection import review
from npl_jax.detection.config import Fitting
from npl_jax.scoring import f_measure

if TYPE_CHECKING:
    from experiments.detect import Options


def run(options: "Options", config: Fitting) -> int:
    """Returns the exit status."""
    folder, output = Path(options.dcase_set), Path(options.output)
    require.folder(folder, "--dcase_set")
    stems = {path.resolve().with_suffix("") for path in reading.find(folder)}
    if output.resolve().with_suffix("") in stems:
        raise InputError(f"--output: {output} is the name of a recording's table, an input. Choose another name.")
    test = dcase.read_test(folder, skip=[output, Path(options.feedback)])
    verdicts = read_verdicts(options.feedback, folder) if options.feedback else []
    search.require_outputs(options, [folder / recording.name for recording in test.recordings], tracks=None)
    memory = Memory(files.cache_folder(options.data_dir), avoiding=folder, checkpoint=options.checkpoint)
    predictions, judged, failures = {}, {}, []
    names = progress.bar(dcase.short_names(test), title="detect", unit="file", total=len(test.recordings))
    for name, recording in zip(names, test.recordings, strict=True):
        shots = shots_of(test, recording)
        judged[name] = own = [verdict for verdict in verdicts if verdict.mark.audio == shots[0].audio]
        try:
            detector = memory.fit(Selection(shots, [], options.channel), own, config, quiet=True)
        except InputError as error:
            failures.append(InputError(f"Fitting to {name}: {error}"))
            continue
        threshold = options.threshold or detector.threshold
        [outcome] = memory.search(detector, [shots[0].audio], threshold=threshold, quiet=True)
        if isinstance(outcome, InputError):
            failures.append(outcome)
        else:
            predictions[name] = after_shots(review.calls(outcome.candidates, threshold, own), shots)
    if not predictions:
        raise failures[0]
    dcase_tables.write_predictions(output, predictions)
    if f_measure.can_score(test):
        scores = f_measure.score(dcase.read_predictions(output, test), test, judged if verdicts else None)
        if verdicts:
            print("The events that have a verdict are left out of the score.")
        print(f_measure.table(scores) if scores["subsets"] else "No others remain.")
    return folder_runs.status(failures, "searched")


def shots_of(test: Catalogue, recording: Recording) -> list[Mark]:
    audio = (test.folder / recording.name).resolve()
    return [Mark(audio, shot.start_s, shot.end_s) for shot in first_shots(recording.events)]


def after_shots(detections: Sequence[Detection], shots: Sequence[Mark]) -> list[Event]:
    """DCASE counts a prediction among the shots as false."""
    return [Event(start_s, end_s) for start_s, end_s, _ in detections if (start_s + end_s) / 2 > shots[-1].end_s]
