"""This process's journal."""

import logging
import os
import time
from contextlib import suppress
from mmap import MAP_PRIVATE, mmap
from pathlib import Path

from msgspec import Struct

from ...lifecycle.records import Record
from ..threads import native
from .folder import SEGMENT_SUFFIX, Claim, Folder
from .frames import HEADER, SEGMENT_SIZE, frame, read_frames
from .reading import SegmentView, Source

#: What may wait in memory when the folder is full or cannot be written.
MEMORY_SEGMENTS = 16
#: While records are being dropped, the folder is tried this often and not for every record.
_RETRY_SECONDS = 1

logger = logging.getLogger("dramatiq_qmon")


class _Segment(Struct):
    number: int
    path: Path | None
    #: None once a file is full: it is read back when needed, so an outage does not fill the memory.
    map: mmap | None
    #: How much was written, once nothing more can be.
    length: int | None = None


class Journal(Source):
    """Any thread appends; one thread reads.

    An append is a single `mmap.write`, which holds the interpreter lock from start to end. So it needs no
    lock of its own, and neither another thread nor a time limit can tear a record.
    """

    def __init__(self, journal_id: str, folder: Folder | None) -> None:
        self.id = journal_id
        self._folder = folder
        self._claim: Claim | None = None
        self._segments: list[_Segment] = []
        self._next_number = 0
        self._map = mmap(-1, 1)
        self._lock = native("allocate_lock")()
        self._retry_at = 0.0
        self._problem: str | None = None
        self._logged_problem: str | None = None

    def append(self, record: Record) -> None:
        data = frame(record)
        try:
            self._map.write(data)
        except ValueError:
            self._append_to_next_segment(data)

    def segment_from(self, number: int) -> SegmentView | None:
        with self._lock:
            segment = next((segment for segment in self._segments if segment.number >= number), None)
            if segment is None:
                return None
            if segment.map is not None:
                length = segment.length or segment.map.tell()
                return SegmentView(segment.number, segment.map, length, segment.length is not None)
        assert segment.path is not None
        try:
            data = segment.path.read_bytes()
        except FileNotFoundError:
            data = b""
        return SegmentView(segment.number, data, min(len(data), segment.length or 0), is_sealed=True)

    def discard_before(self, position: int) -> None:
        with self._lock:
            while self._segments and self._segments[0].number < position // SEGMENT_SIZE:
                self._retry_at = 0
                if path := self._segments.pop(0).path:
                    with suppress(OSError):
                        path.unlink()

    def delete_if_read_to(self, position: int) -> bool:
        """Leave nothing behind at a clean exit. A later append starts the files again."""
        with self._lock:
            self._seal()
            if self._segments:
                last = self._segments[-1]
                if position < last.number * SEGMENT_SIZE + (last.length or 0):
                    return False
            self._segments.clear()
            if self._claim is not None:
                self._claim.delete()
                self._claim = None
            return True

    def abandon(self, position: int) -> None:
        """Let another process adopt what is left after `position`. What is only in memory is lost."""
        with self._lock:
            self._seal()
            for segment in self._segments:
                start = max(len(HEADER), position - segment.number * SEGMENT_SIZE)
                if segment.path is None and segment.map is not None and self._folder is not None:
                    self._drop(len(read_frames(segment.map, start, segment.length or 0, SEGMENT_SIZE)[0]))
            self._folder = None
            if self._claim is not None:
                self._claim.release()

    def log_changes(self) -> None:
        """Called by the reader, since a log handler may itself send a job."""
        if (problem := self._problem) != self._logged_problem:
            self._logged_problem = problem
            if problem is None:
                logger.info("The journal is on disk again.")
            else:
                logger.warning("Records wait in memory, and a crash would lose them: %s.", problem)

    def _append_to_next_segment(self, data: bytes) -> None:
        with self._lock:
            while True:
                with suppress(ValueError):
                    self._map.write(data)
                    return
                if len(data) > SEGMENT_SIZE - len(HEADER) or not self._add_segment():
                    self._drop(1)
                    return

    def _drop(self, count: int) -> None:
        self.dropped += count
        if self._claim is not None:
            self._claim.note_dropped(self.dropped)

    def _add_segment(self) -> bool:
        if time.monotonic() < self._retry_at:
            return False
        self._seal()
        number = self._next_number
        self._next_number += 1
        segment = self._file_segment(number) or self._memory_segment(number)
        if segment is None or segment.map is None:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return False
        segment.map.write(HEADER)
        self._segments.append(segment)
        self._map = segment.map
        return True

    def _seal(self) -> None:
        if not self._segments or (segment := self._segments[-1]).map is None or segment.length is not None:
            return
        # Other threads may still write, so the length is whatever came before the filler that ends it.
        while segment.length is None:
            length = segment.map.tell()
            with suppress(ValueError):
                segment.map.write(bytes(SEGMENT_SIZE - length))
                segment.length = length
        if segment.path is not None and len(self._segments) > 1:
            segment.map = None

    def _file_segment(self, number: int) -> _Segment | None:
        if self._folder is None:
            return None
        try:
            if self._claim is not None and not self._claim.path.exists():
                self._claim.release()
                self._claim = None
            self._claim = self._claim or self._folder.claim_new(self.id)
            if not self._folder.has_room(self._claim):
                raise OSError("the journal folder has reached journal_size")
            path = self._claim.path / f"{number}{SEGMENT_SUFFIX}"
            segment = _Segment(number, path, map_new_file(path))
        except OSError as error:
            self._problem = self._problem or str(error)
            return None
        self._problem = None
        return segment

    def _memory_segment(self, number: int) -> _Segment | None:
        if sum(segment.path is None for segment in self._segments) >= MEMORY_SEGMENTS:
            return None
        return _Segment(number, None, mmap(-1, SEGMENT_SIZE, flags=MAP_PRIVATE))


def map_new_file(path: Path) -> mmap:
    try:
        with open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            # Real zeros: writing to a sparse map on a full disk would kill the process with SIGBUS.
            # They come from a map, since the allocator would keep as many bytes for each thread.
            with mmap(-1, SEGMENT_SIZE, flags=MAP_PRIVATE) as zeros:
                file.write(zeros)
            file.flush()
            return mmap(file.fileno(), SEGMENT_SIZE)
    except OSError:
        with suppress(OSError):
            path.unlink()
        raise
