"""Plays the same load on each set-up, and shows what the monitor measured."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table

from ...durations import format_duration
from ...lifecycle.attempt import Attempt
from ...operations.ages import Observer, Snapshot
from ..age import age_table
from ..output import left, right, span, table, text
from .shop import EXPORT_SECONDS, EXPORTS, RESETS, SECONDS_BETWEEN_RESETS, THREADS, Shop

_FRAME_SECONDS = 0.1
_ORDERS = itertools.count(1001)


@dataclass
class Result:
    name: str
    #: In milliseconds.
    reset_waits: list[float]
    charge: list[Attempt]


def play(shop: Shop, output: Console, *, shared: bool) -> Result:
    with shop.workers(shared=shared), _live_ages(shop, output) as watch:
        for region in range(EXPORTS):
            shop.export_catalogue.send(region)
        watch(
            lambda now: any(
                q.name == shop.queues["bulk"] and q.running and not q.idle_threads for q in now.queues
            )
        )
        charge = shop.charge_card.send(next(_ORDERS), card_number="4242424242424242")
        resets = []
        for customer in range(RESETS):
            resets.append(shop.reset_password.send(customer, token=f"reset-{customer:06}"))
            watch(_after(SECONDS_BETWEEN_RESETS / shop.speed))
        shop.monitor.flush()
        watch(lambda now: not any(queue.waiting or queue.delayed or queue.running for queue in now.queues))
    waits = [
        attempt.wait_ms for reset in resets for attempt in shop.monitor.get_retry_chain(reset.message_id)
    ]
    return Result(
        "One shared pool" if shared else "Three pools",
        [wait for wait in waits if wait is not None],
        shop.monitor.get_retry_chain(charge.message_id),
    )


def introduction(shop: Shop, *, shared: bool) -> str:
    if not shared:
        return f"2. The same load on three pools of {THREADS // len(shop.queues)} threads each."
    length = format_duration(EXPORT_SECONDS / shop.speed)
    return (
        f"1. One pool of {THREADS} threads: {EXPORTS} exports of {length} start, then password resets arrive."
    )


def waits_table(results: list[Result], threshold: float) -> Table:
    rows = []
    for result in results:
        waits = result.reset_waits
        late = sum(wait > threshold * 1000 for wait in waits)
        figures = text(span(statistics.median(waits))), text(span(max(waits)))
        rows.append(
            [text(result.name), *figures, text(f"{late} of {len(waits)}", "red" if late else "green")]
        )
    over = right(f"Over {format_duration(threshold)}")
    return table([left("Password resets"), right("Median wait"), right("Worst wait"), over], rows)


def _after(seconds: float) -> Callable[[Snapshot], bool]:
    deadline = time.monotonic() + seconds
    return lambda _: time.monotonic() >= deadline


@contextmanager
def _live_ages(shop: Shop, output: Console) -> Iterator[Callable[[Callable[[Snapshot], bool]], None]]:
    """Yields a function that keeps the table live until a condition holds. The worst moment is kept."""
    observer = Observer(shop.monitor.repository, shop.monitor.settings)
    worst: Snapshot | None = None

    def badness(snapshot: Snapshot) -> float:
        return max((q.age / q.pool.threshold for q in snapshot.queues if q.age and q.age > 0.5), default=0)

    def watch(is_done: Callable[[Snapshot], bool]) -> None:
        nonlocal worst
        while True:
            snapshot = observer.observe()
            worst = max(worst or snapshot, snapshot, key=badness)
            live.update(Group(text("Now:", "dim"), age_table(snapshot.queues)), refresh=True)
            if is_done(snapshot):
                return
            time.sleep(_FRAME_SECONDS)

    with Live(console=output, auto_refresh=False, transient=True) as live:
        yield watch
    if worst is not None:
        output.print(text("At its worst:", "dim"), age_table(worst.queues))
