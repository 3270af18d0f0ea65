"""Random access to a prepared data set of any size.

A prepared folder holds `manifest.json`, the shards, and `frames.f16`: all their frames as one table. The table is
mapped into memory, so that a step gathers its crops in one array operation and only what is read takes memory.
"""

import dataclasses
from pathlib import Path

import numpy as np

from data_pipeline import files, fingerprints, require
from data_pipeline.audio import normalisation
from data_pipeline.audio.frontend import Frontend
from data_pipeline.datasets.recordings import Catalogue, Recording, Split
from data_pipeline.shards import digests

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Store:
    folder: Path
    frontend: Frontend
    normalisation: normalisation.Normalisation  # From the training split alone.
    recordings: tuple[Recording, ...]
    lengths: np.ndarray  # [recordings], in frames.
    offsets: np.ndarray  # [recordings], each one's first row of the table.
    frame_rates: np.ndarray  # [recordings], in frames for each true second.
    loudest_frames: np.ndarray  # [recordings]
    table: np.ndarray  # [frames, mels], float16.

    def split(self, name: Split) -> np.ndarray:
        """The indices of a split's recordings."""
        return np.flatnonzero([recording.split == name for recording in self.recordings])

    def features(self, recording: int) -> np.ndarray:
        """A view of one recording's [frames, mels]."""
        return self.table[self.offsets[recording] :][: self.lengths[recording]]

    def gather(self, recordings: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """[crops, length, mels] for [crops] recordings and [crops, length] frames. A short recording repeats."""
        return self.read(self.rows(recordings, frames))

    def rows(self, recordings: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Where those frames are in the table, without reading them."""
        return self.offsets[recordings, None] + frames % self.lengths[recordings, None]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """[..., mels] for any shape of rows."""
        return self.table.take(rows, axis=0)


def prepare(catalogue: Catalogue, frontend: Frontend, data_dir: Path) -> Store:
    """Opens the shards of exactly this audio, these labels and this frontend, and writes them first if need be."""
    paths = [catalogue.folder / recording.name for recording in catalogue.recordings]
    for parent in {path.parent for path in paths}:
        require.outside(data_dir, parent, "--data_dir")
    header = {
        "format_version": FORMAT_VERSION,
        "frontend": dataclasses.asdict(frontend),
        "recordings": [dataclasses.asdict(recording) for recording in catalogue.recordings],
    }
    memory = data_dir / "digests" / f"{fingerprints.of_value([str(catalogue.folder.resolve()), catalogue.name])}.json"
    key = fingerprints.of_value([header, digests.of_files(paths, memory)])
    folder = location(data_dir, f"{catalogue.name}-{key}")
    with files.building(folder) as partial:
        if partial:
            from data_pipeline.shards import writing

            with files.replacing(partial / "frames.f16") as table, table.open("wb") as file:
                shards, summaries = writing.write(catalogue, frontend, partial, file)
            total = np.zeros((3, frontend.mels))
            for recording, summary in zip(catalogue.recordings, summaries, strict=True):
                if recording.split == "train":
                    total += summary.moments
            measured = {
                "shards": shards.relative_to(partial).as_posix(),
                "normalisation": normalisation.from_moments(total).as_lists(),
                "sample_rates": [summary.sample_rate for summary in summaries],
                "lengths": [summary.frames for summary in summaries],
                "loudest_frames": [summary.loudest_frame for summary in summaries],
            }
            files.write_json(partial / "manifest.json", header | measured)
    return load(folder)


def location(data_dir: Path, name: str) -> Path:
    return data_dir / "shards" / name


def load(folder: Path) -> Store:
    """Opens a prepared folder."""
    manifest = files.read_json(folder / "manifest.json")
    require.version(manifest, FORMAT_VERSION, folder)
    frontend = Frontend(**manifest["frontend"])
    lengths = np.array(manifest["lengths"])
    shape = (int(lengths.sum()), frontend.mels)
    table = folder / "frames.f16"
    if not table.is_file() or table.stat().st_size != 2 * shape[0] * shape[1]:
        _unpack(folder / manifest["shards"], table)
    return Store(
        folder=folder,
        frontend=frontend,
        normalisation=normalisation.Normalisation.from_lists(manifest["normalisation"]),
        recordings=tuple(Recording.from_json(fields) for fields in manifest["recordings"]),
        lengths=lengths,
        offsets=np.cumsum(lengths) - lengths,
        frame_rates=np.array([frontend.frame_rate(rate) for rate in manifest["sample_rates"]]),
        loudest_frames=np.array(manifest["loudest_frames"]),
        table=np.asarray(np.memmap(table, "<f2", "r", shape=shape)),
    )


def _unpack(shards: Path, table: Path) -> None:
    from data_pipeline.shards import writing

    with files.replacing(table) as partial, partial.open("wb") as file:
        for features in writing.read(shards):
            file.write(features.tobytes())
