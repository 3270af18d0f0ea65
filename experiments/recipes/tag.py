"""A run of the tagger over a file or folder."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipeline import parallel, progress, require, tables
from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from experiments.recipes import folder_runs
from lad_jax.tagging.tagger import PRESENT, Tag, Tagger, Window

if TYPE_CHECKING:
    from experiments.tag import Options

_COLUMNS = ("label", "score", "present")


def run(options: "Options") -> int:
    """Returns the exit status."""
    names, checkpoint = reading.named(Path(options.audio), "--audio"), Path(options.checkpoint)
    require.folder(checkpoint, "--checkpoint")
    inputs: list[Path | str] = [options.examples, options.ontology, *names, *checkpoint.glob("*.json*")]
    folder_runs.require_outputs({"--output": options.output, "--windows": options.windows}, inputs)
    tagger = Tagger(checkpoint, options.examples, ontology=options.ontology, channel=options.channel)
    labels, failures, present = list(map(tables.text_cell, tagger.labels)), [], 0

    with contextlib.ExitStack() as stack:
        write_tags = stack.enter_context(tables.writing(Path(options.output), ("file", *_COLUMNS)))
        if options.windows:
            columns = ("file", "start_s", "end_s", *_COLUMNS)
            write_windows = stack.enter_context(tables.writing(Path(options.windows), columns))
        for name, outcome in zip(names.values(), _tag_all(tagger, list(names), bool(options.windows)), strict=True):
            if isinstance(outcome, InputError):
                failures.append(outcome)
                continue
            tags, windows = outcome
            present += sum(tag.present for tag in tags)
            write_tags(_rows([tables.file_cell(name)], labels, [tag.score for tag in tags]))
            for start_s, end_s, scores in windows:
                write_windows(
                    _rows([tables.file_cell(name), f"{start_s:.4f}", f"{end_s:.4f}"], labels, scores.tolist())
                )
        if len(failures) == len(names):  # An empty table would replace earlier results, and say nothing.
            raise failures[0]
    print(f"{present} tag(s) in {len(names) - len(failures)} recording(s), of {len(labels)} label(s): {options.output}")
    return folder_runs.status(failures, "tagged")


def _tag_all(
    tagger: Tagger, paths: Sequence[Path], keep_windows: bool
) -> Iterator[tuple[list[Tag], list[Window]] | InputError]:
    def tag(path: Path) -> tuple[list[Tag], list[Window]] | InputError:
        try:
            windows = tagger.windows(path, advance=advance)
            kept = list(windows) if keep_windows else []
            return tagger.summarise(kept or windows), kept
        except InputError as error:
            return error

    with progress.shared("tag", "s", sum(parallel.ordered_map(folder_runs.duration_s, paths))) as advance:
        yield from parallel.ordered_map(tag, paths)


def _rows(place: Sequence[str], labels: Sequence[str], scores: Sequence[float]) -> Iterator[Sequence[object]]:
    return ((*place, label, f"{score:.6f}", int(score >= PRESENT)) for label, score in zip(labels, scores, strict=True))
