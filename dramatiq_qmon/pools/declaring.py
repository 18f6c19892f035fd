"""Declares an ordinary Dramatiq actor with its pool's queue, time limit and tries."""

from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, Protocol, TypeVar, overload

import dramatiq
from dramatiq import Actor, Broker, MessageProxy, Middleware
from dramatiq.middleware import Retries

from ..recording.middleware import QueueMonitor
from ..recording.runs import RELEASING
from ..settings import load_settings
from ..settings.pool_table import PoolTable

P = ParamSpec("P")
R = TypeVar("R")


class ActorDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Awaitable[R]], /) -> Actor[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Actor[P, R]: ...


class PoolDecorator:
    """Used bare, or with any options of `dramatiq.actor`, which win over the pool's."""

    def __init__(self, name: str) -> None:
        self.name = name

    @overload
    def __call__(self, function: Callable[P, Awaitable[R]], /, **options: Any) -> Actor[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /, **options: Any) -> Actor[P, R]: ...
    @overload
    def __call__(self, /, **options: Any) -> ActorDecorator: ...

    def __call__(self, function: Any = None, /, **options: Any) -> Any:
        if function is None:
            # A fresh decorator each time, since Dramatiq's own remembers its first actor's name.
            return lambda function: self(function, **options)
        broker = options.pop("broker", None) or dramatiq.get_broker()
        pool = pools_of(broker).get(self.name)
        of_pool = {
            "queue_name": pool.name,
            "time_limit": round(pool.time_limit * 1000),
            "max_retries": pool.tries and pool.tries - 1,
            "min_backoff": pool.min_backoff and round(pool.min_backoff * 1000),
            "max_backoff": pool.max_backoff and round(pool.max_backoff * 1000),
        }
        given: dict[str, Any] = {
            name: value for name, value in of_pool.items() if value is not None
        } | options
        retries = next((one for one in broker.middleware if isinstance(one, Retries)), None)
        if should_retry := given.get("retry_when", retries and retries.retry_when):
            given["retry_when"] = lambda count, error: (
                isinstance(error, RELEASING) or should_retry(count, error)
            )
        actor = dramatiq.actor(broker=broker, **given)(function)
        _free_releases(broker).actor_names.add(actor.actor_name)
        return actor


def pools_of(broker: Broker) -> PoolTable:
    """As the broker's monitor has them, or else as the settings file does."""
    monitor = next((one for one in broker.middleware if isinstance(one, QueueMonitor)), None)
    return PoolTable((monitor.settings if monitor else load_settings({})).pools)


class FreeReleases(Middleware):
    """`Retries` counts a release as a try. This gives it back to a pool's actors."""

    def __init__(self) -> None:
        self.actor_names: set[str] = set()

    def after_process_message(
        self,
        broker: Broker,
        message: MessageProxy,
        *,
        result: Any = None,
        exception: BaseException | None = None,
    ) -> None:
        if isinstance(exception, RELEASING) and message.actor_name in self.actor_names:
            message.options["retries"] = message.options.get("retries", 0) - 1


def _free_releases(broker: Broker) -> FreeReleases:
    found = next((one for one in broker.middleware if isinstance(one, FreeReleases)), None)
    if found is None:
        # Last, so that it sees a release before `Retries` does.
        broker.add_middleware(found := FreeReleases())
    return found
