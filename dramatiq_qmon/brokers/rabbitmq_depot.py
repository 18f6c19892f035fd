"""Repairs on RabbitMQ, whose dead letters can only be found by taking each in turn.

A letter that is taken and not acknowledged goes back to its place when the channel closes, however it closes.
"""

import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pika
from dramatiq import Message
from dramatiq.common import xq_name
from pika.exceptions import AMQPError, ChannelClosedByBroker

from ..errors import BrokerUnavailable, MissingQueue
from ..lifecycle.stamp import delivery_id_of
from .address import cluster_name
from .depot import Depot, Letter, decode
from .rabbitmq import declare_passively, forget_closed_channel

_LOCKED = 405
_TURN_SECONDS = 60
_TIMEOUT_SECONDS = 4
_HEARTBEAT_SECONDS = 10


class RabbitmqDepot(Depot):
    def __init__(self, broker: Any) -> None:
        super().__init__(broker)
        choices = broker.parameters if isinstance(broker.parameters, list) else [broker.parameters]
        self._parameters = [copy.copy(choice) for choice in choices]
        for parameters in self._parameters:
            parameters.socket_timeout = parameters.stack_timeout = _TIMEOUT_SECONDS
            parameters.blocked_connection_timeout = _TIMEOUT_SECONDS
            parameters.heartbeat = _HEARTBEAT_SECONDS
        self._connection: Any = None
        self._channel: Any = None

    def knows(self, witness: str) -> bool:
        with self._connected() as connection:
            return cluster_name(connection) == witness

    @contextmanager
    def sorting(self, queue_name: str, *, alone: bool = True) -> Iterator[None]:
        with self._connected() as self._connection:
            with self.reaching():
                if alone:
                    self._take_turn(queue_name)
                self._channel = self._connection.channel()
                self._channel.tx_select()
            try:
                yield
            finally:
                # Before the turn ends with the connection, so that the next replay sees every letter.
                with suppress(AMQPError):
                    self._channel.close()
                self._connection = None

    def dead_letters(self, queue_name: str, wanted: Mapping[int, str | None]) -> Iterator[tuple[int, Letter]]:
        missing = set(wanted)
        with self.reaching():
            for _ in range(self._count(xq_name(queue_name)) or 0):
                if not missing or not (found := self._channel.basic_get(xq_name(queue_name)))[0]:
                    return
                if (message := decode(found[2])) and (delivery_id := delivery_id_of(message)) in missing:
                    missing.remove(delivery_id)
                    yield delivery_id, Letter(message, found[0].delivery_tag)

    def send(self, queue_name: str, letters: Sequence[Letter]) -> None:
        with self.reaching():
            if self._count(queue_name) is None:
                raise MissingQueue(f"{self.address} has no queue {queue_name}; start its workers first")
            for message, _ in letters:
                properties = pika.BasicProperties(
                    delivery_mode=2, priority=message.options.get("broker_priority")
                )
                self._channel.basic_publish("", queue_name, message.encode(), properties)
            # Two commits, since one that a full queue refuses may still apply its acknowledgements.
            self._channel.tx_commit()
            for receipt in filter(None, (letter.receipt for letter in letters)):
                self._channel.basic_ack(receipt)
            self._channel.tx_commit()

    def send_one(self, message: Message[Any]) -> None:
        with self.sorting(message.queue_name, alone=False):
            super().send_one(message)

    def pause(self, seconds: float) -> None:
        with self.reaching():
            # The connection's own sleep answers heartbeats.
            (self._connection or time).sleep(seconds)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        with self.reaching():
            connection = pika.BlockingConnection(self._parameters)
        try:
            yield connection
        finally:
            with suppress(AMQPError):
                connection.close()

    def _take_turn(self, queue_name: str) -> None:
        """One replay holds the letters that it has passed, which would hide them from a second."""
        deadline = time.monotonic() + _TURN_SECONDS
        while time.monotonic() < deadline:
            try:
                self._connection.channel().queue_declare(f"{xq_name(queue_name)}.qmon", exclusive=True)
            except ChannelClosedByBroker as error:
                if error.reply_code != _LOCKED:
                    raise
                forget_closed_channel(self._connection)
                self._connection.sleep(0.5)
            else:
                return
        raise BrokerUnavailable(
            f"another replay is still working on {queue_name}; try again when it has ended"
        )

    def _count(self, queue_name: str) -> int | None:
        """On a channel of its own, since asking for a missing queue closes it."""
        with self._connection.channel() as channel:
            found = declare_passively(channel, queue_name)
        return None if found is None else int(found.message_count)
