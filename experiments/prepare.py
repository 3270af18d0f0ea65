"""Writes a data set's shards and prints where they are. Training does this itself when they are missing.

    python -m experiments.prepare --dataset=esc50 --source=ESC-50-master

To prepare for a run, give that run's flags or flagfile: those that do not affect the shards are ignored.
"""

from typing import Any

from data_pipeline.audio.frontend import Frontend
from data_pipeline.datasets.sources import Source
from data_pipeline.shards import store
from experiments import cli, lad_protonet


def main(given: dict[str, Any]) -> None:
    source = Source.pick(given)
    print(store.prepare(source.catalogue(), Frontend.pick(given), source.cache).folder)


if __name__ == "__main__":
    cli.run(main, lad_protonet.SETTINGS, __doc__)
