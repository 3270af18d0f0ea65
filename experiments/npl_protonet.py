"""Pretrains and fine-tunes a few-shot call detector, then searches and scores a test set. Run again, it resumes.

    python -m experiments.npl_protonet --workdir=runs/calls_demo
    python -m experiments.npl_protonet --flagfile=npl_s3 --download --workdir=runs/s3
    python -m experiments.npl_protonet --mode=eval --workdir=runs/s3 --test_set=evaluation2022

The defaults below are the flagfile npl_calls. On the demo data set, npl_demo replaces them.
"""

from collections.abc import Mapping
from typing import Any

from data_pipeline.audio.frontend import Frontend
from data_pipeline.datasets.sources import DetectionSource
from experiments import cli, flags
from experiments.training import launch
from experiments.training.config import Run, Training
from npl_jax.config import METHOD, Config, Inference

SETTINGS = (DetectionSource, Frontend, Config, Training, Inference)


def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    dataset = given.get("dataset", "dcase" if given.get("source") or given.get("download") else "demo")
    return flags.flagfile("npl_calls", SETTINGS) | (flags.flagfile("npl_demo", SETTINGS) if dataset == "demo" else {})


def main(given: dict[str, Any]) -> None:
    run, settings = launch.resolve(METHOD, SETTINGS, given, defaults(given))

    from experiments.recipes.npl import runs  # Late, so that help and mistakes in flags need not wait for JAX.

    print(runs.run(run, settings))


if __name__ == "__main__":
    cli.run(main, (Run, *SETTINGS), __doc__, defaults="npl_calls")
