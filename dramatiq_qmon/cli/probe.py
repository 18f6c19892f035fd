"""`qmon probe`"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Annotated, Any

import typer
from dramatiq import Broker, Message
from dramatiq.cli import import_broker

from ..brokers.sending import broker_for_sending
from ..durations import format_duration, to_datetime
from ..errors import QmonError
from ..operations.ages import Observer, QueueState, Snapshot
from ..operations.clock import Clock
from ..operations.declarations import read_pools
from ..operations.probes import PROBE_ACTOR, PROBE_OPTION, PROBES, Probe, ProbeResult
from ..recording.middleware import QueueMonitor
from ..settings import Settings
from ..storage import Repository
from .options import AsJson, find_queue, observe, opened, span_flag, with_settings
from .output import console, print_json, text

_POLL_SECONDS = 0.1


@with_settings
def probe(
    settings: Settings,
    queues: Annotated[
        list[str] | None, typer.Argument(metavar="[QUEUE]...", help="Default: every queue.")
    ] = None,
    actor: Annotated[
        str, typer.Option(metavar="NAME", help="An actor of your own that takes no arguments.")
    ] = PROBE_ACTOR,
    when_busy: Annotated[
        str | None, typer.Option(metavar="POOL", help="First wait until all of its threads are busy.")
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="SPAN", help="Repeat until stopped.")] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="SPAN", help="Give up sooner than the threshold.")
    ] = None,
    app: Annotated[
        str | None, typer.Option(metavar="MODULE", help="Send through its broker and encoder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a real job through each queue, and measure how long it takes to start.

    Exits with 1 if one misses its threshold or never runs.

    Example: qmon probe interactive --when-busy bulk --broker redis://localhost:6379/0
    """
    interval, patience = span_flag(every, "--every"), span_flag(timeout, "--timeout") or math.inf
    if settings.broker_url is None and app is None:
        raise QmonError("a probe needs the broker: pass --broker URL or --app MODULE, or set QMON_BROKER_URL")
    with opened(settings) as repository:
        snapshot = observe(repository, settings)
        for problem in filter(
            None, [*snapshot.sources.values(), (snapshot.misconfigured or {}).get("broker_mismatch")]
        ):
            raise QmonError(problem)
        chosen = _choose(snapshot, queues)
        with closing(_broker(settings, repository, app, [queue.name for queue in chosen])) as broker:
            prober = _Prober(
                repository,
                broker,
                actor,
                patience,
                _waiter(repository, settings, when_busy, math.inf if interval else patience),
            )
            results: list[dict[str, Any]] = []
            for queue, result in prober.run(chosen, interval):
                results = [*results[-len(chosen) :], _as_json(queue, result)]
                if not as_json:
                    _print(queue, result)
                elif interval:
                    print(json.dumps(results[-1]), flush=True)
    if as_json:
        print_json(results)
    raise typer.Exit(any(result["verdict"] != "passed" for result in results))


class _Prober:
    def __init__(
        self,
        repository: Repository,
        broker: Broker,
        actor: str,
        patience: float,
        may_send: Callable[[], bool],
    ) -> None:
        self._repository, self._broker, self._actor = repository, broker, actor
        self._patience, self._may_send = patience, may_send
        self._clock = Clock()

    def run(
        self, queues: list[QueueState], interval: float | None
    ) -> Iterator[tuple[QueueState, ProbeResult]]:
        """Yields each queue with its result as that comes. A slow queue holds up no other."""
        due = {queue.name: 0.0 for queue in queues}
        under_way: dict[str, Probe] = {}
        while due or under_way:
            self._clock.check_if_due(self._repository)
            ready = [
                queue
                for queue in queues
                if queue.name not in under_way and due.get(queue.name, math.inf) <= time.monotonic()
            ]
            for queue in ready if ready and self._may_send() else ():
                under_way[queue.name] = self._send(queue)
                if interval:
                    due[queue.name] = time.monotonic() + interval
                else:
                    del due[queue.name]
            time.sleep(_POLL_SECONDS)
            for queue in (queue for queue in queues if queue.name in under_way):
                if result := under_way[queue.name].result(self._repository, self._clock.now):
                    del under_way[queue.name]
                    if not result.cut_short:
                        PROBES.write(self._repository, result, queue.name)
                    yield queue, result

    def _send(self, queue: QueueState) -> Probe:
        message: Message[Any] = Message(
            queue.name, self._actor, (), {}, {PROBE_OPTION: True, "max_retries": 0}
        )
        sent_at, threshold = self._clock.now(), queue.pool.threshold
        try:
            self._broker.enqueue(message)
        except Exception as error:
            raise QmonError(f"cannot send a probe to {queue.name} ({type(error).__name__})") from None
        return Probe(queue.name, message.message_id, sent_at, threshold, min(threshold, self._patience))


def _choose(snapshot: Snapshot, names: list[str] | None) -> list[QueueState]:
    every = [queue.name for queue in snapshot.queues if not queue.name.startswith("__other")]
    if not every:
        raise QmonError("there are no queues yet; start a worker first")
    return [find_queue(snapshot, name) for name in dict.fromkeys(names or every)]


def _broker(settings: Settings, repository: Repository, app: str | None, names: list[str]) -> Broker:
    if app is None:
        broker = broker_for_sending(settings.broker_url or "", settings.redis_namespace, names)
    else:
        sys.path.insert(0, os.getcwd())
        try:
            broker = import_broker(app)[1]
        except ImportError as error:
            raise QmonError(f"cannot import the application: {error}") from None
    if not any(isinstance(one, QueueMonitor) for one in broker.middleware):
        broker.add_middleware(QueueMonitor(repository=repository, journal_dir=settings.journal_dir))
    return broker


def _waiter(
    repository: Repository, settings: Settings, pool_name: str | None, patience: float
) -> Callable[[], bool]:
    if pool_name is None:
        return lambda: True
    pool = read_pools(repository, settings.pools).get(pool_name)
    print(f"Waiting until every thread of {pool.name} is busy.", file=sys.stderr)
    observer, deadline = Observer(repository, settings), time.monotonic() + patience

    def is_busy() -> bool:
        if time.monotonic() > deadline:
            raise QmonError(f"{pool.name} did not become busy within --timeout, so nothing was sent")
        return any(q.pool == pool and q.running and q.idle_threads == 0 for q in observer.observe().queues)

    return is_busy


def _as_json(queue: QueueState, result: ProbeResult) -> dict[str, Any]:
    at = to_datetime(result.at)
    return {
        "queue_name": queue.name,
        "pool": queue.pool.name,
        "wait_seconds": result.wait_seconds,
        "threshold_seconds": queue.pool.threshold,
        "verdict": "passed" if result.passed else "never ran" if result.wait_seconds is None else "late",
        "at": at and at.isoformat(),
    }


def _print(queue: QueueState, result: ProbeResult) -> None:
    took = (
        "did not start"
        if result.wait_seconds is None
        else f"started after {format_duration(result.wait_seconds)}"
    )
    verdict = text("passed", "green") if result.passed else text("failed", "bold red")
    console().print(
        verdict, text(f"{queue.name}: {took}; it may wait {format_duration(queue.pool.threshold)}"), sep="  "
    )
