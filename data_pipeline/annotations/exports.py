"""Writes detections as CSV, Raven, Audacity or DCASE tables."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_pipeline import files, tables
from data_pipeline.annotations import dcase
from data_pipeline.annotations.events import Event
from data_pipeline.annotations.marks import Detection

FORMATS = ("csv", "raven", "audacity", "dcase")
CSV_COLUMNS = ("file", "start_s", "end_s", "label", "score")
UNLABELLED = "call"  # The label of detections whose shots had none.
RAVEN_BOX = ("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)")
_RAVEN_COLUMNS = (*RAVEN_BOX, "Begin File", "Begin Path", "File Offset (s)", "Annotation", "Score")
_BREAKS = str.maketrans("\t\r\n", "   ")


@dataclasses.dataclass(frozen=True)
class Searched:
    """One recording's detections."""

    path: Path
    name: str  # Its path below the folder that was searched.
    duration_s: float
    detections: Sequence[Detection]


@dataclasses.dataclass(frozen=True)
class Results:
    recordings: Sequence[Searched]
    label: str
    band_hz: tuple[float, float]
    channel: int


def write(path: Path, results: Results, format_name: str) -> None:
    """Writes one table. Audacity's cannot name a sound file, so it takes the results of one recording."""
    if format_name == "csv":
        found = ((r.name, detection) for r in results.recordings for detection in r.detections)
        tables.write(path, CSV_COLUMNS, (csv_row(name, detection, results.label) for name, detection in found))
    elif format_name == "dcase":
        dcase.write_predictions(path, {r.name: [Event(*call[:2]) for call in r.detections] for r in results.recordings})
    else:
        rows = itertools.chain([_RAVEN_COLUMNS], _raven_rows(results)) if format_name == "raven" else _labels(results)
        # Neither program understands quotation marks, so a cell must hold no tab or line break.
        files.write_text(path, "".join("\t".join(cell.translate(_BREAKS) for cell in row) + "\n" for row in rows))


def write_label_tracks(folder: Path, results: Results) -> None:
    """Writes `<recording's name>.txt` for each recording, for Audacity."""
    for recording in results.recordings:
        write(folder / f"{recording.name}.txt", dataclasses.replace(results, recordings=[recording]), "audacity")


def csv_row(name: str, detection: Detection, label: str) -> tuple[str, ...]:
    start_s, end_s, score = detection
    return tables.file_cell(name), f"{start_s:.6f}", f"{end_s:.6f}", tables.text_cell(label), f"{score:.4f}"


def _raven_rows(results: Results) -> Iterator[tuple[str, ...]]:
    """Times run on from file to file, as they do when Raven opens the recordings as one sequence."""
    numbers, lead_s = itertools.count(1), 0.0
    band = [f"{hz:.1f}" for hz in results.band_hz]
    for recording in results.recordings:
        names = tables.file_cell(recording.path.name), str(recording.path.resolve())
        for start_s, end_s, score in recording.detections:
            place = str(next(numbers)), "Spectrogram 1", str(max(results.channel, 1))
            times = f"{lead_s + start_s:.6f}", f"{lead_s + end_s:.6f}"
            yield *place, *times, *band, *names, f"{start_s:.6f}", tables.text_cell(results.label), f"{score:.4f}"
        lead_s += recording.duration_s


def _labels(results: Results) -> Iterator[tuple[str, ...]]:
    for recording in results.recordings:
        for start_s, end_s, score in recording.detections:
            yield f"{start_s:.6f}", f"{end_s:.6f}", f"{tables.text_cell(results.label)} {score:.4f}"
