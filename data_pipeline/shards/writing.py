"""Turns a catalogue's audio into a tensorflow-datasets data set of float16 spectrograms."""

import contextlib
import dataclasses
import functools
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import tensorflow_datasets as tfds

from data_pipeline import parallel, progress
from data_pipeline.audio import frontend as frontends
from data_pipeline.audio import normalisation, reading
from data_pipeline.datasets.recordings import Catalogue, Recording

SPLIT = "recordings"
_RECORD_FRAMES = 4096  # Records are read whole, so a long recording becomes many.
_SHARD_RECORDINGS = 512
_SPOOL_BYTES = 4 << 20


@dataclasses.dataclass
class Summary:
    """What one pass over a recording learns."""

    sample_rate: int
    moments: np.ndarray
    frames: int = 0
    loudest_frame: int = 0
    peak: float = -np.inf

    def add(self, features: np.ndarray) -> None:
        levels = features.max(axis=1)
        if levels.max() > self.peak:
            self.peak, self.loudest_frame = levels.max(), self.frames + int(levels.argmax())
        self.frames += len(features)
        self.moments += normalisation.moments(features)


def write(
    catalogue: Catalogue, frontend: frontends.Frontend, folder: Path, table: IO[bytes]
) -> tuple[Path, list[Summary]]:
    """Writes shards below `folder`, and their frames to `table`. Returns where, and each recording's summary."""
    extract = functools.partial(_extract, source=catalogue.folder, frontend=frontend, scratch=folder)
    total = len(catalogue.recordings)
    tfds.disable_progress_bar()
    with (
        contextlib.closing(parallel.ordered_map(extract, catalogue.recordings)) as extracted,
        progress.bar(extracted, title=f"Preparing {catalogue.name}", unit="file", total=total) as shown,
        contextlib.redirect_stdout(io.StringIO()),  # The library announces a download, and a temporary path.
    ):
        builder = Spectrograms(iter(shown), total, frontend.mels, table, data_dir=folder, file_format="array_record")
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        shown.n = total
    return Path(builder.data_dir), builder.summaries


def read(folder: Path) -> Iterator[np.ndarray]:
    """Yields every record's [frames, mels], in the order of the catalogue."""
    records = tfds.builder_from_directory(folder).as_data_source(split=SPLIT)
    for index in range(len(records)):
        yield records[index]["features"]


def _extract(
    recording: Recording, *, source: Path, frontend: frontends.Frontend, scratch: Path
) -> tuple[IO[bytes], Summary]:
    """Computes one spectrogram into a buffer that moves to disk if it grows, while it waits for its turn."""
    spool = tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(scratch))  # noqa: SIM115
    with reading.opened(source / recording.name) as (sample_rate, blocks):
        summary = Summary(sample_rate, np.zeros((3, frontend.mels)))
        for features in frontends.from_blocks(blocks, sample_rate, frontend):
            parallel.stop_if_abandoned()
            summary.add(features)
            spool.write(features.astype("<f2").tobytes())
    spool.seek(0)
    return spool, summary


class Spectrograms(tfds.core.ShardBasedBuilder):
    """The builder of every data set. It goes shard by shard, where the generator-based one would sort in memory."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(
        self, extracted: Iterator[tuple[IO[bytes], Summary]], total: int, mels: int, table: IO[bytes], **kwargs: Any
    ) -> None:
        self._extracted, self._total, self._mels, self._table = extracted, total, mels, table
        self.summaries: list[Summary] = []
        super().__init__(**kwargs)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "recording": np.int64,
            "features": tfds.features.Tensor(shape=(None, self._mels), dtype=np.float16, encoding="bytes"),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Mel spectrograms. Consecutive records with one recording index join in time.",
            features=tfds.features.FeaturesDict(features),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: object) -> dict[str, list[Callable[[], Iterator[Any]]]]:
        return {SPLIT: [self._next_shard] * -(-self._total // _SHARD_RECORDINGS)}

    def _next_shard(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for spool, summary in itertools.islice(self._extracted, _SHARD_RECORDINGS):
            index = len(self.summaries)
            self.summaries.append(summary)
            with spool:
                while data := spool.read(_RECORD_FRAMES * self._mels * 2):
                    self._table.write(data)
                    record = {"recording": index, "features": np.frombuffer(data, "<f2").reshape(-1, self._mels)}
                    yield index, record
                    record.clear()  # It is written by now, but the library keeps it to count the shard's records.
