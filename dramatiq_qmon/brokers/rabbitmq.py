"""Counts with passive declares. It needs no management plugin, and never gets or consumes a message."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import pika
from msgspec.structs import replace
from pika.exceptions import AMQPError, ChannelClosedByBroker

from .address import cluster_name, rabbitmq_address
from .inspector import BrokerSample, Inspector, QueueSample

#: RabbitMQ cannot list queues over AMQP, so these usual ones are tried.
_USUAL_QUEUES = ("default", "interactive", "standard", "bulk")
#: Each question about a missing queue costs a channel, and a line in the server's log.
_ASK_AGAIN_SECONDS = 60
_CONNECT_SECONDS = 2
_SAMPLE_SECONDS = 0.7
#: A connection that hangs is given up after two or three of these.
_HEARTBEAT_SECONDS = 5
_NOT_FOUND = 404


class RabbitmqInspector(Inspector):
    def __init__(self, urls: str) -> None:
        self._parameters = [pika.URLParameters(url.strip()) for url in urls.split(";") if url.strip()]
        for parameters in self._parameters:
            parameters.socket_timeout = parameters.stack_timeout = _CONNECT_SECONDS
            parameters.heartbeat = _HEARTBEAT_SECONDS
            parameters.connection_attempts = 1
            parameters.client_properties = {"connection_name": "dramatiq-qmon"}
        self.address = rabbitmq_address(self._parameters)
        self._connection: Any = None
        self._channel: Any = None
        self._counted: dict[str, QueueSample] = {}
        self._absent_until: dict[str, float] = {}

    def sample(
        self, queue_names: Collection[str], active: Collection[str], witnesses: Collection[str]
    ) -> BrokerSample:
        if self._connection is not None:
            with suppress(AMQPError):
                return self._sample(queue_names, active, witnesses)
        self.close()
        self._connection = pika.BlockingConnection(self._parameters)
        return self._sample(queue_names, active, witnesses)

    def close(self) -> None:
        connection, self._connection, self._channel = self._connection, None, None
        self._counted = {}
        if connection is not None:
            with suppress(AMQPError):
                connection.close()

    def _sample(
        self, queue_names: Collection[str], active: Collection[str], witnesses: Collection[str]
    ) -> BrokerSample:
        # Also when nothing is asked below, this notices a lost connection and answers heartbeats.
        self._connection.process_data_events()
        self._absent_until = {name: due for name, due in self._absent_until.items() if due > time.monotonic()}
        names = {*queue_names, *_USUAL_QUEUES}
        self._counted = {name: counted for name, counted in self._counted.items() if name in names}
        # Each count is a round trip. With very many queues they take turns, and the rest keep their last.
        deadline = time.monotonic() + _SAMPLE_SECONDS
        for name in sorted(names, key=lambda name: self._counted[name].at if name in self._counted else 0):
            self._counted[name] = self._count(name, is_active=name in active)
            if time.monotonic() > deadline:
                break
        queues = {
            name: replace(counted)
            for name, counted in self._counted.items()
            if name in queue_names or name not in self._absent_until
        }
        # Test and development servers can share a cluster name, but then lack the application's queues.
        has_queues = any(name not in self._absent_until for name in active)
        return BrokerSample(
            queues, {cluster_name(self._connection) or ""} & set(witnesses) if has_queues else set()
        )

    def _count(self, name: str, *, is_active: bool) -> QueueSample:
        sample = QueueSample(consumers=0)
        if found := self._declare(name, insist=is_active):
            delayed, dead = self._declare(f"{name}.DQ", insist=is_active), self._declare(f"{name}.XQ")
            sample.ready, sample.consumers = found.message_count, found.consumer_count
            sample.delayed = delayed.message_count if delayed else 0
            sample.dead = dead.message_count if dead else 0
        return sample

    def _declare(self, name: str, *, insist: bool = False) -> Any:
        if not insist and time.monotonic() < self._absent_until.get(name, 0):
            return None
        if self._channel is None or not self._channel.is_open:
            self._channel = self._connection.channel()
        if (found := declare_passively(self._channel, name)) is None:
            self._absent_until[name] = time.monotonic() + _ASK_AGAIN_SECONDS
            return None
        if self._absent_until.pop(name, None):
            for suffix in ".DQ", ".XQ":
                self._absent_until.pop(name + suffix, None)
        return found


def declare_passively(channel: Any, queue_name: str) -> Any:
    """The queue's counts. None if it is missing, which also closes the channel."""
    try:
        return channel.queue_declare(queue_name, passive=True).method
    except ChannelClosedByBroker as error:
        if error.reply_code != _NOT_FOUND or "no queue" not in error.reply_text:
            # Such as a queue whose node is down: its messages still exist.
            raise
        forget_closed_channel(channel.connection)
        return None


def forget_closed_channel(connection: Any) -> None:
    """Pika 1.5 raises a channel's closing a second time, when its connection next handles events."""
    with suppress(ChannelClosedByBroker):
        connection.process_data_events()
