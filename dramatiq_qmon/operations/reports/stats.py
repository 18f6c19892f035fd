"""Throughput, failures, waits and durations, from roll-ups."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from ...durations import SECOND, to_datetime
from ...errors import parsing
from ...lifecycle.rollups import DAY, HOUR, MINUTE, SPANS, Figures, Subject, count_up_to, percentile
from ...lifecycle.rows import FAILURES
from ...settings import Settings
from ...settings.pool_table import PoolTable
from ...storage import Condition, ReportRepository
from ...text import parse_choice, storable_name
from ..declarations import read_pools
from ..rollups import KEEP_MINUTES
from .filters import queues_of_pools
from .periods import Window, floor, read_figures

GROUPINGS = ("queue", "pool", "actor", "host")
_MOST_POINTS = 120
_STEPS = (MINUTE, 5 * MINUTE, HOUR, 3 * HOUR, DAY)


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The part of the application that a report is about. Roll-ups cannot combine an actor with a host."""

    queue: str | None = None
    pool: str | None = None
    actor: str | None = None
    host: str | None = None


@dataclass(frozen=True, kw_only=True)
class Numbers:
    """Of reported outcomes; `attempts` leaves out releases and cancelled jobs. What is unknown is None."""

    attempts: int
    #: By status.
    outcomes: dict[str, int]
    failures: int
    releases: int
    per_second: float
    failure_rate: float | None
    wait_p50_ms: float | None
    wait_p95_ms: float | None
    wait_p99_ms: float | None
    duration_p50_ms: float | None
    duration_p95_ms: float | None
    duration_p99_ms: float | None
    cpu_seconds: float | None
    cpu_mean_ms: float | None
    #: The share of the starts with a known wait that met their pool's threshold.
    within_threshold: float | None


@dataclass(frozen=True, kw_only=True)
class Line(Numbers):
    name: str
    #: The window before, of the same length.
    previous: Numbers
    #: 0.25 means a quarter more than then. None if there was nothing then.
    throughput_change: float | None


@dataclass(frozen=True, kw_only=True)
class Stats:
    by: str
    since: datetime
    until: datetime
    total: Line
    #: The busiest first.
    groups: list[Line]


@dataclass(frozen=True, kw_only=True)
class Point(Numbers):
    start: datetime
    end: datetime


class _Sum:
    def __init__(self) -> None:
        self._by_queue: defaultdict[str, Figures] = defaultdict(Figures)

    def add(self, subject: Subject, figures: Figures) -> None:
        self._by_queue[subject.queue_name].add(figures)

    def merge(self, other: "_Sum") -> None:
        for queue, figures in other._by_queue.items():
            self._by_queue[queue].add(figures)

    def numbers(self, pools: PoolTable, microseconds: int) -> Numbers:
        total, on_time = Figures(), 0
        for queue, figures in self._by_queue.items():
            total.add(figures)
            on_time += count_up_to(figures.waits, pools.pool_of(queue).threshold * SECOND)
        releases = total.outcomes.pop("released", 0)
        attempts, starts = (
            sum(total.outcomes.values()) - total.outcomes.get("cancelled", 0),
            sum(total.waits.values()),
        )
        failures = sum(total.outcomes.get(status, 0) for status in FAILURES)
        ran = failures + total.outcomes.get("completed", 0)
        return Numbers(
            attempts=attempts,
            outcomes=dict(sorted(total.outcomes.items())),
            failures=failures,
            releases=releases,
            per_second=attempts * SECOND / max(microseconds, SECOND),
            failure_rate=failures / ran if ran else None,
            wait_p50_ms=_milliseconds(total.waits, 0.5),
            wait_p95_ms=_milliseconds(total.waits, 0.95),
            wait_p99_ms=_milliseconds(total.waits, 0.99),
            duration_p50_ms=_milliseconds(total.durations, 0.5),
            duration_p95_ms=_milliseconds(total.durations, 0.95),
            duration_p99_ms=_milliseconds(total.durations, 0.99),
            cpu_seconds=total.cpu_us / SECOND if total.cpu_count else None,
            cpu_mean_ms=total.cpu_us / total.cpu_count / 1000 if total.cpu_count else None,
            within_threshold=on_time / starts if starts else None,
        )


def compute_stats(
    repository: ReportRepository, settings: Settings, by: str, scope: Scope, window: Window, now: int
) -> Stats:
    with parsing("by"):
        by = parse_choice(*GROUPINGS)(by)
    pools = read_pools(repository, settings.pools)
    read = reader(repository, settings, scope, by)
    earlier = Window(floor(max(0, 2 * window.since - window.before), now), window.since)
    sums: defaultdict[str | None, tuple[_Sum, _Sum]] = defaultdict(lambda: (_Sum(), _Sum()))
    for side, period in enumerate([window, earlier]):
        for _, subject, figures in read(period, DAY):
            queue, actor, host = subject
            name = (
                pools.pool_of(queue).name
                if by == "pool"
                else {"queue": queue, "actor": actor, "host": host}[by]
            )
            sums[name][side].add(subject, figures)
    for pair in list(sums.values()):
        for whole, part in zip(sums[None], pair, strict=True):
            whole.merge(part)

    until = min(now, window.before)

    def line(name: str | None) -> Line:
        current = sums[name][0].numbers(pools, until - window.since)
        previous = sums[name][1].numbers(pools, earlier.before - earlier.since)
        change = current.per_second / previous.per_second - 1 if previous.attempts else None
        return Line(**vars(current), name=name or "all", previous=previous, throughput_change=change)

    groups = sorted((line(name) for name in list(sums) if name), key=lambda one: (-one.attempts, one.name))
    return Stats(
        by=by, since=to_datetime(window.since), until=to_datetime(until), total=line(None), groups=groups
    )


def compute_series(
    repository: ReportRepository, settings: Settings, scope: Scope, window: Window, now: int
) -> list[Point]:
    """At most about 120 even steps, the last of which may be incomplete."""
    since = max(window.since, window.before - round(settings.keep_rollups * SECOND) - DAY)
    least = max(
        (window.before - since - MINUTE) / _MOST_POINTS, MINUTE if since > now - KEEP_MINUTES else HOUR
    )
    step = next((step for step in _STEPS if step >= least), -int(-least // DAY) * DAY)
    window = Window(since // step * step, -(-window.before // step) * step)
    sums: defaultdict[int, _Sum] = defaultdict(_Sum)
    for starts_at, subject, figures in reader(repository, settings, scope)(
        window, max(s for s in SPANS if s <= step)
    ):
        sums[starts_at // step * step].add(subject, figures)
    pools, ends = (
        read_pools(repository, settings.pools),
        {at: min(at + step, now) for at in range(*window, step)},
    )
    return [
        Point(**vars(sums[at].numbers(pools, end - at)), start=to_datetime(at), end=to_datetime(end))
        for at, end in ends.items()
    ]


def reader(
    repository: ReportRepository, settings: Settings, scope: Scope, by: str = ""
) -> Callable[[Window, int], Iterator[tuple[int, Subject, Figures]]]:
    """Reads what is in scope. Everything is rolled up by actor and by host, and this takes one of the two."""
    scope = replace(scope, **{name: storable_name(value) for name, value in vars(scope).items() if value})
    by_actor = bool(scope.actor) or by == "actor"
    by_host = bool(scope.host) or by == "host"
    with parsing("host"):
        if by_actor and by_host:
            raise ValueError("statistics are kept by actor and by host, but not by both at once")
    where = [Condition("actor_name" if by_host else "host", "among", [""])]
    for column, name in ("queue_name", scope.queue), ("actor_name", scope.actor), ("host", scope.host):
        if name:
            where.append(Condition(column, "among", [name]))
    if scope.pool:
        where.append(Condition("queue_name", "among", queues_of_pools(repository, settings, [scope.pool])))
    return lambda window, longest: read_figures(repository, *window, where, longest)


def _milliseconds(histogram: dict[int, int], share: float) -> float | None:
    value = percentile(histogram, share)
    return None if value is None else float(f"{value / 1000:.4g}")
