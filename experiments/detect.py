"""Finds every call like the few that you marked. It needs no training run and no download.

    python -m experiments.detect --audio=dawn.wav --shots=dawn.selections.txt --output=calls.csv --report=review.html
    python -m experiments.detect --audio=dawn.wav --shots=dawn.selections.txt --output=calls.csv --feedback=verdicts.csv
    python -m experiments.detect --audio=dawn.wav --shots=labels.txt --label=wren --search=season \\
        --format=raven --output=wren.selections.txt --save=wren.detector
    python -m experiments.detect --detector=wren.detector --search=next_season --output=calls.csv
    python -m experiments.detect --dcase_set=Validation_Set --output=predictions.csv

After an interruption, the same command continues. If some files cannot be searched, it writes the results of the
others, lists those files, and exits with status 1.
"""

import dataclasses
import re
from typing import Any

from data_pipeline.annotations import exports
from data_pipeline.errors import InputError
from data_pipeline.settings import Settings, setting
from experiments import cli, flags
from npl_jax.detection.config import Fitting

_FITTING_ONLY = ("audio", "shots", "label_column", "checkpoint", *(field.name for field in dataclasses.fields(Fitting)))
_NOT_WITH = {
    "dcase_set": ("audio", "shots", "label", "label_column", "search", "save", "detector", "share", "report"),
    "detector": ("feedback", *_FITTING_ONLY),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    audio: str = setting("", "The recording that you marked or, if the table names several, their folder.")
    shots: str = setting("", "The marks: a Raven, Audacity, DCASE or CSV table.")
    label: str = setting("", "The call type, if the table has several. Other labelled marks become negatives.")
    label_column: str = setting("", "The table's column of labels, if it is not the obvious one.")
    search: str = setting("", "The file or folder to search, in place of --audio.")
    output: str = setting("", "The table to write. Required. For Audacity and a folder, a folder of label tracks.")
    format: str = setting("csv", "Of the output.", choices=exports.FORMATS)
    report: str = setting("", "A page to write, on which to see, hear and judge the candidates.")
    feedback: str = setting("", "Verdicts downloaded from that page. The detector is fitted again with them.")
    channel: int = setting(
        0, "The channel, from 1. By default their mean, or the one that Raven's marks name.", minimum=0
    )
    threshold: float = setting(0.0, "Lowest score to report; 0 lets the detector set it.", minimum=0, maximum=0.9999)
    save: str = setting("", "File in which to save the fitted detector.")
    detector: str = setting("", "A saved detector, in place of --audio and --shots.")
    checkpoint: str = setting("", "A work folder of npl_protonet, whose encoder the fitting starts from.")
    dcase_set: str = setting("", "A DCASE set: search each recording after its own first five shots.")
    share: str = setting("1/1", "To split a folder among machines: 2/8 searches the second of every eight files.")
    data_dir: str = setting("", "Folder for the progress of searches; by default, in your cache folder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.own_files()

    def own_files(self) -> slice:
        numbers = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", self.share)
        if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
            raise InputError(f"--share must be I/N, with I from 1 to N; got {self.share!r}.")
        return slice(int(numbers[1]) - 1, None, int(numbers[2]))


def main(given: dict[str, Any]) -> int:
    for flag, excluded in _NOT_WITH.items():
        if given.get(flag) and (clashes := [name for name in excluded if name in given]):
            raise InputError(f"--{clashes[0]} does not go with --{flag}. Leave one of them out.")
    if given.get("dcase_set") and given.get("format", "dcase") != "dcase":
        raise InputError("--dcase_set writes DCASE's format. Leave --format out.")
    needed = () if given.get("dcase_set") else ("search",) if given.get("detector") else ("audio", "shots")
    flags.require(given, *needed, "output")
    options = Options.pick(given)
    config = Fitting.pick({"complete": bool(options.dcase_set)} | given)

    from experiments.recipes.detect import (  # Late, so that help and mistakes in flags need not wait for JAX.
        dcase_set,
        search,
    )

    return (dcase_set.run if options.dcase_set else search.run)(options, config)


if __name__ == "__main__":
    cli.run(main, (Options, Fitting), __doc__)
