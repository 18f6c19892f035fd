"""Stamps messages as they are published, and records that they were."""

from contextvars import ContextVar
from typing import Any

from dramatiq import Broker, Message

from ..durations import LATEST_TIME, from_milliseconds, now
from ..lifecycle.records import Enqueued, Promoted
from ..lifecycle.stamp import (
    OPTION,
    Stamp,
    due_time,
    keeps_its_stamp,
    new_stamp,
    read_stamp,
    stand_in_stamp,
    write_stamp,
)
from ..text import storable_name
from .actors import Actors
from .runs import current_run, current_worker
from .shipper import Shipper

#: The message that is being published, the clock offset in its stamp, and that stamp as text and as read.
_publishing: ContextVar[tuple[Message[Any], int, str, Stamp] | None] = ContextVar(
    "qmon_publishing", default=None
)
#: Set on the threads that move due messages from a delay queue to their real one.
_promotes: ContextVar[bool] = ContextVar("qmon_promotes", default=False)


def before_publishing(shipper: Shipper, broker: Broker, message: Message[Any], delay: int | None) -> None:
    job_id, options, offset = storable_name(message.message_id), message.options, shipper.clock.offset
    earlier = read_stamp(options, job_id)
    if earlier is not None and keeps_its_stamp.get():
        return
    if earlier is not None and delay is None and _promotes.get():
        # It stays the same delivery, which has waited since it was due by this worker's clock.
        if earlier.due_at is not None:
            earlier.ready_at = max(earlier.ready_at or 0, min(earlier.due_at + offset, LATEST_TIME))
            earlier.due_at = None
            write_stamp(options, earlier)
        return

    enqueued_at = ready_at = now()
    if delay or "eta" in options:
        ready_at = max(enqueued_at, due_time(options) or from_milliseconds(enqueued_at / 1000 + (delay or 0)))
    stamp = new_stamp(job_id, next(shipper.ids), enqueued_at + offset, min(ready_at + offset, LATEST_TIME))
    stamp.clock_checked = shipper.clock.is_checked
    stamp.origin = shipper.announcer.origin
    stamp.broker_id = shipper.announcer.brokers[broker]
    stamp.batch_id = earlier.batch_id if earlier else None
    _add_lineage(stamp, job_id, earlier)
    unconfirmed = _publishing.get()
    if earlier is not None and unconfirmed is not None and unconfirmed[0] is message:
        # RabbitMQ publishes again after a reconnect. If both copies arrive, they are one delivery.
        stamp.delivery_id, stamp.prior_runs = earlier.delivery_id, earlier.prior_runs
    write_stamp(options, stamp)
    _publishing.set((message, offset, options[OPTION], stamp))


def after_publishing(
    shipper: Shipper,
    actors: Actors,
    broker: Broker,
    message: Message[Any],
    delay: int | None,
    keep_arguments: str,
) -> None:
    job_id = storable_name(message.message_id)
    publishing = _publishing.get()
    _publishing.set(None)
    # Threads that send one message object at once also share its stamp, so it may be another by now.
    is_ours = publishing is not None and publishing[2] is message.options.get(OPTION)
    if (stamp := publishing[3] if publishing and is_ours else read_stamp(message.options, job_id)) is None:
        return
    delivery = actors.delivery(message, job_id, stamp, shipper.announcer.brokers[broker])
    if publishing is None and delay is None and _promotes.get():
        shipper.journal.append(Promoted(delivery, now()))
        return
    if delivery.enqueued_at is None or delivery.ready_at is None:
        return
    if offset := publishing[1] if publishing else shipper.clock.offset:
        # Records hold this host's own time until they are shipped.
        delivery.enqueued_at -= offset
        delivery.ready_at -= offset
    record = Enqueued(delivery, now(), "eta" in message.options)
    if keep_arguments == "always" and not delivery.hidden:
        record.details = actors.arguments(message)[0]
    sender = current_run.get()
    if sender is not None and stamp.follows == sender.run.id and sender.awaits_retry():
        sender.retry = record
    else:
        shipper.journal.append(record)


def before_delaying(message: Message[Any]) -> None:
    """Promotion removes the due time, so the stamp takes it over. A message without a stamp gets one."""
    _promotes.set(True)
    job_id, options = storable_name(message.message_id), message.options
    stamp = read_stamp(options, job_id) or stand_in_stamp(options, job_id)
    stamp.due_at = due_time(options)
    write_stamp(options, stamp)


def _add_lineage(stamp: Stamp, job_id: str, earlier: Stamp | None) -> None:
    sender = current_run.get()
    if sender is None:
        if earlier is not None and current_worker.get() is not None:
            # A middleware that comes before ours puts the job back, and the run is yet to be recorded.
            stamp.prior_runs, stamp.parent_job_id = earlier.prior_runs + 1, earlier.parent_job_id
    elif sender.delivery.job_id == job_id:
        stamp.follows = sender.run.id
        stamp.prior_runs, stamp.parent_job_id = sender.delivery.prior_runs + 1, sender.delivery.parent_job_id
    else:
        stamp.parent_job_id = sender.delivery.job_id
