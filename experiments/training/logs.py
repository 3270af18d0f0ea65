"""metrics.jsonl and TensorBoard scalars."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorboardX

from data_pipeline import files

Write = Callable[[int, dict[str, float]], None]
_NAME = "metrics.jsonl"


def read(workdir: Path) -> list[dict[str, Any]]:
    # The piece after the last newline is empty, or a line that a kill cut short.
    lines = files.read_text(workdir / _NAME).split("\n")[:-1] if (workdir / _NAME).exists() else []
    return list(map(json.loads, lines))


@contextlib.contextmanager
def opened(workdir: Path, stage: str, *, after_step: int) -> Iterator[Write]:
    """Yields a writer, having dropped what this stage logged after the step from which it resumes."""
    path = workdir / _NAME
    kept = [entry for entry in read(workdir) if entry["stage"] != stage or entry["step"] <= after_step]
    files.write_text(path, "".join(json.dumps(entry) + "\n" for entry in kept))
    board = tensorboardX.SummaryWriter(str(workdir / "tensorboard" / stage), purge_step=after_step + 1)
    with contextlib.closing(board), path.open("a", encoding="utf-8", buffering=1) as file:

        def write(step: int, values: dict[str, float]) -> None:
            file.write(json.dumps({"step": step, **values, "stage": stage}) + "\n")
            for name, value in values.items():
                board.add_scalar(name, value, step)

        yield write
