"""Fetches single messages, with no subscription and so no prefetch. Any thread may call."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from dramatiq import Broker, Consumer, Message, MessageProxy

from ..brokers.address import RABBITMQ, REDIS, address_of


class Puller(Consumer, ABC):
    @abstractmethod
    def pull(self, queue_name: str) -> MessageProxy | None: ...

    def keep_alive(self) -> None:
        """Called several times a second."""


def puller_for(broker: Broker) -> Puller | None:
    kind = {REDIS: _RedisPuller, RABBITMQ: _RabbitmqPuller}.get(address_of(broker).kind)
    return kind(broker) if kind else None


class _RedisPuller(Puller):
    def __init__(self, broker: Any) -> None:
        self._broker = broker

    def pull(self, queue_name: str) -> MessageProxy | None:
        bodies = [body for body in self._broker.do_fetch(queue_name, 1) if body]
        return MessageProxy(Message.decode(bodies[0])) if bodies else None

    def ack(self, message: MessageProxy) -> None:
        self._broker.consume(message.queue_name).ack(message)

    def nack(self, message: MessageProxy) -> None:
        self._broker.consume(message.queue_name).nack(message)

    def requeue(self, messages: Iterable[MessageProxy]) -> None:
        for message in messages:
            self._broker.consume(message.queue_name).requeue([message])


class _Delivered(MessageProxy):
    def __init__(self, message: Message[Any], channel: Any, method: Any) -> None:
        super().__init__(message)
        self.channel, self.tag, self.redelivered = channel, method.delivery_tag, method.redelivered


class _RabbitmqPuller(Puller):
    """Pika's connections are not thread-safe, so threads take turns."""

    def __init__(self, broker: Any) -> None:
        self._broker = broker
        self._lock = threading.Lock()
        self._channel: Any = None

    def pull(self, queue_name: str) -> MessageProxy | None:
        import pika

        with self._lock:
            if self._channel is None or not self._channel.is_open:
                self._close()
                self._broker.declare_queue(queue_name, ensure=True)
                self._channel = pika.BlockingConnection(self._broker.parameters).channel()
            method, _, body = self._channel.basic_get(queue_name)
            if method is None:
                return None
            try:
                return _Delivered(Message.decode(body), self._channel, method)
            except Exception:
                self._channel.basic_nack(method.delivery_tag, requeue=True)
                raise

    def ack(self, message: MessageProxy) -> None:
        self._settle(message, "basic_ack")

    def nack(self, message: MessageProxy) -> None:
        self._settle(message, "basic_nack", requeue=False)

    def requeue(self, messages: Iterable[MessageProxy]) -> None:
        for message in messages:
            self._settle(message, "basic_nack", requeue=True)

    def keep_alive(self) -> None:
        with self._lock, suppress(Exception):
            self._channel.connection.process_data_events()

    def close(self) -> None:
        with self._lock:
            self._close()

    def _settle(self, message: MessageProxy, command: str, **options: bool) -> None:
        from pika.exceptions import AMQPError

        # Once its channel is gone, the server has taken the message back.
        with self._lock, suppress(AMQPError):
            getattr(message.channel, command)(message.tag, **options)

    def _close(self) -> None:
        channel, self._channel = self._channel, None
        with suppress(Exception):
            channel.connection.close()
