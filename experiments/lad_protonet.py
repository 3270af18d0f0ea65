"""Trains LaD-ProtoNet, then scores its best checkpoint on the test classes. Run again, it resumes.

    python -m experiments.lad_protonet --workdir=runs/demo
    python -m experiments.lad_protonet --flagfile=lad_esc50 --download --workdir=runs/esc50
    python -m experiments.lad_protonet --mode=eval --workdir=runs/esc50

On the demo data set, the flagfile lad_demo replaces the defaults below.
"""

from typing import Any

from data_pipeline.audio.frontend import Frontend
from data_pipeline.datasets.sources import TaggingSource
from experiments import cli
from experiments.training import launch
from experiments.training.config import Run, Training
from lad_jax.config import Config, Protocol

SETTINGS = (TaggingSource, Frontend, Config, Training, Protocol)


def main(given: dict[str, Any]) -> None:
    demo = given.get("dataset", "demo") == "demo"
    run, settings = launch.resolve("lad_protonet", SETTINGS, given, cli.flagfile("lad_demo", SETTINGS) if demo else {})

    from experiments.recipes import lad  # Late, so that help and mistakes in flags need not wait for JAX.

    print(lad.table(lad.run(run, settings)))


if __name__ == "__main__":
    cli.run(main, (Run, *SETTINGS), __doc__)
