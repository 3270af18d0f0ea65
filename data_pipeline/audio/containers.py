"""Where the audio lies in a file that was cut short or never closed. libsndfile trusts the header, and says nothing."""

import io
import re
import struct
from pathlib import Path
from typing import NamedTuple

_UNKNOWN_SIZE = 0xFFFFFFFF
_LONGEST_OGG_PAGE = 65_307
_LEAST_UNCOUNTED = 4096  # Bytes. Fewer after the stated end are padding or a tag.
CUT_SHORT = "is cut short"


class Damage(NamedTuple):
    cause: str
    span: tuple[int, int] | None = None  # The bytes to decode, if not all.
    raw: bool = False  # Whether they are bare samples.


class Slice(io.FileIO):
    """Some of a file's bytes, as a file."""

    def __init__(self, path: Path, span: tuple[int, int]) -> None:
        super().__init__(path)
        self._start, self._size = span[0], span[1] - span[0]
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origin = (0, self.tell(), self._size)[whence]
        return super().seek(self._start + origin + offset) - self._start

    def tell(self) -> int:
        return super().tell() - self._start

    def readinto(self, buffer: memoryview, /) -> int | None:  # type: ignore[override]
        return super().readinto(memoryview(buffer)[: max(self._size - self.tell(), 0)])


def inspect(path: Path) -> Damage | None:
    size = path.stat().st_size
    with path.open("rb") as file:
        magic = file.read(12)
        if magic[:4] in (b"RIFF", b"RF64") and magic[8:] == b"WAVE":
            return _wave(file, size)
        return _ogg(file, size) if magic[:4] == b"OggS" else None


def _wave(file: io.BufferedReader, size: int) -> Damage | None:
    long_size = None
    while len(header := file.read(24)) >= 8:
        (name, stated), start = struct.unpack_from("<4sI", header), file.tell() - len(header) + 8
        if name == b"ds64" and len(header) == 24:
            [long_size] = struct.unpack_from("<Q", header, 16)
        if name == b"data":
            stated = stated if long_size is None else long_size
            if start + stated > size:
                return None if stated == _UNKNOWN_SIZE else Damage(CUT_SHORT)
            file.seek(start + stated + stated % 2)
            uncounted = size - start - stated > (_LEAST_UNCOUNTED if stated else 0) and not _is_metadata(file, size)
            return Damage("was never closed, and its header is wrong", (start, size), raw=True) if uncounted else None
        if not name.strip(b"\0"):
            break
        file.seek(start + stated + stated % 2)
    return None


def _is_metadata(file: io.BufferedReader, size: int) -> bool:
    """Whether a chunk or a tag starts here, or a byte earlier: some writers leave out the padding."""
    file.seek(-1, io.SEEK_CUR)
    chunk = re.match(rb".??(?:ID3[\2-\4]\0|[\w ]{4}(....))", file.read(9), re.DOTALL)
    return bool(chunk and int.from_bytes(chunk[1] or b"", "little") <= size - file.tell() + 1)


def _ogg(file: io.BufferedReader, size: int) -> Damage | None:
    """Decoders give nothing if the last page is incomplete."""
    offset = file.seek(max(size - 2 * _LONGEST_OGG_PAGE, 0))
    tail = file.read()
    for match in reversed(list(re.finditer(rb"OggS\0(.).{20}(.)", tail, re.DOTALL))):
        segments = match[2][0]
        end = match.end() + segments + sum(tail[match.end() :][:segments])
        if end <= len(tail):
            ends_stream = match[1][0] & 4
            return None if ends_stream else Damage(CUT_SHORT, (0, offset + end))
    return None
