"""What every data set is made of."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from data_pipeline.annotations.events import Event

Split = Literal["train", "validation", "test"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recording:
    """One sound file of a data set."""

    name: str  # Its path below the data set's folder.
    split: Split
    group: str  # Clips cut from one original share a group, and never meet across an episode.
    labels: tuple[str, ...] = ()  # Of the whole clip.
    events: tuple[Event, ...] = ()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        fields = fields | {"labels": tuple(fields["labels"]), "events": tuple(Event(*e) for e in fields["events"])}
        return cls(**fields)


@dataclasses.dataclass(frozen=True)
class Catalogue:
    """A data set's recordings, before any audio is read."""

    name: str
    folder: Path
    recordings: tuple[Recording, ...]

    def without_events(self) -> "Catalogue":
        """For the shards of a test set, which are to hold no answers."""
        return Catalogue(self.name, self.folder, tuple(dataclasses.replace(r, events=()) for r in self.recordings))


def split_by_class(recordings: Iterable[Recording], splits: Mapping[str, Split]) -> list[Recording]:
    """Sends each recording to the split of its held-out labels, or else to training, with that split's labels alone.

    One with both validation and test labels is dropped, as in FSD-FS.
    """
    kept = []
    for recording in recordings:
        found = {splits[label] for label in recording.labels}
        if len(found := found - {"train"} or found) == 1:
            labels = tuple(label for label in recording.labels if splits[label] in found)
            kept.append(dataclasses.replace(recording, split=found.pop(), labels=labels))
    return kept
