"""The value that a message carries in `options["qmon"]`.

It is a JSON array inside a string, so tools that copy messages cannot round its ids. Add fields at the
end, with a default: readers ignore the ones they do not know.
"""

from typing import Annotated, Any, Literal
from zlib import crc32

import msgspec
from dramatiq import Message
from msgspec import Meta, Struct

from ..durations import LATEST_TIME
from ..ids import ID_LIMIT

OPTION = "qmon"

_Id = Annotated[int, Meta(ge=0, le=ID_LIMIT - 1)]
_Time = Annotated[int, Meta(ge=0, le=LATEST_TIME)]


class Stamp(Struct, array_like=True, gc=False):
    version: Literal[1]
    #: A checksum of the job id. Options are often copied to other jobs, where the stamp means nothing.
    job: int
    delivery_id: _Id
    enqueued_at: _Time | None
    ready_at: _Time | None
    follows: _Id | None = None
    prior_runs: Annotated[int, Meta(ge=0, lt=2**30)] = 0
    parent_job_id: str | None = None


_decode = msgspec.json.Decoder(Stamp).decode
_encode = msgspec.json.Encoder().encode


def new_stamp(job_id: str, delivery_id: int, enqueued_at: int | None, ready_at: int | None) -> Stamp:
    return Stamp(1, crc32(job_id.encode()), delivery_id, enqueued_at, ready_at)


def write_stamp(message: Message[Any], stamp: Stamp) -> None:
    message.options[OPTION] = _encode(stamp).decode()


def read_stamp(message: Message[Any], job_id: str) -> Stamp | None:
    """None if it is missing, damaged, of another version or of another job."""
    if (text := message.options.get(OPTION)) is None:
        return None
    try:
        stamp = _decode(text)
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
        return None
    return stamp if stamp.job == crc32(job_id.encode()) else None
