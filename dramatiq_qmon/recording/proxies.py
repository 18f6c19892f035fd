"""What we note on the proxy that a worker wraps each message in."""

from typing import Any

from dramatiq import MessageProxy

# Defaults on the class, since a proxy looks for a missing attribute in its message, which is slow.
for _name in "_qmon_run", "_qmon_sighting":
    setattr(MessageProxy, _name, None)


def is_redelivered(proxy: Any) -> bool:
    """Only RabbitMQ's own kind of proxy says."""
    return type(proxy) is not MessageProxy and getattr(proxy, "redelivered", None) is True
