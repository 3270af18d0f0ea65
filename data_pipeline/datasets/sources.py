"""Finds a data set by name: in the user's folder, by download, or by synthesis."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from data_pipeline import files
from data_pipeline import taxonomy as taxonomies
from data_pipeline.datasets import demo, esc50
from data_pipeline.datasets.recordings import Catalogue
from data_pipeline.errors import InputError
from data_pipeline.settings import Settings, setting

_BUILT_IN = {"demo": demo.create}
_PUBLIC = {"esc50": (esc50.read, esc50.download)}
NAMES = (*_BUILT_IN, *_PUBLIC)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(Settings):
    """Which data set, and where. The places may change, because a run recognises its data by content."""

    dataset: str = setting("demo", "The data set.", choices=NAMES)
    source: str = setting("", "Folder that holds the data set. It is only read.", free=True)
    download: bool = setting(False, "Download the data set into data_dir, in place of --source.", free=True)
    data_dir: str = setting("", "Folder for shards and downloads; by default, in your cache folder.", free=True)

    @property
    def cache(self) -> Path:
        return Path(self.data_dir) if self.data_dir else platformdirs.user_cache_path("few-shot-sound")

    def catalogue(self) -> Catalogue:
        if self.dataset in _BUILT_IN:
            if self.source or self.download:
                flag = "--source" if self.source else "--download"
                raise InputError(f"{flag} does not apply to the built-in demo. Name the data set with --dataset.")
            return _BUILT_IN[self.dataset](self.cache)
        read, download = _PUBLIC[self.dataset]
        if self.source:
            files.require_folder(Path(self.source), "--source")
            return read(Path(self.source))
        if not self.download:
            raise InputError(f"--dataset={self.dataset} needs its files. Give --source=FOLDER or --download.")
        return read(download(self.cache))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggingSource(Source):
    """A set of labelled clips, and its taxonomy."""

    ontology: str = setting("", "Taxonomy in AudioSet's format; by default, AudioSet's is downloaded.", free=True)

    def taxonomy(self) -> tuple[taxonomies.Taxonomy, Mapping[str, str]]:
        """The taxonomy, and its id for each label that is not itself one."""
        nodes = esc50.NODES if self.dataset == "esc50" else {}
        if self.ontology:
            return taxonomies.read_ontology(Path(self.ontology)), nodes
        return demo.TAXONOMY if self.dataset == "demo" else taxonomies.download_audioset(self.cache), nodes
