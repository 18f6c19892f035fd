"""Prepares a message that is sent without the middleware, and the record of its sending."""

import uuid
from typing import Any

from dramatiq import Message

from ..brokers.address import REDIS
from ..brokers.depot import Depot
from ..lifecycle.records import Delivery, Enqueued
from ..lifecycle.stamp import new_stamp, own_options, write_stamp


def stamped(depot: Depot, message: Message[Any], delivery: Delivery) -> tuple[Message[Any], Enqueued]:
    """A copy as of the delivery's time, without the retries and the age of any earlier life."""
    now, options = delivery.ready_at or 0, own_options(message.options)
    if depot.address.kind == REDIS:
        options["redis_message_id"] = delivery.broker_message_id = redis_id_of(delivery.id)
    stamp = new_stamp(delivery.job_id, delivery.id, now, now)
    stamp.parent_job_id, stamp.batch_id = delivery.parent_job_id, delivery.batch_id
    stamp.broker_id, stamp.clock_checked = delivery.broker_id, True
    write_stamp(options, stamp)
    call = message.actor_name, message.args, message.kwargs
    copy: Message[Any] = Message(delivery.queue_name, *call, options, message.message_id, now // 1000)
    return copy, Enqueued(delivery, now, False)


def redis_id_of(delivery_id: int) -> str:
    return str(uuid.UUID(int=delivery_id))
