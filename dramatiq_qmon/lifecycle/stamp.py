"""The value that a message carries in `options["qmon"]`.

It is a JSON array inside a string, so tools that copy messages cannot round its ids. Add fields at the
end, with a default: readers ignore the ones they do not know.
"""

from contextvars import ContextVar
from typing import Annotated, Any, Literal
from zlib import crc32

import msgspec
from msgspec import Meta, Struct

from ..durations import LATEST_TIME, from_milliseconds
from ..ids import ID_LIMIT, id_of
from ..text import storable_name

OPTION = "qmon"
#: What Dramatiq and we add to a message on its way. The other options are its sender's.
PASSING_OPTIONS = frozenset({OPTION, "redis_message_id", "eta", "retries", "traceback", "requeue_timestamp"})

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
    #: The producer had compared its clock with the database's.
    clock_checked: bool = False
    #: Names the producer's database, so that a worker notices when its own is another.
    origin: _Id | None = None
    #: Likewise its broker, so that a worker shows when two addresses are one server.
    broker_id: _Id | None = None
    #: Only while a worker keeps a delayed message: its `eta`, which promotion removes.
    due_at: _Time | None = None
    batch_id: str | None = None


#: Tells the middleware that a repair has stamped the message which is being published.
keeps_its_stamp: ContextVar[bool] = ContextVar("qmon_keeps_its_stamp", default=False)

_decode = msgspec.json.Decoder(Stamp).decode
_encode = msgspec.json.Encoder().encode


def new_stamp(job_id: str, delivery_id: int, enqueued_at: int | None, ready_at: int | None) -> Stamp:
    return Stamp(1, crc32(job_id.encode()), delivery_id, enqueued_at, ready_at)


def write_stamp(options: dict[str, Any], stamp: Stamp) -> None:
    options[OPTION] = _encode(stamp).decode()


def read_stamp(options: dict[str, Any], job_id: str) -> Stamp | None:
    """None if it is missing, damaged, of another version or of another job."""
    if (text := options.get(OPTION)) is None:
        return None
    try:
        stamp = _decode(text)
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
        return None
    return stamp if stamp.job == crc32(job_id.encode()) else None


def stand_in_stamp(options: dict[str, Any], job_id: str) -> Stamp:
    """For a message without one. A redelivered message is identical to the first, and a retry is not."""
    delivery_id = id_of(job_id, options.get("redis_message_id"), options.get("retries"))
    return new_stamp(job_id, delivery_id, None, due_time(options))


def delivery_id_of(message: Any) -> int:
    job_id, options = storable_name(message.message_id), message.options
    return (read_stamp(options, job_id) or stand_in_stamp(options, job_id)).delivery_id


def own_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in PASSING_OPTIONS}


def due_time(options: dict[str, Any]) -> int | None:
    """Dramatiq's `eta`, which only a message on a delay queue has."""
    eta = options.get("eta")
    return from_milliseconds(eta) if isinstance(eta, int | float) else None
