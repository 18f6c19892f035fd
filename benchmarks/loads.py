"""The kinds of job that the cost of a monitor is measured on."""

import time
from collections.abc import Callable
from dataclasses import dataclass


def _spin() -> None:
    until = time.thread_time() + 0.002
    while time.thread_time() < until:
        sum(range(200))


def _fail(depth: int = 60) -> None:
    if not depth:
        raise ValueError("the gateway did not answer")
    # Two lines in turn, since Python folds a traceback's repeats.
    if depth % 2:
        _fail(depth - 1)
    _fail(depth - 1)


def _items(size: int) -> tuple[object, ...]:
    return ([{"sku": f"item-{n:05}", "quantity": n} for n in range(size // 35)],)


@dataclass(frozen=True)
class Load:
    work: Callable[[], None] = lambda: None
    arguments: tuple[object, ...] = ()
    threads: int = 8
    actors: int = 1
    queues: int = 1


LOADS = {
    "noop": Load(),
    "10ms": Load(lambda: time.sleep(0.01)),
    "cpu": Load(_spin),
    "failing": Load(_fail),
    "1kb": Load(arguments=_items(1000)),
    "100kb": Load(arguments=_items(100_000)),
    "gevent": Load(lambda: time.sleep(0.01), threads=500),
    "names": Load(actors=1000, queues=100),
}
