"""Fetching public data into the cache."""

import dataclasses
import zipfile
from pathlib import Path

from data_pipeline import files
from data_pipeline.errors import InputError


@dataclasses.dataclass(frozen=True)
class Remote:
    url: str
    checksum: str | None  # Such as "md5:..."; None for an archive whose bytes are not stable.

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def fetch(remote: Remote, folder: Path, *, remedy: str) -> Path:
    """Downloads a file unless a good copy is in `folder`. A failed download leaves nothing."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(remote.url, remote.checksum, fname=remote.name, path=folder, progressbar=True))
    except ValueError as error:
        raise InputError(f"{remote.url} does not match its checksum. Try again, or {remedy}.") from error
    except OSError as error:
        raise InputError(
            f"Could not download {remote.url} ({type(error).__name__}). Try again, or {remedy}."
        ) from error


def fetch_and_unzip(remote: Remote, folder: Path) -> Path:
    """Makes `folder` hold the contents of a zip archive, once."""
    remedy = "unpack it yourself and give --source"
    with files.building(folder) as partial:
        if partial:
            archive = fetch(remote, folder.parent, remedy=remedy)
            try:
                with zipfile.ZipFile(archive) as contents:
                    contents.extractall(partial)  # It drops ".." and leading "/" from names.
            except zipfile.BadZipFile as error:
                archive.unlink()
                raise InputError(f"{remote.url} is not a whole zip archive. Try again, or {remedy}.") from error
            archive.unlink()
    return folder
