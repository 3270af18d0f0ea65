"""A run of the field detector: on the user's marks and recordings, or on a DCASE set."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipeline import files, progress
from data_pipeline.annotations import dcase as dcase_tables
from data_pipeline.annotations import exports
from data_pipeline.annotations.events import Event, first_shots
from data_pipeline.annotations.marks import Detection, Mark, Selection
from data_pipeline.annotations.shots import read_shots
from data_pipeline.audio import reading
from data_pipeline.datasets import dcase
from data_pipeline.errors import InputError
from experiments.recipes import folder_runs
from experiments.recipes.detect.memory import Memory
from npl_jax.detection.config import Fitting
from npl_jax.detection.detector import Detector
from npl_jax.scoring import f_measure

if TYPE_CHECKING:
    from experiments.detect import Options


def run(options: "Options", config: Fitting) -> int:
    """Returns the exit status."""
    root, output = Path(options.search or options.audio), Path(options.output)
    selection = None
    if not options.detector:
        selection = read_shots(options.shots, options.audio, label=options.label, label_column=options.label_column)
    names = reading.named(root, "--search")
    paths = list(names)[options.own_files()]
    one_each = options.format == "audacity" and root.is_dir()
    marked = [mark.audio for mark in [*selection.shots, *selection.others]] if selection else []
    _require_outputs(options, [*paths, *marked], tracks=list(names.values()) if one_each else None)
    memory = Memory(files.cache_folder(options.data_dir), avoiding=root, checkpoint=options.checkpoint)
    detector = _fitted(memory, selection, options, config) if selection else Detector.load(options.detector)
    detector = dataclasses.replace(detector, label=options.label or detector.label or "call")
    detector = dataclasses.replace(detector, channel=options.channel or detector.channel)
    if options.save:
        detector.save(options.save)
    outcomes = memory.search(detector, paths, threshold=options.threshold or None)
    failures = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    if failures and not root.is_dir():
        raise failures[0]
    searched = [
        exports.Searched(path, names[path], *outcome)
        for path, outcome in zip(paths, outcomes, strict=True)
        if not isinstance(outcome, InputError)
    ]
    results = exports.Results(searched, detector.label, detector.band_hz, detector.channel)
    if failures and not searched:  # An empty table would say that there are no calls.
        return folder_runs.status(failures, "searched")
    if one_each:
        exports.write_label_tracks(output, results)
    else:
        exports.write(output, results, options.format)
    calls, hours = sum(len(r.detections) for r in searched), sum(r.duration_s for r in searched) / 3600
    print(f"{calls} calls in {len(searched)} recording(s), {hours:.2f} h: {output}")
    return folder_runs.status(failures, "searched")


def run_dcase(options: "Options", config: Fitting) -> int:
    folder, output = Path(options.dcase_set), Path(options.output)
    files.require_folder(folder, "--dcase_set")
    stems = {path.resolve().with_suffix("") for path in reading.find(folder)}
    if output.resolve().with_suffix("") in stems:
        raise InputError(f"--output: {output} is the name of a recording's table, an input. Choose another name.")
    test = dcase.read_test(folder, skip=[output])
    audio = [folder / recording.name for recording in test.recordings]
    _require_outputs(options, audio, tracks=None)
    memory = Memory(files.cache_folder(options.data_dir), avoiding=folder, checkpoint=options.checkpoint)
    predictions, failures = {}, []
    for index, name in enumerate(progress.bar(dcase.short_names(test), title="detect", unit="file", total=len(audio))):
        shots = first_shots(test.recordings[index].events)
        marks = Selection(shots_as_marks(audio[index], shots), [], 0)
        try:
            detector = memory.fit(marks, options.channel, config, quiet=True)
            [outcome] = memory.search(detector, [audio[index]], threshold=options.threshold or None, quiet=True)
        except InputError as error:
            outcome = InputError(f"Fitting to {name}: {error}")
        if isinstance(outcome, InputError):
            failures.append(outcome)
        else:
            predictions[name] = after_shots(outcome.detections, shots)
    if not predictions:
        raise failures[0]
    dcase_tables.write_predictions(output, predictions)
    if f_measure.can_score(test):
        print(f_measure.table(f_measure.score(dcase.read_predictions(output, test), test)))
    return folder_runs.status(failures, "searched")


def shots_as_marks(audio: Path, shots: Sequence[Event]) -> list[Mark]:
    return [Mark(audio, shot.start_s, shot.end_s) for shot in shots]


def after_shots(detections: Sequence[Detection], shots: Sequence[Event]) -> list[Event]:
    """DCASE counts a prediction among the shots as false."""
    return [Event(start_s, end_s) for start_s, end_s, _ in detections if (start_s + end_s) / 2 > shots[-1].end_s]


def _fitted(memory: Memory, selection: Selection, options: "Options", config: Fitting) -> Detector:
    detector = memory.fit(selection, options.channel or selection.channel, config)
    low_hz, high_hz = detector.band_hz
    progress.say(
        f"Fitted from {len(selection.shots)} shot(s) and {len(selection.others)} other mark(s): "
        f"{low_hz:.0f} to {high_hz:.0f} Hz, threshold {detector.threshold:.2f}."
    )
    return detector


def _require_outputs(options: "Options", audio: Sequence[Path], *, tracks: Sequence[str] | None) -> None:
    """`tracks` names the recordings, if the output is a folder with an Audacity track for each."""
    output, inputs = Path(options.output), [options.shots, options.detector]
    if tracks is not None:
        if output.is_file():
            raise InputError(
                f"--output: {output} is a file, and Audacity needs a track for each recording. Name a folder."
            )
        files.require_outside(output, Path(options.search or options.audio), "--output")
        for name in tracks:
            files.require_not_input(output / f"{name}.txt", map(Path, filter(None, inputs)), "--output")
    outputs: dict[str, Path | str] = {
        "--output": output if tracks is None else output / "track",
        "--save": options.save,
    }
    folder_runs.require_outputs(outputs, [*inputs, *audio])
