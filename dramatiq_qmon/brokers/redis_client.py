"""A Redis client from a URL, with Sentinel and Valkey spellings."""

from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel

_TIMEOUT_SECONDS = 2
_SENTINEL_PORT = 26379


def redis_client(url: str) -> Any:
    # One more try covers a connection that the server closed while it was idle.
    options: dict[str, Any] = {
        "socket_timeout": _TIMEOUT_SECONDS,
        "socket_connect_timeout": _TIMEOUT_SECONDS,
        "retry": Retry(NoBackoff(), 1),
    }
    scheme, _, rest = url.partition("://")
    if scheme.endswith("+sentinel"):
        return _through_sentinel(rest, options | {"ssl": scheme.startswith("rediss")})
    parts = urlsplit(url)
    if scheme != "unix" and not (parts.path.strip("/") or "0").isdecimal():
        raise ValueError
    client = redis.Redis.from_url(f"{scheme.replace('valkey', 'redis')}://{rest}", **options)
    # Unknown options are noticed only when a connection object is made.
    client.connection_pool.make_connection()
    return client


def _through_sentinel(rest: str, options: dict[str, Any]) -> Any:
    """From `user:password@host:port,host:port/service/db?sentinel_password=...`."""
    parts = urlsplit(f"//{rest}")
    credentials, at, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError
    query = dict(parse_qsl(parts.query))
    own = {
        name.removeprefix("sentinel_"): query.pop(name)
        for name in list(query)
        if name.startswith("sentinel_")
    }
    master = parse_url(f"redis://{credentials}{at}master/{int(database or 0)}?{urlencode(query)}")  # type: ignore[no-untyped-call]
    del master["host"]
    tls = {name: value for name, value in master.items() if name.startswith("ssl_")}
    sentinels = [
        (found.hostname or "", found.port or _SENTINEL_PORT)
        for found in (urlsplit(f"//{host}") for host in hosts.split(","))
    ]
    # A short wait, so that a sentinel that is gone leaves time to ask the next.
    quick = {"socket_timeout": 0.5, "socket_connect_timeout": 0.5, "retry": Retry(NoBackoff(), 0)}
    manager = Sentinel(sentinels, sentinel_kwargs=options | quick | tls | own)
    return manager.master_for(service, **options | master)
