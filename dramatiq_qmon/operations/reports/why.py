"""Explains one queue's wait in plain words, now or at a past time."""

from collections import defaultdict
from dataclasses import dataclass, field

from ...durations import SECOND, format_duration
from ...lifecycle.rows import STATUSES, Row
from ...settings import Settings
from ...settings.pool_table import Pool, PoolTable
from ...storage import ReportRepository, Search
from ..ages import QueueState
from ..declarations import read_pools
from ..heartbeats import HEARTBEATS, Heartbeat

#: Arrivals and starts are compared over this long.
_WINDOW = 300 * SECOND
#: The most rows that are read on each side of the moment.
_MOST_ROWS = 20_000
#: A shorter wait needs no explaining.
_NOTICEABLE = SECOND


@dataclass
class Explanation:
    queue_name: str
    waiting: int
    age_seconds: float | None
    #: False when the true age may be higher.
    age_exact: bool = True
    #: `long_jobs`, `capacity`, `no_workers`, `dead_worker`, or None if nothing is found or wrong.
    cause: str | None = None
    sentences: list[str] = field(default_factory=list)


@dataclass
class _Scene:
    at: int
    pool: Pool
    #: This queue's rows around the moment, and the time since which they are complete.
    rows: list[Row]
    complete_since: int
    #: What the queue's workers were running, from any queue.
    occupying: list[Row]
    #: None for the past, which heartbeats do not reach.
    threads: int | None
    has_workers: bool
    #: The hosts and pids of dead workers that hold its jobs.
    dead: list[str]


def explain(
    repository: ReportRepository, settings: Settings, queue: QueueState, at: int | None
) -> Explanation:
    pools, now = read_pools(repository, settings.pools), repository.now()
    rows, complete_since, read_until = _rows_around(repository, at or now, is_past=at is not None)
    own = [row for row in rows if row.queue_name == queue.name]
    if at is None:
        result = Explanation(queue.name, queue.waiting or 0, queue.age, queue.age_exact)
        scene = _present(repository, settings, queue, rows, own, complete_since, now)
    else:
        ready = [row.ready_at or at for row in own if _was_waiting(row, at)]
        age = (at - min(ready, default=at)) / SECOND
        result = Explanation(queue.name, len(ready), age, age_exact=read_until is None)
        scene = _past(repository, queue, rows, own, complete_since, at)

    if result.age_seconds is None:
        result.sentences.append(
            "Its age is unknown, since a worker or a source is not reporting. Run `qmon doctor`."
        )
    elif result.age_seconds * SECOND < _NOTICEABLE:
        nothing = "Nothing was waiting then." if at else "Nothing is waiting."
        briefly = "for under a second" if result.age_exact else "for an unknown time"
        result.sentences.append(f"{result.waiting} waiting, {briefly}." if result.waiting else nothing)
    else:
        waited, allowed = format_duration(round(result.age_seconds)), format_duration(queue.pool.threshold)
        waited = waited if result.age_exact else f"at least {waited}"
        result.sentences.append(
            f"{result.waiting} waiting, the oldest for {waited}; {queue.pool.name} allows {allowed}."
        )
        result.cause, reason = _find_cause(scene, pools)
        result.sentences.append(reason)
    if read_until is not None:
        span = format_duration((read_until - scene.at) / SECOND)
        result.sentences.append(f"Only the next {span} were read, so longer jobs and waits are missed.")
    return result


def _find_cause(scene: _Scene, pools: PoolTable) -> tuple[str | None, str]:
    if not scene.has_workers:
        if scene.threads is None:
            return "no_workers", "No worker that is known to take this queue was running anything."
        return "no_workers", f"It has no worker of its own. Start one: qmon work {scene.pool.name} MODULE"
    if scene.dead and (scene.threads is None or len(scene.occupying) < scene.threads):
        return (
            "dead_worker",
            f"A dead worker ({', '.join(scene.dead)}) holds jobs that the broker has not handed on. "
            "On Redis, `qmon recover` hands them back.",
        )
    # A job is long if it has alone used a fair part of what the queue may wait.
    long = [
        row
        for row in scene.occupying
        if scene.at - (row.started_at or 0) > min(scene.pool.threshold / 4, 30) * SECOND
    ]
    if long and 2 * len(long) >= len(scene.occupying):
        return "long_jobs", _describe_long_jobs(scene, long, pools)
    seconds = (scene.at - scene.complete_since) / SECOND
    recent = [row for row in scene.rows if not row.repeated]
    arrived = [
        row.ready_at for row in recent if row.ready_at and scene.complete_since < row.ready_at <= scene.at
    ]
    started = sum(scene.complete_since < (row.started_at or 0) <= scene.at for row in recent)
    if scene.occupying and len(arrived) > started:
        seconds = min(seconds, max(1, (scene.at - min(arrived)) / SECOND))
        rates = f"{len(arrived) / seconds:.3g} a second arrived and {started / seconds:.3g} started"
        return (
            "capacity",
            f"Over the last {format_duration(round(seconds))}, {rates}. Add workers, or send less.",
        )
    if scene.occupying:
        return "capacity", "Every job is short, and the workers are still catching up with an earlier burst."
    return (
        None,
        "Workers stand idle, yet no job reaches them. They may be cut off from the broker.",
    )


def _describe_long_jobs(scene: _Scene, long: list[Row], pools: PoolTable) -> str:
    by_actor: defaultdict[str, list[Row]] = defaultdict(list)
    for row in long:
        by_actor[row.actor_name].append(row)
    sentences = []
    for actor, rows in sorted(by_actor.items(), key=lambda pair: -len(pair[1]))[:3]:
        times = sorted((scene.at - (row.started_at or 0)) / SECOND for row in rows)
        span = " to ".join(dict.fromkeys(format_duration(round(time)) for time in (times[0], times[-1])))
        verb = "had" if scene.threads is None else "has" if len(rows) == 1 else "have"
        of = f"{len(scene.occupying)} busy" if scene.threads is None else scene.threads
        its_pool = pools.pool_of(rows[0].queue_name)
        if its_pool != scene.pool:
            advice = (
                f"it is in {its_pool.name} but shares these workers, so run the pools apart with `qmon work`"
            )
        elif (slowest := pools.slowest) != its_pool:
            advice = f"move it to {slowest.name}"
        else:
            advice = "add workers, or split it into a batch"
        sentences.append(f"{len(rows)} of {of} threads {verb} run {actor} for {span}; {advice}.")
    return " ".join(sentences)


def _present(
    repository: ReportRepository,
    settings: Settings,
    queue: QueueState,
    rows: list[Row],
    own: list[Row],
    since: int,
    now: int,
) -> _Scene:
    beats = _heartbeats_on(repository, queue)
    live = {process for process, beat in beats.items() if beat.is_alive(now, settings)}
    holding = {row.process_id for row in own if row.is_open and row.run_id}
    dead = [
        f"{beat.host}, pid {beat.pid}"
        for process, beat in beats.items()
        if process not in live
        and (process in holding or beat.queues[queue.name].held or beat.queues[queue.name].delayed)
    ]
    # Overflow from another pool is no worker of its own.
    has_workers = queue.busy_threads is None or any(beats[one].queues[queue.name].consumers for one in live)
    threads = (queue.busy_threads or 0) + (queue.idle_threads or 0)
    occupying = [row for row in rows if row.status == "processing" and row.process_id in live]
    return _Scene(now, queue.pool, own, since, occupying, threads, has_workers, dead)


def _past(
    repository: ReportRepository, queue: QueueState, rows: list[Row], own: list[Row], since: int, at: int
) -> _Scene:
    """A process is taken to have worked this queue if it ran one of its jobs around then, or takes it now."""
    workers = {row.process_id for row in own if row.run_id} | _heartbeats_on(repository, queue).keys()
    runs = [
        row
        for row in rows
        if row.process_id in workers and row.started_at is not None and row.started_at <= at
    ]
    silenced = {
        row.process_id: row for row in runs if row.inferred and (row.silent_since or row.started_at or 0) < at
    }
    occupying = [row for row in runs if row.process_id not in silenced and (row.finished_at or at) >= at]
    later = {row.process_id for row in rows if (row.started_at or 0) > at}
    has_workers = bool(occupying) or any(row.process_id in later for row in runs)
    dead = [f"{row.host}, pid {row.pid}" for row in silenced.values() if row.queue_name == queue.name]
    return _Scene(at, queue.pool, own, since, occupying, None, has_workers, [] if occupying else dead)


def _heartbeats_on(repository: ReportRepository, queue: QueueState) -> dict[int, Heartbeat]:
    beats = HEARTBEATS.read_all(repository).items()
    return {int(name, 16): beat for name, beat in beats if queue.name in beat.queues}


def _was_waiting(row: Row, at: int) -> bool:
    left_at = row.started_at or row.missing_since
    return (
        not row.repeated
        and row.ready_at is not None
        and row.ready_at <= at
        and (left_at is None or left_at > at)
    )


def _rows_around(
    repository: ReportRepository, at: int, *, is_past: bool
) -> tuple[list[Row], int, int | None]:
    """Also says since when they are complete, and until when if the reading stopped early."""
    rows = {row.id: row for row in repository.read_running_rows()}
    since, until, statuses = at - _WINDOW, None, (*STATUSES, "released")
    for hidden in False, True:
        before = repository.search(
            Search(
                statuses=statuses,
                hidden=hidden,
                changed_since=at - _WINDOW,
                changed_before=at,
                limit=_MOST_ROWS,
            )
        )
        after = repository.search(
            Search(statuses=statuses, hidden=hidden, changed_since=at, ascending=True, limit=_MOST_ROWS)
        )
        # Jobs that were queued before the window and still are.
        older = (
            []
            if not is_past
            else repository.search(
                Search(
                    statuses=["queued"],
                    hidden=hidden,
                    changed_before=at - _WINDOW,
                    ascending=True,
                    limit=_MOST_ROWS,
                )
            )
        )
        rows.update((row.id, row) for row in (*before, *after, *older))
        if len(before) == _MOST_ROWS:
            since = max(since, before[-1].changed_at)
        if is_past and len(after) == _MOST_ROWS:
            until = after[-1].changed_at
    return list(rows.values()), since, until
