"""A Dramatiq broker from a URL, for the commands that have to write."""

from dramatiq import Broker

from .address import RABBITMQ, REDIS, address_of
from .depot import Depot


def broker_for_sending(url: str, redis_namespace: str) -> Broker:
    """The URL is one that `open_inspector` has accepted."""
    if not url.strip().startswith("amqp"):
        from dramatiq.brokers.redis import RedisBroker

        from .redis_client import redis_client

        return RedisBroker(
            client=redis_client(url.strip()), namespace=redis_namespace, middleware=[], maintenance_chance=0
        )
    from dramatiq.brokers.rabbitmq import RabbitmqBroker

    return RabbitmqBroker(url=url.strip(), middleware=[])


def open_depot(broker: Broker) -> Depot:
    kind = address_of(broker).kind
    if kind == REDIS:
        from .redis_depot import RedisDepot

        return RedisDepot(broker)
    if kind == RABBITMQ:
        from .rabbitmq_depot import RabbitmqDepot

        return RabbitmqDepot(broker)
    return Depot(broker)
