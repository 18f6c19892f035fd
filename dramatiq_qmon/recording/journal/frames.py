"""The bytes of a segment: a header, then frames, then zeros."""

import struct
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


def read_frames(data: bytes | mmap, start: int, end: int, most: int) -> tuple[list[Record], int, int]:
    """The records, the number of damaged stretches, and the offset after them. `most` counts both."""
    records: list[Record] = []
    damaged = 0
    for _ in range(most):
        if payload := _payload_at(data, start, end):
            start += _FRAME_SIZE + len(payload)
            try:
                records.append(_decode(payload))
            except (msgspec.DecodeError, UnicodeDecodeError):
                damaged += 1
            continue
        # A copy, since `mmap.find` in early releases of Python 3.11 reads past the map and can segfault.
        if start >= end or not (data := data[:end])[start:].strip(b"\0"):
            break
        start = data.find(_MARK, start + 1)
        while start >= 0 and not _payload_at(data, start, end):
            start = data.find(_MARK, start + 1)
        start, damaged = end if start < 0 else start, damaged + 1
    return records, damaged, start


def _payload_at(data: bytes | mmap, start: int, end: int) -> bytes | None:
    if (body := start + _FRAME_SIZE) > end:
        return None
    mark, length, checksum = _unpack(data, start)
    if mark != _MARK or length > end - body:
        return None
    payload = data[body : body + length]
    return payload if crc32(payload) == checksum else None
