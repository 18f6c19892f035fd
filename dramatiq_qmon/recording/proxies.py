"""What we note on the proxy that a worker wraps each message in."""

from typing import Any

from dramatiq import MessageProxy, Worker

# Defaults on the class, since a proxy looks for a missing attribute in its message, which is slow.
for _name in "_qmon_run", "_qmon_sighting":
    setattr(MessageProxy, _name, None)


def is_redelivered(proxy: Any) -> bool:
    """Only RabbitMQ's own kind of proxy says."""
    return type(proxy) is not MessageProxy and getattr(proxy, "redelivered", None) is True


def prefetched_by(worker: Worker) -> list[Any]:
    """No hook fires on prefetch, so this looks into the worker's own queue."""
    # Dramatiq 1 queues pairs of a priority and a message.
    return [item[1] if isinstance(item, tuple) else item.message for item in list(worker.work_queue.queue)]
