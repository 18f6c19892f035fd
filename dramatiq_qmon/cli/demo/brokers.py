"""The demo's broker. On a real server it uses names of its own and removes them afterwards."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from dramatiq import Broker
from dramatiq.brokers.stub import StubBroker
from dramatiq.common import dq_name, xq_name

from ...errors import MissingExtra, QmonError, SettingsError


def demo_broker(url: str | None) -> AbstractContextManager[tuple[Broker, str]]:
    """The broker, and what the demo's queue names must start with."""
    if url is None:
        return nullcontext((StubBroker(), ""))
    own_name = f"qmon-demo-{secrets.token_hex(2)}"
    if url.startswith(("redis://", "rediss://", "unix://")):
        return _redis(url, own_name)
    if url.startswith(("amqp://", "amqps://")):
        return _rabbitmq(url, own_name)
    raise SettingsError("--broker takes a URL that starts with redis://, rediss://, amqp:// or amqps://")


@contextmanager
def _redis(url: str, own_name: str) -> Iterator[tuple[Broker, str]]:
    try:
        from dramatiq.brokers.redis import RedisBroker
    except ImportError:
        raise MissingExtra("Redis", "redis") from None
    with _reaching("Redis"):
        broker = RedisBroker(url=url, namespace=own_name)
        broker.client.ping()
    try:
        yield broker, ""
    finally:
        for key in broker.client.scan_iter(f"{own_name}:*", count=1000):
            broker.client.delete(key)


@contextmanager
def _rabbitmq(url: str, own_name: str) -> Iterator[tuple[Broker, str]]:
    try:
        from dramatiq.brokers.rabbitmq import RabbitmqBroker
    except ImportError:
        raise MissingExtra("RabbitMQ", "rabbitmq") from None
    with _reaching("RabbitMQ"):
        broker = RabbitmqBroker(url=url)
        broker.connection.sleep(0)
    try:
        yield broker, f"{own_name}."
    finally:
        # The server may have dropped this thread's idle connection.
        del broker.connection
        for queue in broker.get_declared_queues():
            for name in queue, dq_name(queue), xq_name(queue):
                broker.channel.queue_delete(name)
        broker.close()


@contextmanager
def _reaching(server: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only the kind of error, since its text may quote the URL's password.
        raise QmonError(f"cannot reach {server} at the --broker URL ({type(error).__name__})") from None
