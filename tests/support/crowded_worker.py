"""A worker with every middleware that is often used beside ours."""

import asyncio
import os
import time

import dramatiq
import dramatiq_abort
import redis
from dramatiq import middleware
from dramatiq.middleware.prometheus import Prometheus
from dramatiq.rate_limits.backends import RedisBackend as Limits
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend
from dramatiq_abort.backends import RedisBackend as Aborts

from dramatiq_qmon import QueueMonitor

from .application import make_broker


def build(url, redis_url, position):
    client = redis.Redis.from_url(redis_url)
    stack = [kind() for kind in middleware.default_middleware if kind is not Prometheus]
    stack += [Results(backend=RedisBackend(client=client), store_results=True), middleware.CurrentMessage()]
    stack += [middleware.GroupCallbacks(Limits(client=client)), middleware.AsyncIO()]
    stack.append(dramatiq_abort.Abortable(backend=Aborts(client=client)))
    stack.insert(0 if position == "first" else len(stack), QueueMonitor())
    broker = make_broker(url, stack)

    @dramatiq.actor(broker=broker, min_backoff=10, max_backoff=20)
    def add(one, other):
        if not middleware.CurrentMessage.get_current_message().options.get("retries") and one < 0:
            raise ValueError(one)
        return one + other

    @dramatiq.actor(broker=broker)
    async def double(number):
        await asyncio.sleep(0.01)
        return 2 * number

    @dramatiq.actor(broker=broker, min_backoff=10, max_backoff=20)
    def dawdle():
        while True:
            time.sleep(0.01)

    return broker


if arguments := os.environ.get("TEST_CROWDED"):
    broker = build(*arguments.split())
    broker.add_middleware(Prometheus())
