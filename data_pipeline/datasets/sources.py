"""Finds a data set by name: in the user's folder, by download, or by synthesis."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from data_pipeline import files
from data_pipeline import taxonomy as taxonomies
from data_pipeline.datasets import dcase, demo, demo_calls, esc50
from data_pipeline.datasets.recordings import Catalogue
from data_pipeline.errors import InputError
from data_pipeline.settings import Settings, setting

EVALUATION_2022 = "evaluation2022"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(Settings):
    """Which data set, and where. The places may change, because a run recognises its data by content."""

    dataset: str = setting("demo", "The data set.")
    source: str = setting("", "Folder that holds the data set. It is only read.", free=True)
    download: bool = setting(False, "Download the data set into data_dir, in place of --source.", free=True)
    data_dir: str = setting("", "Folder for shards and downloads; by default, in your cache folder.", free=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset == "demo" and (self.source or self.download):
            flag = "--source" if self.source else "--download"
            raise InputError(f"{flag} does not apply to the built-in demo. Name the data set with --dataset.")
        if self.dataset != "demo" and not (self.source or self.download):
            raise InputError(f"--dataset={self.dataset} needs its files. Give --source=FOLDER or --download.")

    @property
    def cache(self) -> Path:
        return files.cache_folder(self.data_dir)

    def _given_folder(self) -> Path | None:
        if self.source:
            files.require_folder(Path(self.source), "--source")
        return Path(self.source) if self.source else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggingSource(Source):
    """A set of labelled clips, and its taxonomy."""

    dataset: str = setting("demo", "The data set.", choices=("demo", "esc50"))
    ontology: str = setting("", "Taxonomy in AudioSet's format; by default, AudioSet's is downloaded.", free=True)

    def catalogue(self) -> Catalogue:
        if self.dataset == "demo":
            return demo.create(self.cache)
        return esc50.read(self._given_folder() or esc50.download(self.cache))

    def taxonomy(self) -> tuple[taxonomies.Taxonomy, Mapping[str, str]]:
        """The taxonomy, and its id for each label that is not itself one."""
        nodes = esc50.NODES if self.dataset == "esc50" else {}
        if self.ontology:
            return taxonomies.read_ontology(Path(self.ontology)), nodes
        return demo.TAXONOMY if self.dataset == "demo" else taxonomies.download_audioset(self.cache), nodes


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectionSource(Source):
    """Long recordings with timed events, in the layout of DCASE Task 5."""

    dataset: str = setting("demo", "The data set; dcase if --source or --download is given.", choices=("demo", "dcase"))
    test_set: str = setting(
        "", f"Folder to search in place of Validation_Set; {EVALUATION_2022} downloads that set.", free=True
    )

    def training(self) -> Catalogue:
        return dcase.read_training(dcase.find_set(self._folder(), "Training_Set"))

    def test(self) -> Catalogue:
        if self.test_set == EVALUATION_2022:
            return dcase.read_test(dcase.download(dcase.EVALUATION_2022, self.cache))
        if self.test_set:
            files.require_folder(Path(self.test_set), "--test_set")
            return dcase.read_test(Path(self.test_set))
        return dcase.read_test(dcase.find_set(self._folder(), "Validation_Set"))

    def _folder(self) -> Path:
        if self.dataset == "demo":
            return demo_calls.create(self.cache)
        return self._given_folder() or dcase.download(dcase.DEVELOPMENT, self.cache)
