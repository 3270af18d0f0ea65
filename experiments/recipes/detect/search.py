"""A run of the field detector on a user's marks and recordings."""

import collections
import dataclasses
import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipeline import files, progress, require
from data_pipeline.annotations import exports
from data_pipeline.annotations.marks import Selection, Verdict
from data_pipeline.annotations.shots import read_shots
from data_pipeline.annotations.verdicts import read_verdicts
from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from experiments.recipes import folder_runs
from experiments.recipes.detect.memory import Memory
from npl_jax.detection import review
from npl_jax.detection.config import Fitting
from npl_jax.detection.detector import Detector

if TYPE_CHECKING:
    from experiments.detect import Options


def run(options: "Options", config: Fitting) -> int:
    """Returns the exit status."""
    root, output = Path(options.search or options.audio), Path(options.output)
    selection, verdicts = _marks(options, root)
    names = reading.named(root, "--search")
    paths = list(names)[options.own_files()]
    one_each = options.format == "audacity" and root.is_dir()
    marks = [*selection.shots, *selection.others, *(mark for mark, _ in verdicts)]
    tracks = list(names.values()) if one_each else None
    require_outputs(options, [*paths, *(mark.audio for mark in marks)], tracks=tracks)
    memory = Memory(files.cache_folder(options.data_dir), avoiding=root, checkpoint=options.checkpoint)
    detector = _detector(memory, selection, verdicts, options, config)
    threshold = options.threshold or detector.threshold
    outcomes = memory.search(detector, paths, threshold=threshold)
    failures = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    if failures and not root.is_dir():
        raise failures[0]
    done = {path: outcome for path, outcome in zip(paths, outcomes, strict=True) if not isinstance(outcome, InputError)}
    if failures and not done:  # An empty table would say that there are no calls.
        return folder_runs.status(failures, "searched")
    judged = collections.defaultdict(list)
    for verdict in verdicts:
        judged[verdict.mark.audio].append(verdict)
    searched = [
        exports.Searched(path, names[path], duration_s, review.calls(candidates, threshold, judged[path.resolve()]))
        for path, (duration_s, candidates) in done.items()
    ]
    results = exports.Results(searched, detector.label, detector.band_hz, detector.channel)
    if one_each:
        exports.write_label_tracks(output, results)
    else:
        exports.write(output, results, options.format)
    calls, seconds = sum(len(r.detections) for r in searched), round(sum(r.duration_s for r in searched))
    print(f"{calls} calls in {len(searched)} recording(s) lasting {datetime.timedelta(seconds=seconds)}: {output}")
    if options.report:
        from experiments.reports import review_page  # Late, so that other runs need not wait for its libraries.

        candidates = review.unmarked({path: outcome.candidates for path, outcome in done.items()}, marks)
        contents = review_page.Review(results, threshold, candidates, selection.shots, verdicts, failures)
        review_page.write(Path(options.report), contents, detector.resolution)
        print(f"To review them, open {options.report} in a browser.")
    return folder_runs.status(failures, "searched")


def require_outputs(options: "Options", audio: Sequence[Path], *, tracks: Sequence[str] | None) -> None:
    """`tracks` names the recordings, if the output is a folder with an Audacity track for each."""
    output, inputs = Path(options.output), [options.shots, options.detector, options.feedback]
    if tracks is not None:
        if output.is_file():
            raise InputError(
                f"--output: {output} is a file, and Audacity needs a track for each recording. Name a folder."
            )
        require.outside(output, Path(options.search or options.audio), "--output")
        for name in tracks:
            require.not_input(output / f"{name}.txt", map(Path, filter(None, inputs)), "--output")
    outputs: dict[str, Path | str] = {
        "--output": output if tracks is None else output / "track",
        "--save": options.save,
        "--report": options.report,
    }
    folder_runs.require_outputs(outputs, [*inputs, *audio])


def _marks(options: "Options", root: Path) -> tuple[Selection, list[Verdict]]:
    """A saved detector has none."""
    if options.detector:
        return Selection([], [], 0), []
    selection = read_shots(options.shots, options.audio, label=options.label, label_column=options.label_column)
    label = selection.shots[0].label
    verdicts = read_verdicts(options.feedback, root, options.audio, label=label) if options.feedback else []
    return selection._replace(channel=options.channel or selection.channel), verdicts


def _detector(
    memory: Memory, selection: Selection, verdicts: Sequence[Verdict], options: "Options", config: Fitting
) -> Detector:
    """Loads or fits it, and saves it if asked to."""
    if options.detector:
        detector = Detector.load(options.detector)
    else:
        detector = memory.fit(selection, verdicts, config)
        (low_hz, high_hz), right = detector.band_hz, sum(right for _, right in verdicts)
        taught = f", with {right} right and {len(verdicts) - right} wrong verdict(s)" if verdicts else ""
        progress.say(
            f"Fitted from {len(selection.shots)} shot(s) and {len(selection.others)} other mark(s){taught}: "
            f"{low_hz:.0f} to {high_hz:.0f} Hz, threshold {detector.threshold:.2f}."
        )
    label = options.label or detector.label or exports.UNLABELLED
    detector = dataclasses.replace(detector, label=label, channel=options.channel or detector.channel)
    if options.save:
        detector.save(options.save)
    return detector
