"""A Dramatiq broker from a URL, for the commands that have to write."""

from collections.abc import Iterable

from dramatiq import Broker


def broker_for_sending(url: str, redis_namespace: str, queue_names: Iterable[str]) -> Broker:
    """The URL is one that `open_inspector` has accepted."""
    if not url.strip().startswith("amqp"):
        from dramatiq.brokers.redis import RedisBroker

        from .redis_client import redis_client

        return RedisBroker(
            client=redis_client(url.strip()), namespace=redis_namespace, middleware=[], maintenance_chance=0
        )
    from dramatiq.brokers.rabbitmq import RabbitmqBroker

    broker = RabbitmqBroker(url=url.strip(), middleware=[])
    # Taken as declared, since declaring a priority or quorum queue without its arguments is refused.
    broker.queues.update(queue_names)
    return broker
