"""The bytes of a segment: a header, then frames, then zeros."""

import struct
from collections.abc import Iterator
from mmap import mmap
from zlib import crc32

import msgspec

from ...lifecycle.records import Record

#: Its last byte is the format's version.
HEADER = b"QMONJNL\x01"
#: Room for several of the largest records, and little to lose to a mostly empty file.
SEGMENT_SIZE = 2**20

#: Starts each frame, so that a reader finds the next one after damage.
_MARK = b"\xc1\xf7"
#: The mark, the payload's length and the payload's checksum.
_FRAME = struct.Struct("<2sII")
_FRAME_SIZE, _pack, _unpack = _FRAME.size, _FRAME.pack, _FRAME.unpack_from

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def frame(record: Record) -> bytes:
    payload = _encode(record)
    return _pack(_MARK, len(payload), crc32(payload)) + payload


def read_frames(data: bytes | mmap, start: int, end: int) -> Iterator[tuple[Record | None, int]]:
    """Each record with the offset after it. None stands for a damaged stretch."""
    while start < end:
        if whole := _payload_at(data, start, end):
            payload, start = whole
            try:
                yield _decode(payload), start
            except (msgspec.DecodeError, UnicodeDecodeError):
                yield None, start
            continue
        # A copy, since `mmap.find` in early releases of Python 3.11 reads past the map and can segfault.
        data = data[:end]
        resume = data.find(_MARK, start + 1, end)
        while resume >= 0 and not _payload_at(data, resume, end):
            resume = data.find(_MARK, resume + 1, end)
        if resume < 0 and not data[start:end].strip(b"\0"):
            return
        start = end if resume < 0 else resume
        yield None, start


def _payload_at(data: bytes | mmap, start: int, end: int) -> tuple[bytes, int] | None:
    body = start + _FRAME_SIZE
    if body > end:
        return None
    mark, length, checksum = _unpack(data, start)
    if mark != _MARK or not 0 < length <= end - body:
        return None
    payload = data[body : body + length]
    return (payload, body + length) if crc32(payload) == checksum else None
