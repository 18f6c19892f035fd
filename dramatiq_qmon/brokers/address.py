"""Which broker a process uses. Nothing here touches the network."""

import socket
from contextlib import suppress
from typing import Any

from msgspec import Struct

from ..ids import id_of

REDIS, RABBITMQ = "redis", "rabbitmq"


class BrokerAddress(Struct, frozen=True):
    """Two processes can reach one server under different names, so unequal `servers` prove nothing."""

    kind: str
    servers: tuple[str, ...] = ()
    #: The Redis database and namespace, or the virtual host.
    space: str = ""

    @property
    def id(self) -> int:
        return id_of(self.kind, self.servers, self.space)

    def __str__(self) -> str:
        return f"{self.kind} at {', '.join(self.servers)} ({self.space})" if self.servers else self.kind


def address_of(broker: Any) -> BrokerAddress:
    ancestors = {kind.__name__ for kind in type(broker).__mro__}
    # A subclass or a stand-in client may lack these attributes. Its jobs are recorded all the same.
    with suppress(AttributeError, TypeError, ValueError):
        if "RedisBroker" in ancestors:
            return redis_address(broker.client, broker.namespace)
        if "RabbitmqBroker" in ancestors:
            return rabbitmq_address(broker.parameters)
    return BrokerAddress(type(broker).__name__)


def witness_of(broker: Any) -> str | None:
    """A name that only this broker's server knows: the process's Redis client id, or RabbitMQ's cluster."""
    if isinstance(client_id := getattr(broker, "broker_id", None), str):
        return client_id
    names = map(cluster_name, list(getattr(broker, "connections", ())))
    return next(filter(None, names), None)


def cluster_name(connection: Any) -> str | None:
    properties = getattr(getattr(connection, "_impl", None), "server_properties", None)
    return str(properties["cluster_name"]) if properties and "cluster_name" in properties else None


def redis_address(client: Any, namespace: str) -> BrokerAddress:
    pool = client.connection_pool
    options = pool.connection_kwargs
    if hasattr(pool, "sentinel_manager"):
        sentinels = (
            sentinel.connection_pool.connection_kwargs for sentinel in pool.sentinel_manager.sentinels
        )
        servers = [f"{_server(found['host'], found['port'])}/{pool.service_name}" for found in sentinels]
    elif "path" in options:
        servers = [_server("localhost", options["path"])]
    else:
        servers = [_server(options.get("host", "localhost"), options.get("port", 6379))]
    return BrokerAddress(
        REDIS, tuple(sorted(servers)), f"database {int(options.get('db') or 0)}, namespace {namespace}"
    )


def rabbitmq_address(parameters: Any) -> BrokerAddress:
    choices = parameters if isinstance(parameters, list) else [parameters]
    servers = sorted(_server(choice.host, choice.port) for choice in choices)
    return BrokerAddress(RABBITMQ, tuple(servers), f"virtual host {choices[0].virtual_host}")


def _server(host: str, port: object) -> str:
    """Loopback means another server on each host."""
    is_local = host.lower() in ("localhost", "127.0.0.1", "::1")
    return f"{socket.gethostname() if is_local else host.lower()}:{port}"
