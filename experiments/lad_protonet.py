"""Trains LaD-ProtoNet, then scores its best checkpoint on the test classes. Run again, it resumes.

    python -m experiments.lad_protonet --workdir=runs/demo
    python -m experiments.lad_protonet --flagfile=lad_esc50 --download --workdir=runs/esc50
    python -m experiments.lad_protonet --dataset=folder --source=my_clips --workdir=runs/mine
    python -m experiments.lad_protonet --mode=eval --workdir=runs/esc50

On the demo data set, the flagfile lad_demo replaces the defaults below. On your own folder, the defaults of --ways,
--shots and --eval_shots follow what its clips can fill.
"""

from typing import Any

from data_pipeline.audio.frontend import Frontend
from data_pipeline.datasets import labels
from data_pipeline.datasets.sources import TaggingSource
from experiments import cli, flags
from experiments.training import launch
from experiments.training.config import Run, Training
from lad_jax.config import METHOD, Config, Protocol

SETTINGS = (TaggingSource, Frontend, Config, Training, Protocol)
_MOST_WAYS = 32


def resolve(given: dict[str, Any]) -> tuple[Run, dict[str, Any]]:
    defaults: dict[str, Any] = {}
    if Run.pick(given).mode == "train" and (dataset := given.get("dataset", "demo")) in ("demo", "folder"):
        defaults = (
            flags.flagfile("lad_demo", SETTINGS) if dataset == "demo" else _sized_to_fit(TaggingSource.pick(given))
        )
    return launch.resolve(METHOD, SETTINGS, given, defaults)


def _sized_to_fit(source: TaggingSource) -> dict[str, Any]:
    """Episodes no larger than a user's own clips can fill."""
    recordings = source.catalogue().recordings
    train, validation, test = (labels.of_split(recordings, split) for split in ("train", "validation", "test"))
    ways = min(train.annotated, _MOST_WAYS)
    shots = min(train.fewest_recordings(), len(set(train.groups)) // max(ways, 1), 4) - 1
    eval_shots = min(validation.fewest_recordings(), test.fewest_recordings(), Protocol.eval_shots + 1) - 1
    return {"ways": max(ways, 2), "shots": max(shots, 1), "eval_shots": max(eval_shots, 1)}


def main(given: dict[str, Any]) -> None:
    run, settings = resolve(given)

    from experiments.recipes.lad import runs  # Late, so that help and mistakes in flags need not wait for JAX.

    if results := runs.run(run, settings):
        print(runs.table(results))


if __name__ == "__main__":
    cli.run(main, (Run, *SETTINGS), __doc__)
