"""Reads journals in batches."""

import os
import stat
from abc import ABC, abstractmethod
from contextlib import suppress
from mmap import mmap

from msgspec import Struct

from ...lifecycle.records import Record
from .folder import SEGMENT_SUFFIX, Claim
from .frames import HEADER, SEGMENT_SIZE, read_frames

#: A higher version byte is damage.
_VERSION_LIMIT = 32


class Batch(Struct):
    #: A position is a segment's number times the segment size, plus an offset.
    end: int
    records: list[Record] = []
    damaged: int = 0
    #: Nothing followed it when it was read.
    is_last: bool = False


class SegmentView(Struct):
    number: int
    data: bytes | mmap
    length: int
    is_sealed: bool


class Source(ABC):
    """A journal as the shipper sees it."""

    id: str
    #: Records that never reached the journal.
    dropped = 0

    @abstractmethod
    def segment_from(self, number: int) -> SegmentView | None:
        """The first segment with at least this number."""

    @abstractmethod
    def discard_before(self, position: int) -> None:
        """Free the segments that lie wholly before `position`."""

    def read(self, position: int, most: int) -> Batch:
        number, offset = divmod(position, SEGMENT_SIZE)
        segment = self.segment_from(number)
        if segment is None:
            return Batch(position, is_last=True)
        offset = max(len(HEADER), offset if segment.number == number else 0)
        records, damaged, offset = read_frames(segment.data, offset, segment.length, most)
        reached_end = len(records) + damaged < most
        end = segment.number * SEGMENT_SIZE + (SEGMENT_SIZE if reached_end and segment.is_sealed else offset)
        return Batch(end, records, damaged, is_last=reached_end and not segment.is_sealed)


class UnknownFormat(Exception):
    """A newer version wrote the journal, and one of its processes will adopt it."""


class Orphan(Source):
    """The journal of a process that is gone. Raises `UnknownFormat` when it is not ours to read."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.id = claim.path.name
        self.dropped = claim.read_dropped()
        files = claim.path.glob(f"*{SEGMENT_SUFFIX}")
        self._paths = {int(path.stem): path for path in files if path.stem.isdecimal()}
        for number in self._paths:
            header = self._bytes_of(number, len(HEADER))
            if header[:-1] == HEADER[:-1] and header[-1] in range(HEADER[-1] + 1, _VERSION_LIMIT):
                raise UnknownFormat

    def segment_from(self, number: int) -> SegmentView | None:
        if (first := min((n for n in self._paths if n >= number), default=None)) is None:
            return None
        data = self._bytes_of(first, SEGMENT_SIZE)
        return SegmentView(first, data, len(data), is_sealed=True)

    def discard_before(self, position: int) -> None:
        for number in [n for n in self._paths if n < position // SEGMENT_SIZE]:
            with suppress(OSError):
                self._paths.pop(number).unlink()

    def _bytes_of(self, number: int, most: int) -> bytes:
        """Nothing, for a file that is not this user's own."""
        path = self._paths[number]
        found = path.lstat()
        if not stat.S_ISREG(found.st_mode) or found.st_uid != os.geteuid():
            return b""
        with path.open("rb") as file:
            return file.read(most)
