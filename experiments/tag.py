"""Tags sound files with your own labels, from a few example clips of each.

    python -m experiments.tag --checkpoint=runs/esc50 --examples=examples --audio=recordings --output=tags.csv
    python -m experiments.tag --checkpoint=runs/esc50 --examples=examples.csv --ontology=taxonomy.csv \\
        --audio=street.flac --output=tags.csv --windows=when.csv

If some files cannot be read, it writes the tags of the others, lists those files, and exits with status 1.
"""

import dataclasses
from typing import Any

from data_pipeline.settings import Settings, setting
from experiments import cli, flags


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    checkpoint: str = setting("", "The work folder of a lad_protonet run. Required.")
    examples: str = setting("", "A folder with a subfolder for each label, or a table of files and labels. Required.")
    audio: str = setting("", "The file or folder to tag. Required.")
    output: str = setting("", "The table to write, with a row for each file and label. Required.")
    windows: str = setting("", "A second table, with a row for each window and label: when each sound occurs.")
    ontology: str = setting(
        "", "A taxonomy, as AudioSet's JSON or a table of child and parent. Children imply parents."
    )
    channel: int = setting(0, "The channel, from 1. By default their mean.", minimum=0)


def main(given: dict[str, Any]) -> int:
    flags.require(given, "checkpoint", "examples", "audio", "output")
    options = Options.pick(given)

    from experiments.recipes import tag  # Late, so that help and mistakes in flags need not wait for JAX.

    return tag.run(options)


if __name__ == "__main__":
    cli.run(main, [Options], __doc__)
