"""What a message's body says about when it began to wait. Only JSON is read: nothing is ever unpickled."""

from typing import Any

import msgspec
from dramatiq import get_encoder

from ..durations import from_milliseconds
from ..lifecycle.stamp import due_time, read_stamp, stand_in_stamp
from ..text import storable_name

#: A message with one of these was built before it was enqueued.
_BUILT_EARLIER = ("retries", "requeue_timestamp", "traceback", "pipe_target", "pipe_ignore", "delay")


class Sighting(msgspec.Struct, frozen=True):
    message_id: str
    delayed: bool
    job_id: str | None = None
    delivery_id: int | None = None
    #: None if the message has no time that can be trusted.
    ready_at: int | None = None


class _Body(msgspec.Struct):
    message_id: Any
    message_timestamp: float
    options: dict[str, Any]


_decode = msgspec.json.Decoder(_Body).decode


def sight(message_id: str, body: bytes | None, *, delayed: bool) -> Sighting:
    try:
        message = _decode(body or b"")
    except (msgspec.DecodeError, ValueError, RecursionError):
        return Sighting(message_id, delayed)
    job_id, options = storable_name(message.message_id), message.options
    stamp = read_stamp(options, job_id) or stand_in_stamp(options, job_id)
    ready_at = due_time(options) or stamp.ready_at
    if options.get("retries") and not delayed and stamp.follows is None:
        # A worker without the middleware retried it, so the stamp is that of an earlier try.
        ready_at = None
    elif ready_at is None and not delayed and not any(name in options for name in _BUILT_EARLIER):
        ready_at = from_milliseconds(message.message_timestamp) or None
    return Sighting(message_id, delayed, job_id, stamp.delivery_id, ready_at)


def encoder_name() -> str:
    """How this process spells messages. A worker cannot read what another encoder wrote."""
    return storable_name(type(get_encoder()).__name__)
